"""Deliveries as they are exported, from the database and from the archive."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time

from sqlalchemy import ColumnElement, Connection, and_, case, func, select

from engine import archive
from engine.archive import Archivable, Batch, Line
from engine.campaigns.delivery.undelivered_letters import MET_A_DEAD_ADDRESS
from engine.campaigns.tables import LETTERS, DeliveryState, archived_deliveries, campaigns, deliveries, mailings
from engine.exports import Export, Selection
from engine.messaging import archived as messages
from engine.messaging.outbox import release_letters
from engine.store import bulk
from engine.store.selecting import selected

KIND = "deliveries"

_EXPORTED = ("campaign", "occurrence", "email", "state", "zone", "due_at", "changed_at", "reply")
_IDENTITY = ("mailing_id", "item", "id", "address")
_ROWS = select(
    campaigns.c.name.label("campaign"),
    mailings.c.wall.label("occurrence"),
    *deliveries.c["email", "state"],
    *mailings.c["zone", "due_at"],
    *deliveries.c["changed_at", "reply", "id"],
).where(mailings.c.id == deliveries.c.mailing_id, campaigns.c.id == mailings.c.campaign_id)
# One that failed or is unknown can still be sent again, and so can a letter that met a dead address.
_ENDED = (DeliveryState.ACCEPTED, DeliveryState.DELIVERED, DeliveryState.BOUNCED, DeliveryState.SUPPRESSED)
_IS_FINISHED = and_(
    deliveries.c.state.in_([each.value for each in _ENDED]),
    mailings.c.stage.in_(["finished", "cancelled"]),
    ~and_(campaigns.c.name == LETTERS, MET_A_DEAD_ADDRESS),
)


class ArchivableDeliveries(Archivable):
    kind = KIND

    def count(self, connection: Connection, before: date) -> tuple[int, int]:
        query = _ROWS.with_only_columns(func.count(case((_IS_FINISHED, 1))), func.count()).where(_is_before(before))
        finished, in_all = connection.execute(query).one()
        return finished, in_all - finished

    def frees(self, connection: Connection, before: date) -> dict[str, int]:
        letters = _ROWS.with_only_columns(deliveries.c.item).where(campaigns.c.name == LETTERS)
        keys = letters.where(_is_before(before), _IS_FINISHED)
        return {messages.KIND: messages.count_held_by_mail(connection, before, keys)}

    def read(self, connection: Connection, before: date, after_id: int, limit: int, *, lock: bool = False) -> Batch:
        query = _ROWS.add_columns(*deliveries.c["mailing_id", "item", "address", "started", "attempt", "fields"])
        query = query.where(deliveries.c.id > after_id, _is_before(before), _IS_FINISHED)
        query = archive.as_many_as_fit(connection, query.order_by(deliveries.c.id), deliveries.c.fields, limit)
        lines = [row._asdict() for row in connection.execute(query.with_for_update(of=deliveries) if lock else query)]
        return Batch(lines, [line["due_at"].date() for line in lines])

    def remove(self, connection: Connection, lines: Sequence[Line]) -> None:
        kept = *_IDENTITY, "state", "started", "changed_at"
        bulk.insert(connection, archived_deliveries, kept, [tuple(line[name] for name in kept) for line in lines])
        for batch in bulk.batches(line["id"] for line in lines):
            theirs = deliveries.c.id.between(batch[0], batch[-1]), deliveries.c.id.in_(batch)
            connection.execute(deliveries.delete().where(*theirs))
        release_letters(connection, [line["item"] for line in lines if line["campaign"] == LETTERS])

    def kept_of(self, line: Line) -> str:
        return " ".join(str(line[name]) for name in _IDENTITY)

    def kept(self, connection: Connection) -> Iterator[str]:
        return (" ".join(map(str, row)) for row in bulk.stream(connection, select(*archived_deliveries.c[_IDENTITY])))


def _is_before(day: date) -> ColumnElement[bool]:
    return mailings.c.due_at < datetime.combine(day, time.min, UTC)


def _export_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    stored = selected(connection, _ROWS.order_by(deliveries.c.id), selection, mailings.c.due_at)
    rows = archive.merged(archive.files_of(connection, KIND, selection), ((row.id, row) for row in stored))
    reported = select(*archived_deliveries.c["id", "state", "changed_at", "reply"])
    late = {
        row.id: row._asdict() for row in connection.execute(reported.where(archived_deliveries.c.reply.is_not(None)))
    }

    def cells() -> Iterator[Sequence[object]]:
        for line, row in rows:
            if line is None:
                yield row[: len(_EXPORTED)]
                continue
            line |= {name: line[name] and datetime.fromisoformat(line[name]) for name in ("due_at", "changed_at")}
            line |= late.get(line["id"], {})
            if selection.covers(line["due_at"].date()):
                yield [line[name] for name in _EXPORTED]

    return cells()


EXPORT = Export(_EXPORTED, _export_rows, by_policy=False)
