"""Consent's history, refusals in doubt, feedback already read, and campaigns with files or from the book."""

import unicodedata
from contextlib import suppress

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, execute, index

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    for name in ("sender", "reply_to", "from_book"):
        op.add_column("campaigns", sa.Column(name, sa.Text))
    for name in ("trouble", "real_refusal"):
        op.add_column("mailings", sa.Column(name, sa.Text))
    for name in ("progress_at", "outage_since", "probe_at"):
        op.add_column("mailings", sa.Column(name, INSTANT))
    op.add_column("deliveries", sa.Column("doubt", IDENTIFIER))
    index("deliveries_in_doubt", "deliveries", "mailing_id", "doubt", where="doubt IS NOT NULL")
    op.add_column("mail_state", sa.Column("imap_mailbox", sa.Text))
    op.add_column("mail_state", sa.Column("imap_read_through", sa.BigInteger))
    op.create_table(
        "campaign_files",
        sa.Column("campaign_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("place", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("content_type", sa.Text, nullable=False),
        sa.Column("content_id", sa.Text),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "consents",
        sa.Column("address", IDENTIFIER, primary_key=True),
        sa.Column("said_at", INSTANT, primary_key=True),
        sa.Column("granted", sa.Boolean, primary_key=True),
        sa.Column("has_time", sa.Boolean, nullable=False),
        sa.Column("source", sa.Text, nullable=False),
    )
    op.create_table(
        "feedback_read",
        sa.Column("digest", IDENTIFIER, primary_key=True),
        sa.Column("read_at", INSTANT, nullable=False),
        sa.Column("unmatched", sa.Text),
    )
    index("feedback_unmatched", "feedback_read", "read_at", where="unmatched IS NOT NULL")
    execute(
        "UPDATE mailings SET progress_at = active_at WHERE stage IN ('held', 'sending')",
        # An operator's entry was stored as an unsubscribe, with the operator's reason as its detail.
        "UPDATE suppressions SET bar = 'operator' WHERE bar = 'unsubscribed'"
        " AND coalesce(detail, '') NOT IN ('one click', 'by e-mail', 'reported it as spam')",
    )
    _bar_what_a_turkish_keyboard_missed()
    execute(
        "INSERT INTO consents (address, said_at, granted, has_time, source)"
        " SELECT address, since, FALSE, TRUE, detail FROM suppressions WHERE bar = 'unsubscribed'"
    )


def _bar_what_a_turkish_keyboard_missed() -> None:
    """An İ or ı in a domain was stored as another, international domain. The address that was meant is barred too."""
    connection = op.get_bind()
    typed = sa.text("SELECT address FROM suppressions WHERE bar = 'operator' AND address LIKE '%xn--%'")
    copy = sa.text(
        "INSERT INTO suppressions (address, bar, since, detail) SELECT :meant, bar, since, detail FROM suppressions"
        " WHERE address = :typed AND bar = 'operator' ON CONFLICT DO NOTHING"
    )
    for address in connection.scalars(typed).all():
        local, _, domain = address.rpartition("@")
        with suppress(UnicodeError):
            shown = unicodedata.normalize("NFC", domain.encode("ascii").decode("idna"))
            if (meant := shown.replace("i\u0307", "i").replace("\u0131", "i")).isascii():
                connection.execute(copy, {"typed": address, "meant": f"{local}@{meant}"})
