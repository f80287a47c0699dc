"""One connection's work: claim a recipient, offer the message, record the reply."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime, timedelta
from functools import partial

from engine.campaigns import claims
from engine.campaigns.claims import Delivery, Result, Turn
from engine.campaigns.messages import Messages
from engine.campaigns.post import Post
from engine.campaigns.tables import LETTERS, UNLISTED, Bar, State
from engine.errors import Refusal, Unavailable
from engine.messaging.smtp import Fate, Line, RelayDown, is_bad_address, tls_context
from engine.scheduler.alarm import Shift
from engine.scheduler.backoff import Backoff, wait_seconds
from engine.scheduler.crew import insistently
from engine.store.clock import now

_LOOK_AGAIN_SECONDS = 0.5
_MARK_ACTIVE_SECONDS = 5
_QUICK_RETRIES, _SLOW_RETRY, _MOST_ATTEMPTS = 10, timedelta(minutes=5), 300


class Senders:
    """What the connections of one engine share."""

    def __init__(self, post: Post) -> None:
        self._post, self._messages, self._context = post, Messages(post), tls_context(post.config)
        self._backoff = Backoff()
        self._relay_is_well = False
        self._marked_active_at: dict[int, float] = {}
        self._outlook: tuple[float, list[Turn], datetime] | None = None

    def look_again(self) -> None:
        self._outlook = None

    def send_all(self, shift: Shift, found_work: Callable[[], None]) -> None:
        self.look_again()
        result, round_robin, misses = None, 0, 0
        with closing(Line(self._post.config, self._context)) as line:
            try:
                while not shift.stopping.is_set() and misses < 3:
                    turns, stale = self._turns()
                    if not turns or not self._is_ready(line):
                        break
                    if self._post.settings.max_per_minute:
                        self._exchange(shift, result)
                        result = None
                        if shift.stopping.wait(claims.seconds_to_next_slot(self._post)):
                            break
                    turn, round_robin = turns[round_robin % len(turns)], round_robin + 1
                    delivery, result = self._exchange(shift, result, turn, stale), None
                    misses = 0 if delivery else misses + 1
                    if delivery:
                        found_work()
                        result = self._deliver(shift, line, turn, delivery)
                    else:
                        self.look_again()
            finally:
                self._exchange(shift, result)

    def _turns(self) -> tuple[list[Turn], datetime]:
        outlook = self._outlook
        if outlook is None or time.monotonic() > outlook[0]:
            with self._post.db.reading(dated=True) as connection:
                stale = now(connection) - self._post.late_after
                outlook = self._outlook = (
                    time.monotonic() + _LOOK_AGAIN_SECONDS,
                    claims.turns(connection, self._post),
                    stale,
                )
        return outlook[1:]

    def _is_ready(self, line: Line) -> bool:
        """The line is opened before anyone is claimed, so that an outage touches no recipient."""
        if not line.is_open and self._backoff.ready:
            try:
                line.open()
            except RelayDown as trouble:
                self._relay_failed(trouble)
        return line.is_open

    def _exchange(
        self, shift: Shift, result: Result | None, turn: Turn | None = None, stale: datetime | None = None
    ) -> Delivery | None:
        """Records the last reply and claims the next recipient in one commit, which halves what each message
        waits for.
        """

        def write() -> Delivery | None:
            with self._post.db.writing() as connection:
                if result:
                    claims.record(connection, result, mark_active=mark_active)
                return claims.claim(self._post, connection, turn, shift.presence.id, stale) if turn and stale else None

        mark_active = result is not None and result.offered and self._is_time_to_mark(result.delivery.mailing_id)
        return insistently(shift, write) if result or turn else None

    def _is_time_to_mark(self, mailing_id: int) -> bool:
        if is_time := time.monotonic() >= self._marked_active_at.get(mailing_id, 0):
            self._marked_active_at[mailing_id] = time.monotonic() + _MARK_ACTIVE_SECONDS
        return is_time

    def _deliver(self, shift: Shift, line: Line, turn: Turn, delivery: Delivery) -> Result:
        # A letter is not marketing: only a dead address stops it.
        if delivery.bar and not (turn.name == LETTERS and delivery.bar == Bar.UNSUBSCRIBED):
            return Result(delivery, State.SUPPRESSED, delivery.bar, offered=False)
        if delivery.fields == UNLISTED:
            return Result(delivery, State.SUPPRESSED, "taken off the list", offered=False)
        try:
            message = insistently(shift, partial(self._messages.for_delivery, turn, delivery))
        except (ValueError, Refusal) as error:
            return Result(delivery, State.FAILED, str(error), offered=False)
        if message is None:
            return Result(delivery, State.SUPPRESSED, "its anniversary was reversed", offered=False)
        try:
            reply = line.send(delivery.email, message, self._messages.name_of(delivery))
        except RelayDown as trouble:
            self._relay_failed(trouble)
            return Result(delivery, State.PENDING, delivery.reply, offered=False)
        self._relay_worked()
        if reply.fate is Fate.DEFERRED and delivery.attempt < _MOST_ATTEMPTS:
            quick = timedelta(seconds=wait_seconds(delivery.attempt))
            wait = quick if delivery.attempt <= _QUICK_RETRIES else min(_SLOW_RETRY, self._post.late_after / 3)
            return Result(delivery, State.PENDING, reply.text, offered=True, wait=wait)
        state = {Fate.ACCEPTED: State.ACCEPTED, Fate.UNKNOWN: State.UNKNOWN}.get(reply.fate, State.FAILED)
        bar = Bar.REFUSED if reply.fate is Fate.REFUSED and is_bad_address(reply.text) else None
        return Result(delivery, state, reply.text, offered=True, bar=bar)

    def _relay_failed(self, trouble: RelayDown) -> None:
        if self._backoff.ready:  # connections that fail together are one failure
            self._backoff.failed()
            self._relay_is_well = False
            with suppress(Unavailable):
                claims.set_relay_trouble(self._post, str(trouble))

    def _relay_worked(self) -> None:
        if not self._relay_is_well:
            with suppress(Unavailable):
                claims.set_relay_trouble(self._post, None)
                self._relay_is_well = True
            if self._backoff.ready:
                self._backoff.succeeded()
