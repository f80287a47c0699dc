"""The register: each item that `vade status` has listed, and each event that a regulator may want to hear of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any, NamedTuple

from sqlalchemy import Boolean, Column, Connection, Date, Index, Integer, Row, Table, Text, select, text

from engine import audit, jsontext
from engine.scheduler.attention import Attention
from engine.store import bulk
from engine.store.clock import now
from engine.store.columns import Identifier, Instant, Serial, metadata, partial_index
from engine.store.database import Database
from engine.store.footprint import footprint_of
from engine.store.paging import Listing, QueryListing, by_name, one_by_one, split_filter
from engine.text import printable

OPEN = "cleared_at IS NULL"
REPORTABLE = "reportable"

# `item` is the item's id in `vade status`. A reportable event is over as it happens, and its `item` is its own key.
# `remedy_words` names the command that `status` advised. `mended_by` is JSON.
incidents = Table(
    "incidents",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("item", Identifier, nullable=False),
    Column("job", Identifier, nullable=False),
    Column("kind", Identifier, nullable=False),
    Column("summary", Text, nullable=False),
    Column("count", Integer, nullable=False),
    Column("reportable", Boolean, nullable=False),
    Column("effective_date", Date),
    Column("opened_at", Instant, nullable=False),
    Column("cleared_at", Instant),
    Column("subject", Text),
    Column("remedy_words", Text),
    Column("caused_by", Text),
    Column("quieted_by", Text),
    Column("mended_by", Text),
    partial_index("incidents_open_once", "item", where=OPEN, unique=True),
    partial_index("incidents_reported_once", "item", where=REPORTABLE, unique=True),
    Index("incidents_by_end", "cleared_at"),
)


class Reportable(NamedTuple):
    """An event for the register. Those with one `key` are one incident, whose count is their sum."""

    key: str
    kind: str
    summary: str
    subject: str | None = None
    effective_date: date | None = None
    how_many: int = 1


@dataclass(frozen=True, slots=True, kw_only=True)
class Incident:
    id: int
    item: str
    job: str
    kind: str
    summary: str
    """As it stood when it was at its largest."""
    count: int
    reportable: bool
    subject: str | None
    effective_date: date | None
    opened_at: datetime
    cleared_at: datetime | None
    caused_by: str | None
    """For a reportable event, the role or account that made it, and any approver."""
    quieted_by: str | None
    mended_by: list[str]
    """The operators' commands that bore on it, each with who gave it and why."""


def report(connection: Connection, job: str, events: Sequence[Reportable]) -> None:
    """Registers reportable events, in the transaction that makes them."""
    if not events:
        return
    instant = now(connection)
    same = {"job": job, "reportable": True, "opened_at": instant, "cleared_at": instant}
    footprint = footprint_of(connection)
    same["caused_by"] = (footprint and footprint.by) or audit.role_of(connection)
    rows = [
        {"item": each.key, "kind": each.kind, "summary": printable(each.summary), "count": each.how_many}
        | {"subject": each.subject, "effective_date": each.effective_date, **same}
        for each in sorted(events)
    ]
    new = bulk.insert_statement(connection, incidents)
    more = {"count": incidents.c["count"] + new.excluded["count"], "cleared_at": new.excluded.cleared_at}
    connection.execute(
        new.on_conflict_do_update(index_elements=["item"], index_where=text(REPORTABLE), set_=more), rows
    )


def open_incident(connection: Connection, item: Attention, instant: datetime, remedy_words: str | None = None) -> None:
    """Registers an item of `vade status`, unless it is open already."""
    about = {"job": item.job, "kind": item.kind, "subject": item.subject, "effective_date": item.effective_date}
    state = {"summary": printable(item.summary), "count": item.count, "remedy_words": remedy_words}
    bulk.insert_if_new(connection, incidents, item=item.id, reportable=False, opened_at=instant, **about, **state)


def note_quieted(connection: Connection, item: Attention, by: str) -> None:
    open_incident(connection, item, now(connection))
    connection.execute(incidents.update().where(incidents.c.item == item.id, text(OPEN)).values(quieted_by=by))


def listed(db: Database, words: str, *, open_only: bool = False, reportable_only: bool = False) -> Listing[Incident]:
    """The incidents whose summary has every one of `words`, newest first."""
    words, conditions = split_filter(words, by_name(*incidents.c["job", "kind"]))
    query = select(incidents).where(
        *conditions, *(incidents.c.summary.icontains(word, autoescape=True) for word in words.split())
    )
    if open_only:
        query = query.where(text(OPEN))
    if reportable_only:
        query = query.where(text(REPORTABLE))
    orders = by_name(*incidents.c["opened_at", "summary"])
    return QueryListing(db, query, incidents.c.id, one_by_one(incident_from), descending=True, orders=orders)


def since(connection: Connection, instant: datetime) -> Iterator[Incident]:
    """Those that have been open at any time since then, oldest first."""
    query = select(incidents).where(incidents.c.cleared_at.is_(None) | (incidents.c.cleared_at >= instant))
    return map(incident_from, bulk.stream(connection, query.order_by(incidents.c.id)))


def incident_from(row: Row[*tuple[Any, ...]]) -> Incident:
    columns = row._asdict()
    del columns["remedy_words"]
    return Incident(**columns | {"mended_by": jsontext.loads(row.mended_by or "[]")})
