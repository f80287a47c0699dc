"""Buying, selling and pricing the units of one unit-linked policy."""

from collections.abc import Mapping, Sequence
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache

from engine.anniversary.event import MissingFact
from engine.anniversary.plans import funds
from engine.anniversary.plans.funds import UNIT
from engine.anniversary.plans.plan import (
    ONE,
    ZERO,
    Facts,
    Holding,
    StepFailure,
)
from engine.anniversary.policy import Policy
from engine.anniversary.premiums import Receipt, ReceiptKind
from engine.money import Currency

PRICES = "prices"
"""The dated table that has each fund's price."""


class UnitAccount:
    """One policy's units, as an anniversary buys and sells them."""

    def __init__(
        self, policy: Policy, facts: Facts, money: Currency, *, charge: Decimal, state_fund: str | None
    ) -> None:
        self._policy, self._table, self._money = policy, facts.table, money
        self._charge, self._state_fund = charge, state_fund
        self.own, self.state = units_in(policy.extra)
        self.withdrawn: list[Decimal] = []

    def deal(self, receipt: Receipt) -> list[object]:
        """Buys or sells for one receipt, and returns the record of that. Units that are sold are negative."""
        day, allocation, state_fund = receipt.dealt_on, None, self._state_fund
        if receipt.kind is ReceiptKind.PREMIUM:
            allocation = self._policy.column_on("allocation", day)
            net, own = receipt.amount * (1 - self._charge), self.own
            moved = {fund: self._units_for(net * share, fund, day) for fund, share in shares_of(allocation)}
            for fund, units in moved.items():
                own[fund] = own.get(fund, ZERO) + units
        elif receipt.kind is ReceiptKind.STATE:
            if not state_fund:
                raise StepFailure(f"the receipt {receipt.receipt_id} is the state's, and its product has no state_fund")
            moved = {state_fund: self._units_for(receipt.amount, state_fund, day)}
            self.state += moved[state_fund]
        else:
            worth, moved = self.sell_in_proportion(receipt.amount, day)
            if receipt.amount > self._money.round(worth):
                short = f"the holder's own funds were worth {self._money.round(worth):,} on {day}"
                raise StepFailure(f"the withdrawal {receipt.receipt_id} is for {receipt.amount:,}, and {short}")
            self.withdrawn.append(min(receipt.amount / worth, ONE) if worth else ZERO)
        return [receipt.kind, receipt.amount, day, allocation, moved]

    def make_good(self, day: date) -> tuple[Decimal, dict[str, Decimal]]:
        """A bounce can sell more of a fund than is held. The holder's other funds make that up, at that day's prices.

        Returns the shortfall, and the units that were sold for it.
        """
        if self.state < 0:
            self._fail_short(-self.state * self._price(self._state_fund or "", day), "the state's fund")
            self.state = ZERO
        if not (short := [fund for fund, units in self.own.items() if units < 0]):
            return ZERO, {}
        shortfall = sum((-self.own.pop(fund) * self._price(fund, day) for fund in short), ZERO)
        worth, moved = self.sell_in_proportion(shortfall, day)
        self._fail_short(shortfall - worth, "the holder's own funds")
        return round(shortfall, 6), moved

    def _fail_short(self, shortfall: Decimal, funds_named: str) -> None:
        if (amount := self._money.round(shortfall)) > 0:
            way_out = "correct the receipt, or load one for whoever bears that"
            raise StepFailure(f"payments that bounced leave {funds_named} short by {amount:,}; {way_out}")

    def sell_in_proportion(self, amount: Decimal, day: date) -> tuple[Decimal, dict[str, Decimal]]:
        """Sells the holder's own funds for an amount, as far as they go. Returns their worth, and the units sold."""
        own, worth, moved = self.own, ZERO, {}
        for fund, units in own.items():
            worth += units * self._price(fund, day) if units else 0
        for fund, units in own.items():
            if units:
                sold = (units * amount / worth).quantize(UNIT, ROUND_HALF_UP) if amount < worth else units
                own[fund], moved[fund] = units - sold, -sold
        return worth, moved

    def holdings(self, day: date) -> list[Holding]:
        held = funds_held(self.own, self.state, self._state_fund)
        return priced(held, [self._price(fund, day) for fund, _, _ in held], self._money)

    def _units_for(self, amount: Decimal, fund: str, day: date) -> Decimal:
        return (amount / self._price(fund, day)).quantize(UNIT, ROUND_HALF_UP) if amount else ZERO

    def _price(self, fund: str, day: date) -> Decimal:
        """Once a price is missing the event waits, whatever follows. Going on finds the others that are missing too."""
        try:
            return self._table(PRICES, fund, day)
        except MissingFact:
            return ONE


def units_in(columns: Mapping[str, str]) -> tuple[dict[str, Decimal], Decimal]:
    """The holder's own units by fund, and the state's."""
    return funds.parsed(columns.get("units", "")), Decimal(columns.get("state_units") or 0)


@lru_cache(maxsize=4096)
def shares_of(allocation: str) -> list[tuple[str, Decimal]]:
    if not allocation:
        raise StepFailure("it had no allocation when a premium was dealt")
    return [(fund, per_cent / 100) for fund, per_cent in funds.parsed(allocation).items()]


def funds_held(own: Mapping[str, Decimal], state: Decimal, state_fund: str | None) -> list[tuple[str, Decimal, bool]]:
    """Each fund that has units, with those and whether they are the state's."""
    held = [(fund, own[fund], False) for fund in sorted(own) if own[fund]]
    return [*held, (state_fund or "", state, True)] if state else held


def priced(held: Sequence[tuple[str, Decimal, bool]], prices: Sequence[Decimal], money: Currency) -> list[Holding]:
    """Each value is the step in a rounded running total, so that they add up to the reserve."""
    found, total, shown = [], ZERO, ZERO
    for (fund, units, is_state), price in zip(held, prices, strict=True):
        total += units * price
        found.append(Holding(fund, units, price, value := money.round(total) - shown, is_state))
        shown += value
    return found
