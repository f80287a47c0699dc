"""Unit-linked, for pensions: receipts buy units of funds, and the policy is worth what those are.

The holder's own units are kept apart from those that the state's contributions bought, which vest over the years.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Annotated, Self

from pydantic import Field, model_validator

from engine.anniversary.event import MissingFact
from engine.anniversary.plans import funds, sums
from engine.anniversary.plans.funds import UNIT
from engine.anniversary.plans.plan import (
    ONE,
    ZERO,
    BadColumn,
    Bonus,
    Column,
    Facts,
    Holding,
    Plan,
    StepFailure,
    StoredEvent,
    Value,
)
from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.premiums import Receipt, ReceiptKind
from engine.calendars.business_days import DAY, BusinessDays
from engine.config.anniversary import Product, Rate
from engine.config.section import Count, Section
from engine.money import LARGEST_AMOUNT, Currency

PRICES = "prices"
"""The dated table that has each fund's price."""


class VestingStep(Section):
    from_years: Count
    share: Annotated[Decimal, Field(ge=0, le=1)]


class Retirement(Section):
    years: Count
    age: Count


class UnitLinkedSettings(Product):
    premium_charge: Rate = ZERO
    monthly_fee: Annotated[Decimal, Field(ge=0, lt=LARGEST_AMOUNT)] = ZERO
    state_fund: Annotated[str, Field(pattern=r"^\S{1,100}$")] | None = None
    vesting: tuple[VestingStep, ...] = ()
    retirement: Retirement | None = None

    @model_validator(mode="after")
    def _vesting_rises(self) -> Self:
        years, shares = [each.from_years for each in self.vesting], [each.share for each in self.vesting]
        if len(set(years)) < len(years) or [share for _, share in sorted(zip(years, shares, strict=True))] != sorted(
            shares
        ):
            raise ValueError("vesting has one share for each from_years, and a later share is never less")
        return self


class UnitLinked(Plan[UnitLinkedSettings]):
    settings_type = UnitLinkedSettings
    needs_term = False
    ends_as = PolicyStatus.MATURED
    carries_balance = True
    columns = {  # noqa: RUF012
        "allocation": Column(funds.read_allocation),
        "units": Column(funds.read_units, is_opening=True),
        "state_units": Column(funds.read_state_units, is_opening=True),
    }

    @property
    def receipt_kinds(self) -> frozenset[ReceiptKind]:
        return frozenset(ReceiptKind) - (set() if self.settings.state_fund else {ReceiptKind.STATE})

    def dealing_day(self, received_on: date, business_days: BusinessDays) -> date:
        return business_days.on_or_after(received_on)

    def check(self, policy: Policy) -> Sequence[str]:
        own, state = _units_in(policy.extra)
        if not policy.extra.get("allocation"):
            raise BadColumn("allocation", "a unit-linked policy needs one, like AAA:60 BBB:40")
        if state and not self.settings.state_fund:
            raise BadColumn("state_units", "its product has no state_fund")
        if (own or state) and policy.reserve is None:
            raise BadColumn("opening_reserve", "units need their value at the last anniversary, for the ledger")
        if policy.reserve and not (own or state):
            raise BadColumn("units", "an opening_reserve needs the units that it is the value of")
        if policy.bonus:
            raise BadColumn("bonus", "a unit-linked policy has no bonus")
        return (
            ["with a sum_assured, which is not used: a unit-linked policy has no life cover"]
            if policy.sum_assured
            else []
        )

    def opening_reserve(self, policy: Policy, months: int) -> Decimal:
        return ZERO

    def value(self, policy: Policy, months: int, facts: Facts) -> Value:
        settings, account = self.settings, _Account(policy, self.settings, facts, self.money)
        deals = [account.deal(receipt) for receipt in facts.receipts]
        priced_on = facts.business_days.on_or_before(facts.day - DAY)
        shortfall, made_good = account.make_good(priced_on)
        fee = settings.monthly_fee * settings.cycle.months
        cancelled = account.sell_in_proportion(fee, priced_on)[1] if fee else {}
        holdings = account.holdings(priced_on)
        share, flags, carried = self._vesting(policy, months)
        reserve = unvested = ZERO
        for each in holdings:
            reserve += each.units * each.price
            unvested += (1 - share) * each.units * each.price if each.is_state else 0
        units, state_units = funds.written(account.own), funds.plain(account.state)
        return Value(
            reserve=reserve,
            withdrawn=account.withdrawn,
            carried=carried,
            columns={"units": units, "state_units": state_units},
            unvested=self.money.round(reserve) - self.money.round(reserve - unvested),
            vested_share=share,
            holdings=holdings,
            priced_on=priced_on,
            flags=flags,
            figures={
                "charge": settings.premium_charge,
                "deals": deals,
                **({"shortfall": shortfall, "made_good": made_good} if shortfall else {}),
                "fee": fee,
                "cancelled": cancelled,
                "priced_on": priced_on,
                "units": units,
                "state_units": state_units,
                "state_fund": settings.state_fund,
                "vested_share": share,
            },
        )

    def value_at_paid_to(self, policy: Policy, months_paid: int, facts: Facts) -> Value:
        """Units are dealt and priced only on anniversaries, so the value stands."""
        return Value(reserve=policy.reserve or ZERO, carried=policy.carried.get("plan"))

    def assumed_premium(self, policy: Policy, months: int) -> Decimal:
        return ZERO

    def bonus(self, policy: Policy, day: date, months: int, value: Value) -> Bonus:
        return Bonus(rate=ZERO, amount=ZERO, cost=ZERO)

    def goes_paid_up(self, policy: Policy) -> bool:
        return True

    def paid_up_sum(self, policy: Policy, months_paid: int) -> Decimal:
        return policy.sum_assured

    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        return reserve

    def explain_value(self, event: StoredEvent) -> list[str]:
        return list(_Working(event, self.money).lines())

    def _vesting(self, policy: Policy, months: int) -> tuple[Decimal, list[str], object]:
        """The vested share of the state's units, the flags for what has changed, and what to remember of it."""
        share, may_retire = self._vested_at(policy, months)
        if carried := policy.carried.get("plan"):
            share_before, could_retire = Decimal(carried["share"]), carried["may_retire"]
        else:
            share_before, could_retire = self._vested_at(policy, months - self.settings.cycle.months)
        flags = ["vesting_step"] if share > share_before else []
        flags += ["retirement_eligible"] if may_retire and not could_retire else []
        return share, flags, {"share": share, "may_retire": may_retire or could_retire}

    def _vested_at(self, policy: Policy, months: int) -> tuple[Decimal, bool]:
        """The vested share, and whether the holder may retire."""
        years, retirement = months // 12, self.settings.retirement
        if retirement and years >= retirement.years and policy.issue_age + years >= retirement.age:
            return ONE, True
        return max([step.share for step in self.settings.vesting if step.from_years <= years], default=ZERO), False


class _Account:
    """One policy's units, as an anniversary buys and sells them."""

    def __init__(self, policy: Policy, settings: UnitLinkedSettings, facts: Facts, money: Currency) -> None:
        self._policy, self._settings, self._table, self._money = policy, settings, facts.table, money
        self.own, self.state = _units_in(policy.extra)
        self.withdrawn: list[Decimal] = []

    def deal(self, receipt: Receipt) -> list[object]:
        """Buys or sells for one receipt, and returns the record of that. Units that are sold are negative."""
        day, allocation, state_fund = receipt.dealt_on, None, self._settings.state_fund
        if receipt.kind is ReceiptKind.PREMIUM:
            allocation = self._policy.column_on("allocation", day)
            net, own = receipt.amount * (1 - self._settings.premium_charge), self.own
            moved = {fund: self._units_for(net * share, fund, day) for fund, share in _shares(allocation)}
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
            self._fail_short(-self.state * self._price(self._settings.state_fund or "", day), "the state's fund")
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
        held = _held(self.own, self.state, self._settings.state_fund)
        return _holdings(held, [self._price(fund, day) for fund, _, _ in held], self._money)

    def _units_for(self, amount: Decimal, fund: str, day: date) -> Decimal:
        return (amount / self._price(fund, day)).quantize(UNIT, ROUND_HALF_UP) if amount else ZERO

    def _price(self, fund: str, day: date) -> Decimal:
        """Once a price is missing the event waits, whatever follows. Going on finds the others that are missing too."""
        try:
            return self._table(PRICES, fund, day)
        except MissingFact:
            return ONE


def _units_in(columns: Mapping[str, str]) -> tuple[dict[str, Decimal], Decimal]:
    """The holder's own units by fund, and the state's."""
    return funds.parsed(columns.get("units", "")), Decimal(columns.get("state_units") or 0)


@lru_cache(maxsize=4096)
def _shares(allocation: str) -> list[tuple[str, Decimal]]:
    if not allocation:
        raise StepFailure("it had no allocation when a premium was dealt")
    return [(fund, per_cent / 100) for fund, per_cent in funds.parsed(allocation).items()]


def _held(own: Mapping[str, Decimal], state: Decimal, state_fund: str | None) -> list[tuple[str, Decimal, bool]]:
    """Each fund that has units, with those and whether they are the state's."""
    held = [(fund, own[fund], False) for fund in sorted(own) if own[fund]]
    return [*held, (state_fund or "", state, True)] if state else held


def _holdings(held: Sequence[tuple[str, Decimal, bool]], prices: Sequence[Decimal], money: Currency) -> list[Holding]:
    """Each value is the step in a rounded running total, so that they add up to the reserve."""
    found, total, shown = [], ZERO, ZERO
    for (fund, units, is_state), price in zip(held, prices, strict=True):
        total += units * price
        found.append(Holding(fund, units, price, value := money.round(total) - shown, is_state))
        shown += value
    return found


class _Working:
    """A stored anniversary's value as a sum, and then how each number of units in it came about."""

    def __init__(self, event: StoredEvent, money: Currency) -> None:
        self._event, self._figures, self._money = event, event.figures, money
        self._priced_on = event.figures["priced_on"]

    def lines(self) -> Iterator[str]:
        figures, priced_on = self._figures, self._priced_on
        held = self._held_in(figures)
        holdings = _holdings(held, [self._price(fund, priced_on) for fund, _, _ in held], self._money)
        yield f"{sums.added(sums.amount(each.value) for each in holdings) or 'no units'} = {sums.result(self._event.reserve)}"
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
        return _held(*_units_in(columns), self._figures["state_fund"])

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
        for fund, share in _shares(allocation) if allocation else [(self._figures["state_fund"], ONE)]:
            spent = f"{sums.percent(share)} × {sums.figure(abs(size))}" if share < 1 else sums.figure(abs(size))
            yield f"  {spent} ÷ {sums.figure(self._price(fund, day))} = {sums.figure(abs(Decimal(moved[fund])))} {fund}"

    def _sale(self, what: str, moved: Mapping[str, str], day: str) -> Iterator[str]:
        yield f"{day} {what} sells{'' if moved else ' nothing'}"
        for fund, units in moved.items():
            yield f"  {sums.figure(-Decimal(units))} {fund} at {sums.figure(self._price(fund, day))}"
