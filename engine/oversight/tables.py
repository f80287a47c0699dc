"""What operators have been told, and what they have quieted."""

from sqlalchemy import Column, Date, Integer, Table, Text

from engine.store.columns import Identifier, metadata

# `channel` is a checksum of the URL, which is a secret.
alerts = Table(
    "alerts",
    metadata,
    Column("channel", Identifier, primary_key=True),
    Column("item", Identifier, primary_key=True),
    Column("text", Text, nullable=False),
)

acknowledgements = Table(
    "acknowledgements",
    metadata,
    Column("item", Identifier, primary_key=True),
    Column("count", Integer, nullable=False),
    Column("until", Date, nullable=False),
)
