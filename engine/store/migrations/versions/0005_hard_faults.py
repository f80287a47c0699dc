"""The clock's state, restores, currencies' scales, and the checksums that `vade verify` needs."""

import hashlib
import json
from collections.abc import Iterator
from decimal import Decimal

import sqlalchemy as sa
from alembic import op

from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, execute, index, on_sqlite

revision = "0005"
down_revision = "0004"

# ISO 4217's minor units, where they are not two.
_ISO_CODES_BY_DIGITS = {
    0: "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF",
    3: "BHD IQD JOD KWD LYD OMR TND",
    4: "CLF UYW",
}


def upgrade() -> None:
    _clock()
    _restores()
    _checksums()
    _currencies()
    _queue_indexes()


def _queue_indexes() -> None:
    for name, first_column, where in (
        ("outbox_unpublished", "published_at", "published_at IS NULL"),
        ("outbox_to_mail", "effective_date", "mail = 'wanted'"),
    ):
        op.drop_index(name, "outbox")
        index(name, "outbox", first_column, "id", where=where)


def _clock() -> None:
    op.create_table(
        "clock_state",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("latest", INSTANT),
        sa.Column("leap_from", INSTANT),
        sa.Column("leap_to", INSTANT),
        sa.Column("accepted_at", INSTANT),
    )
    execute(
        """INSERT INTO clock_state (id, latest) SELECT 1, max(at) FROM (
            SELECT max(at) AS at FROM audit UNION ALL SELECT max(due_at) FROM occurrences
            UNION ALL SELECT max(created_at) FROM outbox UNION ALL SELECT max(last_issued_at) FROM invoice_counters
        ) AS stamps"""
    )
    op.add_column("invoice_counters", sa.Column("set_aside", sa.Boolean, nullable=False, server_default=sa.false()))
    op.add_column("invoice_series", sa.Column("stand_in", IDENTIFIER))


def _restores() -> None:
    op.create_table(
        "restores",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("restored_at", INSTANT, nullable=False),
        sa.Column("restored_on", sa.Date, nullable=False),
        sa.Column("key_tag", IDENTIFIER, nullable=False),
    )
    op.create_table(
        "lost_anniversaries",
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sa.Column("key_prefix", IDENTIFIER, primary_key=True),
        sa.Column("key_tag", IDENTIFIER, nullable=False),
        sa.Column("checksum", sa.BigInteger, nullable=False),
    )
    op.add_column("invoice_series", sa.Column("catch_up_from", sa.Date))
    op.add_column("invoice_series", sa.Column("told_last", IDENTIFIER))
    op.add_column("invoice_handovers", sa.Column("kind", IDENTIFIER, nullable=False, server_default="other_system"))
    op.add_column("invoice_handovers", sa.Column("uuid", IDENTIFIER))
    index("invoice_handovers_by_uuid", "invoice_handovers", "uuid")


def _checksums() -> None:
    op.add_column("outbox", sa.Column("checksum", sa.BigInteger))
    op.add_column("anniversaries", sa.Column("messages", sa.Integer, nullable=False, server_default="0"))
    op.add_column("period_seals", sa.Column("digest", sa.Text))
    op.create_table(
        "audit_seals",
        sa.Column("id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("checksum", sa.BigInteger, nullable=False),
    )
    if on_sqlite():
        driver = op.get_bind().connection.driver_connection
        assert driver
        driver.create_function("checksum", 1, _checksum)
        checksum = "checksum({})"
    else:
        checksum = "('x' || left(encode(sha256(convert_to({}, 'UTF8')), 'hex'), 16))::bit(64)::bigint"
    message = checksum.format("key || ' ' || topic || ' ' || payload")
    entry = checksum.format("actor || ' ' || action || ' ' || subject || ' ' || coalesce(reason, '') || ' ' || detail")
    prefix = (
        "anniversaries.policy_id || ':' || CAST(anniversaries.effective_date AS text)"
        " || ':r' || CAST(revision AS text) || ':'"
    )
    for statement in (
        f"UPDATE outbox SET checksum = {message}",
        f"INSERT INTO audit_seals SELECT id, {entry} FROM audit",
        f"""UPDATE anniversaries SET messages = (
            SELECT count(*) FROM outbox WHERE outbox.policy_id = anniversaries.policy_id
            AND topic <> 'anniversary.reversed' AND substr(key, 1, length({prefix})) = {prefix}
        ) WHERE state IN ('done', 'reversed')""",
    ):
        op.get_bind().exec_driver_sql(statement)


def _checksum(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], signed=True)


def _currencies() -> None:
    """Amounts so far were scaled as the Babel of their day said, which may not be the Babel that is installed now."""
    from babel.numbers import get_currency_precision, list_currencies

    table = op.create_table(
        "currencies",
        sa.Column("code", IDENTIFIER, primary_key=True),
        sa.Column("digits", sa.Integer, nullable=False),
    )
    scales = dict.fromkeys(list_currencies(), 2)
    scales |= {code: digits for digits, codes in _ISO_CODES_BY_DIGITS.items() for code in codes.split()}
    in_use = op.get_bind().exec_driver_sql("SELECT currency FROM policies UNION SELECT currency FROM invoices")
    for code in in_use.scalars().all():
        scales[code] = next(_scales_as_written(code), get_currency_precision(code))
    op.bulk_insert(table, [{"code": code, "digits": digits} for code, digits in sorted(scales.items())])


def _scales_as_written(code: str) -> Iterator[int]:
    """What the data itself shows of a currency's scale, from the first time that an amount in it was stored."""
    bind = op.get_bind()
    imports = bind.exec_driver_sql("SELECT detail FROM audit WHERE action = 'policy import' ORDER BY id")
    for detail in imports.scalars().all():
        for total in json.loads(detail)["totals"]:
            if total["currency"] == code:
                yield len(total["sum_assured"].partition(".")[2])
    first = sa.text("SELECT request, payable FROM invoices WHERE currency = :code AND payable > 0 ORDER BY id LIMIT 1")
    for request, minor_units in bind.execute(first, {"code": code}).all():
        unrounded = sum(
            (Decimal(line["quantity"]) * Decimal(line["unit_price"]) - Decimal(line.get("discount", 0)))
            * (1 + Decimal(line["vat_rate"]) / 100)
            for line in json.loads(request)["lines"]
        )
        yield min((0, 2), key=lambda digits: abs(Decimal(minor_units).scaleb(-digits) - unrounded))
