"""Unit-linked, for pensions: receipts buy units of funds, and the policy is worth what those are.

The holder's own units are kept apart from those that the state's contributions bought, which vest over the years.
"""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from functools import lru_cache
from typing import Annotated, Any, Self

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
        own, state = _units_of(policy)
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
        return Bonus(rate=ZERO, amount=self.money.round(ZERO), cost=self.money.round(ZERO))

    def goes_paid_up(self, policy: Policy) -> bool:
        return True

    def paid_up_sum(self, policy: Policy, months_paid: int) -> Decimal:
        return policy.sum_assured

    def maturity_benefit(self, *, cover: Decimal, reserve: Decimal) -> Decimal:
        return reserve

    def explain_value(self, event: StoredEvent) -> list[str]:
        return list(_working(event, self.money))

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
        self.own, self.state = _units_of(policy)
        self.withdrawn: list[Decimal] = []

    def deal(self, receipt: Receipt) -> list[object]:
        """Buys or sells for one receipt, and returns the record of that. Units that are sold are negative."""
        day, allocation, state_fund = receipt.dealt_on, None, self._settings.state_fund
        if receipt.kind is ReceiptKind.PREMIUM:
            allocation = self._policy.column_on("allocation", day)
            net, own = receipt.amount * (1 - self._settings.premium_charge), self.own
            moved = {fund: self._units_for(net * share, fund, day) for fund, share in _shares(allocation)}
            for fund, units in moved.items():
                own[fund] = _held(own.get(fund, ZERO) + units, fund, receipt)
        elif receipt.kind is ReceiptKind.STATE:
            assert state_fund
            moved = {state_fund: self._units_for(receipt.amount, state_fund, day)}
            self.state = _held(self.state + moved[state_fund], state_fund, receipt)
        else:
            worth, moved = self.sell_in_proportion(receipt.amount, day)
            if receipt.amount > self._money.round(worth):
                short = f"the holder's own funds were worth {self._money.round(worth):,} on {day}"
                raise StepFailure(f"the withdrawal {receipt.receipt_id} is for {receipt.amount:,}, and {short}")
            self.withdrawn.append(min(receipt.amount / worth, ONE) if worth else ZERO)
        return [receipt.kind, receipt.amount, day, allocation, moved]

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
        held = [(fund, self.own[fund], False) for fund in sorted(self.own)]
        held.append((self._settings.state_fund or "", self.state, True))
        return [
            Holding(fund, units, price := self._price(fund, day), self._money.round(units * price), is_state)
            for fund, units, is_state in held
            if units
        ]

    def _units_for(self, amount: Decimal, fund: str, day: date) -> Decimal:
        return (amount / self._price(fund, day)).quantize(UNIT, ROUND_HALF_UP) if amount else ZERO

    def _price(self, fund: str, day: date) -> Decimal:
        """Once a price is missing the event waits, whatever follows. Going on finds the others that are missing too."""
        try:
            return self._table(PRICES, fund, day)
        except MissingFact:
            return ONE


def _units_of(policy: Policy) -> tuple[dict[str, Decimal], Decimal]:
    return funds.parsed(policy.extra.get("units", "")), Decimal(policy.extra.get("state_units") or 0)


def _held(units: Decimal, fund: str, receipt: Receipt) -> Decimal:
    if units < 0:
        short = f"{funds.plain(-units)} more units of {fund} than are held"
        raise StepFailure(f"the receipt {receipt.receipt_id}, which bounced, would sell {short}")
    return units


@lru_cache(maxsize=4096)
def _shares(allocation: str) -> list[tuple[str, Decimal]]:
    if not allocation:
        raise StepFailure("it had no allocation when a premium was dealt")
    return [(fund, per_cent / 100) for fund, per_cent in funds.parsed(allocation).items()]


def _working(event: StoredEvent, money: Currency) -> Iterator[str]:
    """The value as a sum, and then how each number of units in it came about."""
    figures = event.figures
    priced_on, state_fund = figures["priced_on"], figures["state_fund"]

    def price(fund: str, day: str = priced_on) -> Decimal:
        return event.table(PRICES, fund, date.fromisoformat(day))

    def listed(moved: Mapping[str, Any], day: str) -> str:
        return ", ".join(
            f"{sums.figure(abs(Decimal(n)))} {fund} at {sums.figure(price(fund, day))}" for fund, n in moved.items()
        )

    state = Decimal(figures["state_units"])
    held = [*funds.parsed(figures["units"]).items(), *([(state_fund, state)] if state else [])]
    terms = (f"{sums.figure(units)} {fund} × {sums.figure(price(fund))}" for fund, units in held)
    yield f"{sums.added(terms) or 'no units'} = {sums.result(event.reserve)}, at the prices of {priced_on}"
    before, state_before = funds.parsed(event.columns.get("units", "")), Decimal(event.columns.get("state_units") or 0)
    opening = [*before.items(), *([(state_fund, state_before)] if state_before else [])]
    yield f"brought forward: {', '.join(f'{sums.figure(units)} {fund}' for fund, units in opening) or 'no units'}"
    for kind, amount, day, allocation, moved in figures["deals"]:
        what, size = f"{day} {kind} {sums.amount(amount)}", Decimal(amount)
        if kind == ReceiptKind.WITHDRAWAL:
            yield f"{what} sells {listed(moved, day) or 'nothing'}"
            continue
        if kind == ReceiptKind.PREMIUM and (charge := Decimal(figures["charge"])):
            size *= 1 - charge
            what += f" less {sums.percent(charge)} = {sums.figure(size)}"
        yield f"{what} {'sells' if size < 0 else 'buys'}"
        for fund, share in _shares(allocation) if allocation else [(state_fund, ONE)]:
            spent = f"{sums.percent(share)} × {sums.figure(abs(size))}" if share < 1 else sums.figure(abs(size))
            units = abs(Decimal(moved[fund]))
            yield f"  {spent} ÷ {sums.figure(price(fund, day))} = {sums.figure(units)} {fund}" if size else "  nothing"
    if figures["cancelled"]:
        yield f"{priced_on} fee {sums.amount(figures['fee'])} cancels {listed(figures['cancelled'], priced_on)}"
    if state:
        of_state, share = state * price(state_fund), Decimal(figures["vested_share"])
        own = sum((units * price(fund) for fund, units in held[:-1]), ZERO)
        vested = money.round(own + share * of_state)
        own, of_state = money.round(own), money.round(of_state)
        yield f"vested {sums.amount(own)} + {sums.percent(share)} × {sums.amount(of_state)} = {sums.result(vested)}"
