"""Finding the messages that announced some events, whether they are in the outbox or have been archived."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.anniversary.history.records import ids_by_date
from engine.anniversary.ledger.postings import prefix_of
from engine.archive import archived_through
from engine.messaging import archived, outbox


class Announced(NamedTuple):
    """An event, as far as its messages are found by it."""

    effective_date: date
    policy_id: str
    key_prefix: str


class Announcements(NamedTuple):
    keys: defaultdict[str, list[str]]
    """In order, by the key prefix of their event."""
    by_mail: dict[str, int]
    """The outbox's id for each letter that also goes by e-mail, by its key."""


def read_announcements(connection: Connection, events: Collection[Announced]) -> Announcements:
    """Reads the keys of the messages of up to a batch of policies' events."""
    keys, by_mail = list[str](), {}
    for day, theirs in ids_by_date(events).items():
        query = select(*outbox.outbox.c["key", "id", "mail"]).where(outbox.about(connection, day, theirs))
        for key, number, mail in connection.execute(query).all():
            keys.append(key)
            if mail:
                by_mail[key] = number
    through = archived_through(connection, archived.KIND) if events else date.min
    keys += outbox.archived_under(connection, {each.key_prefix for each in events if each.effective_date <= through})
    found = defaultdict(list)
    for key in sorted(set(keys)):
        found[prefix_of(key)].append(key)
    return Announcements(found, by_mail)
