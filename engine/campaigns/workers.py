"""The workers that an engine runs for campaigns: sending, following zone rules and reading feedback."""

from collections.abc import Callable
from datetime import datetime

from sqlalchemy import Connection

from engine.campaigns.context import JOB, MailContext
from engine.campaigns.delivery import claims, letters
from engine.campaigns.delivery.sending import Senders
from engine.campaigns.feedback.files import read_maildir
from engine.campaigns.feedback.imap import read_imap
from engine.campaigns.scheduling import mailings, timetable
from engine.scheduler.engine import Worker, WorkerContext
from engine.scheduler.occurrences import Timetable
from engine.scheduler.sender_pool import SenderPool
from engine.store.locks import holding


def campaign_workers(context: MailContext) -> list[Worker]:
    settings, imap = context.settings, context.settings.feedback_imap
    return [
        _MailSender(context),
        _ZoneRules(context),
        *([_Feedback(context, "mail feedback", 3, read_maildir)] if settings.feedback_maildir else []),
        *([_Feedback(context, "feedback mailbox", imap.poll_seconds, read_imap)] if imap else []),
    ]


class _MailSender(Worker):
    name, paused_with = "campaigns", JOB

    def __init__(self, context: MailContext) -> None:
        self._context, self._senders = context, Senders(context)
        self._pool = SenderPool(self.name, context.settings.connections, self._senders.send_all)

    def timetables(self, connection: Connection, now: datetime) -> list[Timetable]:
        return timetable.timetables(connection, now)

    def perform(self, worker_context: WorkerContext) -> None:
        context = self._context
        # Round and round, so that a long list being made ready keeps no other campaign waiting.
        while True:
            opened = mailings.open_due(context)
            more = mailings.list_some(context) | (context.settings.send_letters and letters.take_some(context))
            if more:
                self._senders.look_again()
            self._pool.call(worker_context)
            if opened:
                context.db.wakeup.send()
            if not (more and worker_context.goes_on()):
                break
        claims.give_up_orphans(context)
        mailings.finish_or_hold(context)

    def close(self) -> None:
        self._pool.close()


class _ZoneRules(Worker):
    """Keeps each campaign's next instant in line with the zone rules.

    No pause stops it: a paused campaign's instant must be right too.
    """

    name, every_seconds = "zone rules", 10

    def __init__(self, context: MailContext) -> None:
        self._context = context

    def perform(self, worker_context: WorkerContext) -> None:
        timetable.follow_zone_rules(self._context)


class _Feedback(Worker):
    """Reads delivery reports, complaints and unsubscribe mails from one mailbox.

    No pause stops it: an unsubscribe must count whatever is paused.
    """

    def __init__(
        self,
        context: MailContext,
        name: str,
        every_seconds: int,
        read: Callable[[MailContext, Callable[[], bool]], None],
    ) -> None:
        self._context, self.name, self.every_seconds, self._read = context, name, every_seconds, read

    def perform(self, worker_context: WorkerContext) -> None:
        with holding(self._context.db.locks, self.name, take_over=True) as lock:
            if lock:
                self._read(self._context, lambda: lock.is_held() and worker_context.goes_on())
