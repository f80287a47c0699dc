"""Unit-linked, for pensions: receipts buy units of funds, and the policy is worth what those are.

The holder's own units are kept apart from those that the state's contributions bought, which vest over the years.
"""

from collections.abc import Sequence
from datetime import date
from decimal import Decimal
from typing import Annotated, Self

from pydantic import Field, model_validator

from engine.anniversary.plans import funds
from engine.anniversary.plans.plan import (
    ONE,
    ZERO,
    BadColumn,
    Bonus,
    Column,
    Facts,
    Plan,
    StoredEvent,
    Value,
)
from engine.anniversary.plans.unit_account import UnitAccount, units_in
from engine.anniversary.plans.unit_working import UnitWorking
from engine.anniversary.policy import Policy, PolicyStatus
from engine.anniversary.premiums import ReceiptKind
from engine.calendars.business_days import DAY, BusinessDays
from engine.config.anniversary import Product, Rate
from engine.config.section import Count, Section
from engine.money import LARGEST_AMOUNT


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
        own, state = units_in(policy.extra)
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
        settings = self.settings
        account = UnitAccount(policy, facts, self.money, charge=settings.premium_charge, state_fund=settings.state_fund)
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
        return list(UnitWorking(event, self.money).lines())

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
