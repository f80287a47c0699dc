"""Dated tables, with every version of their values."""

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, execute, index, on_sqlite

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("book_state", sa.Column("table_load", sa.Integer, nullable=False, server_default="0"))
    op.create_table(
        "table_loads",
        sa.Column("load", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("table_name", IDENTIFIER, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("loaded_at", INSTANT, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("loaded_by", "file")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("added", "corrected")),
        *(sa.Column(name, sa.Date, nullable=False) for name in ("first_day", "last_day")),
    )
    op.create_table(
        "table_values",
        *(sa.Column(name, IDENTIFIER, primary_key=True) for name in ("table_name", "name")),
        sa.Column("day", sa.Date, primary_key=True),
        sa.Column("load", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("value", sa.Text, nullable=False),
    )
    index("table_values_by_day", "table_values", "table_name", "day")
    op.create_table(
        "table_uses",
        sa.Column("table_name", IDENTIFIER, nullable=False),
        *(sa.Column(name, sa.Date, nullable=False) for name in ("day", "effective_date")),
    )
    index("table_uses_by_date", "table_uses", "effective_date")
    _append_only()


def _append_only() -> None:
    if not on_sqlite():
        execute(
            """CREATE TRIGGER table_values_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON table_values
            FOR EACH STATEMENT EXECUTE FUNCTION vade_append_only()"""
        )
        return
    refuse = "BEGIN SELECT RAISE(ABORT, 'table_values is append-only'); END"
    same = " AND ".join(f"{name} = NEW.{name}" for name in ("table_name", "name", "day", "load"))
    execute(
        f"CREATE TRIGGER table_values_no_update BEFORE UPDATE ON table_values {refuse}",
        f"CREATE TRIGGER table_values_no_delete BEFORE DELETE ON table_values {refuse}",
        f"""CREATE TRIGGER table_values_no_replace BEFORE INSERT ON table_values
        WHEN EXISTS (SELECT 1 FROM table_values WHERE {same}) {refuse}""",
    )
