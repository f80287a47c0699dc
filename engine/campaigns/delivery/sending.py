"""One connection's work: claim a recipient, offer the message, record the reply."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import partial
from math import inf
from typing import NamedTuple

from engine.campaigns.composing.messages import Messages
from engine.campaigns.context import MailContext
from engine.campaigns.delivery import claims
from engine.campaigns.delivery.claims import Claim, Result, Turn
from engine.campaigns.records import Delivery
from engine.campaigns.tables import UNLISTED, DeliveryState, SuppressionReason
from engine.errors import Refusal, Unavailable
from engine.messaging.replies import blames_relay, is_dead_address, likeness
from engine.messaging.smtp import RelayDown, Reply, SmtpConnection, SmtpOutcome, tls_context
from engine.scheduler.backoff import Backoff, wait_seconds
from engine.scheduler.engine import WorkerContext
from engine.scheduler.sender_pool import in_turn, retry_while_database_is_down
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
        self._marks_due: dict[tuple[int, bool], float] = {}
        self._doubted_at: dict[int, float] = {}
        self._probes = 0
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
                        # Every other probe is of someone new: the relay may refuse just some, or defer each once.
                        self._probes = self._probes + 1 if turn.in_outage else self._probes
                        found_work()
                        result = self._deliver(worker_context, smtp, turn, claim)
                    else:
                        self.look_again()
            finally:
                self._exchange(worker_context, result)

    def _turns(self) -> tuple[list[Turn], datetime]:
        outlook = self._outlook
        if outlook is None or time.monotonic() > outlook.expires:
            if outlook:  # the others go on with it while this one looks
                self._outlook = outlook._replace(expires=time.monotonic() + _LOOK_AGAIN_SECONDS)
            with self._context.db.reading(dated=True) as connection:
                stale = now(connection) - self._context.late_after
                outlook = self._outlook = _Outlook(
                    expires=time.monotonic() + _LOOK_AGAIN_SECONDS,
                    turns=claims.turns(connection, self._context),
                    stale=stale,
                )
            self._doubted_at |= {turn.mailing_id: time.monotonic() for turn in outlook.turns if turn.has_doubts}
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
            with in_turn(), self._context.db.writing() as connection:
                if result and claims.record(connection, result, settles_doubts=settles_doubts, marks_time=marks_time):
                    self.look_again()
                return (
                    claims.claim(
                        self._context,
                        connection,
                        turn,
                        worker_context.presence.id,
                        stale,
                        probes_untried=self._probes % 2 == 0,
                    )
                    if turn and stale
                    else None
                )

        marks_time = result is not None and self._is_time_to_mark(result)
        settles_doubts = result is not None and self._may_have_doubts(result)
        return retry_while_database_is_down(worker_context, write) if result or turn else None

    def _is_time_to_mark(self, result: Result) -> bool:
        is_pending = result.state is DeliveryState.PENDING
        if is_pending and not result.offered:
            return False
        key = result.delivery.mailing_id, is_pending
        if is_time := time.monotonic() >= self._marks_due.get(key, 0):
            self._marks_due[key] = time.monotonic() + _MARK_ACTIVE_SECONDS
        return is_time

    def _may_have_doubts(self, result: Result) -> bool:
        """Whether the mailing has had a refusal in doubt lately, here or at the last look. Most never do."""
        mailing_id = result.delivery.mailing_id
        if result.doubt:
            self._doubted_at[mailing_id] = time.monotonic()
        return result.was_probe or time.monotonic() < self._doubted_at.get(mailing_id, -inf) + 2 * _LOOK_AGAIN_SECONDS

    def _deliver(self, worker_context: WorkerContext, smtp: SmtpConnection, turn: Turn, claim: Claim) -> Result:
        delivery = claim.delivery
        if claim.bar:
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
            return Result(
                delivery=delivery,
                state=DeliveryState.PENDING,
                reply=delivery.reply,
                offered=False,
                doubt=delivery.doubt,
            )
        self._relay_worked()
        if reply.outcome in (SmtpOutcome.REFUSED, SmtpOutcome.DEFERRED):
            return self._declined(turn, delivery, reply)
        state = DeliveryState.ACCEPTED if reply.outcome is SmtpOutcome.ACCEPTED else DeliveryState.UNKNOWN
        return Result(delivery=delivery, state=state, reply=reply.text, offered=True, was_probe=turn.in_outage)

    def _declined(self, turn: Turn, delivery: Delivery, reply: Reply) -> Result:
        doubt, for_good = likeness(reply.text), reply.outcome is SmtpOutcome.REFUSED
        is_dead = for_good and is_dead_address(reply.text)
        # It was called dead before too, and the relay has been seen to work since.
        is_confirmed = is_dead and not delivery.doubt and likeness(delivery.reply or "") == doubt
        is_given_up = (
            not (for_good or turn.in_outage or blames_relay(reply.text)) and delivery.attempt >= _MOST_ATTEMPTS
        )
        if is_confirmed or is_given_up or doubt == turn.real_refusal:
            bar = SuppressionReason.REFUSED if is_dead else None
            return Result(delivery=delivery, state=DeliveryState.FAILED, reply=reply.text, offered=True, bar=bar)
        wait = min(_SLOW_RETRY, self._context.late_after / 3)
        if not for_good and delivery.attempt <= _QUICK_RETRIES:
            wait = timedelta(seconds=wait_seconds(delivery.attempt))
        pending = DeliveryState.PENDING
        return Result(delivery=delivery, state=pending, reply=reply.text, offered=True, wait=wait, doubt=doubt)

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
