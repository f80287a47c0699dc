"""What migrations are written with. Released migrations depend on it, so what is here does not change."""

import sqlalchemy as sa
from alembic import op

IDENTIFIER = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
INSTANT = sa.DateTime(timezone=True)
SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def on_sqlite() -> bool:
    return op.get_bind().dialect.name == "sqlite"


def index(name: str, table: str, *columns: str, unique: bool = False, where: str | None = None) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, list(columns), unique=unique, postgresql_where=condition, sqlite_where=condition)


def execute(*statements: str) -> None:
    for statement in statements:
        op.execute(sa.text(statement))
