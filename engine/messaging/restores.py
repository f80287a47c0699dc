"""The record of restores, and the tag that keeps keys made after one apart from those that were lost with it.

A restored database does not know which keys went out after its backup. So each key that it makes ends in a tag of its
own, drawn at random, since the same backup may be restored twice.
"""

import secrets
from datetime import date, datetime

from sqlalchemy import Column, Connection, Date, Table, func, select

from engine.store.columns import Identifier, Instant, Serial, metadata

TAG_MARK = "~"

# `restored_on` is the date in the zone that was furthest ahead: no later effective date can have been run.
restores = Table(
    "restores",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("restored_at", Instant, nullable=False),
    Column("restored_on", Date, nullable=False),
    Column("key_tag", Identifier, nullable=False),
)

KEY_TAG = func.coalesce(select(restores.c.key_tag).order_by(restores.c.id.desc()).limit(1).scalar_subquery(), "")
"""An SQL expression for the tag that every new key ends in. It is empty if the database has never been restored."""

LAST_RESTORED_AT = select(func.max(restores.c.restored_at)).scalar_subquery()
"""An SQL expression, which is null if the database has never been restored."""


def key_tag(connection: Connection) -> str:
    return str(connection.scalar(select(KEY_TAG)))


def tag_of(key: str) -> str:
    _, mark, tag = key.rpartition(":")[2].partition(TAG_MARK)
    return mark + tag


def record_restore(connection: Connection, instant: datetime, day: date) -> str:
    """Records that the database was restored, and returns the tag that its new keys will end in."""
    tag = TAG_MARK + secrets.token_hex(4)
    connection.execute(restores.insert().values(restored_at=instant, restored_on=day, key_tag=tag))
    return tag


def last_restored_on(connection: Connection) -> date | None:
    day: date | None = connection.scalar(select(func.max(restores.c.restored_on)))
    return day


def message_key(tag: str) -> str:
    """The key of the `vade.restored` message for the restore that drew this tag."""
    return f"vade:restored:1{tag}"
