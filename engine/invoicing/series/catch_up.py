"""After a restore, each series learns from the integrator which numbers are used, before it takes another."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from itertools import chain

from sqlalchemy import Connection, func, or_, select, text

from engine import audit
from engine.clock.walltime import start_of
from engine.config.invoicing import NUMBER
from engine.errors import VadeError
from engine.invoicing import outcomes
from engine.invoicing.commands.series import ResumeSeries
from engine.invoicing.context import Invoice, InvoicingContext, NotOffered, stored_invoice
from engine.invoicing.integrator import Issued
from engine.invoicing.numbers import Number, may_be_ours
from engine.invoicing.series import adoption, handovers, ownership, reissues
from engine.invoicing.series.handovers import HandoverKind, NumberHandover
from engine.invoicing.series.listing import listed_documents
from engine.invoicing.tables import (
    AWAITING_AUTHORITY,
    QUEUED,
    RESERVED,
    TROUBLED,
    invoice_counters,
    invoice_handovers,
    invoice_series,
    invoices,
)
from engine.parameters import BLANK
from engine.store import bulk
from engine.store.clock import now

_DAY = timedelta(days=1)
_UNSETTLED = or_(*(text(f"({condition})") for condition in (RESERVED, TROUBLED, AWAITING_AUTHORITY)))


class NeedsLastNumber(VadeError):
    """The integrator cannot list a series' documents, so an operator must give its last number."""


def require_catch_up(connection: Connection, names: Iterable[str], since: date) -> None:
    """Holds these series until they have caught up with what the integrator has from that day on.

    Queued invoices go back to be routed, since that is where an issued request is recognised.
    """
    for name in names:
        bulk.insert_if_new(connection, invoice_series, series=name, rejections_in_a_row=0)
        same = invoice_series.c.series == name
        pending = connection.scalar(select(invoice_series.c.catch_up_from).where(same).with_for_update())
        values = {"catch_up_from": min(since, pending or since), "told_last": None}
        connection.execute(invoice_series.update().where(same).values(values))
    routed = text(QUEUED), invoices.c.series.is_not(None)
    connection.execute(invoices.update().where(*routed).values(series=None, attempt=invoices.c.attempt + 1))


def hold_off_catching_up(connection: Connection) -> None:
    """Waits for any `require_catch_up` that is under way, and makes the next wait. It holds up no numbering."""
    names = select(invoice_series.c.series).order_by(invoice_series.c.series)
    connection.execute(names.with_for_update(read=True, key_share=True))


def series_behind(context: InvoicingContext, connection: Connection) -> list[str]:
    """Returns the series that have yet to catch up with the integrator."""
    query = select(invoice_series.c.series).where(invoice_series.c.catch_up_from.is_not(None))
    return [
        name for name in connection.scalars(query.order_by(invoice_series.c.series)) if name in context.settings.series
    ]


def catch_up_now(context: InvoicingContext, actor: audit.Actor) -> list[str]:
    """Does `catch_up_all` for an operator, who may not want an engine to send anything yet."""
    tried = catch_up_all(context, lambda: None)
    with context.db.writing() as connection:
        names = sorted(set(tried).difference(series_behind(context, connection)))
        audit.record(connection, actor, "invoice catch-up", " ".join(names))
    return names


def catch_up_all(context: InvoicingContext, progressed: Callable[[], None]) -> list[str]:
    """Brings every series that is behind up to date, as far as each can be. Returns their names. Nothing is sent."""
    with context.db.reading() as connection:
        ownership.require_ours(context, connection)
        names, waits = series_behind(context, connection), []
    for name in names:
        try:
            _catch_up(context, name, progressed)
        except NeedsLastNumber as wait:
            waits.append(str(wait))
    if waits:
        raise NeedsLastNumber(" ".join(waits))
    return names


def _catch_up(context: InvoicingContext, series: str, progressed: Callable[[], None]) -> None:
    """Brings a series up to date with the numbers that the integrator has.

    If it cannot finish, it raises an error that says what it is waiting for.
    """
    same = invoice_series.c.series == series
    with context.db.reading() as connection:
        asked = connection.execute(select(invoice_series).where(same)).one()
        if asked.catch_up_from is None:  # another has done it meanwhile
            return
        query = select(invoices).where(_UNSETTLED, invoices.c.series == series, invoices.c.number.is_not(None))
        unsettled = [stored_invoice(row) for row in connection.execute(query)]
        since = min(
            [_since(context, connection, series), *(each.issue_date - _DAY for each in unsettled if each.issue_date)]
        )
    listed = _listed(context, series, since, progressed)
    if listed is None and asked.told_last is None:
        raise NeedsLastNumber(
            f"The integrator cannot list what {series} has issued. Give its last number there: "
            f"`{ResumeSeries(series=series, continue_after=BLANK)}`."
        )
    for invoice in unsettled if listed else ():
        _adopt_correction(context, invoice, listed or {})
    with context.db.writing(wake=True) as connection:
        if connection.execute(select(invoice_series).where(same).with_for_update()).one() != asked:
            return  # an operator has said more meanwhile, so the next turn starts again
        told = Number.parse(asked.told_last) if asked.told_last else None
        if listed is not None:
            _take_in(context, connection, series, listed)
            _check_told(connection, told)
        elif told:
            handovers.hand_over_configured(connection, series, context.settings.series[series], told.year)
            handovers.hand_over(connection, told, HandoverKind.UNLISTED, handovers.BEFORE_A_RESTORE)
        connection.execute(invoice_series.update().where(same).values(catch_up_from=None, told_last=None))
        detail = {"listed": listed and len(listed), "last": listed and str(max(listed)), "told_last": asked.told_last}
        first_free = list(map(str, _first_free(context, connection, series, since)))
        audit.record(connection, audit.engine_actor(), reissues.CAUGHT_UP, series, **detail, first_free=first_free)


def issued_meanwhile(context: InvoicingContext, invoice: Invoice) -> Number | None:
    """The number that an invoice's sale has in a series that has not caught up, if any. It writes nothing."""
    with context.db.reading() as connection:
        starts = {name: _since(context, connection, name) for name in series_behind(context, connection)}
        firsts = [each for name, since in starts.items() for each in _first_free(context, connection, name, since)]
    listed = dict[str, Number]()
    for series, since in starts.items():
        theirs = _listed(context, series, since, lambda: None)
        if theirs is None and (found := adoption.ask_for(context, invoice, {context.settings.series[series].kind})):
            return found.number
        listed |= {each.uuid.lower(): number for number, each in (theirs or {}).items()}
    own = adoption.possible_uuids(context, invoice)
    reissued = reissues.uuids_before_catching_up(context, invoice.request_id, firsts, listed)
    return next((listed[uuid] for uuid in chain(own, reissued) if uuid in listed), None)


def _since(context: InvoicingContext, connection: Connection, series: str) -> date:
    """The day to list a series from. Its last invoice counts too, so nothing rests on knowing the backup's time."""
    asked = connection.execute(select(invoice_series.c.catch_up_from).where(invoice_series.c.series == series))
    backed_up_on: date = asked.scalar_one()
    of_series = invoice_counters.c.series == series, ~invoice_counters.c.set_aside
    last_issued_at = connection.scalar(select(func.max(invoice_counters.c.last_issued_at)).where(*of_series))
    last_known = context.day_of(last_issued_at) if last_issued_at else backed_up_on.replace(month=1, day=1)
    return min(backed_up_on, last_known) - _DAY


def _first_free(context: InvoicingContext, connection: Connection, series: str, since: date) -> Iterator[Number]:
    """The number that a series would take next, in each year from that day's to this one."""
    for year in range(since.year, context.day_of(now(connection)).year + 1):
        yield Number(series, year, handovers.last_known(connection, series, context.settings.series[series], year) + 1)


def _listed(
    context: InvoicingContext, series: str, since: date, progressed: Callable[[], None]
) -> dict[Number, Issued] | None:
    """Returns the series' documents at the integrator, or None if it cannot list them."""
    kind, found = context.settings.series[series].kind, dict[Number, Issued]()
    until = date(context.db.now().year + 1, 12, 31)  # a wrong clock may be why there was a restore
    try:
        for each in listed_documents(context, kind, since, until, progressed):
            if each.number.startswith(series) and NUMBER.fullmatch(each.number):
                number = Number.parse(each.number)
                if number not in found or found[number].failed:  # a failed one may have been sent again
                    found[number] = each
    except NotOffered:
        return None
    return found


def _adopt_correction(context: InvoicingContext, invoice: Invoice, listed: dict[Number, Issued]) -> None:
    """Adopts any correction that was sent since the backup for an invoice that had its number by then."""
    number = Number.parse(invoice.seal.number)
    if (theirs := listed.get(number)) and theirs.uuid.lower() != invoice.uuid:
        uuid = theirs.uuid.lower()
        if (corrections := adoption.possible_uuids(context, invoice).get(uuid)) is not None:
            kind = context.settings.series[number.series].kind
            found = adoption.IssuedVersion(number=number, kind=kind, uuid=uuid, corrections=corrections)
            adoption.adopt(context, invoice, found)


def _take_in(context: InvoicingContext, connection: Connection, series: str, listed: dict[Number, Issued]) -> None:
    """Records each listed number that no invoice here holds, and moves the counters past the last."""
    unlisted = invoice_handovers.c.series == series, invoice_handovers.c.kind == HandoverKind.UNLISTED.value
    connection.execute(invoice_handovers.update().where(*unlisted).values(kind=HandoverKind.OTHER_SYSTEM.value))
    for year in sorted({number.year for number in listed}):
        theirs = {number: each for number, each in listed.items() if number.year == year}
        settings, has_ours = context.settings.series[series], any(may_be_ours(each.uuid) for each in theirs.values())
        if not (has_ours and handovers.configured_last(settings, year) > max(theirs).sequence):  # or it is in use
            handovers.hand_over_configured(connection, series, settings, year)
        handovers.hand_over(
            connection, max(theirs), HandoverKind.MISSING, "taken after the backup, and not at the integrator"
        )
        _date_counter(
            connection,
            max(theirs),
            start_of(max(each.issue_date for each in theirs.values()), context.config.business.zone),
        )
    for batch in bulk.batches(sorted(listed)):
        ours = select(invoices.c.number).where(bulk.among(connection, invoices.c.number, list(map(str, batch))))
        known = set(connection.scalars(ours))
        for number in (number for number in batch if str(number) not in known):
            if was := handovers.take_out(connection, number):
                is_new = was.kind in (HandoverKind.MISSING, HandoverKind.VOID)
                kind, reason = (
                    (HandoverKind.RECOVERED.value, "issued after the backup") if is_new else (was.kind, was.reason)
                )
                there = listed[number]
                handovers.add(
                    connection,
                    replace(
                        NumberHandover.of(number, kind, reason), uuid=there.uuid.lower(), issue_date=there.issue_date
                    ),
                )


def _date_counter(connection: Connection, last: Number, issued_at: datetime) -> None:
    """Moves a counter's date forward, so that the next invoice is not dated before the integrator's last."""
    earlier = func.coalesce(invoice_counters.c.last_issued_at < issued_at, True)
    counter = invoice_counters.update().where(*handovers.counter_of(last.series, last.year), earlier)
    connection.execute(counter.values(last_issued_at=issued_at))


def _check_told(connection: Connection, told: Number | None) -> None:
    """Stops a series if an operator gave a last number that is beyond the last in use.

    Going on after a number that nobody has used would leave a gap, and ignoring it might double one.
    """
    if told and told.sequence > (last := handovers.last_sequence(connection, told.series, told.year)):
        known = Number(told.series, told.year, last)
        outcomes.stop_series(
            connection, told.series, f"it was told to go on after {told}, but the last in use is {known}"
        )
