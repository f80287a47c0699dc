"""The scheduler, the outbox, the audit trail and the anniversary job."""

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, execute, index, on_sqlite

revision = "0001"
down_revision = None


def upgrade() -> None:
    _shared_tables()
    _anniversary_tables()
    execute("INSERT INTO book_state (id, version) VALUES (1, 0)")
    _sqlite_guards() if on_sqlite() else _postgresql_guards()


def _shared_tables() -> None:
    op.create_table(
        "audit",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("at", INSTANT, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("action", sa.Text, nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Column("detail", sa.Text, nullable=False),
    )
    op.create_table(
        "brakes",
        sa.Column("job", IDENTIFIER, primary_key=True),
        sa.Column("since", INSTANT, nullable=False),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("reason", sa.Text),
    )
    op.create_table(
        "engines",
        sa.Column("id", IDENTIFIER, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("zone_rules", sa.Text, nullable=False),
        sa.Column("started_at", INSTANT, nullable=False),
        sa.Column("heartbeat_at", INSTANT, nullable=False),
        sa.Column("troubles", sa.Text, nullable=False),
    )
    op.create_table(
        "occurrences",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("job", IDENTIFIER, nullable=False),
        sa.Column("zone", IDENTIFIER, nullable=False),
        sa.Column("wall", IDENTIFIER, nullable=False),
        sa.Column("fold", sa.Integer, nullable=False),
        sa.Column("due_at", INSTANT, nullable=False),
        sa.Column("started_at", INSTANT),
        sa.Column("finished_at", INSTANT),
        sa.UniqueConstraint("job", "zone", "wall", "fold", name="occurrences_once"),
    )
    index("occurrences_latest", "occurrences", "job", "zone", "due_at")
    index("occurrences_owed", "occurrences", "job", where="finished_at IS NULL")
    op.create_table(
        "outbox",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("key", IDENTIFIER, nullable=False),
        sa.Column("topic", sa.Text, nullable=False),
        sa.Column("policy_id", IDENTIFIER),
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("payload", sa.Text, nullable=False),
        sa.Column("created_at", INSTANT, nullable=False),
        sa.Column("published_at", INSTANT),
        sa.Column("mail", IDENTIFIER),
    )
    index("outbox_by_policy", "outbox", "policy_id")
    index("outbox_once", "outbox", "key", unique=True)
    index("outbox_to_mail", "outbox", "id", where="mail = 'wanted'")
    index("outbox_unpublished", "outbox", "id", where="published_at IS NULL")
    op.create_table(
        "zone_rules",
        sa.Column("version", IDENTIFIER, primary_key=True),
    )


def _anniversary_tables() -> None:
    op.create_table(
        "book_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("rules", IDENTIFIER),
        sa.Column("closed_through", sa.Date),
    )
    op.create_table(
        "rule_sets",
        sa.Column("fingerprint", IDENTIFIER, primary_key=True),
        sa.Column("adopted_at", INSTANT, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
    )
    op.create_table(
        "feeds",
        sa.Column("book_version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("through", sa.Date, nullable=False),
    )
    op.create_table(
        "policies",
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("contract", sa.Integer, nullable=False),
        sa.Column("product", IDENTIFIER, nullable=False),
        sa.Column("jurisdiction", IDENTIFIER, nullable=False),
        sa.Column("currency", IDENTIFIER, nullable=False),
        sa.Column("issue_date", sa.Date, nullable=False),
        sa.Column("day_key", sa.Integer, nullable=False),
        sa.Column("issue_age", sa.Integer, nullable=False),
        sa.Column("term_years", sa.Integer),
        sa.Column("sum_assured", sa.BigInteger, nullable=False),
        sa.Column("premium", sa.BigInteger),
        sa.Column("premium_years", sa.Integer),
        sa.Column("holder_name", sa.Text),
        sa.Column("email", sa.Text),
        sa.Column("language", sa.Text),
        sa.Column("extra", sa.Text),
        sa.Column("endorsed_from", sa.Date),
        sa.Column("search_name", IDENTIFIER, nullable=False),
        sa.Column("paid_to", sa.Date),
        sa.Column("paid_known_through", sa.Date, nullable=False),
        sa.Column("paid_known_at_version", sa.BigInteger, nullable=False),
        sa.Column("cut_over", sa.Date, nullable=False),
        sa.Column("first_number", sa.Integer, nullable=False),
        sa.Column("opening_bonus", sa.BigInteger, nullable=False),
        sa.Column("given_reserve", sa.BigInteger),
        sa.Column("given_cost_basis", sa.BigInteger),
        sa.Column("given_paid_to", sa.Date),
        sa.Column("given_months", sa.Integer, nullable=False),
        sa.Column("last_file", sa.Date, nullable=False),
        sa.Column("status", IDENTIFIER, nullable=False),
        sa.Column("next_number", sa.Integer, nullable=False),
        sa.Column("next_date", sa.Date),
        sa.Column("bonus", sa.BigInteger, nullable=False),
        sa.Column("paid_up_sum", sa.BigInteger),
        sa.Column("opening_reserve", sa.BigInteger),
        sa.Column("reserve", sa.BigInteger),
        sa.Column("cost_basis", sa.BigInteger),
        sa.Column("tax_band", sa.Text),
        sa.Column("premium_months", sa.Integer, nullable=False),
    )
    index("policies_by_day", "policies", "day_key")
    index("policies_owed", "policies", "next_date", "jurisdiction", "policy_id")
    op.create_table(
        "holder_names",
        sa.Column("name", IDENTIFIER, primary_key=True),
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "endorsements",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("policy_id", IDENTIFIER, nullable=False),
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("true_from", sa.Date, nullable=False),
        sa.Column("changes", sa.Text, nullable=False),
        sa.Column("previous", sa.Text, nullable=False),
    )
    index("endorsements_by_policy", "endorsements", "policy_id")
    op.create_table(
        "policy_events",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("policy_id", IDENTIFIER, nullable=False),
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
    )
    index("policy_events_by_policy", "policy_events", "policy_id")
    op.create_table(
        "anniversaries",
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sa.Column("contract", sa.Integer, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("product", IDENTIFIER, nullable=False),
        sa.Column("jurisdiction", IDENTIFIER, nullable=False),
        sa.Column("currency", IDENTIFIER, nullable=False),
        sa.Column("state", IDENTIFIER, nullable=False),
        sa.Column("outstanding", sa.Boolean, nullable=False),
        sa.Column("obstacle", IDENTIFIER),
        sa.Column("step", sa.Text),
        sa.Column("error", sa.Text),
        sa.Column("policy_status", IDENTIFIER),
        sa.Column("arrears", IDENTIFIER),
        sa.Column("reserve", sa.BigInteger),
        sa.Column("bonus_added", sa.BigInteger),
        sa.Column("bonus_cost", sa.BigInteger),
        sa.Column("released", sa.BigInteger),
        sa.Column("benefit", sa.BigInteger),
        sa.Column("withheld", sa.BigInteger),
        sa.Column("rules", IDENTIFIER, nullable=False),
        sa.Column("inputs", sa.Text, nullable=False),
        sa.Column("results", sa.Text, nullable=False),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("recorded_at", INSTANT, nullable=False),
    )
    index("anniversaries_by_date", "anniversaries", "effective_date", "policy_id")
    index("anniversaries_not_done", "anniversaries", "policy_id", where="state <> 'done'")
    index(
        "anniversaries_once",
        "anniversaries",
        "policy_id",
        "contract",
        "number",
        unique=True,
        where="state <> 'reversed'",
    )
    index("anniversaries_outstanding", "anniversaries", "effective_date", "policy_id", where="outstanding")
    op.create_table(
        "flags",
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sa.Column("effective_date", sa.Date, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("flag", IDENTIFIER, primary_key=True),
    )
    op.create_table(
        "journal",
        sa.Column("key", IDENTIFIER, primary_key=True),
        sa.Column("line", sa.Integer, primary_key=True),
        sa.Column("policy_id", IDENTIFIER, nullable=False),
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("kind", IDENTIFIER, nullable=False),
        sa.Column("posting_date", sa.Date, nullable=False),
        sa.Column("account", IDENTIFIER, nullable=False),
        sa.Column("on_reserve", sa.Boolean, nullable=False),
        sa.Column("debit", sa.BigInteger, nullable=False),
        sa.Column("credit", sa.BigInteger, nullable=False),
        sa.Column("currency", IDENTIFIER, nullable=False),
        sa.CheckConstraint("(debit > 0 AND credit = 0) OR (debit = 0 AND credit > 0)", name="journal_one_side"),
        sqlite_with_rowid=False,
    )
    index("journal_by_policy", "journal", "policy_id")
    index("journal_by_posting_date", "journal", "posting_date")
    op.create_table(
        "period_seals",
        sa.Column("month_end", sa.Date, primary_key=True),
        sa.Column("lines", sa.BigInteger, nullable=False),
        sa.Column("debits", sa.BigInteger, nullable=False),
        sa.Column("closed_at", INSTANT, nullable=False),
        sa.Column("closed_by", sa.Text, nullable=False),
    )
    op.create_table(
        "runs",
        sa.Column("id", IDENTIFIER, primary_key=True),
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("jurisdiction", IDENTIFIER),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("started_at", INSTANT, nullable=False),
        sa.Column("updated_at", INSTANT, nullable=False),
        sa.Column("total", sa.BigInteger, nullable=False),
        sa.Column("settled", sa.BigInteger, nullable=False),
    )


def _sqlite_guards() -> None:
    for table, same in (("journal", "key = NEW.key AND line = NEW.line"), ("audit", "id = NEW.id")):
        refuse = f"SELECT RAISE(ABORT, '{table} is append-only')"
        execute(
            f"CREATE TRIGGER {table}_no_update BEFORE UPDATE ON {table} BEGIN {refuse}; END",
            f"CREATE TRIGGER {table}_no_delete BEFORE DELETE ON {table} BEGIN {refuse}; END",
            # INSERT OR REPLACE fires neither of those.
            f"""CREATE TRIGGER {table}_no_replace BEFORE INSERT ON {table}
            WHEN EXISTS (SELECT 1 FROM {table} WHERE {same})
            BEGIN SELECT RAISE(ABORT, '{table} is append-only, and has this key already'); END""",
        )
    execute(
        """CREATE TRIGGER journal_open_period BEFORE INSERT ON journal
        WHEN NEW.posting_date <= (SELECT closed_through FROM book_state)
        BEGIN SELECT RAISE(ABORT, 'that period is closed'); END""",
        """CREATE TRIGGER policies_version AFTER UPDATE ON policies WHEN NEW.version = OLD.version
        BEGIN UPDATE policies SET version = version + 1 WHERE policy_id = NEW.policy_id; END""",
    )


def _postgresql_guards() -> None:
    execute(
        """CREATE FUNCTION vade_append_only() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN RAISE EXCEPTION USING MESSAGE = TG_TABLE_NAME || ' is append-only'; END $$""",
        *(
            f"""CREATE TRIGGER {table}_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table}
            FOR EACH STATEMENT EXECUTE FUNCTION vade_append_only()"""
            for table in ("journal", "audit")
        ),
        # Merely reading closed_through would race with a close. The share lock makes one wait for the other.
        """CREATE FUNCTION vade_open_period() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        DECLARE closed date;
        BEGIN
            SELECT closed_through INTO closed FROM book_state FOR SHARE;
            IF EXISTS (SELECT FROM posted WHERE posting_date <= closed) THEN
                RAISE EXCEPTION 'that period is closed';
            END IF;
            RETURN NULL;
        END $$""",
        """CREATE TRIGGER journal_open_period AFTER INSERT ON journal REFERENCING NEW TABLE AS posted
        FOR EACH STATEMENT EXECUTE FUNCTION vade_open_period()""",
        # Another application's update must restart a chain in flight, just as ours does.
        """CREATE FUNCTION vade_next_version() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.version = OLD.version + 1; RETURN NEW; END $$""",
        """CREATE TRIGGER policies_version BEFORE UPDATE ON policies
        FOR EACH ROW WHEN (NEW.version = OLD.version) EXECUTE FUNCTION vade_next_version()""",
    )
