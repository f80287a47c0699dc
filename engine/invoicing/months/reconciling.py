"""Comparing a month's invoices with the integrator's list, by number, UUID and amount."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine import audit, jsontext
from engine.calendars.months import add_months, last_day
from engine.clock.walltime import start_of
from engine.config.invoicing import NUMBER, Kind
from engine.errors import Refusal
from engine.invoicing import outcomes
from engine.invoicing.context import InvoicingContext, NotOffered, read_invoice, sent_uuids
from engine.invoicing.integrator import Issued
from engine.invoicing.numbers import Number
from engine.invoicing.series import handovers, ownership
from engine.invoicing.series.handovers import HandoverKind
from engine.invoicing.series.listing import listed_documents
from engine.invoicing.tables import ISSUED, InvoiceState, invoice_reconciliations, invoices, was_ever
from engine.money import currency
from engine.store import bulk
from engine.store.clock import now
from engine.store.locks import enter_gate

_KEPT_AT_MOST = 1000


class Discrepancy(NamedTuple):
    number: str
    request_id: str | None
    problem: str
    awaits_request: bool = False
    """It was issued after a backup. That is an item of its own, which ends when its request comes again."""
    left_as: str | None = None
    """If its series has moved since, its invoice's state then, or "" for no invoice. It stands until that changes."""


@dataclass(slots=True)
class Reconciliation:
    month: str
    at: datetime
    agreed: int = 0
    differences: list[Discrepancy] = field(default_factory=list)
    taken_over: list[Discrepancy] = field(default_factory=list)
    """Cancellations at the portal, and buyers' rejections, that Vade had not known of."""
    notes: list[str] = field(default_factory=list)


class _Ours(NamedTuple):
    number: str
    request_id: str
    state: str
    kind: str
    uuid: str
    issue_date: date
    currency: str
    payable: int
    former_integrator: str | None


def reconcile(
    context: InvoicingContext, month_end: date, actor: audit.Actor, progressed: Callable[[], None] = lambda: None
) -> Reconciliation:
    """Compares both sides, takes over what was cancelled there, and keeps the result for `vade status`."""
    first = month_end.replace(day=1)
    with context.db.reading() as connection:
        ownership.require_ours(context, connection)
        before, result = _ours(connection, first, month_end), Reconciliation(f"{first:%Y-%m}", now(connection))
    kinds = {*(each.kind for each in context.settings.series.values()), *(Kind(each.kind) for each in before.values())}
    try:
        listed = [
            each for kind in sorted(kinds) for each in listed_documents(context, kind, first, month_end, progressed)
        ]
    except NotOffered:
        _keep_alone(context, first, result, "The integrator's adapter or account cannot list invoices.")
        raise Refusal("not_offered", f"{result.notes[0]} So {result.month} cannot be reconciled.") from None
    with context.db.reading() as connection:
        comparison = _Comparison(context, result, before, _ours(connection, first, month_end))
        comparison.match(connection, [each for each in listed if first <= each.issue_date <= month_end])
    comparison.ask_about_the_rest(progressed)
    with context.db.writing() as connection:
        for ours, state, why in comparison.to_take_over:
            invoice = read_invoice(connection, ours.request_id, lock=True)
            if (invoice.state, invoice.uuid) == (InvoiceState.ACCEPTED, ours.uuid):
                outcomes.settle(context, connection, invoice, state, why)
                result.taken_over.append(Discrepancy(ours.number, ours.request_id, why))
        result.differences += _left_at_a_former_integrator(connection, first)
        result.differences.sort(key=lambda each: each.number)
        _keep(connection, first, result)
        counts = {"agreed": result.agreed, "differences": len(result.differences), "taken_over": result.taken_over}
        audit.record(connection, actor, "invoice reconcile", result.month, **counts)
    return result


def last_results(connection: Connection) -> dict[date, Reconciliation]:
    """Each month's last reconciliation, by its first day."""
    found = {}
    for row in connection.execute(select(invoice_reconciliations).order_by(invoice_reconciliations.c.month)):
        kept = jsontext.loads(row.result)
        differences = [Discrepancy(**each) for each in kept["differences"]]
        found[row.month] = Reconciliation(
            f"{row.month:%Y-%m}", row.at, kept["agreed"], differences, notes=kept["notes"]
        )
    return found


def last_result(context: InvoicingContext, first: date) -> Reconciliation | None:
    with context.db.reading() as connection:
        return last_results(connection).get(first)


def keep_differences(connection: Connection) -> None:
    """As the series move to another integrator, forgets all of each reconciliation but its differences."""
    for first, result in last_results(connection).items():
        ours = _ours(connection, first, last_day(first.year, first.month)) if result.differences else {}
        left = [each._replace(left_as=_state_of(ours, each.number)) for each in result.differences]
        connection.execute(invoice_reconciliations.delete().where(invoice_reconciliations.c.month == first))
        if left:
            _keep(connection, first, Reconciliation(result.month, result.at, differences=left))


def months_due(context: InvoicingContext, connection: Connection) -> Iterator[date]:
    """The ends of the months to reconcile today: this one, the last, and any that had a difference.

    A month is left until it has an invoice from before today.
    """
    today, last = context.day_of(now(connection)), last_results(connection)
    began, this_month = start_of(today, context.config.business.zone), today.replace(day=1)
    for first in sorted(
        {this_month, add_months(this_month, -1), *(month for month in last if last[month].differences)}
    ):
        end = last_day(first.year, first.month)
        older = select(invoices.c.id).where(invoices.c.issue_date.between(first, end), invoices.c.issued_at < began)
        if (first not in last or last[first].at < began) and connection.scalar(older.limit(1)):
            yield end


def _ours(connection: Connection, first: date, last: date) -> dict[str, _Ours]:
    query = select(*invoices.c[_Ours._fields]).where(invoices.c.issue_date.between(first, last))
    return {row.number: _Ours._make(row) for row in bulk.stream(connection, query)}


def _state_of(ours: dict[str, _Ours], number: str) -> str:
    return ours[number].state if number in ours else ""


def _left_at_a_former_integrator(connection: Connection, first: date) -> list[Discrepancy]:
    """The differences that cannot be looked for again."""
    last = last_results(connection).get(first)
    left = [each for each in last.differences if each.left_as is not None] if last else []
    ours = _ours(connection, first, last_day(first.year, first.month)) if left else {}
    return [each for each in left if each.left_as == _state_of(ours, each.number)]


def _keep(connection: Connection, first: date, result: Reconciliation) -> None:
    lasting, notes = [each for each in result.differences if not each.awaits_request], list(result.notes)
    if awaited := len(result.differences) - len(lasting):
        notes.append(f"{awaited:,} issued after a backup, with no request here.")
    if lasting[_KEPT_AT_MOST:]:
        notes.append(f"Only the first {_KEPT_AT_MOST:,} differences are kept.")
    kept = {"agreed": result.agreed, "differences": lasting[:_KEPT_AT_MOST], "notes": notes}
    enter_gate(connection, "invoice reconcile", alone=True)
    connection.execute(invoice_reconciliations.delete().where(invoice_reconciliations.c.month == first))
    connection.execute(invoice_reconciliations.insert().values(month=first, at=result.at, result=jsontext.dumps(kept)))


def _keep_alone(context: InvoicingContext, first: date, result: Reconciliation, note: str) -> None:
    result.notes.append(note)
    with context.db.writing() as connection:
        result.differences += _left_at_a_former_integrator(connection, first)
        _keep(connection, first, result)


class _Comparison:
    """Sending goes on while the list is read. An invoice is compared only if it was the same before and after."""

    def __init__(
        self, context: InvoicingContext, result: Reconciliation, before: dict[str, _Ours], after: dict[str, _Ours]
    ) -> None:
        self._context, self._result, self._all = context, result, after
        self._settled = {
            number: each
            for number, each in after.items()
            if each == before.get(number) and each.state != InvoiceState.RESERVED and not each.former_integrator
        }
        self._unlisted: list[_Ours] = []
        self.to_take_over: list[tuple[_Ours, InvoiceState, str]] = []

    def match(self, connection: Connection, listed: Sequence[Issued]) -> None:
        theirs, of_others = defaultdict[str, dict[str, Issued]](dict), 0
        for each in listed:
            theirs[each.number][each.uuid.lower()] = each
        for number in theirs.keys() - self._all.keys():
            if any(not each.failed for each in theirs[number].values()):
                of_others += not self._is_unaccounted(connection, number)
        for number, ours in self._settled.items():
            self._compare(ours, theirs.get(number, {}))
        former = sum(bool(each.former_integrator) for each in self._all.values())
        notes = (
            (len(self._all) - len(self._settled) - former, "not compared, being unanswered or in flight"),
            (former, "not compared, having gone through a former integrator"),
            (of_others, "at the integrator from another system or series"),
            (
                sum(each.payable is None for each in listed),
                "compared without an amount, which the adapter does not give",
            ),
        )
        self._result.notes += [f"{count:,} {note}." for count, note in notes if count]

    def ask_about_the_rest(self, progressed: Callable[[], None]) -> None:
        """A list may lag behind, so an invoice is missing only if a look-up does not find it either."""
        for ours in self._unlisted:
            number = self._context.ask(lambda integrator: integrator.find(Kind(ours.kind), ours.uuid))  # noqa: B023
            if number is None:
                self._differs(ours, f"it is {ours.state} here, and the integrator does not have it")
            else:
                known = "knows it" if number == ours.number else f"has it as {self._context.safe(number)}"
                self._differs(ours, f"the integrator {known}, and does not list it in {self._result.month}")
            progressed()

    def _is_unaccounted(self, connection: Connection, number: str) -> bool:
        """Notes a number of one of our series that only the integrator has, unless it was another system's."""
        if not (NUMBER.fullmatch(number) and (series := self._context.settings.series.get(number[:3]))):
            return False
        passed_over = handovers.holding_number(connection, parsed := Number.parse(number))
        is_formers = series.continue_after and parsed <= Number.parse(series.continue_after)
        if is_formers or (passed_over and passed_over.kind in (HandoverKind.OTHER_SYSTEM, HandoverKind.UNLISTED)):
            return False
        ours = connection.execute(
            select(*invoices.c["request_id", "issue_date"]).where(invoices.c.number == number)
        ).first()
        here = f"it is dated {ours.issue_date or 'otherwise'} here" if ours else "no invoice here has it"
        problem = f"the integrator has it in {self._result.month}, and {here}"
        is_recovered = passed_over is not None and passed_over.kind == HandoverKind.RECOVERED
        self._result.differences.append(Discrepancy(number, ours.request_id if ours else None, problem, is_recovered))
        return True

    def _compare(self, ours: _Ours, theirs: dict[str, Issued]) -> None:
        live = {uuid for uuid, each in theirs.items() if not (each.failed or each.cancelled or each.rejected_by_buyer)}
        if ours.state not in ISSUED:
            if self._is_ours_after_all(ours, live):
                self._differs(ours, f"it is {ours.state} here, and the integrator has a live document under its number")
        elif others := sorted(live - {ours.uuid}):
            self._differs(ours, f"the integrator has its number under the UUID {self._context.safe(others[0])}")
        elif (same := theirs.get(ours.uuid)) is None:
            self._unlisted.append(ours)
        elif problem := _difference(ours, same):
            self._differs(ours, problem)
        else:
            self._result.agreed += 1
            if ours.state == InvoiceState.ACCEPTED and same.cancelled:
                self.to_take_over.append((ours, InvoiceState.ANNULLED, outcomes.CANCELLED_AT_THE_PORTAL))
            elif ours.state == InvoiceState.ACCEPTED and same.rejected_by_buyer:
                self.to_take_over.append((ours, InvoiceState.BUYER_REJECTED, "the buyer rejected it"))

    def _is_ours_after_all(self, ours: _Ours, live: set[str]) -> bool:
        """A number that was voided after a conflict is another system's, and rightly live there."""
        if not live:
            return False
        with self._context.db.reading() as connection:
            conflict = select(invoices.c.id).where(invoices.c.number == ours.number, was_ever(InvoiceState.CONFLICT))
            return bool(live & set(sent_uuids(connection, ours.request_id))) or not connection.scalar(conflict)

    def _differs(self, ours: _Ours, problem: str) -> None:
        self._result.differences.append(Discrepancy(ours.number, ours.request_id, problem))


def _difference(ours: _Ours, theirs: Issued) -> str | None:
    money = currency(ours.currency)
    payable = money.from_minor(ours.payable)
    if theirs.payable is not None and (money.round(Decimal(theirs.payable)), theirs.currency or money.code) != (
        payable,
        money.code,
    ):
        return f"it is for {payable} {money.code} here, and {theirs.payable} {theirs.currency or money.code} there"
    if theirs.issue_date != ours.issue_date:
        return f"it is dated {ours.issue_date} here, and {theirs.issue_date} there"
    if theirs.failed:
        return f"it is {ours.state} here, and has failed there"
    if ours.state == InvoiceState.ANNULLED and not theirs.cancelled:
        return "it is annulled here, and not cancelled there"
    return None
