"""A row for each journal entry; indexes that start with the date; and the archive.

Stored events and messages stay as they are, since their readers know both forms.
"""

import sqlalchemy as sa
from alembic import op

from engine.errors import Refusal
from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, execute, index, on_sqlite

revision = "0011"
down_revision = "0010"

_PAIRS_OF_LINES = """journal one JOIN journal two ON one.key = two.key AND one.line = 1 AND two.line = 2
    AND one.debit = two.credit AND one.credit = two.debit AND one.currency = two.currency
    AND one.policy_id = two.policy_id AND one.effective_date = two.effective_date
    AND one.posting_date = two.posting_date"""
_FIRST_ODD_ENTRY = """SELECT min(key) FROM (
    SELECT key FROM journal EXCEPT SELECT key FROM journal_entries
    UNION SELECT key FROM journal GROUP BY key HAVING count(*) <> 2) AS odd"""


def upgrade() -> None:
    _journal()
    _events()
    _outbox()
    _archive()
    _sqlite_guards() if on_sqlite() else _postgresql_guards()
    if not on_sqlite():
        # A daily file updates every row. With room beside it, the new version needs no new entry in any index.
        execute("ALTER TABLE policies SET (fillfactor = 48)")


def _journal() -> None:
    bind = op.get_bind()
    if not on_sqlite():
        execute("SET LOCAL enable_nestloop = off")
    op.create_table(
        "journal_entries",
        sa.Column("effective_date", sa.Date, nullable=False),
        sa.Column("posting_date", sa.Date, nullable=False),
        sa.Column("amount", sa.BigInteger, nullable=False),
        sa.Column("to_reserve", sa.BigInteger, nullable=False),
        *(
            sa.Column(name, IDENTIFIER, nullable=False)
            for name in ("policy_id", "key", "account", "other_account", "currency")
        ),
        sa.PrimaryKeyConstraint("effective_date", "policy_id", "key", name="journal_once"),
        sa.CheckConstraint("amount <> 0 AND to_reserve IN (0, amount, -amount)", name="journal_has_amount"),
        sqlite_with_rowid=False,
    )
    to_reserve = " + ".join(
        f"CASE WHEN {line}.on_reserve THEN {line}.credit - {line}.debit ELSE 0 END" for line in ("one", "two")
    )
    copied = bind.exec_driver_sql(
        f"""INSERT INTO journal_entries SELECT one.effective_date, one.posting_date, one.debit - one.credit,
        {to_reserve}, one.policy_id, one.key, one.account, two.account, one.currency FROM {_PAIRS_OF_LINES}
        ORDER BY one.effective_date, one.policy_id, one.key"""
    ).rowcount
    if 2 * copied != bind.exec_driver_sql("SELECT count(*) FROM journal").scalar():
        key = bind.exec_driver_sql(_FIRST_ODD_ENTRY).scalar()
        raise Refusal(
            "journal_damaged",
            f"The journal's entry {key} is not two lines that balance, so Vade did not write it so. Nothing was "
            "upgraded. Restore it from a backup, and upgrade again.",
            key=key,
        )
    op.drop_table("journal")
    op.rename_table("journal_entries", "journal")
    index("journal_by_posting_date", "journal", "posting_date")


def _events() -> None:
    op.drop_index("anniversaries_once", "events")
    op.drop_index("events_by_date", "events")
    if on_sqlite():
        _rebuild("events", "PRIMARY KEY (policy_id, effective_date,", "PRIMARY KEY (effective_date, policy_id,")
    else:
        op.drop_constraint("events_pkey", "events")
        op.create_primary_key("events_pkey", "events", ["effective_date", "policy_id", "kind", "revision"])
    number = "(CASE WHEN kind = 'anniversary' AND state <> 'reversed' THEN number END)"
    execute(f"CREATE UNIQUE INDEX anniversaries_once ON events (policy_id, contract, {number})")


def _outbox() -> None:
    op.drop_index("outbox_once", "outbox")
    op.drop_index("outbox_by_policy", "outbox")
    if on_sqlite():  # which would otherwise give an archived row's id to a new one
        for table in ("outbox", "deliveries"):
            _rebuild(table, "PRIMARY KEY (id)", "PRIMARY KEY (id AUTOINCREMENT)")
    index("outbox_once", "outbox", "effective_date", "policy_id", "key", unique=True)
    index("outbox_others_once", "outbox", "key", unique=True, where="policy_id IS NULL")


def _archive() -> None:
    op.create_table(
        "archive_files",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("kind", IDENTIFIER, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("folder", "name", "sha256")),
        sa.Column("rows", sa.Integer, nullable=False),
        sa.Column("first_id", sa.BigInteger, nullable=False),
        *(sa.Column(name, sa.Date, nullable=False) for name in ("first_day", "last_day")),
        sa.Column("made_at", INSTANT, nullable=False),
    )
    index("archive_files_by_day", "archive_files", "kind", "last_day")
    op.create_table("archived_keys", sa.Column("key", IDENTIFIER, primary_key=True), sqlite_with_rowid=False)
    op.create_table(
        "archived_deliveries",
        sa.Column("mailing_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("id", sa.BigInteger, nullable=False),
        sa.Column("started", sa.Boolean, nullable=False),
        sa.Column("item", IDENTIFIER, primary_key=True),
        *(sa.Column(name, IDENTIFIER, nullable=False) for name in ("address", "state")),
    )
    index("archived_deliveries_by_id", "archived_deliveries", "id", unique=True)
    index("archived_deliveries_by_address", "archived_deliveries", "address")


def _rebuild(table: str, old_key: str, new_key: str) -> None:
    """SQLite can change a table's primary key only by making the table again."""
    query = f"SELECT sql FROM sqlite_master WHERE tbl_name = '{table}' AND sql IS NOT NULL ORDER BY type <> 'table'"
    definition, *indexes = op.get_bind().exec_driver_sql(query).scalars()
    assert old_key in definition
    op.rename_table(table, "former")
    execute(
        definition.replace(old_key, new_key), f"INSERT INTO {table} SELECT * FROM former", "DROP TABLE former", *indexes
    )


def _sqlite_guards() -> None:
    refuse = "SELECT RAISE(ABORT, 'journal is append-only')"
    same = "effective_date = NEW.effective_date AND policy_id = NEW.policy_id AND key = NEW.key"
    execute(
        f"CREATE TRIGGER journal_no_update BEFORE UPDATE ON journal BEGIN {refuse}; END",
        f"CREATE TRIGGER journal_no_delete BEFORE DELETE ON journal BEGIN {refuse}; END",
        f"""CREATE TRIGGER journal_no_replace BEFORE INSERT ON journal WHEN EXISTS (SELECT 1 FROM journal WHERE {same})
        BEGIN SELECT RAISE(ABORT, 'journal is append-only, and has this key already'); END""",
        """CREATE TRIGGER journal_open_period BEFORE INSERT ON journal
        WHEN NEW.posting_date <= (SELECT closed_through FROM book_state)
        BEGIN SELECT RAISE(ABORT, 'that period is closed'); END""",
        """CREATE TRIGGER outbox_not_archived BEFORE INSERT ON outbox
        WHEN EXISTS (SELECT 1 FROM archived_keys WHERE key = NEW.key)
        BEGIN SELECT RAISE(ABORT, 'an archived message has that key'); END""",
    )


def _postgresql_guards() -> None:
    execute(
        """CREATE TRIGGER journal_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON journal
        FOR EACH STATEMENT EXECUTE FUNCTION vade_append_only()""",
        """CREATE TRIGGER journal_open_period AFTER INSERT ON journal REFERENCING NEW TABLE AS posted
        FOR EACH STATEMENT EXECUTE FUNCTION vade_open_period()""",
        # The key of a policy's message holds its date, so a new day's need not be looked up.
        """CREATE FUNCTION vade_not_archived() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        DECLARE through date;
        BEGIN
            SELECT max(last_day) INTO through FROM archive_files WHERE kind = 'messages';
            IF through IS NULL THEN
                RETURN NULL;
            END IF;
            IF EXISTS (
                SELECT FROM added WHERE (policy_id IS NULL OR effective_date <= through)
                AND (SELECT true FROM archived_keys WHERE archived_keys.key = added.key)
            ) THEN
                RAISE EXCEPTION 'an archived message has that key';
            END IF;
            RETURN NULL;
        END $$""",
        """CREATE TRIGGER outbox_not_archived AFTER INSERT ON outbox REFERENCING NEW TABLE AS added
        FOR EACH STATEMENT EXECUTE FUNCTION vade_not_archived()""",
        # A trigger that runs before an update locks each row once more, even where its condition is false.
        "DROP FUNCTION vade_next_version CASCADE",
        """CREATE FUNCTION vade_next_version() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
        BEGIN UPDATE policies SET version = version + 1 WHERE policy_id = NEW.policy_id; RETURN NULL; END $$""",
        """CREATE TRIGGER policies_version AFTER UPDATE ON policies
        FOR EACH ROW WHEN (NEW.version = OLD.version) EXECUTE FUNCTION vade_next_version()""",
    )
