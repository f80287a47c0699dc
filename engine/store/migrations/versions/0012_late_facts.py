"""Room for what must be remembered when a report, a file, a request or a posting comes late."""

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, execute, index

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("archived_deliveries", sa.Column("changed_at", INSTANT))
    op.add_column("archived_deliveries", sa.Column("reply", sa.Text))
    index("archived_deliveries_reported", "archived_deliveries", "mailing_id", where="reply IS NOT NULL")
    op.add_column("book_state", sa.Column("reopened_through", sa.Date))
    op.add_column("invoice_handovers", sa.Column("issue_date", sa.Date))
    op.add_column("invoice_handovers", sa.Column("former_integrator", sa.Text))
    op.add_column("policies", sa.Column("served_days", sa.Integer))
    op.create_table(
        "file_columns",
        *(sa.Column(name, IDENTIFIER, primary_key=True) for name in ("jurisdiction", "name")),
        sa.Column("as_of", sa.Date, nullable=False),
    )
    # Which columns the earlier files had is not known, so they count as having had all.
    execute("INSERT INTO file_columns SELECT jurisdiction, '', max(last_file) FROM policies GROUP BY jurisdiction")
