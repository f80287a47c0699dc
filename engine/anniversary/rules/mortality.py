"""Mortality tables: the chance of dying within a year, by age."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from functools import cache
from pathlib import Path

from engine.anniversary.plans.plan import DeathRates
from engine.errors import Refusal
from engine.tabular.cell_parser import CellParser, advice_for
from engine.tabular.options import DecimalMark, ReadOptions
from engine.tabular.table import Layout, Table

_RATE_COLUMNS = ("qx", "q", "rate")


def read_mortality(name: str, folder: Path) -> DeathRates:
    if name == "sult":
        return standard_ultimate()
    path = folder / name
    return _checked(path, _xtbml(path) if path.suffix.lower() in (".xml", ".xtbml") else _tabular(path))


@cache
def standard_ultimate() -> DeathRates:
    """The Society of Actuaries' Standard Ultimate Life Table, from its Makeham law."""
    a, b, c, last_age = Decimal("0.00022"), Decimal("2.7e-6"), Decimal("1.124"), 130
    scale = b * (c - 1) / c.ln()
    return {age: 1 - (-a - scale * c**age).exp() for age in range(last_age)} | {last_age: Decimal(1)}


def _tabular(path: Path) -> Iterable[tuple[int, Decimal]]:
    table = Table(path, Layout(("age", *_RATE_COLUMNS)), ReadOptions())
    column = next((name for name in _RATE_COLUMNS if name in table.columns), None)
    if column is None:
        raise Refusal(
            "missing_column", f"{path} needs the columns age and qx. It has {', '.join(table.columns)}.", path=path
        )
    rates = []
    for row, cells in table.records():
        # A rate is at most 1, so its one mark is the decimal mark.
        mark = DecimalMark.COMMA if "," in str(cells[column]) else DecimalMark.POINT
        current = "age"
        try:
            age = table.cell_parser.whole_number(cells[current])
            current = column
            rates.append((age, CellParser(decimal=mark).number(cells[current])))
        except ValueError as error:
            table.faults.add(row, str(error), current, cells[current], advice=advice_for(error))
            table.faults.refuse_if_full()
    table.faults.refuse_if_any()
    return rates


def _xtbml(path: Path) -> Iterable[tuple[int, Decimal]]:
    from defusedxml import ElementTree

    try:
        root = ElementTree.fromstring(path.read_bytes())
        if len(root.findall(".//{*}Table")) != 1 or len(root.findall(".//{*}AxisDef")) > 1:
            raise Refusal(
                "bad_table",
                f"{path} is a select table or holds several. Vade reads one table of rates by age.",
                path=path,
            )
        if Decimal(root.findtext(".//{*}ScalingFactor") or 0):
            raise Refusal("bad_table", f"{path} has a scaling factor. Vade reads plain rates.", path=path)
        return [(int(cell.get("t", "")), Decimal(cell.text or "")) for cell in root.findall(".//{*}Y")]
    except (OSError, ElementTree.ParseError, ValueError, InvalidOperation) as error:
        raise Refusal("unreadable_file", f"{path} is not an XTbML table of rates by age: {error}", path=path) from None


def _checked(path: Path, rates: Iterable[tuple[int, Decimal]]) -> DeathRates:
    table: DeathRates = {}
    for age, rate in rates:
        if age in table:
            raise Refusal("bad_table", f"{path} has age {age} twice.", path=path, age=age)
        if not rate.is_finite() or not 0 <= rate <= 1:
            raise Refusal(
                "bad_table",
                f"{path}, age {age}: {rate} is not a probability. Give 0.0012, not 1.2 per thousand.",
                path=path,
                age=age,
            )
        table[age] = rate.normalize()
    if not table:
        raise Refusal("empty_file", f"{path} has no rates.", path=path)
    return dict(sorted(table.items()))
