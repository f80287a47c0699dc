"""The outbox job, which carries every other job's messages to the broker."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, select, text

from engine import archive
from engine.archive import Archivable
from engine.clock.walltime import utc_text
from engine.exports import Export, Json, Selection
from engine.job import Detail, Details, Gauge, Job, JobReport
from engine.messaging import archived
from engine.messaging.outbox import (
    ABOUT_NO_POLICY,
    JOB,
    MESSAGE_COLUMNS,
    Backlog,
    Message,
    backlog,
    outbox,
)
from engine.messaging.restores import message_key, restores
from engine.scheduler.attention import Attention, Finding, JobStatus, Severity
from engine.scheduler.engine import Worker
from engine.store import bulk
from engine.store.selecting import each_value_of, selected
from engine.text import counted

BACKLOG = Detail[Backlog]("outbox")
OUTBOX_COLUMNS = ("key", "topic", "policy_id", "effective_date", "payload", "published_at")

_STALLED_AFTER = timedelta(minutes=5)


class OutboxJob(Job):
    name = JOB

    def workers(self, *, beside_console: bool) -> list[Worker]:
        if not self.config.broker:
            return []
        from engine.messaging.publisher import OutboxPublisher

        return [OutboxPublisher(self.db, self.config.broker)]

    def report(self, connection: Connection, now: datetime, *, paused: bool, engine_alive: bool) -> JobReport:
        waiting, attention = backlog(connection), []
        if not self.config.broker:
            return JobReport(details={BACKLOG: waiting}, lacks="broker")
        messages = counted(waiting.count, "message")
        if waiting.oldest and now - waiting.oldest > _STALLED_AFTER:
            summary = f"{messages} not published, the oldest from {utc_text(waiting.oldest)}"
            remedy = "check the broker, and that vade serve is running"
            attention.append(
                Attention(f"{JOB}:stalled", Severity.LATE, JOB, "stalled", summary, remedy, count=waiting.count)
            )
        schedule = JobStatus(
            job=JOB, paused=paused, last=f"{messages} to publish" if waiting.count else "all published"
        )
        return JobReport(attention=attention, schedules=[schedule], details={BACKLOG: waiting})

    def checks(self, connection: Connection) -> dict[str, Iterator[Finding]]:
        return {"messages_unchanged": _changed_messages(connection)}

    def exports(self) -> dict[str, Export]:
        return {"outbox": Export(OUTBOX_COLUMNS, _export_rows)}

    def archivables(self) -> list[Archivable]:
        return [archived.ArchivableMessages()]

    def metrics(self, connection: Connection, now: datetime, details: Details) -> Iterator[Gauge]:
        waiting = BACKLOG.of(details)
        age = (now - (waiting.oldest or now)).total_seconds()
        yield Gauge("outbox_backlog", "Messages not yet published.", {(): waiting.count})
        yield Gauge("outbox_oldest_seconds", "The age of the oldest of them.", {(): age})

    def after_restore(self, connection: Connection, backup_ends: datetime, *, carried_over: bool) -> list[str]:
        """Nothing needs doing: a message that was published after the backup goes again, under the same key."""
        return []


def outbox_cells(message: Message, published_at: datetime | None) -> Sequence[object]:
    """A message as a row of the export."""
    return message.key, message.topic, message.policy_id, message.effective_date, Json(message.payload), published_at


def _export_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    query = select(*outbox.c[MESSAGE_COLUMNS], outbox.c.published_at, outbox.c.id).order_by(outbox.c.id)
    if selection.policy_id is not None:
        query = query.where(outbox.c.effective_date.in_(each_value_of(connection, outbox.c.effective_date)))
    stored = selected(connection, query, selection, outbox.c.effective_date, outbox.c.policy_id)
    rows = archive.merged(archive.files_of(connection, archived.KIND, selection), ((row.id, row) for row in stored))

    def cells() -> Iterator[Sequence[object]]:
        for line, row in rows:
            if line is None:
                yield outbox_cells(Message._make(row[: len(MESSAGE_COLUMNS)]), row.published_at)
            elif selection.covers((message := archived.message_in(line)).effective_date, message.policy_id):
                yield outbox_cells(message, datetime.fromisoformat(line["published_at"]))

    return cells()


def _changed_messages(connection: Connection) -> Iterator[Finding]:
    for *columns, checksum in bulk.stream(connection, select(*outbox.c[MESSAGE_COLUMNS], outbox.c.checksum)):
        if not (message := Message._make(columns)).is_as_written(checksum):
            yield Finding("messages unchanged", message.key, "it is not as it was written")
    for key in map(message_key, connection.scalars(select(restores.c.key_tag)).all()):
        if connection.scalar(select(outbox.c.id).where(text(ABOUT_NO_POLICY), outbox.c.key == key)) is None:
            yield Finding("outbox complete", key, "the message of this restore is not in the outbox")
