"""The invoicing job, as the rest of Vade sees it.

Every command loads this module, so each method imports what it needs.
"""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from sqlalchemy import Connection, select

from engine.clock.walltime import local_date
from engine.exports import Export
from engine.invoicing.context import JOB, InvoicingContext
from engine.invoicing.tables import invoice_series
from engine.job import Detail, Details, Gauge, Job, JobReport
from engine.scheduler.attention import Finding
from engine.scheduler.engine import Worker

if TYPE_CHECKING:
    from engine.invoicing.queries.lookup import InvoicingStatus

INVOICING: "Detail[InvoicingStatus | None]" = Detail("invoicing")


class InvoicingJob(Job):
    name = JOB

    @cached_property
    def context(self) -> InvoicingContext:
        return InvoicingContext(self.db, self.config)

    def workers(self, *, beside_console: bool) -> list[Worker]:
        from engine.invoicing.workers import invoicing_workers

        return invoicing_workers(self.context) if self.config.invoicing else []

    def report(self, connection: Connection, now: datetime, *, paused: bool, engine_alive: bool) -> JobReport:
        if not self.config.invoicing:
            return JobReport(details={INVOICING: None}, lacks="invoicing")
        from engine.invoicing.queries import attention
        from engine.invoicing.queries.lookup import invoicing_status

        found = invoicing_status(self.context, connection)
        return JobReport(
            attention=list(attention.attention(self.context, connection, now, found)),
            schedules=[attention.schedule(found, paused)],
            details={INVOICING: found},
        )

    def checks(self, connection: Connection) -> dict[str, Iterator[Finding]]:
        from engine.invoicing.queries import checks

        return {check.__name__: check(self.db, connection) for check in checks.CHECKS}

    def exports(self) -> dict[str, Export]:
        from engine.invoicing.queries import lookup

        return {"invoices": lookup.EXPORT}

    def metrics(self, connection: Connection, now: datetime, details: Details) -> Iterator[Gauge]:
        if (found := INVOICING.of(details)) is None:
            return
        yield Gauge("invoices_queued", "Invoices with no number yet.", {(): found.queued})
        yield Gauge("invoice_messages_parked", "Messages that could not be queued.", {(): found.parked})
        for each in found.series:
            waited, held = (None if ms is None else ms / 1000 for ms in (each.lock_wait_p99_ms, each.lock_hold_p99_ms))
            for name, description, sample in (
                ("invoices_in_flight", "Numbered and unanswered.", each.in_flight),
                ("invoices_troubled", "Rejected or in conflict.", each.troubled),
                ("invoice_series_stopped", "1 while it is stopped.", bool(each.stopped)),
                ("invoice_lock_wait_p99_seconds", "Over its last 1,000.", waited),
                ("invoice_lock_hold_p99_seconds", "Over its last 1,000.", held),
            ):
                yield Gauge(name, description, {(each.series,): sample}, ["series"])

    def after_restore(self, connection: Connection, backup_ends: datetime, *, carried_over: bool) -> list[str]:
        from engine.invoicing.series.catch_up import require_catch_up

        configured = self.config.invoicing.series if self.config.invoicing else ()
        series = sorted({*connection.scalars(select(invoice_series.c.series)), *configured})
        require_catch_up(connection, series, local_date(backup_ends, self.config.business.zone))
        return [f"{', '.join(series)} will catch up with the integrator before taking a number."] if series else []

    def after_upgrade(self) -> None:
        from engine.invoicing.series.ownership import claim_used

        if self.config.invoicing:
            with self.db.writing(dated=False) as connection:
                claim_used(self.context, connection)

    def after_clock_accepted(self, connection: Connection, now: datetime) -> list[str]:
        from engine.invoicing.series.series_control import retry_now

        retry_now(connection, now)
        return []

    def close(self) -> None:
        if "context" in vars(self):
            self.context.close()
