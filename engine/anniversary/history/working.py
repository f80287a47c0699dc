"""Each step of a stored event as a sum. It is written from the stored figures when someone asks, never during a run."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from typing import Any

from engine.anniversary.plans import sums
from engine.anniversary.plans.plan import ZERO, Bonus, Plan, StoredEvent
from engine.anniversary.policy import Increase
from engine.anniversary.steps.table_reads import ValueKey, values_in
from engine.calendars.months import whole_months


class Working:
    """The sums of one event. `plan` is None if its product has left the config."""

    def __init__(
        self,
        plan: Plan[Any] | None,
        day: date,
        number: int | None,
        inputs: Mapping[str, Any],
        results: Mapping[str, Any],
    ) -> None:
        self._plan, self._day, self._number, self._inputs, self._results = plan, day, number, inputs, results
        self._first_figures: Mapping[str, Mapping[str, str]] = inputs.get("revised", {})

    def of_step(self, step: str) -> list[str]:
        """A step's sum, and any further lines. There are none for a custom step, or where a figure was not stored."""
        writers = {
            "lapse": self._lapse,
            "valuation": self._valuation,
            "bonus": self._bonus,
            "tax": self._tax,
            "journal": self._journal,
        }
        if step in writers and self._results.get(step):
            with suppress(Exception):  # the event may be of Vade 0.1.0, and the plan may be the user's own
                if lines := [str(line) for line in writers[step]()]:
                    return [*lines, *self._revisions(step)]
        return []

    def _figure(self, step: str, name: str) -> Decimal:
        """As its own step gave it, before any custom step revised it."""
        return Decimal(self._first_figures.get(step, {}).get(name) or self._results[step][name])

    def _final(self, step: str, name: str) -> Decimal:
        return Decimal(self._results[step][name]) if self._results.get(step) else ZERO

    def _revisions(self, step: str) -> Iterator[str]:
        for name in self._first_figures.get(step, ()):
            yield f"a custom step revised its {name.replace('_', ' ')} to {sums.result(self._final(step, name))}"

    def _lapse(self) -> Iterator[str]:
        result, before = self._results["lapse"], self._inputs
        status = result["status"].replace("_", " ")
        if result.get("grace_ended"):
            yield f"{status}: paid to {before['paid_to']}, and its grace ended on {result['grace_ended']}"
        else:
            yield f"{status}: no change" if result["status"] == before["status"] else f"{status}, on request"
        if Decimal(result["sum_assured"]) != Decimal(before["sum_assured"]):
            fall = f"from {sums.amount(before['sum_assured'])} to {sums.result(result['sum_assured'])}"
            yield f"the sum assured falls {fall}"

    def _valuation(self) -> list[str]:
        has_figures = "figures" in self._results["valuation"]
        return self._plan.explain_value(self._for_the_plan()) if self._plan and has_figures else []

    def _bonus(self) -> list[str]:
        bonus = Bonus(*(self._figure("bonus", name) for name in ("rate", "amount", "cost")))
        if not (bonus.amount or "bonus" in self._first_figures):
            return ["none"]
        return self._plan.explain_bonus(self._for_the_plan(), bonus) if self._plan else []

    def _tax(self) -> Iterator[str]:
        result, basis = self._results["tax"], self._figure("tax", "cost_basis")
        if gain := Decimal(result["gain"]):
            payout = f"({sums.amount(gain + max(basis, ZERO))} − {sums.amount(max(basis, ZERO))})"
            band = f"in the band {result['band']}" if result["band"] else "with no tax band"
            yield f"{sums.percent(result['rate'])} × {payout} = {sums.result(self._figure('tax', 'withheld'))}"
            yield f"on the payout less the cost basis, {band}"
        before = Decimal(self._inputs["cost_basis"] or 0)
        moved = f"{sums.added([sums.amount(before), sums.amount(basis - before)])} = " if basis != before else ""
        yield f"{'' if gain else 'none withheld; '}cost basis {moved}{sums.result(basis)}"

    def _journal(self) -> Iterator[str]:
        reserve, cost = self._final("valuation", "reserve"), self._final("bonus", "cost")
        movement, released, benefit, carried = (
            self._final("journal", name) for name in ("movement", "released", "benefit", "carried_forward")
        )
        before = sums.amount(self._final("valuation", "brought_forward"))
        yield f"{sums.amount(reserve)} − {before} = {sums.result(movement)} to the reserve"
        if cost or released:
            terms = (sums.amount(each) for each in (reserve, cost, -released) if each)
            yield f"{sums.added(terms)} = {sums.result(carried)} carried forward"
        if benefit:
            withheld = self._final("tax", "withheld")
            yield f"{sums.amount(benefit)} − {sums.amount(withheld)} = {sums.result(benefit - withheld)} payable"

    def _for_the_plan(self) -> StoredEvent:
        assert self._plan
        inputs, valuation, lapse = self._inputs, self._results["valuation"], self._results.get("lapse") or self._inputs
        read, issued = values_in(inputs.get("tables", {})), date.fromisoformat(inputs["issue_date"])
        increases = inputs.get("increases", ()) if lapse["status"] != "paid_up" else ()
        return StoredEvent(
            months=self._number * self._plan.settings.cycle.months if self._number else whole_months(issued, self._day),
            sum_assured=Decimal(lapse["sum_assured"]),
            bonus=Decimal(inputs["bonus"]),
            increases=[Increase(Decimal(each["amount"]), each["from_year"]) for each in increases],
            columns=inputs["extra"],
            reserve=self._figure("valuation", "reserve"),
            assurance=Decimal(valuation["assurance"]),
            net_premium=Decimal(valuation["net_premium"]),
            figures=valuation.get("figures", {}),
            table=lambda table, name, day: read[ValueKey(table.lower(), name, day)],
        )
