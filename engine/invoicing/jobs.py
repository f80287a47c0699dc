"""The engine's invoicing work: intake, routing, sending and following up."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from math import ceil

from engine.config import Broker
from engine.invoicing import authority, intake, sending
from engine.invoicing.desk import Desk
from engine.invoicing.routing import Router
from engine.messaging.broker import Consumer, parameters
from engine.scheduler.alarm import SWEEP_SECONDS, Job, Shift
from engine.scheduler.brake import Work
from engine.scheduler.crew import Crew
from engine.store.locks import holding

_PREFETCH_MESSAGES = 100


def invoicing_jobs(desk: Desk) -> list[Job]:
    desk.connect()
    jobs = [_Routing(desk), _FollowingUp(desk), _Sending(desk)]
    return [_Intake(desk, desk.config.broker), *jobs] if desk.config.broker else jobs


class _Intake(Job):
    name, work = "invoice intake", Work.INVOICING

    def __init__(self, desk: Desk, broker: Broker) -> None:
        parameters(broker)
        self._desk, self._broker = desk, broker
        self._consumer: Consumer | None = None

    def perform(self, shift: Shift) -> None:
        store = partial(intake.receive, self._desk)
        if self._consumer:
            # Before any new connection: each time that a message is handed back counts against its delivery limit.
            self._consumer.consume(store, 0)
        if not (self._consumer and self._consumer.answers()):
            self.close()
            self._consumer = Consumer(self._broker, self._broker.invoice_queue, _PREFETCH_MESSAGES)
        # A little longer than a sweep, so that the next turn is always booked before this one ends.
        until = time.monotonic() + SWEEP_SECONDS + 0.5
        while time.monotonic() < until and not shift.stopping.is_set():
            self._consumer.consume(store, 0.5)
        if not shift.goes_on():
            self.close()

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
            self._consumer = None


class _Routing(Job):
    name, work = "invoice routing", Work.INVOICING

    def __init__(self, desk: Desk) -> None:
        self._desk, self._threads = desk, ThreadPoolExecutor(desk.settings.workers, "vade-routing")
        self._router = Router(desk, self._threads)
        self.patience_seconds += 2 * desk.deadline_seconds

    def perform(self, shift: Shift) -> None:
        if self._router.has_work():
            with holding(self._desk.db.locks, self.name, take_over=True) as lock:
                while lock and lock.is_held() and shift.goes_on() and self._router.route_some(shift.progressed):
                    pass

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class _FollowingUp(Job):
    name, work, every_seconds = "invoice status", Work.INVOICING, 3

    def __init__(self, desk: Desk) -> None:
        self._desk, self._threads = desk, ThreadPoolExecutor(desk.settings.workers, "vade-status")
        self.patience_seconds += ceil(authority.BATCH_INVOICES / desk.settings.workers) * desk.deadline_seconds

    def perform(self, shift: Shift) -> None:
        if authority.due_for_a_poll(self._desk, 1):
            with holding(self._desk.db.locks, self.name, take_over=True) as lock:
                while lock and lock.is_held() and shift.goes_on() and (batch := authority.due_for_a_poll(self._desk)):
                    authority.poll(self._desk, batch, self._threads)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class _Sending(Job):
    name, work = "invoicing", Work.INVOICING

    def __init__(self, desk: Desk) -> None:
        self._desk, self._crew = desk, Crew(self.name, desk.settings.workers, partial(sending.send_all, desk))

    def perform(self, shift: Shift) -> None:
        sending.release_orphans(self._desk)
        self._crew.call(shift)

    def close(self) -> None:
        self._crew.close()
