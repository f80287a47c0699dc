"""What an operator can do about a whole series."""

from datetime import date, datetime

from sqlalchemy import Connection, select, text

from engine import audit
from engine.errors import Refusal
from engine.invoicing.context import InvoicingContext
from engine.invoicing.issuing.reservation import is_ahead
from engine.invoicing.numbers import Number
from engine.invoicing.outcomes import note_voided
from engine.invoicing.series import handovers, ownership
from engine.invoicing.series.catch_up import require_catch_up
from engine.invoicing.series.handovers import HandoverKind, NumberHandover
from engine.invoicing.tables import AWAITING_AUTHORITY, RESERVED, invoice_counters, invoice_series, invoices
from engine.store.clock import now
from engine.text import counted, quoted


def resume_series(
    context: InvoicingContext,
    series: str,
    actor: audit.Actor,
    continue_after: str | None = None,
    stand_in: str | None = None,
) -> str:
    """Restarts a series that is stopped or dated ahead of the clock. Returns what it did, in words."""
    for name in filter(None, (series, stand_in)):
        if name not in context.settings.series:
            raise Refusal(
                "unknown_series",
                f"There is no series {quoted(name)}. The config has {', '.join(context.settings.series)}.",
                series=name,
            )
    with context.db.writing(wake=True) as connection:
        ownership.claim(context, connection)
        same = invoice_series.c.series == series
        before = connection.execute(select(invoice_series).where(same).with_for_update()).one()
        instant = now(connection)
        ahead = dates_ahead(context, connection, instant).get(series, {})
        if not (before.stopped or ahead or continue_after):
            raise Refusal(
                "series_not_stopped",
                f"{series} is not stopped. `vade status` says what holds it up, if anything does.",
                series=series,
            )
        said = _get_past_future_dates(context, connection, series, ahead, context.day_of(instant), stand_in)
        if continue_after is not None:
            theirs = _this_years(continue_after, series, context.day_of(instant))
            said += _continue_after(context, connection, theirs, actor, catching_up=before.catch_up_from is not None)
        connection.execute(invoice_series.update().where(same).values(stopped=None, rejections_in_a_row=0))
        detail = {"was": before.stopped, "continue_after": continue_after, "dated_ahead": ahead, "stand_in": stand_in}
        audit.record(connection, actor, "invoice resume", series, **detail)
    return said


def dates_ahead(context: InvoicingContext, connection: Connection, instant: datetime) -> dict[str, dict[int, date]]:
    """Returns, by series and year, the date of each last invoice that is after today and has not been set aside."""
    found: dict[str, dict[int, date]] = {}
    for counter in connection.execute(select(invoice_counters).order_by(invoice_counters.c.year)):
        in_use = not counter.set_aside or counter.year <= context.day_of(instant).year
        if in_use and is_ahead(context, counter.last_issued_at, instant):
            found.setdefault(counter.series, {})[counter.year] = context.day_of(counter.last_issued_at)
    return found


def void_missing(context: InvoicingContext, text_of_number: str, actor: audit.Actor) -> bool:
    """Accounts for a number that was lost in a restore. Returns False, having done nothing, for any other."""
    try:
        number = Number.parse(text_of_number)
    except Refusal:
        return False
    with context.db.writing() as connection:
        found = handovers.holding_number(connection, number)
        if found is None or found.kind != HandoverKind.MISSING:
            return False
        handovers.take_out(connection, number)
        handovers.add(connection, NumberHandover.of(number, HandoverKind.VOID.value, actor.reason or ""))
        note_voided(connection, str(number), actor.reason)
        audit.record(connection, actor, "invoice void", str(number), number=str(number), lost_in_restore=True)
    return True


def retry_now(connection: Connection, instant: datetime) -> None:
    """Brings forward the retries and polls that were timed by a clock that has since gone back."""
    for waiting in (text(RESERVED), text(AWAITING_AUTHORITY)):
        later = waiting, invoices.c.claimed_by.is_(None), invoices.c.next_try_at > instant
        connection.execute(invoices.update().where(*later).values(next_try_at=instant))


def _get_past_future_dates(
    context: InvoicingContext,
    connection: Connection,
    series: str,
    ahead: dict[int, date],
    today: date,
    stand_in: str | None,
) -> str:
    """Lets invoicing go on although a series is dated ahead of the clock, and says how.

    A later year has numbers of its own, and can be set aside. Within this year, dates may never go back.
    """
    until = ahead.get(today.year)
    if until and stand_in is None:
        raise Refusal(
            "series_dated_ahead",
            f"The last invoice of {series} is dated {until}, and a series' dates never go back.",
            advice="Add another series of its kind to the config, restart the engines, and give it with $use; "
            f"it stands in until {until}.",
            series=series,
            until=until,
        )
    if stand_in and not until:
        raise Refusal(
            "series_not_dated_ahead",
            f"{series} has no invoice of this year that is dated after today.",
            advice="Leave out $use.",
            series=series,
        )
    if stand_in and (
        stand_in == series or context.settings.series[stand_in].kind != context.settings.series[series].kind
    ):
        raise Refusal("bad_value", advice=f"$use takes another series of the same kind as {series}.")
    later = invoice_counters.c.series == series, invoice_counters.c.year > today.year
    connection.execute(invoice_counters.update().where(*later).values(set_aside=True))
    if stand_in is None:
        return f"{series} is running."
    connection.execute(invoice_series.update().where(invoice_series.c.series == series).values(stand_in=stand_in))
    return f"{stand_in} takes the invoices of {series} until {until}."


def _this_years(text_of_number: str, series: str, today: date) -> Number:
    number = Number.parse(text_of_number)
    if (number.series, number.year) != (series, today.year):
        raise Refusal(
            "bad_value",
            f"{text_of_number} is not a number of {series} in {today.year}. Give the last one that is used.",
        )
    return number


def _continue_after(
    context: InvoicingContext, connection: Connection, theirs: Number, actor: audit.Actor, *, catching_up: bool
) -> str:
    """Makes a series go on after a number that an operator gave, and says what follows.

    The numbers up to it may be our own, from a restore that Vade was not told of. So the series catches up either way.
    """
    series, said = theirs.series, " It first catches up with the integrator, and adopts any invoices of ours there."
    if not catching_up:
        ours = handovers.last_sequence(connection, series, theirs.year)
        handovers.hand_over(connection, theirs, HandoverKind.UNLISTED, actor.reason or "")
        require_catch_up(connection, [series], context.day_of(now(connection)))
        left, following = max(theirs.sequence - ours, 0), Number(series, theirs.year, max(theirs.sequence, ours) + 1)
        said = f" It leaves {counted(left, 'more number')} to the other system, and its next is {following}." + said
    connection.execute(invoice_series.update().where(invoice_series.c.series == series).values(told_last=str(theirs)))
    return said
