"""The operator's commands on the installation as a whole: pauses, acknowledgements and the clock."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated

from engine.command import Command
from engine.parameters import About
from engine.progress import RunControl

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.job import BaseInstallation
    from engine.logbook.bulletins import Bulletin
    from engine.logbook.runs import PastRun
    from engine.oversight.clocks import Accepted

JobChoice = Annotated[str, About("anniversary, campaigns, invoicing, outbox or all.", "JOB", positional=True)]


@dataclass(frozen=True, kw_only=True)
class Acknowledge(Command[str]):
    """Quiet a known item of `vade status`. It comes back if it grows."""

    words = "ack"

    item_id: Annotated[str, About("As `vade status` shows it.", "ID", positional=True)]
    until: Annotated[date, About("The last day on which it stays quiet.")]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It comes back after that day, or if it grows."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> str:
        from engine.oversight.status import acknowledge

        return acknowledge(installation, self.item_id, self.until, actor).summary

    def summary(self, result: str) -> str:
        return f"Quiet through {self.until}: {result}"


@dataclass(frozen=True, kw_only=True)
class PauseJob(Command[None]):
    """Stop a job on every engine, until it is resumed."""

    words = "pause"
    is_urgent = True

    job: JobChoice

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Every engine stops it, once what is in flight is done."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> None:
        from engine.scheduler import pauses

        pauses.pause(installation.db, installation.job_names(self.job), actor)

    def summary(self, result: None) -> str:
        return f"Paused {self.job}. What is in flight will finish."


@dataclass(frozen=True, kw_only=True)
class StopWork(Command["PastRun"]):
    """Stop an operator's run, reversal or import, on whichever host it is."""

    words = "stop"
    is_urgent = True

    id: Annotated[int, About("As `vade runs` shows it.", "ID", positional=True)]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return [
            "A run keeps what it has committed, and a rerun does the rest. A reversal or an import changes nothing."
        ]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> PastRun:
        from engine.logbook.runs import stop

        return stop(installation.db, self.id, actor)

    def summary(self, result: PastRun) -> str:
        how = "has stopped" if result.stopped else f"had {result.outcome} before it could be stopped"
        return f"The {result.kind} of {result.effective_date} {how}, with {result.counts['done']:,} done."

    def document(self, result: PastRun) -> object:
        return result.fields


@dataclass(frozen=True, kw_only=True)
class StopPreview(Command["Bulletin"]):
    """Stop someone's dry run, on whichever host it is."""

    words = "stop-preview"
    is_urgent = True

    id: Annotated[str, About("As the console's stop key gives it.", "ID", positional=True)]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It has written nothing. Whoever started it is told that it was stopped."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Bulletin:
        from engine.logbook.bulletins import stop_preview

        return stop_preview(installation.db, self.id, actor)

    def summary(self, result: Bulletin) -> str:
        return f"The {result.doing} by {result.by} has stopped."


@dataclass(frozen=True, kw_only=True)
class ResumeJob(Command[list[str]]):
    """Let a paused job go on."""

    words = "resume"

    job: JobChoice

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Every engine takes it up again."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[str]:
        from engine.scheduler import pauses

        return pauses.resume(installation.db, installation.job_names(self.job), actor)

    def summary(self, result: list[str]) -> str:
        return f"Resumed {', '.join(result)}." if result else "It was not paused."


@dataclass(frozen=True, kw_only=True)
class AcceptClock(Command["Accepted"]):
    """Say that the clock is right as it now reads, after it has leapt or gone back."""

    words = "clock accept"

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.store.clock import now

        with installation.db.reading() as connection:
            reads = f"It reads {now(connection):%Y-%m-%d %H:%M:%S} UTC. Accept it only if that is right."
        return [reads, "Dated work goes on, and what it had put off comes back."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Accepted:
        from engine.oversight import clocks

        return clocks.accept(installation, actor)

    def summary(self, result: Accepted) -> str:
        outcome = "Dated work goes on." if result.was_in_doubt else "It was not in doubt."
        return "\n".join([f"The clock is accepted at {result.now:%Y-%m-%dT%H:%M:%SZ}. {outcome}", *result.notes])
