"""The campaign job."""

import secrets

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, index

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "campaigns",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("name", IDENTIFIER, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("text", sa.Text),
        sa.Column("html", sa.Text),
        sa.Column("zone", IDENTIFIER, nullable=False),
        sa.Column("at", sa.Text),
        sa.Column("cron", sa.Text),
        sa.Column("gap", sa.Text, nullable=False),
        sa.Column("fold", sa.Text, nullable=False),
        sa.Column("recipient_local", sa.Boolean, nullable=False),
        sa.Column("paused", sa.Boolean, nullable=False),
        sa.Column("cancelled", sa.Boolean, nullable=False),
    )
    index("campaigns_name_once", "campaigns", "name", unique=True)
    op.create_table(
        "campaign_zones",
        sa.Column("campaign_id", sa.BigInteger, primary_key=True),
        sa.Column("zone", IDENTIFIER, primary_key=True),
        sa.Column("recipients", sa.Integer, nullable=False),
        sa.Column("next_wall", sa.Text),
        sa.Column("next_fold", sa.Integer),
        sa.Column("next_due_at", INSTANT),
        sa.Column("zone_rules", sa.Text, nullable=False),
    )
    index("campaign_zones_due", "campaign_zones", "next_due_at")
    op.create_table(
        "recipients",
        sa.Column("campaign_id", sa.BigInteger, primary_key=True),
        sa.Column("zone", IDENTIFIER, primary_key=True),
        sa.Column("address", IDENTIFIER, primary_key=True),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("fields", sa.Text, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "mailings",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("campaign_id", sa.BigInteger, nullable=False),
        sa.Column("occurrence_id", sa.BigInteger),
        sa.Column("zone", IDENTIFIER, nullable=False),
        sa.Column("wall", IDENTIFIER, nullable=False),
        sa.Column("due_at", INSTANT, nullable=False),
        sa.Column("stage", IDENTIFIER, nullable=False),
        sa.Column("total", sa.Integer, nullable=False),
        sa.Column("listed_through", IDENTIFIER),
        sa.Column("active_at", INSTANT, nullable=False),
    )
    index("mailings_by_campaign", "mailings", "campaign_id", "due_at")
    index("mailings_occurrence_once", "mailings", "occurrence_id", unique=True)
    index("mailings_open", "mailings", "campaign_id", where="stage IN ('held', 'sending')")
    op.create_table(
        "deliveries",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("mailing_id", sa.BigInteger, nullable=False),
        sa.Column("campaign_id", sa.BigInteger, nullable=False),
        sa.Column("item", IDENTIFIER, nullable=False),
        sa.Column("address", IDENTIFIER, nullable=False),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("fields", sa.Text, nullable=False),
        sa.Column("state", IDENTIFIER, nullable=False),
        sa.Column("started", sa.Boolean, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("claimed_by", IDENTIFIER),
        sa.Column("due_at", INSTANT, nullable=False),
        sa.Column("changed_at", INSTANT),
        sa.Column("reply", sa.Text),
    )
    index("deliveries_by_address", "deliveries", "address")
    index("deliveries_by_state", "deliveries", "mailing_id", "state", "started")
    index("deliveries_once", "deliveries", "mailing_id", "item", unique=True)
    index("deliveries_pending", "deliveries", "mailing_id", "due_at", "id", where="state = 'pending'")
    index("deliveries_sending", "deliveries", "claimed_by", where="state = 'sending'")
    index("deliveries_troubled", "deliveries", "campaign_id", "changed_at", where="state IN ('failed', 'unknown')")
    op.create_table(
        "suppressions",
        sa.Column("address", IDENTIFIER, primary_key=True),
        sa.Column("bar", IDENTIFIER, primary_key=True),
        sa.Column("since", INSTANT, nullable=False),
        sa.Column("detail", sa.Text),
    )
    op.create_table(
        "mail_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("signing_key", sa.Text, nullable=False),
        sa.Column("relay_trouble", sa.Text),
        sa.Column("next_slot_at", INSTANT),
    )
    op.execute(
        sa.text("INSERT INTO mail_state (id, signing_key) VALUES (1, :key)").bindparams(key=secrets.token_hex(32))
    )
