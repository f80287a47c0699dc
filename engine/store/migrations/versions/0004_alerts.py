"""Alerts and their acknowledgement."""

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("channel", IDENTIFIER, primary_key=True),
        sa.Column("item", IDENTIFIER, primary_key=True),
        sa.Column("text", sa.Text, nullable=False),
    )
    op.create_table(
        "acknowledgements",
        sa.Column("item", IDENTIFIER, primary_key=True),
        sa.Column("count", sa.Integer, nullable=False),
        sa.Column("until", sa.Date, nullable=False),
    )
