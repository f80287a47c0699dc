"""Everything that decides an anniversary's date and figures, read once and fingerprinted."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple, Self

from engine import jsontext
from engine.anniversary.arrears import arrears_dates
from engine.anniversary.event import EventKind
from engine.anniversary.plans.life_table import LifeTable, LifeTables
from engine.anniversary.plans.plan import Plan
from engine.anniversary.policy import LIVE, PolicyRow, PolicyStatus, premiums_ended_unknown, with_dates_of
from engine.anniversary.rules.letters import Letters, read_templates
from engine.anniversary.rules.mortality.reading import read_mortality
from engine.anniversary.rules.own_plans import make_plan, mortality_files
from engine.anniversary.rules.product_terms import Terms
from engine.anniversary.steps.bonus import bonus
from engine.anniversary.steps.journal import journal
from engine.anniversary.steps.lapse import lapse
from engine.anniversary.steps.letter import letter
from engine.anniversary.steps.regulatory import regulatory
from engine.anniversary.steps.tax import tax
from engine.anniversary.steps.valuation import valuation
from engine.anniversary.steps.work import Work
from engine.calendars.anniversaries import AnniversaryCalendar, Schedule
from engine.calendars.months import add_months
from engine.config import Config
from engine.config.anniversary import Language
from engine.money import currency
from engine.plugins import Plugin, find_plugin

_BUILT_IN = {step.__name__: step for step in (lapse, valuation, bonus, tax, regulatory, journal, letter)}
_WHEN_PREMIUMS_STOP = "lapse", "valuation", "tax", "regulatory", "journal", "letter"
STEPS_BETWEEN_ANNIVERSARIES = {
    EventKind.NOTICE: ("lapse", "letter"),
    EventKind.LAPSE: _WHEN_PREMIUMS_STOP,
    EventKind.PAID_UP: _WHEN_PREMIUMS_STOP,
}
SETTINGS = ("products", "jurisdictions", "regulatory", "accounts")
"""The sections of the config that are rules."""
_FINGERPRINTED_YEARS = range(2000, 2076)


class Step(NamedTuple):
    name: str
    perform: Callable[[Work], object]
    custom: bool
    asks_own_plan: bool = False
    """Whether it is a built-in step that may run the user's code, in their plan."""


@dataclass(frozen=True)
class RuleSources:
    """The sources of the rules, as they were read from disk.

    Worker processes are given this, so that they all apply the same rules.
    """

    config: Config
    mortality: LifeTables
    templates: dict[str, str]
    plugins: dict[str, Plugin]
    mails_letters: bool
    stands_for: str | None = None
    """The fingerprint of the stored rules that these were rebuilt from."""

    @classmethod
    def read(cls, config: Config) -> Self:
        references = (name for each in config.products.values() for name in (each.plan, *each.steps) if ":" in name)
        plugins = {reference: find_plugin(reference, config.folder) for reference in references}
        files = {file for name, each in config.products.items() for file in mortality_files(name, each, plugins)}
        tables = {file: read_mortality(file, config.folder) for file in sorted(files, key=str)}
        return cls(config, tables, read_templates(config), plugins, bool(config.mail and config.mail.send_letters))


class RuleBook:
    def __init__(self, sources: RuleSources) -> None:
        self.sources, self.config = sources, sources.config
        self.calendar = AnniversaryCalendar(self.config)
        self._terms: dict[tuple[str, str], Terms] = {}

    def schedule(self, row: PolicyRow) -> Schedule:
        return self.calendar.schedule(row.product, row.jurisdiction, row.issue_date, row.own_calendar)

    def opening_date(self, row: PolicyRow) -> date:
        """The date as at which a policy's opening reserve was given: its last anniversary before the cut-over.

        If it had none, this is a year before its issue, since no true receipt is older.
        """
        if row.first_number == 1:
            return add_months(row.issue_date, -12)
        return self.schedule(row).effective_date(row.first_number - 1)

    def dealing_day(self, row: PolicyRow, received_on: date) -> date:
        """The day on which one of a policy's receipts counts."""
        return self.plans[row.product].dealing_day(received_on, self.calendar.business_days[row.jurisdiction])

    def with_dates(self, row: PolicyRow) -> PolicyRow:
        """Returns a policy's row with the dates by which it is found when it needs something. All writes use it."""
        if row.status not in LIVE:
            return row._replace(arrears_date=None, unserved_since=None, basis_needed_on=None)
        terms, needed_on = self.terms(row.product, row.jurisdiction), None
        is_unknown = row.given_cost_basis is None and row.issue_date < row.cut_over
        if row.term_years and is_unknown and terms.needs_cost_basis(premiums_ended_unknown=premiums_ended_unknown(row)):
            needed_on = add_months(row.issue_date, row.term_years * 12)
        return with_dates_of(row, *arrears_dates(terms, row), needed_on)

    def steps(self, product: str, kind: EventKind) -> tuple[Step, ...]:
        """The chain for one kind of event. Between anniversaries it has no bonus and no custom step."""
        if kind is EventKind.ANNIVERSARY:
            return self.chains[product]
        _, *wanted = STEPS_BETWEEN_ANNIVERSARIES[kind]
        return (self._built_in("lapse", product), *(step for step in self.chains[product] if step.name in wanted))

    def terms(self, product_name: str, jurisdiction_name: str) -> Terms:
        if (product_name, jurisdiction_name) not in self._terms:
            config = self.config
            product, place = config.products[product_name], config.jurisdictions[jurisdiction_name]
            plan = self.plans[product_name]
            taxes_payouts = bool(place.tax_bands) and "tax" in product.steps and plan.ends_as is PolicyStatus.MATURED
            turkish = "TR" in (jurisdiction_name, place.holidays)
            self._terms[product_name, jurisdiction_name] = Terms(
                company=place.company or config.business.name,
                product=plan.settings,
                jurisdiction=place,
                business_days=self.calendar.business_days[jurisdiction_name],
                money=currency(product.currency),
                plan=plan,
                cycle_months=product.cycle.months,
                can_lapse="lapse" in product.steps and not plan.takes_receipts,
                taxes_payouts=taxes_payouts,
                regulatory=config.regulatory,
                accounts=config.accounts,
                language=place.language or (Language.TURKISH if turkish else Language.ENGLISH),
                render_letter=self._render_letter,
            )
        return self._terms[product_name, jurisdiction_name]

    @cached_property
    def plans(self) -> dict[str, Plan[Any]]:
        """Each product's plan, under that product's settings."""
        plugins, mortality = self.sources.plugins, self.sources.mortality
        return {name: make_plan(name, each, plugins, mortality) for name, each in self.config.products.items()}

    @cached_property
    def chains(self) -> dict[str, tuple[Step, ...]]:
        """Each product's steps, in order. Asking for them runs the custom steps' modules."""
        plugins = self.sources.plugins
        return {
            name: tuple(
                Step(plugins[step].name, plugins[step].load(), custom=True)
                if step in plugins
                else self._built_in(step, name)
                for step in product.steps
            )
            for name, product in self.config.products.items()
        }

    def check(self) -> None:
        """Refuses rules with a fault that would otherwise fail every policy later."""
        _ = self.plans, self.chains, self._letters, self.fingerprint

    @cached_property
    def document(self) -> dict[str, Any]:
        sections = self.config.model_dump(mode="json", by_alias=True, include=set(SETTINGS))
        # Or an edited config could let held lapses through with nobody's approval.
        if limit := self.config.anniversary.model_dump(mode="json", include={"max_lapse_share"}, exclude_defaults=True):
            sections["anniversary"] = limit
        if self.sources.mails_letters:
            sections["send_letters"] = True
        days = self.calendar.business_days
        return sections | {
            "holidays": {
                name: [str(day) for day in each.holidays(_FINGERPRINTED_YEARS)] for name, each in days.items()
            },
            "mortality": {str(file): _table_checksum(table) for file, table in self.sources.mortality.items()},
            "letters": {name: _checksum(source) for name, source in self.sources.templates.items()},
            "custom_steps": {name: plugin.checksum for name, plugin in self.sources.plugins.items()},
        }

    @cached_property
    def fingerprint(self) -> str:
        return self.sources.stands_for or _checksum(self.document)

    def _built_in(self, step: str, product: str) -> Step:
        has_own_plan = self.config.products[product].plan in self.sources.plugins
        return Step(step, _BUILT_IN[step], custom=False, asks_own_plan=has_own_plan)

    def _render_letter(self, name: str, language: str, values: Mapping[str, object]) -> str:
        return self._letters.render(f"{name}.{language}", values)

    @cached_property
    def _letters(self) -> Letters:
        return Letters(self.sources.templates)


def _checksum(content: object) -> str:
    return hashlib.sha256(jsontext.canonical(content).encode()).hexdigest()[:16]


def _table_checksum(table: LifeTable) -> str:
    return _checksum([table.ultimate, sorted(table.select.items())] if table.select else table.ultimate)
