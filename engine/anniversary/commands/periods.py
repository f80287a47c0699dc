"""Closing and reopening accounting months."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Annotated, NamedTuple

from engine.anniversary.commands import book_in_force, book_of
from engine.calendars.months import parse_month
from engine.command import Command
from engine.guarded import Guarded
from engine.parameters import About
from engine.progress import RunControl
from engine.text import counted

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.job import BaseInstallation

Month = Annotated[str, About(metavar="YYYY-MM", positional=True)]


class Closed(NamedTuple):
    closed_through: date
    owed: int
    """The policies that still have events owed in the closed months."""


@dataclass(frozen=True, kw_only=True)
class ClosePeriod(Command[Closed]):
    """Close a month and all before it."""

    words = "period close"
    guarded_as = actions = (Guarded.CLOSE,)

    month: Month
    force: Annotated[bool, About("Even with events owed.")] = False

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It and all months before it take no more postings."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> Closed:
        from engine.anniversary.ledger import periods

        month_end = parse_month(self.month)
        return Closed(month_end, periods.close(book_in_force(installation), month_end, actor, force=self.force))

    def summary(self, result: Closed) -> str:
        later = f" The events still owed to {counted(result.owed, 'policy')} will post as prior-period items."
        return f"Closed through {result.closed_through}.{later if result.owed else ''}"


@dataclass(frozen=True, kw_only=True)
class ReopenPeriod(Command[date | None]):
    """Reopen a month and all after it."""

    words = "period reopen"
    guarded_as = actions = (Guarded.REOPEN,)

    month: Month

    def preview(self, installation: BaseInstallation) -> list[str]:
        return ["It and all months after it take postings again."]

    def apply(self, installation: BaseInstallation, actor: Actor, control: RunControl) -> date | None:
        from engine.anniversary.ledger import periods

        return periods.reopen(book_of(installation), parse_month(self.month), actor)

    def summary(self, result: date | None) -> str:
        return f"{self.month} is open. The books are closed through {result}."

    def document(self, result: date | None) -> object:
        return {"closed_through": result}
