"""What a step is given, and where it leaves its outputs."""

import re
from collections.abc import Sequence, Sized
from datetime import date
from decimal import Decimal, localcontext
from types import MappingProxyType
from typing import Any, NamedTuple, cast

from engine import jsontext
from engine.anniversary.arrears import ArrearsEvent
from engine.anniversary.event import EventKind
from engine.anniversary.plans.plan import StepFailure, Value
from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.premiums import Receipt
from engine.anniversary.rules.product_terms import Terms
from engine.anniversary.steps.results import StepResults
from engine.anniversary.steps.state import restored_state, stored_state
from engine.anniversary.steps.table_reads import Lookup, TableReads
from engine.calendars.months import whole_months
from engine.money import LARGEST_AMOUNT, SUMS

_NAME = re.compile(r"[A-Za-z][\w.-]{0,59}", re.ASCII)
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_OUR_TOPICS = ("anniversary.", "policy.", "invoice.", "period.closed", "vade.")
MAX_OUTPUT_BYTES = 4 * 2**20
"""For a custom step's result, and for all that one anniversary emits. RabbitMQ takes 16 MiB in a message."""
MAX_OUTPUTS = 1000
"""For each of an anniversary's entries, flags and messages."""
_UNREAD = object()
_REVISABLE = {"valuation": {"reserve"}, "bonus": {"amount", "cost"}, "tax": {"withheld", "cost_basis"}}


class Entry(NamedTuple):
    kind: str
    debit: str
    credit: str
    amount: Decimal


def entry(kind: str, debit: str, credit: str, amount: Decimal) -> Entry:
    """Makes a journal entry between two accounts; a negative amount goes the other way."""
    return Entry(kind, debit, credit, amount) if amount > 0 else Entry(kind, credit, debit, -amount)


class Emission(NamedTuple):
    kind: str
    topic: str
    data: object


class Receipts(NamedTuple):
    """A policy's receipts from before an anniversary, oldest first."""

    new: Sequence[Receipt]
    """Those that the anniversary takes into the balance."""
    in_opening_balance: Sequence[Receipt]
    any_later: bool
    """Whether it also has some that are not yet to be taken."""
    known_through: date | None


NO_RECEIPTS = Receipts(new=(), in_opening_balance=(), any_later=False, known_through=None)


class Occasion(NamedTuple):
    """One event that a policy is owed."""

    kind: EventKind
    day: date
    number: int
    """An anniversary's number. For any other event, that of the anniversary which follows it."""
    arrears: ArrearsEvent | None = None
    """The notice, lapse or conversion that falls on this day."""


class ReplacedLetter(NamedTuple):
    """The letter of an event that has been reversed."""

    key: str
    effective_date: date


class Work:
    """One event of one policy, on its way through the chain. Custom steps see only anniversaries."""

    __slots__ = (
        "_emitted_bytes", "_results", "_state", "carried", "effective_date", "emissions", "entries", "flags",
        "is_anniversary", "months", "number", "occasion", "policy", "posting_date", "reads", "receipts", "replaces",
        "results", "revised", "terms", "value",
    )  # fmt: skip

    value: Value
    """The plan's own valuation, once that step has run."""

    def __init__(self, policy: Policy, occasion: Occasion, posting_date: date, terms: Terms, lookup: Lookup) -> None:
        self.policy, self.occasion, self.number, self.terms = policy, occasion, occasion.number, terms
        self.effective_date, self.posting_date = occasion.day, posting_date
        self.is_anniversary = is_anniversary = occasion.kind is EventKind.ANNIVERSARY
        self.months = (
            self.number * terms.cycle_months if is_anniversary else whole_months(policy.issue_date, occasion.day)
        )
        self.receipts = NO_RECEIPTS
        self.replaces: ReplacedLetter | None = None
        self.carried: dict[str, object] = {}
        """What replaces entries of `policy.carried`, for the next event. None removes one."""
        self._results: dict[str, Any] = {}
        self.results = cast("StepResults", MappingProxyType(self._results))
        self.entries: list[Entry] = []
        self.emissions: list[Emission] = []
        self.flags: list[str] = []
        self.reads = TableReads(lookup)
        self.revised: dict[str, dict[str, Decimal]] = {}
        """The figures that `revise` has replaced, by step."""
        self._emitted_bytes = 0
        self._state: Any = _UNREAD

    @property
    def state(self) -> dict[str, Any]:
        """What the custom steps keep for the policy's next event. A reversal puts back what it was."""
        if self._state is _UNREAD:
            self._state = restored_state(self.policy.carried.get("state", {}))
        return cast("dict[str, Any]", self._state)

    @state.setter
    def state(self, state: dict[str, Any]) -> None:
        self._state = state

    @property
    def vested(self) -> Decimal:
        """The part of the reserve that is the holder's, once it has been valued."""
        reserve = self.results["valuation"].reserve
        return self._money(max(reserve - self.value.unvested, Decimal(0))) if self.value.unvested else reserve

    @property
    def valued_policy(self) -> Policy:
        """The policy as its plan values it: already paid-up, if this event makes it so."""
        lapse = self.results.get("lapse")
        if lapse and lapse.status is not self.policy.status and lapse.status is PolicyStatus.PAID_UP:
            return self.policy._replace(status=lapse.status, sum_assured=lapse.sum_assured, increases=())
        return self.policy

    @property
    def status(self) -> PolicyStatus:
        """The policy's status after the steps so far."""
        result = self.results.get("valuation") or self.results.get("lapse") or self.policy
        return result.status

    @property
    def sum_assured(self) -> Decimal:
        """The sum assured after the lapse step, which may have reduced it."""
        return (self.results.get("lapse") or self.policy).sum_assured

    def table(self, table: str, name: str, day: date) -> Decimal:
        """A dated table's value for exactly that day. Without one, the event waits until it is loaded."""
        if not (_is_a_name(table) and _is_a_name(name) and type(day) is date):
            raise StepFailure("table() takes the name of a table, a name in it, and a date")
        return self.reads.read(table.lower(), name, day)

    def post(self, debit: str, credit: str, amount: Decimal | int | str) -> None:
        """Adds a journal entry between two accounts."""
        for account in (debit, credit):
            if not _is_a_name(account):
                raise StepFailure("post() takes the names of two accounts, then an amount")
            if account == self.terms.accounts.reserve:
                raise StepFailure(f"only the journal step posts to {account}; use revise() to change the reserve")
        _refuse_if_full(self.entries, "journal entries")
        self.enter("custom", debit, credit, self._money(amount))

    def flag(self, name: str) -> None:
        if not _is_a_name(name):
            raise StepFailure("flag() takes a name of up to 100 characters")
        if name not in self.flags:
            _refuse_if_full(self.flags, "flags")
            self.flags.append(name)

    def emit(self, topic: str, data: object = None) -> None:
        """Adds a message to the outbox."""
        if not _NAME.fullmatch(topic) or topic.startswith(_OUR_TOPICS):
            raise StepFailure(f'emit() takes a topic like "house.review", outside {", ".join(_OUR_TOPICS)}')
        _refuse_if_full(self.emissions, "messages")
        as_json = jsontext.dumps(data)
        if (emitted_bytes := self._emitted_bytes + len(as_json.encode())) > MAX_OUTPUT_BYTES:
            raise StepFailure(f"its messages are larger than the limit of {MAX_OUTPUT_BYTES:,} bytes")
        self._emitted_bytes = emitted_bytes
        self.emissions.append(Emission("event", topic, jsontext.Verbatim(as_json)))

    def revise(self, step: str, **figures: Decimal | int | str) -> None:
        """Replaces figures of a built-in step with your own. The steps that follow use them."""
        if not figures.keys() <= _REVISABLE.get(step, set()):
            choices = "; ".join(f"{name}: {', '.join(sorted(fields))}" for name, fields in _REVISABLE.items())
            raise StepFailure(f"revise() can change {choices}")
        built_in = [name for name in self.results if name in (*_REVISABLE, "regulatory", "journal")]
        if built_in[-1:] != [step] or self._results[step] is None:
            raise StepFailure(f"revise() must come right after a {step} step that has a result")
        if step != "tax" and self.value.priced_on:
            raise StepFailure("revise() cannot change a value that is made of units; load a withdrawal for a charge")
        if step == "bonus" and self.terms.plan.carries_balance and figures:
            if len(set(map(self._money, figures.values()))) > 1:
                raise StepFailure("a profit share costs just its amount; give revise() one of the two")
            figures = dict.fromkeys(("amount", "cost"), next(iter(figures.values())))
        first_figures = {name: getattr(self._results[step], name) for name in figures}
        self.revised[step] = first_figures | self.revised.get(step, {})
        self._results[step] = self._results[step]._replace(
            **{name: self._money(each) for name, each in figures.items()}
        )

    def keep(self, step: str, result: object) -> None:
        self._results[step] = result

    def keep_state(self) -> None:
        """Checks what a custom step has left in `state`, and has it carried."""
        if self._state is not _UNREAD:
            self.carried["state"] = stored_state(self._state)

    def enter(self, kind: str, debit: str, credit: str, amount: Decimal) -> None:
        if amount:
            self.entries.append(entry(kind, debit, credit, amount))

    def _money(self, amount: Decimal | int | str) -> Decimal:
        with localcontext(SUMS):  # we are called from a custom step, which may have changed the context
            exact = Decimal(str(amount))
            if not exact.is_finite() or abs(exact) >= LARGEST_AMOUNT:
                raise StepFailure(f"{amount} is not an amount that the ledger can hold")
            return self.terms.money.round(exact)


def _is_a_name(name: object) -> bool:
    return isinstance(name, str) and 0 < len(name) <= 100 and not _UNSTORABLE.search(name)


def _refuse_if_full(outputs: Sized, what: str) -> None:
    if len(outputs) >= MAX_OUTPUTS:
        raise StepFailure(f"an anniversary has a limit of {MAX_OUTPUTS:,} {what}")
