"""Giving series to the config's integrator, or starting them afresh after a trial."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlalchemy import ColumnElement, Connection, func, select, text

from engine import audit
from engine.errors import Refusal
from engine.invoicing import outcomes
from engine.invoicing.commands.series import CatchUp, ResumeSeries
from engine.invoicing.context import Invoice, InvoicingContext, stored_invoice
from engine.invoicing.months.reconciling import keep_differences, last_results
from engine.invoicing.numbers import Number
from engine.invoicing.series import handovers, ownership
from engine.invoicing.series.catch_up import require_catch_up, series_behind
from engine.invoicing.series.handovers import HandoverKind
from engine.invoicing.series.ownership import Owner
from engine.invoicing.tables import (
    AWAITING_AUTHORITY,
    QUEUED,
    RESERVED,
    InvoiceState,
    invoice_counters,
    invoice_handovers,
    invoice_reconciliations,
    invoice_series,
    invoices,
)
from engine.messaging.restores import last_restored_on
from engine.parameters import BLANK
from engine.store import bulk
from engine.store.clock import now
from engine.store.locks import enter_gate
from engine.text import quoted


@dataclass(slots=True)
class Moved:
    series: list[str]
    seller: str
    integrator: str
    afresh: bool
    set_aside: int = 0
    """The trial's invoices."""
    unanswered: list[str] = field(default_factory=list)
    """Numbers that the former integrator may have."""
    not_followed: int = 0
    """Accepted invoices whose last word from the tax authority, or from their buyer, is now for its portal to give."""
    unidentified: bool = False
    """Whether the former integrator has issued some since a backup, and nothing here says for which requests."""


def move_series(
    context: InvoicingContext,
    actor: audit.Actor,
    *,
    afresh: bool = False,
    keep_numbers: bool = False,
    issued: Collection[str] = (),
    not_issued: Collection[str] = (),
    dry_run: bool = False,
) -> Moved:
    """`issued` and `not_issued` are an operator's word on each unanswered number."""
    with context.db.reading() if dry_run else context.db.writing(wake=True) as connection:
        if not dry_run:
            enter_gate(connection, "invoice intake", alone=True)
        former = _to_move(context, connection, afresh=afresh, lock=not dry_run)
        if not (afresh or keep_numbers):
            _refuse_a_trials_numbers(context, former)
        told = [] if afresh else _last_numbers_told(context, connection, former)
        moved = Moved(
            [each.series for each in former], context.settings.seller.tax_id, context.settings.address, afresh
        )
        theirs: ColumnElement[bool] = invoices.c.series.in_(moved.series)
        if afresh:
            theirs = invoices.c.state != InvoiceState.TRIAL.value
            moved.set_aside = _count(connection, theirs)
        else:
            unanswered = select(invoices.c.number).where(theirs, text(RESERVED)).order_by(invoices.c.number)
            moved.unanswered = list(connection.scalars(unanswered))
            moved.not_followed = _count(connection, theirs, text(AWAITING_AUTHORITY))
        unknown = [each for each in told if _is_past_the_backup(context, connection, each)]
        moved.unidentified = bool(unknown)
        if dry_run:
            return moved
        if afresh:
            _start_afresh(context, connection, moved.series, theirs)
        else:
            _require_word_on_each(moved.unanswered, issued, not_issued)
            for each in former:
                _leave_integrator(context, connection, each, issued)
            _leave_what_is_unsettled(context, connection, former, told, unknown)
        _give_to_config(context, connection, former, afresh=afresh, are_real=keep_numbers)
        if not afresh and (restored_on := last_restored_on(connection)):  # it may have undone this very move
            require_catch_up(connection, context.settings.series, restored_on)
        detail = {"from": former, "to": moved, "issued": list(issued), "not_issued": list(not_issued)}
        audit.record(connection, actor, "invoice move", " ".join(moved.series), **detail)
    return moved


def _to_move(context: InvoicingContext, connection: Connection, *, afresh: bool, lock: bool) -> list[Owner]:
    """All the series move together, unused ones too."""
    chosen = ownership.owners(connection, lock=lock)
    if not any(each.differs_from(context) for each in chosen):
        message = "Every series is this config's already, or unused. Put the new url in the config first."
        raise Refusal("nothing_to_move", message)
    for each in chosen:
        if afresh and each.is_live:
            raise Refusal(
                "series_is_live",
                f"{each.series} has issued real invoices through {each.integrator}, so it cannot start afresh.",
                series=each.series,
            )
        if each.seller not in (None, context.settings.seller.tax_id) and each.integrator and not afresh:
            raise Refusal(
                "series_of_another",
                f"{each.series} has numbers of the seller {each.seller}. Another seller needs a database of its own.",
                advice="If those were only a trial, add $afresh.",
                series=each.series,
            )
    return chosen


def _integrator_of(former: list[Owner]) -> str | None:
    return next((each.integrator for each in former if each.integrator), None)


def _last_numbers_told(context: InvoicingContext, connection: Connection, former: list[Owner]) -> list[Number]:
    """An operator's word on each series that has not caught up. One that the backup had never used may be in use."""
    behind = invoice_series.c.series.in_(series_behind(context, connection))
    rows = connection.execute(
        select(*invoice_series.c["series", "told_last"]).where(behind).order_by(invoice_series.c.series)
    ).all()
    for row in (row for row in rows if row.told_last is None and _integrator_of(former)):
        raise Refusal(
            "series_behind",
            f"{row.series} has yet to catch up with {_integrator_of(former)}, which may have more of its numbers. "
            f"Under the former config, run `{CatchUp()}` and no engine, which would send what is queued there. "
            "If that integrator is gone, give each series' last number under that config, with a count of 0 for none: "
            f"`{ResumeSeries(series=row.series, continue_after=BLANK)}`.",
            series=row.series,
        )
    return [Number.parse(row.told_last) for row in rows if row.told_last]


def _is_past_the_backup(context: InvoicingContext, connection: Connection, last: Number) -> bool:
    return last.sequence > handovers.last_known(
        connection, last.series, context.settings.series[last.series], last.year
    )


def _leave_what_is_unsettled(
    context: InvoicingContext, connection: Connection, former: list[Owner], told: list[Number], unknown: list[Number]
) -> None:
    """Keeps in sight what only the former integrator can answer for. `unknown` is those of `told` past the backup."""
    for last in told:
        handovers.hand_over_configured(connection, last.series, context.settings.series[last.series], last.year)
    for last in unknown:
        handovers.hand_over(connection, last, HandoverKind.RECOVERED, "issued after the backup, as an operator said")
    why = "the former integrator may have issued it after the backup; if its portal has it, cancel it here"
    unnumbered = invoices.c.number.is_(None), invoices.c.state.in_([InvoiceState.QUEUED, InvoiceState.REJECTED])
    for invoice in _read(connection, *unnumbered) if unknown else ():
        outcomes.settle(context, connection, invoice, InvoiceState.REJECTED, why)
    _doubt_the_rejected(context, connection, {each.series for each in told})
    recovered = (
        invoice_handovers.c.kind == HandoverKind.RECOVERED.value,
        invoice_handovers.c.former_integrator.is_(None),
    )
    connection.execute(invoice_handovers.update().where(*recovered).values(former_integrator=_integrator_of(former)))
    keep_differences(connection)


def _doubt_the_rejected(context: InvoicingContext, connection: Connection, not_caught_up: Collection[str]) -> None:
    """Puts in conflict each rejected number that may be live at the former integrator, so that none is sent again."""
    differing = {each.number: each.problem for found in last_results(connection).values() for each in found.differences}
    for invoice in _read(connection, invoices.c.state == InvoiceState.REJECTED.value, invoices.c.number.is_not(None)):
        why = "it may have been sent again after the backup" if invoice.series in not_caught_up else None
        if why := differing.get(invoice.seal.number, why):
            outcomes.settle(context, connection, invoice, InvoiceState.CONFLICT, f"before the move, {why}")


def _refuse_a_trials_numbers(context: InvoicingContext, former: list[Owner]) -> None:
    for each in () if ownership.is_for_trials(context.settings.url) else former:
        if each.integrator and not each.is_live:
            raise Refusal(
                "series_from_a_trial",
                f"The numbers of {each.series} were issued through {each.integrator}, in what looks like a trial.",
                advice="If it was one, add $afresh. If they are real invoices, add $keep_numbers.",
                series=each.series,
            )


def _count(connection: Connection, *conditions: ColumnElement[bool] | object) -> int:
    return connection.execute(select(func.count()).select_from(invoices).where(*conditions)).scalar_one()  # type: ignore[arg-type]


def _require_word_on_each(unanswered: list[str], issued: Collection[str], not_issued: Collection[str]) -> None:
    for number in sorted({*issued, *not_issued} - set(unanswered) | set(issued) & set(not_issued)):
        raise Refusal("bad_value", f"{quoted(number)} is not an unanswered number, or is named both ways.")
    if open_ones := [number for number in unanswered if number not in (*issued, *not_issued)]:
        raise Refusal(
            "invoices_unanswered",
            f"The former integrator may have {', '.join(open_ones)}, and the new one would issue that again. "
            "Let an engine finish with the former config, unless a restore has undone a move.",
            advice="Or look in its portal, and name each with $issued or $not_issued.",
            numbers=open_ones,
        )


def _leave_integrator(
    context: InvoicingContext, connection: Connection, former: Owner, issued: Collection[str]
) -> None:
    """What was issued stays the former integrator's. Whatever is yet to be sent goes to the new one."""
    theirs = invoices.c.series == former.series
    for invoice in _read(connection, theirs, text(RESERVED)):
        if invoice.number in issued:
            outcomes.settle(context, connection, invoice, InvoiceState.ACCEPTED, "issued, as an operator said")
        else:
            again = {
                "attempt": invoice.attempt + 1,
                "claimed_by": None,
                "next_try_at": now(connection),
                "refused_at": None,
            }
            connection.execute(outcomes.STILL_OURS, {"invoice": invoice.id, "ours": invoice.attempt} | again)
    sent = invoices.c.number.is_not(None), invoices.c.state != InvoiceState.RESERVED.value
    left = {"former_integrator": former.integrator, "next_try_at": None, "attempt": invoices.c.attempt + 1}
    connection.execute(invoices.update().where(theirs, *sent, invoices.c.former_integrator.is_(None)).values(left))
    connection.execute(
        invoices.update().where(theirs, text(QUEUED)).values(series=None, attempt=invoices.c.attempt + 1)
    )


def _start_afresh(
    context: InvoicingContext, connection: Connection, series: list[str], theirs: ColumnElement[bool]
) -> None:
    """The trial's invoices keep their requests, documents and timelines, and give up their numbers."""
    unsealed = dict.fromkeys(("series", "number", "uuid", "issued_at", "issue_date", "days_late", "former_integrator"))
    for batch in bulk.batches(connection.scalars(select(invoices.c.id).where(theirs).order_by(invoices.c.id)).all()):
        for invoice in _read(connection, invoices.c.id.in_(batch)):
            was = f"it was {invoice.state}{f' as {invoice.number}' if invoice.number else ''} in a trial"
            outcomes.settle(context, connection, invoice, InvoiceState.TRIAL, was, event=None, **unsealed)
    for table in (invoice_counters, invoice_handovers):
        connection.execute(table.delete().where(table.c.series.in_(series)))


def _give_to_config(
    context: InvoicingContext, connection: Connection, former: list[Owner], *, afresh: bool, are_real: bool
) -> None:
    for each in former:
        values = ownership.owned_by(context)
        values["is_live"] = values["is_live"] or each.is_live or are_real
        if afresh or not each.integrator:  # it has no number, so it has no integrator yet
            values |= {"integrator": None, "is_live": False, "rejections_in_a_row": 0}
            values |= dict.fromkeys(("stopped", "stand_in", "catch_up_from", "told_last"))
        connection.execute(invoice_series.update().where(invoice_series.c.series == each.series).values(values))
    if afresh:
        connection.execute(invoice_reconciliations.delete())


def _read(connection: Connection, *conditions: object) -> list[Invoice]:
    query = select(invoices).where(*conditions).order_by(invoices.c.id).with_for_update()  # type: ignore[arg-type]
    return list(map(stored_invoice, connection.execute(query)))
