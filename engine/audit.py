"""Who did what, when and why. The database lets rows be added and nothing else."""

import socket
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import BigInteger, Column, Connection, Table, Text, or_, select

from engine import identity, jsontext
from engine.checksums import checksum
from engine.errors import Refusal
from engine.guarded import ApprovalNeeded, Guarded
from engine.store.clock import now
from engine.store.columns import Instant, Serial, metadata
from engine.store.database import Database
from engine.store.footprint import footprint_of
from engine.store.paging import Listing, QueryListing, by_name, one_by_one, or_blank, split_filter
from engine.text import printable

_LOOKED_THROUGH = 2000
ENGINE_PREFIX = "engine ("
"""How the actor of an engine's own entries starts."""

# `actor` is the role or account. `host` and `login` are those of the process that wrote the entry, which for an
# approved command is the approver's. Vade 0.1.0 wrote `login@host` as the actor, and neither of the two.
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
    Column("host", Text),
    Column("login", Text),
    Column("approver", Text),
)

# A second record of each entry. Ids alone cannot show that one was deleted, since a rollback skips an id too.
audit_seals = Table(
    "audit_seals",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("checksum", BigInteger, nullable=False),
)


def role_of(connection: Connection) -> str:
    """Who has this connection: the PostgreSQL role that logged in, or on SQLite the operating system's account."""
    if connection.dialect.name == "sqlite":
        return identity.account()
    if "role" not in connection.info:  # unlike current_user, no option of a connection can change it
        connection.info["role"] = connection.exec_driver_sql("SELECT session_user").scalar()
    return str(connection.info["role"])


@dataclass(frozen=True, slots=True)
class Actor:
    """Who asks for a change, and why."""

    reason: str | None = None
    name: str | None = None
    """As a rule None, since the connection tells. An approved request has its asker's."""
    is_engine: bool = False
    approver: str | None = None
    emergency: bool = False
    """It acts at once where it would have to ask."""
    held: frozenset[Guarded] = frozenset()
    """What it may not do alone. `execute` sets this."""

    def name_on(self, connection: Connection) -> str:
        name = self.name or role_of(connection)
        return f"{ENGINE_PREFIX}{name})" if self.is_engine else name

    def require(self, action: Guarded) -> None:
        """Stops a command that has come to an action that needs approval. Call it before anything has committed."""
        if action in self.held:
            raise ApprovalNeeded(action)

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
    host: str | None
    login: str | None
    approver: str | None


def engine_actor(reason: str | None = None) -> Actor:
    return Actor(reason, is_engine=True)


def record(connection: Connection, actor: Actor, action: str, subject: str, **detail: object) -> None:
    """Adds an entry to the audit trail. Call it in the change's transaction, so that both commit or neither does."""
    texts = {
        "actor": actor.name_on(connection),
        "action": action,
        "subject": printable(subject),
        "reason": actor.reason and printable(actor.reason),
        "detail": jsontext.dumps(detail),
        "host": socket.gethostname(),
        "login": identity.login(),
        "approver": actor.approver,
    }
    if footprint := footprint_of(connection):
        footprint.changes.append(f"{action} {texts['subject']} {_in_words(detail)}".strip())
        footprint.include(f"{action} {subject} {jsontext.canonical(detail)}")
    entry_id = connection.scalar(audit.insert().values(at=now(connection), **texts).returning(audit.c.id))
    connection.execute(audit_seals.insert().values(id=entry_id, checksum=seal_of(texts.values())))


def seal_of(texts: Iterable[str | None]) -> int:
    """The checksum of an entry's texts, in the table's order. An entry of Vade 0.1.0 has only the first five."""
    actor, action, subject, reason, detail, host, *others = texts
    sealed = actor, action, subject, reason, detail, *((host, *others) if host or any(others) else ())
    return checksum(" ".join(text or "" for text in sealed))


def _in_words(detail: Mapping[str, object]) -> str:
    given = jsontext.loads(jsontext.dumps(detail)).items()
    return ", ".join(
        f"{name} {value if isinstance(value, str) else jsontext.dumps(value)}" for name, value in given if value
    )


def entries(db: Database, text: str) -> Listing[AuditEntry]:
    """The entries that have every word of `text`, newest first."""
    words, conditions = split_filter(
        text, {"who": audit.c.actor, **by_name(*audit.c["action", "subject", "approver", "host"])}
    )
    query = select(audit).where(*conditions)
    for word in words.split():
        searched = audit.c["actor", "action", "subject", "reason", "approver"]
        query = query.where(or_(*(column.icontains(word, autoescape=True) for column in searched)))
    orders = by_name(*audit.c["at", "actor", "action", "subject"])
    orders |= {name: or_blank(audit.c[name]) for name in ("approver", "host", "reason")}
    return QueryListing(db, query, audit.c.id, one_by_one(lambda row: AuditEntry(*row)), descending=True, orders=orders)


def recent_reasons(db: Database) -> list[str]:
    """The reasons that this person has given lately, the latest first."""
    with db.reading() as connection:
        latest = select(audit.c.actor, audit.c.reason).order_by(audit.c.id.desc()).limit(_LOOKED_THROUGH)
        name, rows = role_of(connection), connection.execute(latest).all()
    return list(dict.fromkeys(reason for actor, reason in rows if reason and actor == name))
