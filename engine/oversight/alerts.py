"""What `vade status` lists is sent once, and once more when it clears, however many engines are up."""

import hashlib
import logging
import socket
import time
from collections.abc import Callable

import apprise
from sqlalchemy import select

from engine.deadline import within
from engine.errors import Refusal, Unavailable
from engine.job import BaseInstallation
from engine.oversight import clocks
from engine.oversight.status import status
from engine.oversight.tables import alerts
from engine.scheduler.engine import Worker, WorkerContext
from engine.store import bulk
from engine.store.locks import holding
from engine.text import printable_lines

_ITEMS_LISTED = 20
# Less than chat and paging services take, even in two-byte letters. One that Apprise knows to take less gets less.
_MOST_CHARACTERS = 900
_SEND_SECONDS = 45
_OUTAGE_WORTH_TELLING_SECONDS = 20

# Its messages quote the URLs, which hold tokens.
logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)


class AlertSender(Worker):
    name, every_seconds, dated = "alerts", 5, False
    patience_seconds = 2 * _SEND_SECONDS

    def __init__(self, installation: BaseInstallation) -> None:
        assert installation.config.alerts
        self._installation = installation
        self._channels: dict[str, apprise.Apprise] = {}
        for place, secret in enumerate(installation.config.alerts.notify, 1):
            url, channel = secret.get_secret_value(), apprise.Apprise()
            if not channel.add(url):
                raise Refusal(
                    "bad_config", f"alerts.notify[{place}] is not a URL that Apprise knows, such as json://host/path."
                )
            self._channels[hashlib.sha256(url.encode()).hexdigest()[:16]] = channel
        self._lost_at: float | None = None
        self._told_of_outage: set[str] = set()

    def without_database(self, trouble: str) -> None:
        """Sends the alert that the database is lost. It cannot be kept there, so each engine sends its own."""
        self._lost_at = self._lost_at or time.monotonic()
        if time.monotonic() - self._lost_at > _OUTAGE_WORTH_TELLING_SECONDS:
            for name in self._channels.keys() - self._told_of_outage:
                if self._send(
                    name, f"The engine on {socket.gethostname()} has lost its database. {trouble}", cleared=False
                ):
                    self._told_of_outage.add(name)

    def perform(self, worker_context: WorkerContext) -> None:
        self._lost_at = None
        back = f"The engine on {socket.gethostname()} has its database again."
        self._told_of_outage = {name for name in self._told_of_outage if not self._send(name, back, cleared=True)}
        self.send_due(worker_context.goes_on)

    def send_due(self, may_go_on: Callable[[], bool]) -> None:
        """Sends what is new and what has cleared, unless another process is doing so."""
        with holding(self._installation.db.locks, self.name, take_over=True) as lock:
            if not lock:
                return
            found = status(self._installation)
            # Its own trouble would be news to nobody who could receive it.
            items = {
                item.id: f"{item.summary}\n  -> {item.remedy}" for item in found.attention if item.job != self.name
            }
            # While the clock is in doubt, an item may be missing from the list without having cleared.
            in_doubt = any(item.job == clocks.JOB for item in (*found.attention, *found.acknowledged))
            quiet = None if in_doubt else {item.id for item in found.acknowledged}

            def goes_on() -> bool:
                return may_go_on() and lock.is_held()

            failed = [
                place
                for place, name in enumerate(self._channels, 1)
                if not self._bring_up_to_date(name, items, quiet, goes_on)
            ]
        if failed:
            raise Unavailable(f"alerts.notify[{failed[0]}] did not take a notification. It will be sent again.")

    def _bring_up_to_date(
        self, channel: str, items: dict[str, str], quiet: set[str] | None, goes_on: Callable[[], bool]
    ) -> bool:
        """Sends one channel what is new and what has cleared, and returns whether all of it went.

        Each channel has its own record, and each notification its own, so that one that fails holds up no other.

        Items in `quiet` have not cleared. None means that none has.
        """
        db, ours, all_went = self._installation.db, alerts.c.channel == channel, True
        with db.reading() as connection:
            told = {row.item: row.text for row in connection.execute(select(alerts).where(ours))}
        new = {key: text for key, text in items.items() if key not in told}
        gone = {
            key: text.partition("\n")[0]
            for key, text in told.items()
            if quiet is not None and key not in items and key not in quiet
        }
        for texts, cleared in ((new, False), (gone, True)):
            for keys, text in _notifications(texts, self._room(channel)):
                if not goes_on():
                    return True
                if not self._send(channel, text, cleared=cleared):
                    all_went = False
                    continue
                with db.writing() as connection:
                    connection.execute(alerts.delete().where(ours, alerts.c.item.in_(keys)))
                    rows = [] if cleared else [(channel, key, new[key]) for key in keys]
                    bulk.insert(connection, alerts, ("channel", "item", "text"), rows)
        return all_went

    def _room(self, channel: str) -> int:
        """How many characters one notification may have. Some services count the title in."""
        limits = [service.body_maxlen - len(self._title(cleared=False)) - 2 for service in self._channels[channel]]
        return max(min(_MOST_CHARACTERS, *limits), 40)

    def _title(self, *, cleared: bool) -> str:
        return f"Vade, {self._installation.config.business.name}: {'cleared' if cleared else 'needs attention'}"

    def _send(self, channel: str, text: str, *, cleared: bool) -> bool:
        """Sends a text, in several notifications if it is too long for one, and returns whether it went."""
        text, room, title = printable_lines(text), self._room(channel), self._title(cleared=cleared)
        kind = apprise.NotifyType.SUCCESS if cleared else apprise.NotifyType.FAILURE

        def notify() -> bool:
            parts = (text[start : start + room] for start in range(0, len(text), room))
            service, form = self._channels[channel], apprise.NotifyFormat.TEXT
            return all(service.notify(part, title, kind, body_format=form) for part in parts if part.strip())

        try:
            return within(_SEND_SECONDS, notify)
        except TimeoutError:
            return False


def _notifications(texts: dict[str, str], room: int) -> list[tuple[list[str], str]]:
    """The items packed into as few notifications as they fit in, each with the ids that it covers."""
    listed, unlisted = list(texts)[:_ITEMS_LISTED], list(texts)[_ITEMS_LISTED:]
    pieces = [([key], texts[key]) for key in listed]
    if unlisted:
        pieces.append((unlisted, f"... and {len(unlisted)} more; see vade status"))
    packed: list[tuple[list[str], str]] = []
    for keys, text in pieces:
        if packed and len(packed[-1][1]) + 1 + len(text) <= room:
            packed[-1] = packed[-1][0] + keys, f"{packed[-1][1]}\n{text}"
        else:
            packed.append((keys, text))
    return packed
