"""How many decimal places each currency's stored amounts have. A row never changes, since it gives them meaning."""

from sqlalchemy import Column, Integer, Table, select

from engine import money
from engine.store.columns import Identifier, metadata
from engine.store.database import Database

currencies = Table(
    "currencies",
    metadata,
    Column("code", Identifier, primary_key=True),
    Column("digits", Integer, nullable=False),
)


def load_scales(db: Database) -> None:
    """Loads each currency's decimal places from the database. Call it before any amount is read or written."""
    with db.reading() as connection:
        money.use_scales({code: digits for code, digits in connection.execute(select(currencies))})
