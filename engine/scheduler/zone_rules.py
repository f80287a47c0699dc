"""The newest zone rules that any engine has brought to this database."""

from sqlalchemy import Column, Connection, Table, select

from engine.clock.zones import RULES_VERSION, release
from engine.store import bulk
from engine.store.columns import Identifier, metadata

zone_rules = Table("zone_rules", metadata, Column("version", Identifier, primary_key=True))


def note_ours(connection: Connection) -> None:
    bulk.insert_if_new(connection, zone_rules, version=RULES_VERSION)


def newest_seen(connection: Connection) -> str | None:
    return max(connection.scalars(select(zone_rules.c.version)), key=release, default=None)


def is_older(version: str, than: str | None) -> bool:
    return than is not None and release(version) < release(than)
