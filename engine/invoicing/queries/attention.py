"""The invoicing job's part of `vade status`."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from sqlalchemy import Connection, func, select, text

from engine.calendars.months import last_day
from engine.clock.walltime import start_of
from engine.command import Remedy
from engine.errors import option_flag
from engine.invoicing.commands.invoices import (
    CancelInvoice,
    CheckInvoice,
    ParkedMessages,
    RejectInvoice,
    ResendInvoice,
    VoidInvoice,
)
from engine.invoicing.commands.series import CatchUp, MoveSeries, ResumeSeries
from engine.invoicing.context import JOB, InvoicingContext
from engine.invoicing.documents.faults import DAYS_TO_ISSUE
from engine.invoicing.issuing.reservation import claim_lasts
from engine.invoicing.numbers import Number
from engine.invoicing.outcomes import ORPHANED
from engine.invoicing.queries.after_issue import after_issue
from engine.invoicing.queries.lookup import InvoicingStatus
from engine.invoicing.series import ownership
from engine.invoicing.series.catch_up import series_behind
from engine.invoicing.series.handovers import HandoverKind
from engine.invoicing.series.series_audit import IN_FLIGHT_FOR
from engine.invoicing.tables import (
    QUEUED,
    RESERVED,
    TROUBLED,
    InvoiceState,
    invoice_attempts,
    invoice_handovers,
    invoices,
)
from engine.parameters import BLANK
from engine.scheduler import presence
from engine.scheduler.attention import Attention, JobStatus, Severity
from engine.store.bulk import Query
from engine.text import counted, duration

_NAMED = 10
_STALLED_AFTER = timedelta(minutes=15)
_WARN_DAYS_BEFORE = 2
_MONTH_END_WARNING = timedelta(hours=6)


def attention(
    context: InvoicingContext, connection: Connection, now: datetime, found: InvoicingStatus
) -> Iterator[Attention]:
    for series in found.series:
        if series.stopped:
            past_theirs = ResumeSeries(series=series.series, continue_after=BLANK)
            remedy = Remedy("deal with the cause, then {}, or {}", ResumeSeries(series=series.series), past_theirs)
            summary = f"Series {series.series} is stopped: {series.stopped}"
            yield Attention(
                f"{JOB}:{series.series}:stopped",
                Severity.FAILED,
                JOB,
                "stopped",
                summary,
                remedy,
                subject=series.series,
            )
    yield from _of_another(context, connection)
    yield from _after_a_restore(context, connection)
    yield from _troubled(connection)
    yield from _unanswered(context, connection, now)
    yield from _running_late(context, connection, now)
    yield from after_issue(connection, now)
    if found.parked:
        summary = f"{counted(found.parked, 'invoice message')} parked"
        yield Attention(
            f"{JOB}:parked", Severity.HELD, JOB, "parked", summary, str(ParkedMessages()), count=found.parked
        )


def schedule(found: InvoicingStatus, paused: bool) -> JobStatus:
    in_flight = sum(series.in_flight for series in found.series)
    counts = {"queued": found.queued, "out": in_flight}
    last = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count) or "idle"
    return JobStatus(job=JOB, paused=paused, last=last)


def _of_another(context: InvoicingContext, connection: Connection) -> Iterator[Attention]:
    if found := ownership.of_another(context, connection):
        summary = f"Nothing is issued. {found[0].differs_from(context)}"
        remedy = Remedy("put the config right; or {}; or after a trial, {}", MoveSeries(), MoveSeries(afresh=True))
        yield Attention(f"{JOB}:of-another", Severity.FAILED, JOB, "of_another", summary, remedy, count=len(found))


def _after_a_restore(context: InvoicingContext, connection: Connection) -> Iterator[Attention]:
    for series in series_behind(context, connection):
        summary = f"Series {series} takes no number until it has caught up with the integrator"
        remedy: Remedy | str = Remedy("a running engine does that, unless invoicing is paused; or {}", CatchUp())
        yield Attention(f"{JOB}:{series}:behind", Severity.NOTICE, JOB, "behind", summary, remedy, subject=series)
    columns = invoice_handovers.c
    groups = *columns["series", "year", "kind"], columns.uuid.is_(None)
    query: Query = select(*groups, func.min(columns.first), func.sum(columns.last - columns.first + 1)).group_by(
        *groups
    )
    for series, year, whose, lacks_uuid, first, count in connection.execute(
        query.where(columns.kind.in_([HandoverKind.MISSING, HandoverKind.RECOVERED]))
    ):
        number = Number(series, year, first)
        what = f"{number} and {count - 1:,} more were" if count > 1 else f"{number} was"
        if whose == HandoverKind.MISSING:
            severity, summary = Severity.HELD, f"{what} taken after the backup, and never reached the integrator"
            remedy = Remedy("{}; vade invoice audit lists them all", VoidInvoice(name=str(number)))
        elif lacks_uuid:
            whose, severity, summary = (
                "unidentified",
                Severity.HELD,
                f"{what} issued after the backup, by a former integrator",
            )
            remedy = "have the producer send none of the sales in that portal again, which would bill them twice"
        else:
            severity, summary = Severity.NOTICE, f"{what} issued after the backup, with no request here"
            remedy = "have the producer send its requests since the backup again; each then finds its invoice"
        yield Attention(
            f"{JOB}:{series}{year}:{whose}",
            severity,
            JOB,
            whose,
            summary,
            remedy,
            subject=str(number),
            count=int(count),
        )


def _troubled(connection: Connection) -> Iterator[Attention]:
    query = (
        select(*invoices.c["request_id", "number", "state", "error", "duplicates", "former_integrator"])
        .where(text(TROUBLED))
        .order_by(invoices.c.id)
    )
    for request_id, number, state, error, number_is_kept, former in connection.execute(query.limit(_NAMED)):
        if state == InvoiceState.CONFLICT and former:
            remedy = Remedy(
                "{}; if the former portal lacks the sale, send it under a new id", VoidInvoice(name=request_id)
            )
        elif state == InvoiceState.CONFLICT:
            reissue = VoidInvoice(name=request_id, reissue=True)
            remedy = Remedy("{}; if it is not there, {}", CheckInvoice(name=request_id), reissue)
        elif number_is_kept:
            remedy = Remedy("{}, for a new number", VoidInvoice(name=request_id, reissue=True))
        else:
            give_up = VoidInvoice(name=request_id) if number else CancelInvoice(name=request_id)
            ways = f"{option_flag('set')} or {option_flag('corrected')}"
            remedy = Remedy(f"{{}}, with any correction in {ways}; or {{}}", ResendInvoice(name=request_id), give_up)
        what = f"{number} ({request_id})" if number else f"Invoice {request_id}"
        summary = f"{what} {'is in conflict' if state == InvoiceState.CONFLICT else 'rejected'}: {error}"
        yield Attention(f"{JOB}:{request_id}:{state}", Severity.HELD, JOB, state, summary, remedy, subject=request_id)
    if (
        more := (connection.scalar(select(func.count()).select_from(invoices).where(text(TROUBLED))) or 0) - _NAMED
    ) > 0:
        summary = f"{counted(more, 'more invoice')} rejected or in conflict"
        yield Attention(
            f"{JOB}:more",
            Severity.HELD,
            JOB,
            "more",
            summary,
            Remedy("vade invoice audit; {}", ResendInvoice(all=True)),
            count=more,
        )


def _unanswered(context: InvoicingContext, connection: Connection, now: datetime) -> Iterator[Attention]:
    rows = connection.execute(
        select(*invoices.c["request_id", "series", "number", "error", "claimed_by", "next_try_at", "refused_at"])
        .where(text(RESERVED))
        .order_by(invoices.c.number)
    ).all()
    dead = presence.dead_among(context.db, connection, select(invoices.c.claimed_by).where(text(RESERVED)))
    earliest, latest = now - IN_FLIGHT_FOR, now + claim_lasts(context) + IN_FLIGHT_FOR
    stuck = [row for row in rows if row.error or row.claimed_by in dead or not earliest <= row.next_try_at <= latest]
    for series in dict.fromkeys(row.series for row in stuck):
        first, *others = (row for row in stuck if row.series == series)
        what = f"{first.number} ({first.request_id})" + (f" and {len(others)} more are" if others else " is")
        notes = select(invoice_attempts.c.outcome).where(invoice_attempts.c.request_id == first.request_id)
        orphaned = first.claimed_by in dead or ORPHANED in connection.scalars(notes).all()
        summary = (
            f"{what} {'orphaned and ' if orphaned else ''}unanswered: {first.error or 'no engine is working on it'}"
        )
        remedy = Remedy("a running engine keeps trying; to ask now, {}", CheckInvoice(name=first.request_id))
        if first.refused_at:
            remedy = Remedy(
                "a running engine keeps trying; if the fault is its own, {}", RejectInvoice(name=first.request_id)
            )
        yield Attention(
            f"{JOB}:{series}:unanswered",
            Severity.LATE,
            JOB,
            "unanswered",
            summary,
            remedy,
            subject=first.request_id,
            count=1 + len(others),
        )


def _running_late(context: InvoicingContext, connection: Connection, now: datetime) -> Iterator[Attention]:
    today, remedy = context.day_of(now), "check that an engine is running, and what else is listed here"
    month_ends = start_of(last_day(today.year, today.month) + timedelta(days=1), context.config.business.zone)
    month_began = start_of(today.replace(day=1), context.config.business.zone)
    oldest = connection.execute(
        select(*invoices.c["request_id", "received_at"]).where(text(QUEUED)).order_by(invoices.c.received_at).limit(1)
    ).first()
    if oldest:
        name, waited = oldest.request_id, now - oldest.received_at
        if oldest.received_at < month_began or (month_ends - now < _MONTH_END_WARNING and not _moving(connection, now)):
            summary = f"Invoice {name} is still queued as the month ends, and will take the next month's date"
            yield Attention(f"{JOB}:month-end", Severity.LATE, JOB, "month_end", summary, remedy, subject=name)
        elif waited > _STALLED_AFTER and not _moving(connection, now):
            summary = f"Invoice {name} has been queued for {duration(waited.total_seconds())}"
            yield Attention(f"{JOB}:stalled", Severity.LATE, JOB, "stalled", summary, remedy, subject=name)
    nearing = invoices.c.delivered_on <= today - timedelta(days=DAYS_TO_ISSUE - _WARN_DAYS_BEFORE)
    for condition in (QUEUED, RESERVED, TROUBLED):
        query = (
            select(*invoices.c["request_id", "delivered_on"])
            .where(text(condition), nearing)
            .order_by(invoices.c.delivered_on)
        )
        for name, delivered in connection.execute(query.limit(3)):
            summary = (
                f"Invoice {name} is not issued, and its seven days after delivery end on "
                f"{delivered + timedelta(days=DAYS_TO_ISSUE)}"
            )
            yield Attention(f"{JOB}:{name}:seven-days", Severity.LATE, JOB, "seven_days", summary, remedy, subject=name)


def _moving(connection: Connection, now: datetime) -> bool:
    """Whether an invoice has been answered in the last minute."""
    latest = connection.scalar(select(invoice_attempts.c.at).order_by(invoice_attempts.c.id.desc()).limit(1))
    return latest is not None and now - latest < timedelta(minutes=1)
