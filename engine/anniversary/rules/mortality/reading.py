"""From the config's name for a mortality table to its rates."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import cast

from engine.anniversary.plans.life_table import LifeTable, MortalityFile, TableValues
from engine.anniversary.rules.mortality.judging import life_table
from engine.anniversary.rules.mortality.published import read_download, read_xtbml
from engine.anniversary.rules.mortality.rates import Source, as_rates
from engine.errors import Refusal
from engine.tabular.cell_parser import CellParser
from engine.tabular.cells import Cell
from engine.tabular.options import DecimalMark, ReadOptions
from engine.tabular.table import Layout, Table

MAX_BYTES = 16 * 2**20

_RATE_COLUMNS = ("qx", "q", "rate")


def read_mortality(named: MortalityFile, folder: Path) -> LifeTable:
    if named.file == "sult":
        return standard_ultimate()
    source = Source(path := folder / named.file, named)
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise source.refusal(
            f"is larger than the limit of {MAX_BYTES // 2**20} MiB for a mortality table.", "limit_passed"
        )
    try:
        published = read_xtbml(path) if path.suffix.lower() in (".xml", ".xtbml") else read_download(path, named)
        return life_table(source, published) if published else LifeTable(as_rates(source, _columns(source)))
    except Refusal as refusal:
        if not refusal.advice:
            raise
        raise Refusal(refusal.code, f"{refusal.message} {_for_the_config(source, refusal)}", path=path) from None


@cache
def standard_ultimate() -> LifeTable:
    """The Society of Actuaries' Standard Ultimate Life Table, from its Makeham law."""
    a, b, c, last_age = Decimal("0.00022"), Decimal("2.7e-6"), Decimal("1.124"), 130
    scale = b * (c - 1) / c.ln()
    return LifeTable({age: 1 - (-a - scale * c**age).exp() for age in range(last_age)} | {last_age: Decimal(1)})


def _columns(source: Source) -> Iterator[tuple[int, Decimal]]:
    """Reads a plain file, with a column of ages and one of numbers."""
    named = source.named
    renames = {column: theirs for column, theirs in (("age", named.age), ("qx", named.qx)) if theirs}
    options = ReadOptions(
        encoding=named.encoding or "utf-8", sheet=named.sheet, hidden_rows=named.hidden_rows, renames=renames
    )
    table = Table(source.path, Layout(("age", *_RATE_COLUMNS), numbers=_RATE_COLUMNS), options)
    column = next((name for name in _RATE_COLUMNS if name in table.columns), None)
    if column is None:
        advice = _name_the_columns(source, table.headings, age=named.age or "age")
        raise source.refusal(f"has no column qx. It has {', '.join(table.headings)}. {advice}", "missing_column")

    def number(cell: Cell) -> Decimal:
        if named.values is TableValues.SURVIVORS:
            return table.cell_parser.number(cell)
        # A rate is small, so its one mark is the decimal mark.
        return CellParser(decimal=DecimalMark.COMMA if "," in str(cell) else DecimalMark.POINT).number(cell)

    for _, values in table.parsed({"age": table.cell_parser.whole_number, column: number}):
        yield values["age"], values[column]
    table.faults.refuse_if_any()


def _for_the_config(source: Source, refusal: Refusal) -> str:
    """The file reader's advice names a command's options. A mortality file has keys in the config instead."""
    match refusal.code:
        case "wrong_encoding" | "bad_value":
            return (
                f"Name it with its encoding, such as {source.named_with(encoding='cp1254')} for Turkish Windows, "
                'or with "utf-16" for Excel\'s Unicode text.'
            )
        case "several_sheets":
            return f"Name one, as in {source.named_with(sheet=cast('list[str]', refusal.facts['sheets'])[0])}."
        case "hidden_rows":
            return f'Say whether they count, as in {source.named_with(hidden_rows="keep")}, or with "skip".'
        case "missing_column":
            return _name_the_columns(source, cast("list[str]", refusal.facts["headings"]))
    return "Save its numbers with no mark for thousands."


def _name_the_columns(source: Source, headings: Sequence[str], age: str | None = None) -> str:
    if len(set(headings)) < 2 or headings[0].isdigit():
        return "Give it a header row with the columns age and qx."
    age = next((each for each in headings if age and each.lower() == age.lower()), headings[0])
    others = [each for each in headings if each != age]
    rates = next((each for each in others if "q" in each.lower()), others[0])
    return f"Name its columns of ages and of rates, as in {source.named_with(age=age, qx=rates)}."
