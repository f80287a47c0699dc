"""What another config would change, from a dry run under each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from sqlalchemy import select

from engine.anniversary.book import Book
from engine.anniversary.event import EventKind
from engine.anniversary.ledger.postings import AccountTotal
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.runs.outcome import Outcome
from engine.anniversary.runs.previews.preview import preview
from engine.anniversary.runs.request import RunRequest
from engine.anniversary.runs.tally import RunSummary
from engine.anniversary.tables import policies
from engine.money import currency
from engine.progress import RunControl

FIGURES = ("reserve", "bonus_added", "bonus_cost", "benefit", "withheld")


class _Result(NamedTuple):
    effective_date: date
    outcome: str
    figures: tuple[int, ...]
    contract: tuple[str, str, str, str]
    """The policy's product, jurisdiction, currency and issue date."""


@dataclass(frozen=True, slots=True)
class Difference:
    """How one event differs between two configs.

    An outcome is the policy's status afterwards, the event's state if it is not done, or `outside`.
    """

    policy_id: str
    kind: str
    number: int
    currency: str
    date_before: date
    date_after: date
    outcome_before: str
    outcome_after: str
    reserve: Decimal
    bonus_added: Decimal
    bonus_cost: Decimal
    benefit: Decimal
    withheld: Decimal


@dataclass(frozen=True, slots=True)
class Comparison:
    """What another config would change in a dry run. Every amount is the other config's less this one's."""

    other: RunSummary
    changed_date: int
    changed_amount: int
    changed_outcome: int
    totals: dict[str, dict[str, Decimal]]
    accounts: list[AccountTotal]
    policies: list[Difference]


class Recorder:
    """Keeps just enough of a dry run to compare it."""

    def __init__(self) -> None:
        self.results: dict[tuple[str, int, str], _Result] = {}
        self._contracts: dict[tuple[str, str, str, str], tuple[str, str, str, str]] = {}

    def __call__(self, outcomes: Sequence[Outcome]) -> None:
        for row in (outcome.event for outcome in outcomes):
            contract = row.product, row.jurisdiction, row.currency, row.read_inputs()["issue_date"]
            self.results[row.policy_id, row.number, row.kind] = _Result(
                row.effective_date,
                row.policy_status or row.state,
                tuple(getattr(row, figure) or 0 for figure in FIGURES),
                self._contracts.setdefault(contract, contract),
            )


def compare(
    book: Book, ours: RunSummary, recorded: Recorder, rules: RuleBook, request: RunRequest, control: RunControl
) -> Comparison:
    """Makes a dry run under `rules`, and compares it with the one under the book's own rules.

    `ours` and `recorded` are from the latter.
    """
    theirs = Recorder()
    other = preview(replace(book, rules=rules), request, control, readers=[theirs])
    differences = list(_differences(book.rules, recorded, rules, theirs, _own_calendars(book)))
    totals: dict[str, dict[str, Decimal]] = defaultdict(lambda: defaultdict(Decimal))
    for each in differences:
        for figure in FIGURES:
            totals[each.currency][figure] += getattr(each, figure)
    return Comparison(
        replace(other, notes=[]),
        changed_date=sum(each.date_before != each.date_after for each in differences),
        changed_amount=sum(any(getattr(each, figure) for figure in FIGURES) for each in differences),
        changed_outcome=sum(each.outcome_before != each.outcome_after for each in differences),
        totals=totals,
        accounts=_account_differences(ours.accounts, other.accounts),
        policies=differences,
    )


def _own_calendars(book: Book) -> dict[str, str]:
    query = select(*policies.c["policy_id", "own_calendar"]).where(policies.c.own_calendar.is_not(None))
    with book.db.reading() as connection:
        return {policy_id: own_calendar for policy_id, own_calendar in connection.execute(query)}


def _differences(
    our_rules: RuleBook, ours: Recorder, their_rules: RuleBook, theirs: Recorder, own_calendars: Mapping[str, str]
) -> Iterator[Difference]:
    for key in sorted(ours.results.keys() | theirs.results.keys()):
        policy_id, number, kind = key
        before = ours.results.get(key) or _outside(
            our_rules, theirs.results[key], number, kind, own_calendars.get(policy_id)
        )
        after = theirs.results.get(key) or _outside(their_rules, before, number, kind, own_calendars.get(policy_id))
        if before != after:
            money = currency(before.contract[2])
            changes = {
                figure: money.from_minor(new - old)
                for figure, old, new in zip(FIGURES, before.figures, after.figures, strict=True)
            }
            yield Difference(
                policy_id=policy_id,
                kind=kind,
                number=number,
                currency=money.code,
                date_before=before.effective_date,
                date_after=after.effective_date,
                outcome_before=before.outcome,
                outcome_after=after.outcome,
                **changes,
            )


def _outside(rules: RuleBook, other: _Result, number: int, kind: str, own_calendar: str | None) -> _Result:
    """Makes the result for an event that these rules do not run within the range."""
    (product, jurisdiction, _, issued), day = other.contract, other.effective_date
    if kind == EventKind.ANNIVERSARY:
        day = rules.calendar.schedule(product, jurisdiction, date.fromisoformat(issued), own_calendar).effective_date(
            number
        )
    return _Result(day, "outside", (0,) * len(FIGURES), other.contract)


def _account_differences(ours: list[AccountTotal], theirs: list[AccountTotal]) -> list[AccountTotal]:
    sums: dict[tuple[str, str], tuple[Decimal, Decimal]] = defaultdict(lambda: (Decimal(0), Decimal(0)))
    for sign, totals in ((-1, ours), (1, theirs)):
        for total in totals:
            debit, credit = sums[total.currency, total.account]
            sums[total.currency, total.account] = debit + sign * total.debit, credit + sign * total.credit
    return [
        AccountTotal(account=account, currency=code, debit=debit, credit=credit)
        for (code, account), (debit, credit) in sorted(sums.items())
        if debit or credit
    ]
