"""Changing, ending and reinstating policies, and answering for their notices and contradictions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from engine.anniversary.commands import book_in_force, book_of
from engine.anniversary.commands.runs import Run
from engine.command import Command
from engine.errors import Refusal
from engine.guarded import Guarded
from engine.parameters import About, Day
from engine.progress import RunControl
from engine.tabular.file_fields import Constants, DateOrderField, FileFields
from engine.text import counted

if TYPE_CHECKING:
    from engine.anniversary.policies.contradictions import Contradiction
    from engine.anniversary.policies.conversion import Converted
    from engine.anniversary.policies.endorsement import Endorsed
    from engine.anniversary.policies.reinstatement import Reinstated
    from engine.anniversary.policies.service import ServiceReport
    from engine.anniversary.policies.termination import Terminated
    from engine.audit import Actor
    from engine.job import BaseInstallation

_HELD_FIRST = "Any earlier event that a file's status has held is done with it."

PolicyIds = Annotated[tuple[str, ...], About(metavar="ID...", positional=True)]


@dataclass(frozen=True, kw_only=True)
class Endorse(Command[list["Endorsed"]]):
    """Change a policy for its events from a date on, or correct it."""

    words = "policy endorse"
    guarded_as = (Guarded.CORRECTION,)

    policy_ids: PolicyIds
    set: Annotated[Mapping[str, str], About("A change, such as to sum_assured.", "COLUMN=VALUE")]
    effective: Annotated[date | None, About("From this date on; today by default.")] = None
    correction: Annotated[bool, About("It was always so.")] = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        if self.correction:
            return ["The policy is treated as if it had always been so."]
        return ["It applies to events from the effective date on. A rise in sum_assured is new cover from then."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[Endorsed]:
        from engine.anniversary.policies.endorsement import endorse

        return endorse(
            book_in_force(installation, values=self.correction),
            self.policy_ids,
            dict(self.set),
            self.effective,
            actor,
            correction=self.correction,
        )

    def summary(self, result: list[Endorsed]) -> str:
        return f"Endorsed {counted(len(result), 'policy')}."


@dataclass(frozen=True, kw_only=True)
class Terminate(FileFields, Command[list["Terminated"]]):
    """End a policy: reverse its later events, and release its reserve."""

    words = "policy terminate"
    guarded_as = actions = (Guarded.TERMINATE,)

    policy_id: Annotated[str | None, About(metavar="[ID]", positional=True)] = None
    date: Annotated[Day | None, About("The day on which it ended.")] = None
    cause: Annotated[Literal["death", "surrender", "cancelled", "transfer"] | None, About("Why it ended.")] = None
    file: Annotated[Path | None, About("Many at once: policy_id, date, cause.")] = None
    set: Constants = field(default_factory=dict)
    date_order: DateOrderField = None

    def check_values(self) -> None:
        one = self.policy_id, self.date, self.cause
        if any(one) if self.file else not all(one):
            raise Refusal("conflicting_options", advice="Give either ID with $date and $cause, or $file alone.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["Events after the date are reversed, and the reserve is released.", _HELD_FIRST]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[Terminated]:
        from engine.anniversary.policies.termination import TerminationCause, terminate, terminate_file

        if self.file:
            return terminate_file(book_in_force(installation), self.file, actor, self.read_options)
        assert self.policy_id and self.date and self.cause  # noqa: PT018
        return [terminate(book_in_force(installation), self.policy_id, self.date, TerminationCause(self.cause), actor)]

    def summary(self, result: list[Terminated]) -> str:
        released = "" if self.file else f" Released {result[0].reserve_released:,} {result[0].currency}."
        lacking = sum(bool(each.uncredited) for each in result)
        note = (
            f" The reserve of {counted(lacking, 'policy')} lacks payments that the claim must count." if lacking else ""
        )
        return f"Terminated {counted(len(result), 'policy')}.{released}{note}"


@dataclass(frozen=True, kw_only=True)
class Reinstate(Command["Reinstated"]):
    """Undo a lapse, a conversion or a termination, as continuous cover or as a new contract."""

    words = "policy reinstate"
    guarded_as = actions = (Guarded.REINSTATE,)

    policy_id: Annotated[str, About(metavar="ID", positional=True)]
    new_contract: Annotated[date | None, About("Start afresh on this date; otherwise cover is continuous.")] = None

    def why_not(self, status: str) -> str | None:
        """What rules it out for a policy. The engine refuses by it, and the console dims its key by it."""
        return None if status in ("lapsed", "paid_up", "terminated") else f"it is {status.replace('_', ' ')}"

    def preview(self, installation: BaseInstallation) -> list[str]:
        if self.new_contract:
            return ["The lapse stands. Anniversaries count from the new date, with no bonuses."]
        return ["Cover counts as continuous: what ended it is reversed, and its events since are owed again."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Reinstated:
        from engine.anniversary.policies.reinstatement import reinstate

        return reinstate(book_in_force(installation), self.policy_id, actor, self.new_contract)

    def summary(self, result: Reinstated) -> str:
        how = f"under a new contract from {self.new_contract}" if self.new_contract else "with continuous cover"
        said = [f"{self.policy_id} is {result.status.replace('_', ' ')} again, {how}."]
        if result.status_is_unknown:
            said.append("It may have been paid-up before it ended, so its events are held. See `vade status`.")
        elif result.still_in_arrears:
            said.append(
                "On the payments known, it is still in arrears. Load its payment first with `vade policy payments`."
            )
        if result.first_owed <= result.today:
            said.append(f"To run what it is owed: {Run.between(result.first_owed, result.today, (self.policy_id,))}")
        else:
            said.append(f"Its next anniversary is {result.next_anniversary}.")
        return "\n".join(said)


@dataclass(frozen=True, kw_only=True)
class MakePaidUp(Command["Converted"]):
    """Make a policy paid-up on request: premiums stop, and the cover is reduced."""

    words = "policy paid-up"
    guarded_as = actions = (Guarded.PAID_UP,)

    policy_id: Annotated[str, About(metavar="ID", positional=True)]
    date: Annotated[Day, About("The day from which it is paid-up.")]

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It is valued on the premiums that were paid, and its holder gets a letter.", _HELD_FIRST]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Converted:
        from engine.anniversary.policies.conversion import make_paid_up

        return make_paid_up(book_in_force(installation, letters=True), self.policy_id, self.date, actor)

    def summary(self, result: Converted) -> str:
        figures = f"a sum assured of {result.sum_assured:,} and a reserve of {result.reserve:,} {result.currency}"
        return f"{self.policy_id} is paid-up from {self.date}, with {figures}."


@dataclass(frozen=True, kw_only=True)
class RecordService(FileFields, Command["ServiceReport"]):
    """Record that a notice was served. The days until the lapse count from then."""

    words = "policy served"
    reason_is_optional = True

    policy_id: Annotated[str | None, About(metavar="[ID]", positional=True)] = None
    on: Annotated[date | None, About("The day on which it was served.")] = None
    file: Annotated[Path | None, About("Many at once: policy_id, served_on.")] = None
    date_order: DateOrderField = None
    withdraw: Annotated[bool, About("Take back a service that was recorded in error.")] = False

    @property
    def needs_reason(self) -> bool:
        return self.withdraw

    def check_values(self) -> None:
        one = self.policy_id, self.on or self.withdraw
        if (any(one) if self.file else not all(one)) or (self.on and self.withdraw):
            raise Refusal("conflicting_options", advice="Give either ID with $on or $withdraw, or $file alone.")

    def preview(self, installation: BaseInstallation) -> list[str]:
        if self.withdraw:
            return ["The policy cannot lapse until another service is recorded."]
        return ["Unless it is paid, the policy lapses once the days of notice have run from that day."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> ServiceReport:
        from engine.anniversary.policies.service import record_service, record_service_file, withdraw_service

        if self.policy_id and self.withdraw:
            return withdraw_service(book_in_force(installation), self.policy_id, actor)
        if self.file:
            return record_service_file(book_in_force(installation), self.file, actor, self.read_options)
        assert self.policy_id and self.on  # noqa: PT018
        return record_service(book_in_force(installation), self.policy_id, self.on, actor)

    def summary(self, result: ServiceReport) -> str:
        if self.withdraw:
            return f"Withdrawn. The notice of {self.policy_id} is unserved."
        if not self.file:
            return f"Recorded. Unless it is paid, {self.policy_id} lapses on {result.served[0].lapses_on}."
        passed_over = counted(len(result.overtaken), "notice")
        overtaken = f" {passed_over} no longer stood, or had a later service." if result.overtaken else ""
        return f"Recorded {counted(len(result.served), 'service')}.{overtaken}"


@dataclass(frozen=True, kw_only=True)
class Dismiss(Command[list["Contradiction"]]):
    """Close a policy's contradictions, leaving the policy as Vade has it."""

    words = "policy dismiss"

    policy_ids: PolicyIds

    def preview(self, installation: BaseInstallation) -> list[str]:
        return [
            "The policy stays as it is, and its events are no longer held. A file's same status raises nothing again."
        ]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> list[Contradiction]:
        from engine.anniversary.policies.contradictions import dismiss

        return dismiss(book_of(installation), self.policy_ids, actor)

    def summary(self, result: list[Contradiction]) -> str:
        return f"Dismissed {counted(len(result), 'contradiction')}."
