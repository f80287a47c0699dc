"""What `vade status` lists is sent once, and once more when it clears, however many engines are up."""

import hashlib
import logging
import socket
import time
from collections.abc import Sequence

import apprise
from sqlalchemy import select

from engine.errors import Refusal, Unavailable
from engine.oversight.office import Office
from engine.oversight.status import status
from engine.oversight.tables import alerts
from engine.scheduler.alarm import Job, Shift
from engine.store import bulk
from engine.store.locks import holding
from engine.text import printable

_ITEMS_LISTED = 20
_OUTAGE_WORTH_TELLING_SECONDS = 20

# Its messages quote the URLs, which hold tokens.
logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)


class AlertJob(Job):
    name, every_seconds = "alerts", 5

    def __init__(self, office: Office) -> None:
        assert office.config.alerts
        self._office = office
        self._channels: dict[str, apprise.Apprise] = {}
        for place, secret in enumerate(office.config.alerts.notify, 1):
            url, channel = secret.get_secret_value(), apprise.Apprise()
            if not channel.add(url):
                raise Refusal(f"alerts.notify[{place}] is not a URL that Apprise knows, such as json://host/path.")
            self._channels[hashlib.sha256(url.encode()).hexdigest()[:16]] = channel
        self._lost_at: float | None = None
        self._told_of_outage: set[str] = set()

    def without_database(self, trouble: str) -> None:
        """The one alert that cannot be kept in the database, so each engine sends its own."""
        self._lost_at = self._lost_at or time.monotonic()
        if time.monotonic() - self._lost_at > _OUTAGE_WORTH_TELLING_SECONDS:
            for name in self._channels.keys() - self._told_of_outage:
                if self._send(
                    name, [f"The engine on {socket.gethostname()} has lost its database. {trouble}"], cleared=False
                ):
                    self._told_of_outage.add(name)

    def perform(self, shift: Shift) -> None:
        self._lost_at = None
        back = [f"The engine on {socket.gethostname()} has its database again."]
        self._told_of_outage = {name for name in self._told_of_outage if not self._send(name, back, cleared=True)}
        with holding(self._office.db.locks, self.name) as mine:
            if not mine:
                return
            found = status(self._office)
            # Its own trouble would be news to nobody who could receive it.
            items = {
                item.id: f"{item.summary}\n  -> {item.remedy}" for item in found.attention if item.job != self.name
            }
            quiet = {item.id for item in found.acknowledged}
            failed = [
                place for place, name in enumerate(self._channels, 1) if not self._bring_up_to_date(name, items, quiet)
            ]
        if failed:
            raise Unavailable(f"alerts.notify[{failed[0]}] did not take a notification. It will be sent again.")

    def _bring_up_to_date(self, channel: str, items: dict[str, str], quiet: set[str]) -> bool:
        """Each channel has its own record, so that one that is down makes no other repeat itself."""
        db, ours = self._office.db, alerts.c.channel == channel
        with db.reading() as connection:
            told = {row.item: row.text for row in connection.execute(select(alerts).where(ours))}
        if new := {key: text for key, text in items.items() if key not in told}:
            if not self._send(channel, list(new.values()), cleared=False):
                return False
            with db.writing() as connection:
                bulk.insert(connection, alerts, ("channel", "item", "text"), [(channel, *each) for each in new.items()])
        if gone := [key for key in told if key not in items and key not in quiet]:
            if not self._send(channel, [told[key].partition("\n")[0] for key in gone], cleared=True):
                return False
            with db.writing() as connection:
                connection.execute(alerts.delete().where(ours, alerts.c.item.in_(gone)))
        return True

    def _send(self, channel: str, texts: Sequence[str], *, cleared: bool) -> bool:
        more = [f"... and {len(texts) - _ITEMS_LISTED} more; see vade status"] * (len(texts) > _ITEMS_LISTED)
        lines = [printable(line) for text in (*texts[:_ITEMS_LISTED], *more) for line in text.split("\n")]
        title = f"Vade, {self._office.config.business.name}: {'cleared' if cleared else 'needs attention'}"
        kind = apprise.NotifyType.SUCCESS if cleared else apprise.NotifyType.FAILURE
        return bool(
            self._channels[channel].notify("\n".join(lines), title, kind, body_format=apprise.NotifyFormat.TEXT)
        )
