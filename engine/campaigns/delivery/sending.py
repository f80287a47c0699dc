"""One connection's work: claim a recipient, offer the message, record the reply."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import partial
from typing import NamedTuple

from engine.campaigns.composing.messages import Messages
from engine.campaigns.context import MailContext
from engine.campaigns.delivery import claims
from engine.campaigns.delivery.claims import Claim, Result, Turn
from engine.campaigns.tables import LETTERS, UNLISTED, DeliveryState, SuppressionReason
from engine.errors import Refusal, Unavailable
from engine.messaging.smtp import RelayDown, SmtpConnection, SmtpOutcome, is_bad_address, tls_context
from engine.scheduler.backoff import Backoff, wait_seconds
from engine.scheduler.engine import WorkerContext
from engine.scheduler.sender_pool import retry_while_database_is_down
from engine.store.clock import now

_LOOK_AGAIN_SECONDS = 0.5
_MARK_ACTIVE_SECONDS = 5
_QUICK_RETRIES, _SLOW_RETRY, _MOST_ATTEMPTS = 10, timedelta(minutes=5), 300


class _Outlook(NamedTuple):
    """The mailings that had someone due at the last look, kept until the monotonic clock passes `expires`."""

    expires: float
    turns: list[Turn]
    stale: datetime


class Senders:
    """Sends due messages over one engine's connections to the relay, and holds what those connections share."""

    def __init__(self, context: MailContext) -> None:
        self._context, self._messages, self._tls = context, Messages(context), tls_context(context.config)
        self._backoff = Backoff()
        self._relay_is_well = False
        self._marked_active_at: dict[int, float] = {}
        self._outlook: _Outlook | None = None

    def look_again(self) -> None:
        self._outlook = None

    def send_all(self, worker_context: WorkerContext, found_work: Callable[[], None]) -> None:
        self.look_again()
        result, round_robin, misses = None, 0, 0
        with closing(SmtpConnection(self._context.config, self._tls)) as smtp:
            try:
                while not worker_context.stopping.is_set() and misses < 3:
                    turns, stale = self._turns()
                    if not turns or not self._is_ready(smtp):
                        break
                    if self._context.settings.max_per_minute:
                        self._exchange(worker_context, result)
                        result = None
                        if worker_context.stopping.wait(claims.seconds_to_next_slot(self._context)):
                            break
                    turn, round_robin = turns[round_robin % len(turns)], round_robin + 1
                    claim, result = self._exchange(worker_context, result, turn, stale), None
                    misses = 0 if claim else misses + 1
                    if claim:
                        found_work()
                        result = self._deliver(worker_context, smtp, turn, claim)
                    else:
                        self.look_again()
            finally:
                self._exchange(worker_context, result)

    def _turns(self) -> tuple[list[Turn], datetime]:
        outlook = self._outlook
        if outlook is None or time.monotonic() > outlook.expires:
            with self._context.db.reading(dated=True) as connection:
                stale = now(connection) - self._context.late_after
                outlook = self._outlook = _Outlook(
                    expires=time.monotonic() + _LOOK_AGAIN_SECONDS,
                    turns=claims.turns(connection, self._context),
                    stale=stale,
                )
        return outlook.turns, outlook.stale

    def _is_ready(self, smtp: SmtpConnection) -> bool:
        """Opens the connection to the relay if it can, and returns whether it is open.

        It is opened before anyone is claimed, so that an outage touches no recipient.
        """
        if not smtp.is_open and self._backoff.ready:
            try:
                smtp.open()
            except RelayDown as trouble:
                self._relay_failed(trouble)
        return smtp.is_open

    def _exchange(
        self,
        worker_context: WorkerContext,
        result: Result | None,
        turn: Turn | None = None,
        stale: datetime | None = None,
    ) -> Claim | None:
        """Records the last reply and claims the next recipient in one commit, which halves what each message
        waits for.
        """

        def write() -> Claim | None:
            with self._context.db.writing() as connection:
                if result:
                    claims.record(connection, result, mark_active=mark_active)
                return (
                    claims.claim(self._context, connection, turn, worker_context.presence.id, stale)
                    if turn and stale
                    else None
                )

        mark_active = result is not None and result.offered and self._is_time_to_mark(result.delivery.mailing_id)
        return retry_while_database_is_down(worker_context, write) if result or turn else None

    def _is_time_to_mark(self, mailing_id: int) -> bool:
        if is_time := time.monotonic() >= self._marked_active_at.get(mailing_id, 0):
            self._marked_active_at[mailing_id] = time.monotonic() + _MARK_ACTIVE_SECONDS
        return is_time

    def _deliver(self, worker_context: WorkerContext, smtp: SmtpConnection, turn: Turn, claim: Claim) -> Result:
        delivery = claim.delivery
        # A letter is not marketing: only a dead address stops it.
        if claim.bar and not (turn.name == LETTERS and claim.bar == SuppressionReason.UNSUBSCRIBED):
            return Result(delivery=delivery, state=DeliveryState.SUPPRESSED, reply=claim.bar, offered=False)
        if delivery.fields == UNLISTED:
            return Result(delivery=delivery, state=DeliveryState.SUPPRESSED, reply="taken off the list", offered=False)
        try:
            message = retry_while_database_is_down(worker_context, partial(self._messages.for_delivery, turn, delivery))
        except (ValueError, Refusal) as error:
            return Result(delivery=delivery, state=DeliveryState.FAILED, reply=str(error), offered=False)
        if message is None:
            return Result(
                delivery=delivery, state=DeliveryState.SUPPRESSED, reply="its anniversary was reversed", offered=False
            )
        try:
            reply = smtp.send(delivery.email, message, self._messages.name_of(delivery))
        except RelayDown as trouble:
            self._relay_failed(trouble)
            return Result(delivery=delivery, state=DeliveryState.PENDING, reply=delivery.reply, offered=False)
        self._relay_worked()
        if reply.outcome is SmtpOutcome.DEFERRED and delivery.attempt < _MOST_ATTEMPTS:
            quick = timedelta(seconds=wait_seconds(delivery.attempt))
            wait = quick if delivery.attempt <= _QUICK_RETRIES else min(_SLOW_RETRY, self._context.late_after / 3)
            return Result(delivery=delivery, state=DeliveryState.PENDING, reply=reply.text, offered=True, wait=wait)
        state = {SmtpOutcome.ACCEPTED: DeliveryState.ACCEPTED, SmtpOutcome.UNKNOWN: DeliveryState.UNKNOWN}.get(
            reply.outcome, DeliveryState.FAILED
        )
        bar = SuppressionReason.REFUSED if reply.outcome is SmtpOutcome.REFUSED and is_bad_address(reply.text) else None
        return Result(delivery=delivery, state=state, reply=reply.text, offered=True, bar=bar)

    def _relay_failed(self, trouble: RelayDown) -> None:
        if self._backoff.ready:  # connections that fail together are one failure
            self._backoff.failed()
            self._relay_is_well = False
            with suppress(Unavailable):
                claims.set_relay_trouble(self._context, str(trouble))

    def _relay_worked(self) -> None:
        if not self._relay_is_well:
            with suppress(Unavailable):
                claims.set_relay_trouble(self._context, None)
                self._relay_is_well = True
            if self._backoff.ready:
                self._backoff.succeeded()
