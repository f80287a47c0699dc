"""The schema's one MetaData, and column types that mean the same on both databases."""

from datetime import UTC, datetime

from sqlalchemy import BigInteger, DateTime, Dialect, Index, Integer, MetaData, Text, TypeDecorator, text

metadata = MetaData(naming_convention={"pk": "%(table_name)s_pkey"})

# Sorted by code point on both databases, whatever the server's locale. It is also the cheapest to index.
Identifier = Text().with_variant(Text(collation="C"), "postgresql")
MinorUnits = BigInteger
# SQLite numbers rows by itself only for a key of exactly this type.
Serial = BigInteger().with_variant(Integer, "sqlite")


def as_utc(instant: datetime) -> datetime:
    if instant.tzinfo is None:
        raise ValueError(f"{instant} has no zone, so it is no instant")
    return instant.astimezone(UTC)


class Instant(TypeDecorator[datetime]):
    """A point in time. It refuses a naive datetime and comes back in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and as_utc(value)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    """Returns an index on only the rows that match `where`, for either database.

    A query must spell `where` out, not bind it, for the planner to see that the index applies.
    """
    return Index(name, *columns, unique=unique, postgresql_where=text(where), sqlite_where=text(where))
