"""The engine's invoicing work: intake, routing, sending, following up and the daily reconciliation."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import date
from functools import partial
from math import ceil

from sqlalchemy import select, text

from engine import audit
from engine.config import Broker
from engine.errors import Refusal
from engine.invoicing.context import JOB, InvoicingContext
from engine.invoicing.incoming import intake
from engine.invoicing.issuing import authority, sending
from engine.invoicing.issuing.routing import Router
from engine.invoicing.months import reconciling
from engine.invoicing.series import ownership
from engine.invoicing.series.catch_up import series_behind
from engine.invoicing.tables import QUEUED, invoices
from engine.messaging.broker import Consumer, parameters
from engine.scheduler.engine import SWEEP_SECONDS, Worker, WorkerContext
from engine.scheduler.sender_pool import SenderPool
from engine.store.locks import holding

_PREFETCH_MESSAGES = 100
# Issuing comes first: the daily reconciliation waits this long while so many invoices are queued.
_RECONCILING_WAITS_SECONDS, _BACKLOG = 3600, 50


def invoicing_workers(context: InvoicingContext) -> list[Worker]:
    context.connect()
    _ = context.official_rules  # a folder without them is refused as the engine starts
    jobs = [_Routing(context), _FollowingUp(context), _InvoiceSender(context), _Reconciling(context)]
    return [_Intake(context, context.config.broker), *jobs] if context.config.broker else jobs


class _Intake(Worker):
    name, paused_with = "invoice intake", JOB

    def __init__(self, context: InvoicingContext, broker: Broker) -> None:
        parameters(broker)
        self._context, self._broker = context, broker
        self._consumer: Consumer | None = None

    def perform(self, worker_context: WorkerContext) -> None:
        try:
            with self._context.db.reading() as connection:
                ownership.require_ours(self._context, connection)
        except Refusal:
            self.close()  # the messages wait in their queue for the right config
            raise
        store = partial(intake.receive, self._context)
        if self._consumer:
            # Before any new connection: each time that a message is handed back counts against its delivery limit.
            self._consumer.consume(store, 0)
        if not (self._consumer and self._consumer.answers()):
            self.close()
            self._consumer = Consumer(self._broker, self._broker.invoice_queue, _PREFETCH_MESSAGES)
        # A little longer than a sweep, so that the next turn is always booked before this one ends.
        until = time.monotonic() + SWEEP_SECONDS + 0.5
        while time.monotonic() < until and not worker_context.stopping.is_set():
            self._consumer.consume(store, 0.5)
        if not worker_context.goes_on():
            self.close()

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
            self._consumer = None


class _Routing(Worker):
    name, paused_with = "invoice routing", JOB

    def __init__(self, context: InvoicingContext) -> None:
        self._context, self._threads = context, ThreadPoolExecutor(context.settings.workers, "vade-routing")
        self._router = Router(context, self._threads)
        self.patience_seconds += 2 * context.deadline_seconds

    def perform(self, worker_context: WorkerContext) -> None:
        if self._router.has_work():
            with holding(self._context.db.locks, self.name, take_over=True) as lock:
                while (
                    lock
                    and lock.is_held()
                    and worker_context.goes_on()
                    and self._router.route_some(worker_context.progressed)
                ):
                    pass

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class _FollowingUp(Worker):
    name, paused_with, every_seconds = "invoice status", JOB, 3

    def __init__(self, context: InvoicingContext) -> None:
        self._context, self._threads = context, ThreadPoolExecutor(context.settings.workers, "vade-status")
        self.patience_seconds += ceil(authority.BATCH_INVOICES / context.settings.workers) * context.deadline_seconds

    def perform(self, worker_context: WorkerContext) -> None:
        if authority.due_for_a_poll(self._context, 1):
            with holding(self._context.db.locks, self.name, take_over=True) as lock:
                while (
                    lock
                    and lock.is_held()
                    and worker_context.goes_on()
                    and (batch := authority.due_for_a_poll(self._context))
                ):
                    authority.poll(self._context, batch, self._threads)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class _InvoiceSender(Worker):
    name, paused_with = "invoicing", JOB

    def __init__(self, context: InvoicingContext) -> None:
        self._context, self._pool = (
            context,
            SenderPool(self.name, context.settings.workers, partial(sending.send_all, context)),
        )

    def perform(self, worker_context: WorkerContext) -> None:
        sending.release_orphans(self._context)
        self._pool.call(worker_context)

    def close(self) -> None:
        self._pool.close()


class _Reconciling(Worker):
    name, paused_with, every_seconds = "invoice reconciliation", JOB, 30

    def __init__(self, context: InvoicingContext) -> None:
        self._context = context
        self.patience_seconds += 2 * context.deadline_seconds
        self._last_chance = time.monotonic() + _RECONCILING_WAITS_SECONDS

    def perform(self, worker_context: WorkerContext) -> None:
        if not self._due():
            self._last_chance = time.monotonic() + _RECONCILING_WAITS_SECONDS
        elif time.monotonic() > self._last_chance or not self._has_backlog():
            with holding(self._context.db.locks, self.name, take_over=True) as lock:
                for month_end in self._due() if lock else ():
                    # An adapter that cannot list is noted with the month, and is not asked again today.
                    with suppress(Refusal):
                        reconciling.reconcile(self._context, month_end, audit.engine_actor(), worker_context.progressed)

    def _has_backlog(self) -> bool:
        with self._context.db.reading() as connection:
            return connection.scalar(select(invoices.c.id).where(text(QUEUED)).offset(_BACKLOG).limit(1)) is not None

    def _due(self) -> list[date]:
        context = self._context
        with context.db.reading(dated=True) as connection:
            must_wait = series_behind(context, connection) or ownership.of_another(context, connection)
            return [] if must_wait else list(reconciling.months_due(context, connection))
