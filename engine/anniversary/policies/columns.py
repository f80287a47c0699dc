"""The columns of a policy file, and what each may hold."""

import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

from engine.anniversary.plans.plan import Plan
from engine.anniversary.policy import PolicyStatus
from engine.anniversary.premiums import FREQUENCIES
from engine.config import Config
from engine.config.anniversary import Language, MissingDay, Roll
from engine.money import LARGEST_AMOUNT
from engine.tabular.cell_parser import CellParser, advice_for
from engine.tabular.cells import Cell
from engine.tabular.table import Layout, text_of
from engine.text import folded, printable

CONTRACT = ("product", "jurisdiction", "issue_date")
CONTACT = ("holder_name", "email", "language")
"""The terms that reach no figure."""
TERMS = ("issue_age", "term_years", "sum_assured", "premium", "premium_years", "premium_frequency", *CONTACT)
OPENING = ("status", "bonus", "opening_reserve", "cost_basis", "net_premium")
CALENDAR = {"missing_day": MissingDay, "roll": Roll}
"""What an endorsement can override in one contract's calendar rule. No file can."""
REQUIRED = ("policy_id", *CONTRACT, "issue_age")
"""Of every new policy. One whose plan has cover needs `sum_assured` too."""
AMOUNTS = ("sum_assured", "premium", "bonus", "opening_reserve", "cost_basis", "net_premium")
LAYOUT = Layout(
    ("policy_id", *CONTRACT, *TERMS, "paid_to", "notice_served_on", *OPENING, "currency"),
    dates=("issue_date", "paid_to", "notice_served_on"),
    numbers=AMOUNTS,
)
EXTRA = "extra."
"""Before the name of a column that is none of ours."""

MAX_ID_BYTES = 100  # it is part of every key, and AMQP allows a message id 255
MAX_AGE = 130
_VALUES_REMEMBERED = 20_000

Values = dict[str, Any]
"""Parsed cells by column. A blank cell is None."""

_LANGUAGES = {"turkish": "tr", "turkce": "tr", "english": "en", "ingilizce": "en"} | {
    each: each.value for each in Language
}


class BadValue(Exception):
    def __init__(self, column: str, cause: str, advice: str = "") -> None:
        super().__init__(column, cause)
        self.column, self.cause = column, cause
        self.advice = advice
        """The way out for a file that has the value, written as a refusal's advice is."""


def policy_id(cell: Cell) -> str:
    text = text_of(cell)
    if len(text.encode()) > MAX_ID_BYTES:
        raise ValueError(f"longer than the limit of {MAX_ID_BYTES} bytes")
    if printable(text) != text:
        raise ValueError("it holds a control character")
    if "+" in text and re.fullmatch(r"\d([.,]\d+)?E\+\d+", text):
        raise ValueError("a spreadsheet has rounded this id; format the column as text and fill it again")
    return text


def lookalikes(key: str) -> set[str]:
    """What an id may have been before a spreadsheet took its zeros, or someone changed its case."""
    padded = {key.lstrip("0").zfill(width) for width in range(1, 17)} if key.isdigit() else {key.upper(), key.lower()}
    return padded - {key}


class Parser:
    def __init__(self, config: Config, cell_parser: CellParser) -> None:
        self._cell_parser = cell_parser
        self._parsers: dict[str, Callable[[Cell], object]] = {
            "policy_id": policy_id,
            "product": one_of(config.products, "the config's products"),
            "jurisdiction": one_of(config.jurisdictions, "the config's jurisdictions"),
            "status": one_of((status.value for status in PolicyStatus), "the statuses"),
            "issue_date": cell_parser.day,
            "paid_to": cell_parser.day,
            "notice_served_on": cell_parser.day,
            "premium_frequency": one_of(FREQUENCIES, "the frequencies"),
            "issue_age": lambda cell: self._years(cell, 0),
            "term_years": lambda cell: self._years(cell, 0) or None,
            "premium_years": lambda cell: self._years(cell, 1),
            "language": _language,
            "holder_name": text_of,
            "email": text_of,
            "currency": lambda cell: text_of(cell).upper(),
            **dict.fromkeys(AMOUNTS, self._amount),
            "opening_reserve": self.signed_amount,
        }
        for column in self._parsers.keys() - {"policy_id", "holder_name", "email"}:  # their values repeat
            self._parsers[column] = lru_cache(_VALUES_REMEMBERED)(self._parsers[column])

    def parse(self, cells: Mapping[str, Cell]) -> tuple[Values, list[BadValue]]:
        values: Values = {}
        faults = []
        for column, cell in cells.items():
            try:
                if cell != "" and (parser := self._parsers.get(column)):
                    values[column] = parser(cell)
                elif column in REQUIRED:
                    raise ValueError("it is blank")
                else:
                    values[column if column in self._parsers else EXTRA + column] = text_of(cell) or None
            except ValueError as error:
                faults.append(BadValue(column, str(error), advice_for(error)))
        return values, faults

    def read_for_plan(self, plan: Plan[Any], cells: Mapping[str, Cell], values: Values) -> list[BadValue]:
        """Checks the columns that depend on a row's plan, and puts them into `values` as they are to be kept."""
        faults = []
        if "sum_assured" in values and values["sum_assured"] is None:
            del values["sum_assured"]
            faults += [] if plan.carries_balance else [BadValue("sum_assured", "it is blank")]
        for name, column in plan.columns.items():
            if values.get(EXTRA + name):
                # A workbook's number is not written in the file's way, and has one reading.
                number = (
                    Decimal
                    if isinstance(cells[name], Decimal)
                    else partial(self._cell_parser.measure, may_be_grouped=False)
                )
                try:
                    values[EXTRA + name] = column.read(values[EXTRA + name], number) or None
                except Exception as error:  # noqa: BLE001 (the plan may be the user's own)
                    faults.append(BadValue(name, str(error), advice_for(error)))
        return faults

    def _years(self, cell: Cell, least: int) -> int:
        years = self._cell_parser.whole_number(cell)
        if not least <= years <= MAX_AGE:
            raise ValueError(f"it must be from {least} to {MAX_AGE}")
        return years

    def signed_amount(self, cell: Cell) -> Decimal:
        amount = self._cell_parser.number(cell)
        if abs(amount) >= LARGEST_AMOUNT:
            raise ValueError(f"amounts must be below {LARGEST_AMOUNT:,f}")
        return amount

    def _amount(self, cell: Cell) -> Decimal:
        if (amount := self.signed_amount(cell)) < 0:
            raise ValueError("it cannot be negative")
        return amount


def opening_columns(plan: Plan[Any]) -> list[str]:
    """Those of a plan's own columns that a file gives once, and that events then move."""
    return [EXTRA + name for name, column in plan.columns.items() if column.is_opening]


def one_of(choices: Iterable[str], what: str) -> Callable[[Cell], str]:
    names = list(choices)

    def likeness(name: str) -> str:
        return re.sub(r"[\s_-]+", "", folded(name))

    def parse(cell: Cell) -> str:
        if (text := text_of(cell)) in names:
            return text
        similar = [name for name in names if likeness(name) == likeness(text)]
        if len(similar) != 1:
            raise ValueError(f"not one of {what}: {', '.join(names) or 'there are none'}")
        return similar[0]

    return parse


def _language(cell: Cell) -> str:
    name = re.split("[-_]", folded(text_of(cell)))[0]
    if name not in _LANGUAGES:
        raise ValueError(f"letters are written in {' or '.join(Language)}")
    return _LANGUAGES[name]
