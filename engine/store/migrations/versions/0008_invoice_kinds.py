"""Invoices of every kind, each series' owner, and the months' reconciliations."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, execute, index

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    columns: list[sa.Column[Any]] = [
        *(sa.Column(name, sa.Text) for name in ("figures", "former_integrator")),
        sa.Column("profile", IDENTIFIER),
        sa.Column("wanted_date", sa.Date),
        sa.Column("days_late", sa.Integer),
        *(sa.Column(name, INSTANT) for name in ("sent_at", "refused_at")),
        *(sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()) for name in ("checked", "confirmed")),
    ]
    for column in columns:
        op.add_column("invoices", column)
    op.add_column("invoice_series", sa.Column("seller", IDENTIFIER))
    op.add_column("invoice_series", sa.Column("integrator", sa.Text))
    op.add_column("invoice_series", sa.Column("is_live", sa.Boolean, nullable=False, server_default=sa.false()))
    op.create_table(
        "invoice_reconciliations",
        sa.Column("month", sa.Date, primary_key=True),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("result", sa.Text, nullable=False),
    )
    execute(
        "UPDATE invoices SET confirmed = TRUE WHERE state = 'accepted' AND next_try_at IS NULL",
        # Routing checks each again, by the present rules, before it takes a number.
        "UPDATE invoices SET series = NULL WHERE state = 'queued'",
    )
    index("invoices_by_date", "invoices", "issue_date", where="issue_date IS NOT NULL")
    index(
        "invoices_dated",
        "invoices",
        "series",
        "wanted_date",
        "id",
        where="state = 'queued' AND wanted_date IS NOT NULL",
    )
    index("invoices_late", "invoices", "issued_at", where="days_late IS NOT NULL")
    index("invoices_buyer_rejected", "invoices", "id", where="state = 'buyer_rejected'")
