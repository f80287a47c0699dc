"""How one job asks another whom to write to. The book answers and campaigns ask, and neither imports the other."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from sqlalchemy import Connection


@dataclass(frozen=True, slots=True, kw_only=True)
class HeldPolicy:
    """One policy, and how to reach its holder. `facts` are what a template may say of it, ready to be JSON."""

    policy_id: str
    email: str | None
    holder_name: str | None
    language: str | None
    facts: Mapping[str, object]


class Audience(Protocol):
    def holdings(self, connection: Connection, wanted: str, now: datetime) -> Iterator[HeldPolicy]:
        """The policies that the filter `wanted` selects just now. A filter that makes no sense raises a Refusal."""

    def contacts(self, connection: Connection, ids: Collection[str]) -> Iterator[HeldPolicy]:
        """These policies as they are now, whatever their status."""

    def specimen(self) -> HeldPolicy:
        """A made-up policy, with which to check a template while the filter selects nobody."""
