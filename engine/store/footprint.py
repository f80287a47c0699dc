"""What one transaction writes that others will rely on: audit entries, postings and messages.

It is how a rehearsal says what a command would do, and how the real thing is held to that.
"""

import hashlib
from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection

FOOTPRINT_OPTION = "footprint"


class PostingPlace(NamedTuple):
    account: str
    currency: str
    posting_date: date


@dataclass(slots=True)
class Footprint:
    is_rehearsal: bool
    by: str | None = None
    """Whose work it is, if that is not just the connection's role."""
    changes: list[str] = field(default_factory=list)
    """The audit entries, in words."""
    net_debits: Counter[PostingPlace] = field(default_factory=Counter)
    """In minor units."""
    topics: Counter[str] = field(default_factory=Counter)
    outside: list[str] = field(default_factory=list)
    """What it asks of another system. No rollback undoes that, so a rehearsal only notes it."""
    _sum: int = 0

    def include(self, text: str) -> None:
        """Makes `digest` depend on a text, in whatever order the texts come."""
        self._sum += int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest())

    @property
    def digest(self) -> str:
        return f"{self._sum % 2**256:064x}"


def footprint_of(connection: Connection) -> Footprint | None:
    """The footprint that this transaction keeps, if it keeps one."""
    found: Footprint | None = connection.get_execution_options().get(FOOTPRINT_OPTION)
    return found
