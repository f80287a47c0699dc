"""The operator's commands on the installation as a whole: pauses, acknowledgements, the clock and the archive."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from engine.calendars.months import parse_month
from engine.command import Command
from engine.parameters import About, DryRunField
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.job import BaseInstallation
    from engine.logbook.bulletins import Bulletin
    from engine.logbook.runs import PastRun
    from engine.oversight.archiving import Archived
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


@dataclass(frozen=True, kw_only=True)
class ArchiveMonths(Command["Archived"]):
    """Move closed months' published messages and finished deliveries to compressed files."""

    words = "archive"
    reason_is_optional = shows_progress = can_stop_early = commits_in_parts = True

    before: Annotated[str, About("The first month that stays.", "YYYY-MM")]
    to: Annotated[Path, About("A folder, which you must then back up too.", "DIR")]
    dry_run: DryRunField = False

    @property
    def first_kept(self) -> date:
        return parse_month(self.before).replace(day=1)

    def check_values(self) -> None:
        _ = self.first_kept

    def preview(self, installation: BaseInstallation) -> list[str]:
        from engine.oversight import archiving

        return [
            self.summary(archiving.plan(installation, self.first_kept)),
            "`vade verify` and the exports then read the files.",
        ]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Archived:
        from engine.oversight import archiving

        if self.dry_run:
            return archiving.plan(installation, self.first_kept)
        return archiving.move(installation, self.first_kept, self.to, actor, control)

    def summary(self, result: Archived) -> str:
        def listed(counts: dict[str, int]) -> str:
            return ", ".join(f"{kind} {count:,}" for kind, count in counts.items())

        said = [f"{'Would move' if result.dry_run else 'Moved'} to {self.to}: {listed(result.moved)}."]
        if staying := {kind: count for kind, count in result.staying.items() if count}:
            said.append(
                f"Staying, since they are not published, or their mail is open or of a later month: {listed(staying)}."
            )
        if result.found_again:
            said.append(f"Found {counted(result.found_again, 'earlier file')} there.")
        if result.stopped:
            said.append("It was stopped. The same command does the rest.")
        return "\n".join(said)

    def needs_attention(self, result: Archived) -> bool:
        return result.stopped
