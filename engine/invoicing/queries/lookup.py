"""Invoices and series as an operator sees them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, or_, select, text

from engine import jsontext
from engine.exports import Export, Json, Selection
from engine.invoicing.context import Invoice, InvoicingContext, read_invoice
from engine.invoicing.documents.figures import FIELDS, Figures
from engine.invoicing.documents.request import from_stored
from engine.invoicing.documents.sale import SoldLine, figures_of, lines_of, sale_of
from engine.invoicing.incoming.parked import WAITING
from engine.invoicing.numbers import Number, uuid_for
from engine.invoicing.series.ownership import owners
from engine.invoicing.series.series_control import dates_ahead
from engine.invoicing.tables import (
    BUYER_REJECTED,
    QUEUED,
    RESERVED,
    TROUBLED,
    invoice_attempts,
    invoice_counters,
    invoice_documents,
    invoice_series,
    invoices,
    parked_messages,
)
from engine.money import currency
from engine.store.clock import now
from engine.store.paging import Listing, QueryListing, by_name, one_by_one, or_blank, split_filter, starts_with
from engine.store.selecting import selected
from engine.text import folded

_PACE_FROM = 5000
_TIMED_INVOICES = 1000
_COLUMNS = (
    "request_id", "state", "number", "uuid", "issue_date", "gib_status", "kind", "buyer_name", "buyer_tax_id",
    "currency", "payable", "received_at", "error",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class InvoiceSummary:
    request_id: str
    state: str
    number: str | None
    uuid: str | None
    issue_date: date | None
    gib_status: str | None
    kind: str | None
    buyer_name: str
    buyer_tax_id: str
    currency: str
    payable: Decimal
    received_at: datetime
    error: str | None
    id: int
    former_integrator: str | None


@dataclass(frozen=True, slots=True)
class InvoiceAttempt:
    at: datetime
    outcome: str
    detail: str | None


@dataclass(frozen=True, slots=True)
class InvoiceDetail:
    invoice: InvoiceSummary
    request: dict[str, Any]
    attempts: list[InvoiceAttempt]
    lock_wait_ms: float | None
    lock_hold_ms: float | None
    profile: str | None
    days_late: int | None
    figures: Figures
    lines: list[SoldLine]


@dataclass(frozen=True, slots=True)
class SeriesStatus:
    series: str
    kind: str
    last: str | None
    queued: int
    in_flight: int
    max_in_flight: int
    troubled: int
    stopped: str | None
    belongs_to_another: str | None
    lock_wait_p99_ms: float | None
    lock_hold_p99_ms: float | None


@dataclass(frozen=True, slots=True)
class InvoicingStatus:
    series: list[SeriesStatus]
    queued: int
    parked: int


def listed(context: InvoicingContext, words: str, *, troubled_only: bool = False) -> Listing[InvoiceSummary]:
    """The invoices that match every search word, newest first."""
    named = by_name(*invoices.c["state", "series", "kind", "currency"]) | {"status": invoices.c.state}
    words, conditions = split_filter(words, named)
    query = select(*invoices.c[*_COLUMNS, "id", "former_integrator"]).where(*conditions)
    for word in folded(words).split():
        searched = invoices.c.search_name, func.lower(invoices.c.number), invoices.c.state
        query = query.where(or_(*(column.contains(word, autoescape=True) for column in searched)))
    query = query.where(text(f"({TROUBLED} OR {BUYER_REJECTED})")) if troubled_only else query
    orders = by_name(*invoices.c["request_id", "buyer_name", "payable", "state"]) | {
        "number": or_blank(invoices.c.number)
    }
    return QueryListing(context.db, query, invoices.c.id, one_by_one(_listed), descending=True, orders=orders)


class Pace(NamedTuple):
    """A series' latest invoices."""

    per_minute: list[int]
    """For each of the last minutes, the oldest first."""
    lock_ms: list[float]
    """How long each held the series' lock, the oldest first."""


def pace_of(context: InvoicingContext, series: str, points: int) -> Pace:
    latest = select(*invoices.c["series", "issued_at", "lock_hold_microseconds"]).order_by(invoices.c.id.desc())
    with context.db.reading() as connection:
        instant = now(connection)
        rows = [row for row in connection.execute(latest.limit(_PACE_FROM)) if row.series == series and row.issued_at]
    ago = Counter(int((instant - row.issued_at).total_seconds() // 60) for row in rows)
    locks = [(row.lock_hold_microseconds or 0) / 1000 for row in rows[:points]]
    return Pace([ago[minutes] for minutes in reversed(range(points))], locks[::-1])


def invoice_detail(context: InvoicingContext, name: str) -> InvoiceDetail:
    with context.db.reading() as connection:
        invoice = read_invoice(connection, name)
        query = select(*invoice_attempts.c["at", "outcome", "detail"]).where(
            invoice_attempts.c.request_id == invoice.request_id
        )
        attempts = [
            InvoiceAttempt(**row._asdict()) for row in connection.execute(query.order_by(invoice_attempts.c.id))
        ]
    steps = [InvoiceAttempt(invoice.received_at, "queued", None), *attempts]
    if invoice.number:
        assert invoice.issued_at
        steps.insert(
            1 + sum(each.at < invoice.issued_at for each in attempts),
            InvoiceAttempt(invoice.issued_at, "reserved", invoice.number),
        )
    wait, hold = (each and each / 1000 for each in (invoice.lock_wait_microseconds, invoice.lock_hold_microseconds))
    request = jsontext.loads(invoice.request)
    return InvoiceDetail(
        invoice=_listed(invoice),
        request=request,
        attempts=steps,
        lock_wait_ms=wait,
        lock_hold_ms=hold,
        profile=invoice.profile,
        days_late=invoice.days_late,
        figures=figures_of(invoice.figures, invoice.request),
        lines=lines_of(from_stored(invoice.request)),
    )


def document(context: InvoicingContext, name: str, *, as_sent: bool = False) -> bytes:
    """Returns an invoice's UBL document, which is a draft with the sequence 000000000 if it has no number yet."""
    from engine.invoicing.documents import ubl

    with context.db.reading() as connection:
        invoice, instant = read_invoice(connection, name), now(connection)
        xml: bytes | None = connection.scalar(
            select(invoice_documents.c.xml).where(invoice_documents.c.uuid == invoice.uuid)
        )
    if xml is None:
        request, settings = from_stored(invoice.request), context.settings
        sale, named = sale_of(request), settings.series.get(invoice.series or request.series or "")
        kind = invoice.kind or (named and named.kind) or sale.likely_kind
        series = (
            invoice.series
            or request.series
            or next((name for name, each in settings.series.items() if each.kind is kind), "AAA")
        )
        issued = context.local_time(invoice.issued_at or instant, invoice.issue_date or invoice.wanted_date)
        identity = ubl.DocumentIdentity(
            profile=(invoice.series and invoice.profile) or sale.profile(kind),
            number=invoice.number or str(Number(series, issued.year, 0)),
            uuid=invoice.uuid or uuid_for(settings.seller.tax_id, invoice.request_id, invoice.corrections),
            issued_local=issued,
        )
        xml = ubl.render(request, settings.seller, identity)
    return xml if as_sent else ubl.with_signature_slots(xml)


def invoicing_status(context: InvoicingContext, connection: Connection) -> InvoicingStatus:
    def by_series(condition: str) -> dict[str | None, int]:
        query = select(invoices.c.series, func.count()).where(text(condition)).group_by(invoices.c.series)
        return {series: count for series, count in connection.execute(query)}

    queued, reserved, troubled = by_series(QUEUED), by_series(RESERVED), by_series(TROUBLED)
    ahead = dates_ahead(context, connection, now(connection))
    stopped = {
        row.series: _why_stopped(row.stopped, row.stand_in, ahead.get(row.series))
        for row in connection.execute(select(invoice_series))
    }
    last_numbers = {
        row.series: str(Number(row.series, row.year, row.last))
        for row in connection.execute(
            select(invoice_counters).where(~invoice_counters.c.set_aside).order_by(invoice_counters.c.year)
        )
    }
    of_others = {each.series: each.differs_from(context) for each in owners(connection)}
    series = []
    for name, settings in context.settings.series.items():
        wait, hold = _lock_times(connection, name)
        series.append(
            SeriesStatus(
                series=name,
                kind=settings.kind,
                last=last_numbers.get(name),
                queued=queued.get(name, 0),
                in_flight=reserved.get(name, 0),
                max_in_flight=context.settings.max_in_flight,
                troubled=troubled.get(name, 0),
                stopped=stopped.get(name),
                belongs_to_another=of_others.get(name),
                lock_wait_p99_ms=wait,
                lock_hold_p99_ms=hold,
            )
        )
    return InvoicingStatus(
        series,
        sum(queued.values()),
        connection.scalar(select(func.count()).where(WAITING).select_from(parked_messages)) or 0,
    )


def status(context: InvoicingContext) -> InvoicingStatus:
    with context.db.reading() as connection:
        return invoicing_status(context, connection)


def _why_stopped(stopped: str | None, stand_in: str | None, dates_ahead: dict[int, date] | None) -> str | None:
    if dates_ahead and not (stand_in and len(dates_ahead) == 1):
        return stopped or f"its last invoice is dated {max(dates_ahead.values())}, which is ahead of the clock"
    return stopped


def _lock_times(connection: Connection, series: str) -> tuple[float | None, float | None]:
    """Returns the 99th percentiles of the lock's wait and hold, in milliseconds, over a series' latest invoices."""
    times = invoices.c["lock_wait_microseconds", "lock_hold_microseconds"]
    query = select(*times).where(starts_with(invoices.c.number, series), invoices.c.lock_hold_microseconds.is_not(None))
    rows = connection.execute(query.order_by(invoices.c.number.desc()).limit(_TIMED_INVOICES)).all()
    if not rows:
        return None, None
    wait, hold = (sorted(column)[len(rows) * 99 // 100] / 1000 for column in zip(*rows, strict=True))
    return wait, hold


def _listed(row: Invoice | Row[*tuple[Any, ...]]) -> InvoiceSummary:
    """Summarises an invoice, or a row of only the listed columns, with its state and kind as plain text."""
    values: dict[str, Any] = {name: getattr(row, name) for name in (*_COLUMNS, "id", "former_integrator")}
    values |= {"state": str(row.state), "kind": row.kind and str(row.kind)}
    values["payable"] = currency(row.currency).from_minor(row.payable)
    return InvoiceSummary(**values)


def _export_rows(connection: Connection, selection: Selection) -> Iterator[Sequence[object]]:
    # Only an invoice of Vade 0.1.0 needs its request read.
    more = (
        *invoices.c["id", "former_integrator", "profile", "days_late", "figures"],
        func.coalesce(invoices.c.figures, invoices.c.request).label("source"),
    )
    for row in selected(
        connection, select(*invoices.c[_COLUMNS], *more).order_by(invoices.c.id), selection, invoices.c.issue_date
    ):
        invoice, sums = _listed(row), figures_of(row.figures, row.source).fields(row.currency)
        sums["taxes_try"] = Json(jsontext.dumps(sums["taxes_try"]))
        yield [*(getattr(invoice, name) for name in _COLUMNS), row.profile, bool(row.days_late), *sums.values()]


EXPORT = Export((*_COLUMNS, "profile", "late", *FIELDS), _export_rows, by_policy=False)
