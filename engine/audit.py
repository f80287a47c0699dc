"""Who did what, when and why. The database lets rows be added and nothing else."""

import getpass
import os
import socket
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache

from sqlalchemy import BigInteger, Column, Connection, Table, Text, or_, select

from engine import jsontext
from engine.checksums import checksum
from engine.errors import Refusal
from engine.store.clock import now
from engine.store.columns import Instant, Serial, metadata
from engine.store.database import Database
from engine.store.paging import Seek, page
from engine.text import printable

audit = Table(
    "audit",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("reason", Text),
    Column("detail", Text, nullable=False),
)

# A second record of each entry. Ids alone cannot show that one was deleted, since a rollback skips an id too.
audit_seals = Table(
    "audit_seals",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("checksum", BigInteger, nullable=False),
)


@cache
def login_and_host() -> str:
    try:
        login = getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        login = f"uid{os.getuid()}"
    if (behind := os.environ.get("SUDO_USER", login)) != login:
        login = f"{behind} as {login}"
    return f"{login}@{socket.gethostname()}"


@dataclass(frozen=True, slots=True)
class Actor:
    """Who asks for a change, and why."""

    reason: str | None = None
    name: str = field(default_factory=login_and_host)

    def __post_init__(self) -> None:
        if self.reason is not None and not self.reason.strip():
            raise Refusal(
                "needs_reason", "The reason is blank.", advice="Say why with $reason: it goes into the audit trail."
            )


@dataclass(frozen=True, slots=True)
class AuditEntry:
    id: int
    at: datetime
    actor: str
    action: str
    subject: str
    reason: str | None
    detail: str


def engine_actor() -> Actor:
    return Actor(name=f"engine ({login_and_host()})")


def record(connection: Connection, actor: Actor, action: str, subject: str, **detail: object) -> None:
    """Adds an entry to the audit trail. Call it in the change's transaction, so that both commit or neither does."""
    texts = {
        "actor": actor.name,
        "action": action,
        "subject": printable(subject),
        "reason": actor.reason and printable(actor.reason),
        "detail": jsontext.dumps(detail),
    }
    entry_id = connection.scalar(audit.insert().values(at=now(connection), **texts).returning(audit.c.id))
    connection.execute(audit_seals.insert().values(id=entry_id, checksum=seal_of(texts.values())))


def seal_of(texts: Iterable[str | None]) -> int:
    """The checksum of an entry's actor, action, subject, reason and detail."""
    return checksum(" ".join(text or "" for text in texts))


def entries(db: Database, text: str, seek: Seek) -> list[AuditEntry]:
    """A page of the entries that have every word of `text`, newest first."""
    query = select(audit)
    for word in text.split():
        searched = audit.c["actor", "action", "subject", "reason"]
        query = query.where(or_(*(column.icontains(word, autoescape=True) for column in searched)))
    with db.reading() as connection:
        return [AuditEntry(*row) for row in page(connection, query, audit.c.id, seek, descending=True)]
