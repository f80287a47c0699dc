"""A unit-linked anniversary's sums, from its stored figures."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import Decimal

from engine.anniversary.plans import sums
from engine.anniversary.plans.plan import (
    ONE,
    ZERO,
    Holding,
    StoredEvent,
)
from engine.anniversary.plans.unit_account import PRICES, funds_held, priced, shares_of, units_in
from engine.anniversary.premiums import ReceiptKind
from engine.money import Currency


class UnitWorking:
    """A stored anniversary's value as a sum, and then how each number of units in it came about."""

    def __init__(self, event: StoredEvent, money: Currency) -> None:
        self._event, self._figures, self._money = event, event.figures, money
        self._priced_on = event.figures["priced_on"]

    def lines(self) -> Iterator[str]:
        figures, priced_on = self._figures, self._priced_on
        held = self._held_in(figures)
        holdings = priced(held, [self._price(fund, priced_on) for fund, _, _ in held], self._money)
        values = sums.added(sums.amount(each.value) for each in holdings) or "no units"
        yield f"{values} = {sums.result(self._event.reserve)}"
        yield f"held, at the prices of {priced_on}"
        for fund, units, price, value, _ in holdings:
            yield f"  {sums.figure(units)} {fund} × {sums.figure(price)} = {sums.result(value)}"
        yield from self._vested(holdings)
        yield "brought forward"
        yield from [f"  {sums.figure(units)} {fund}" for fund, units, _ in self._held_in(self._event.columns)] or [
            "  none"
        ]
        for deal in figures["deals"]:
            yield from self._deal(*deal)
        if "shortfall" in figures:
            yield from self._sale(
                f"a shortfall of {sums.figure(figures['shortfall'])}", figures["made_good"], priced_on
            )
        if figures["cancelled"]:
            yield from self._sale(f"fee {sums.amount(figures['fee'])}", figures["cancelled"], priced_on)

    def _held_in(self, columns: Mapping[str, str]) -> list[tuple[str, Decimal, bool]]:
        return funds_held(*units_in(columns), self._figures["state_fund"])

    def _price(self, fund: str, day: str) -> Decimal:
        return self._event.table(PRICES, fund, date.fromisoformat(day))

    def _vested(self, holdings: Sequence[Holding]) -> Iterator[str]:
        own, state = (
            sum((each.units * each.price for each in holdings if each.is_state is of), ZERO) for of in (False, True)
        )
        if state:
            share = Decimal(self._figures["vested_share"])
            terms = f"{sums.figure(own, 6)} + {sums.percent(share)} × {sums.figure(state, 6)}"
            yield f"vested {terms} = {sums.result(self._money.round(own + share * state))}"

    def _deal(
        self, kind: str, amount: str, day: str, allocation: str | None, moved: Mapping[str, str]
    ) -> Iterator[str]:
        what, size = f"{kind} {sums.amount(amount)}", Decimal(amount)
        if kind == ReceiptKind.WITHDRAWAL or not size:
            yield from self._sale(what, moved if size else {}, day)
            return
        if kind == ReceiptKind.PREMIUM and (charge := Decimal(self._figures["charge"])):
            size *= 1 - charge
            what += f" less {sums.percent(charge)} = {sums.figure(size)}"
        yield f"{day} {what} {'sells' if size < 0 else 'buys'}"
        for fund, share in shares_of(allocation) if allocation else [(self._figures["state_fund"], ONE)]:
            spent = f"{sums.percent(share)} × {sums.figure(abs(size))}" if share < 1 else sums.figure(abs(size))
            yield f"  {spent} ÷ {sums.figure(self._price(fund, day))} = {sums.figure(abs(Decimal(moved[fund])))} {fund}"

    def _sale(self, what: str, moved: Mapping[str, str], day: str) -> Iterator[str]:
        yield f"{day} {what} sells{'' if moved else ' nothing'}"
        for fund, units in moved.items():
            yield f"  {sums.figure(-Decimal(units))} {fund} at {sums.figure(self._price(fund, day))}"
