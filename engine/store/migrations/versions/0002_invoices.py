"""The invoicing job."""

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, index

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "invoices",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("request_id", IDENTIFIER, nullable=False),
        sa.Column("state", IDENTIFIER, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("first_checksum", IDENTIFIER, nullable=False),
        sa.Column("buyer_name", sa.Text, nullable=False),
        sa.Column("buyer_tax_id", IDENTIFIER, nullable=False),
        sa.Column("search_name", sa.Text, nullable=False),
        sa.Column("currency", IDENTIFIER, nullable=False),
        sa.Column("payable", sa.BigInteger, nullable=False),
        sa.Column("delivered_on", sa.Date),
        sa.Column("received_at", INSTANT, nullable=False),
        sa.Column("series", IDENTIFIER),
        sa.Column("kind", IDENTIFIER),
        sa.Column("alias", sa.Text),
        sa.Column("number", IDENTIFIER),
        sa.Column("uuid", IDENTIFIER),
        sa.Column("issued_at", INSTANT),
        sa.Column("issue_date", sa.Date),
        sa.Column("corrections", sa.Integer, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("claimed_by", IDENTIFIER),
        sa.Column("next_try_at", INSTANT),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("duplicates", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("gib_status", sa.Text),
        sa.Column("announced", sa.Integer, nullable=False),
        sa.Column("lock_wait_microseconds", sa.Integer),
        sa.Column("lock_hold_microseconds", sa.Integer),
    )
    index(
        "invoices_awaiting_authority", "invoices", "next_try_at", where="state = 'accepted' AND next_try_at IS NOT NULL"
    )
    index("invoices_number_once", "invoices", "number", unique=True)
    index("invoices_queued", "invoices", "series", "id", where="state = 'queued'")
    index("invoices_request_once", "invoices", "request_id", unique=True)
    index("invoices_reserved", "invoices", "series", where="state = 'reserved'")
    index("invoices_troubled", "invoices", "id", where="state IN ('rejected', 'conflict')")
    op.create_table(
        "invoice_documents",
        sa.Column("uuid", IDENTIFIER, primary_key=True),
        sa.Column("request_id", IDENTIFIER, nullable=False),
        sa.Column("correction", sa.Integer, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Column("xml", sa.LargeBinary, nullable=False),
    )
    index("invoice_documents_by_request", "invoice_documents", "request_id", "correction", unique=True)
    op.create_table(
        "invoice_attempts",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("request_id", IDENTIFIER, nullable=False),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.Column("detail", sa.Text),
    )
    index("invoice_attempts_by_request", "invoice_attempts", "request_id")
    op.create_table(
        "invoice_series",
        sa.Column("series", IDENTIFIER, primary_key=True),
        sa.Column("stopped", sa.Text),
        sa.Column("rejections_in_a_row", sa.Integer, nullable=False),
    )
    op.create_table(
        "invoice_counters",
        sa.Column("series", IDENTIFIER, primary_key=True),
        sa.Column("year", sa.Integer, primary_key=True),
        sa.Column("last", sa.Integer, nullable=False),
        sa.Column("last_issued_at", INSTANT),
    )
    op.create_table(
        "invoice_handovers",
        sa.Column("series", IDENTIFIER, primary_key=True),
        sa.Column("year", sa.Integer, primary_key=True),
        sa.Column("first", sa.Integer, primary_key=True),
        sa.Column("last", sa.Integer, nullable=False),
        sa.Column("reason", sa.Text, nullable=False),
    )
    op.create_table(
        "parked_messages",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("checksum", IDENTIFIER, nullable=False),
        sa.Column("received_at", INSTANT, nullable=False),
        sa.Column("request_id", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("dealt_with", sa.Boolean, nullable=False),
    )
    index("parked_messages_once", "parked_messages", "checksum", unique=True, where="NOT dealt_with")
