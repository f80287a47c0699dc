"""The invoicing job's tables."""

from enum import StrEnum
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    ColumnElement,
    Date,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    false,
    select,
    text,
)

from engine.store.bulk import Query
from engine.store.columns import Identifier, Instant, MinorUnits, Serial, metadata, partial_index


class InvoiceState(StrEnum):
    QUEUED = "queued"
    RESERVED = "reserved"
    ACCEPTED = "accepted"
    REJECTED = "rejected"
    CONFLICT = "conflict"
    CANCELLED = "cancelled"
    VOID = "void"
    ANNULLED = "annulled"
    """Issued, and then cancelled at the integrator."""
    BUYER_REJECTED = "buyer_rejected"
    TRIAL = "trial"
    """From before its series started afresh. Its request may be sent again."""


ISSUED = InvoiceState.ACCEPTED, InvoiceState.ANNULLED, InvoiceState.BUYER_REJECTED
"""The states of an invoice that the integrator has."""

QUEUED = "state = 'queued'"
DATED_AND_QUEUED = "state = 'queued' AND wanted_date IS NOT NULL"
BUYER_REJECTED = "state = 'buyer_rejected'"
RESERVED = "state = 'reserved'"
TROUBLED = "state IN ('rejected', 'conflict')"
AWAITING_AUTHORITY = "state = 'accepted' AND next_try_at IS NOT NULL"

# `series` is null until the buyer has been looked up in the registry, and `number` until the moment before the call.
# `attempt` rises with each claim and each operator's action, and only the current attempt may record an outcome.
# `checked` says that it has passed the official rules under `profile`. `sent_at` and `refused_at` are the first of
# each for its present version, and `confirmed` is the tax authority's last word.
invoices = Table(
    "invoices",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("request_id", Identifier, nullable=False),
    Column("state", Identifier, nullable=False),
    Column("request", Text, nullable=False),
    Column("first_checksum", Identifier, nullable=False),
    Column("buyer_name", Text, nullable=False),
    Column("buyer_tax_id", Identifier, nullable=False),
    Column("search_name", Text, nullable=False),
    Column("currency", Identifier, nullable=False),
    Column("payable", MinorUnits, nullable=False),
    Column("delivered_on", Date),
    Column("received_at", Instant, nullable=False),
    Column("series", Identifier),
    Column("kind", Identifier),
    Column("alias", Text),
    Column("number", Identifier),
    Column("uuid", Identifier),
    Column("issued_at", Instant),
    Column("issue_date", Date),
    Column("corrections", Integer, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("claimed_by", Identifier),
    Column("next_try_at", Instant),
    Column("failures", Integer, nullable=False),
    Column("duplicates", Integer, nullable=False),
    Column("error", Text),
    Column("gib_status", Text),
    Column("announced", Integer, nullable=False),
    Column("lock_wait_microseconds", Integer),
    Column("lock_hold_microseconds", Integer),
    Column("figures", Text),
    Column("former_integrator", Text),
    Column("profile", Identifier),
    Column("wanted_date", Date),
    Column("days_late", Integer),
    Column("sent_at", Instant),
    Column("refused_at", Instant),
    Column("checked", Boolean, nullable=False, server_default=false()),
    Column("confirmed", Boolean, nullable=False, server_default=false()),
    Index("invoices_request_once", "request_id", unique=True),
    Index("invoices_number_once", "number", unique=True),
    partial_index("invoices_queued", "series", "id", where=QUEUED),
    partial_index("invoices_reserved", "series", where=RESERVED),
    partial_index("invoices_troubled", "id", where=TROUBLED),
    partial_index("invoices_awaiting_authority", "next_try_at", where=AWAITING_AUTHORITY),
    partial_index("invoices_by_date", "issue_date", where="issue_date IS NOT NULL"),
    partial_index("invoices_dated", "series", "wanted_date", "id", where=DATED_AND_QUEUED),
    partial_index("invoices_late", "issued_at", where="days_late IS NOT NULL"),
    partial_index("invoices_buyer_rejected", "id", where=BUYER_REJECTED),
)

# Each version that may have been sent, stored before its first call.
invoice_documents = Table(
    "invoice_documents",
    metadata,
    Column("uuid", Identifier, primary_key=True),
    Column("request_id", Identifier, nullable=False),
    Column("correction", Integer, nullable=False),
    Column("request", Text, nullable=False),
    Column("xml", LargeBinary, nullable=False),
    Index("invoice_documents_by_request", "request_id", "correction", unique=True),
)

invoice_attempts = Table(
    "invoice_attempts",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("request_id", Identifier, nullable=False),
    Column("at", Instant, nullable=False),
    Column("outcome", Text, nullable=False),
    Column("detail", Text),
    Index("invoice_attempts_by_request", "request_id"),
)

# A series' row is its lock. While `catch_up_from` is set it takes no number, and `told_last` is an operator's word on
# the integrator's last one. `stand_in` takes its invoices for as long as its own last is dated ahead of the clock.
invoice_series = Table(
    "invoice_series",
    metadata,
    Column("series", Identifier, primary_key=True),
    Column("stopped", Text),
    Column("rejections_in_a_row", Integer, nullable=False),
    Column("stand_in", Identifier),
    Column("catch_up_from", Date),
    Column("told_last", Identifier),
    Column("seller", Identifier),
    Column("integrator", Text),
    Column("is_live", Boolean, nullable=False, server_default=false()),
)

# A year that a wrong clock opened too soon is `set_aside`, so that its dates do not hold up the present year.
invoice_counters = Table(
    "invoice_counters",
    metadata,
    Column("series", Identifier, primary_key=True),
    Column("year", Integer, primary_key=True),
    Column("last", Integer, nullable=False),
    Column("last_issued_at", Instant),
    Column("set_aside", Boolean, nullable=False, default=False),
)

# Numbers that no invoice here holds. `handovers.NumberHandover` has the columns.
invoice_handovers = Table(
    "invoice_handovers",
    metadata,
    Column("series", Identifier, primary_key=True),
    Column("year", Integer, primary_key=True),
    Column("first", Integer, primary_key=True),
    Column("last", Integer, nullable=False),
    Column("reason", Text, nullable=False),
    Column("kind", Identifier, nullable=False),
    Column("uuid", Identifier),
    Column("issue_date", Date),
    Column("former_integrator", Text),
    Index("invoice_handovers_by_uuid", "uuid"),
)

# Each month's last, by its first day.
invoice_reconciliations = Table(
    "invoice_reconciliations",
    metadata,
    Column("month", Date, primary_key=True),
    Column("at", Instant, nullable=False),
    Column("result", Text, nullable=False),
)

parked_messages = Table(
    "parked_messages",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("checksum", Identifier, nullable=False),
    Column("received_at", Instant, nullable=False),
    Column("request_id", Text),
    Column("reason", Text, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("dealt_with", Boolean, nullable=False),
    partial_index("parked_messages_once", "checksum", where="NOT dealt_with", unique=True),
)


def oldest_queued(series: ColumnElement[str] | str, *columns: ColumnElement[Any]) -> Query:
    """Returns a query for the head of a series' queue.

    The series is matched as a range, so that it stays part of the order, which only one index then has.
    """
    in_series = text(QUEUED), invoices.c.series >= series, invoices.c.series <= series
    return select(*columns).where(*in_series).order_by(invoices.c.series, invoices.c.id).limit(1)


def was_ever(state: InvoiceState) -> ColumnElement[bool]:
    """The condition that an invoice's timeline has that state on it."""
    theirs = invoice_attempts.c.request_id == invoices.c.request_id, invoice_attempts.c.outcome == state.value
    return select(invoice_attempts.c.id).where(*theirs).exists()
