"""Items that an operator knows of and has quieted for a while."""

from datetime import date

from sqlalchemy import Connection, select

from engine.oversight.tables import acknowledgements
from engine.scheduler.attention import Attention
from engine.store import bulk


def in_force(connection: Connection, today: date) -> dict[str, int]:
    """The acknowledgements that have not run out: each item's id, and its count when it was acknowledged."""
    query = select(*acknowledgements.c["item", "count"]).where(acknowledgements.c.until >= today)
    return {item: count for item, count in connection.execute(query)}


def put(connection: Connection, item: Attention, until: date) -> None:
    connection.execute(acknowledgements.delete().where(acknowledgements.c.item == item.id))
    bulk.insert_if_new(connection, acknowledgements, item=item.id, count=item.count, until=until)
