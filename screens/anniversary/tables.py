"""Policies: the dated tables, each one's values, and what each of its versions changed."""

from datetime import date, timedelta
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.commands.tables import LoadTable
from engine.anniversary.dated_tables import queries
from engine.anniversary.dated_tables.queries import DatedValue, TableSummary, Version
from engine.anniversary.steps.table_reads import lacking
from engine.parameters import BLANK
from engine.text import counted
from screens.actions import Action, about
from screens.charts import sparkline
from screens.commands import action_for
from screens.forms import export_action
from screens.literal import MUTED, WARN, columns, heading, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Page, Panel, Side, Text, View

_PATH = "Policies › Tables"
_CHANGES_SHOWN = 500
_DAYS_CHARTED, _NAMES_CHARTED = 24, 40


def _loaded(version: TableSummary | Version) -> str:
    return f"{version.loaded_at:%Y-%m-%d %H:%M} UTC" if version.loaded_at else ""


def _lately(book: Book, table: str, last_day: date) -> Content:
    """Each name's latest value, and a chart from its lowest to its highest. A dot is a day with no value."""
    days = [last_day - timedelta(days=back) for back in reversed(range(_DAYS_CHARTED))]
    by_name: dict[str, dict[date, float]] = {}
    latest: dict[str, DatedValue] = {}
    for each in queries.values_of(book, table, first=days[0]):
        by_name.setdefault(each.name, {})[each.date] = float(each.value)
        latest[each.name] = each

    def chart(values: dict[date, float]) -> Content:
        floor = min(values.values()) - ((max(values.values()) - min(values.values())) / 7 or 1)
        return sparkline([values[day] - floor if day in values else 0 for day in days])

    names = sorted(by_name)[:_NAMES_CHARTED]
    return lines(columns([(name, chart(by_name[name]), latest[name].value) for name in names], ("", "", "latest")))


class TablesView(View):
    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows[TableSummary](
            [
                Column("table", lambda row: row.table, 20),
                Column("version", lambda row: row.version, right=True),
                Column("values", lambda row: row.values, right=True),
                Column("from", lambda row: row.first_day),
                Column("to", lambda row: row.last_day),
                Column("loaded", _loaded, from_width=100),
                Column(
                    "",
                    lambda row: state("waiting", f"{len(row.awaited):,} awaited") if row.awaited else "",
                    stretch=True,
                ),
            ],
            lambda row: row.table,
            "No table has been loaded. V loads one, such as prices.",
        )
        self._detail, self._side = Text(id="detail"), Side(f"Its last {_DAYS_CHARTED} days")

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Panel(_PATH, self._rows, self._detail)
            yield self._side

    def reload(self, *, routine: bool = False) -> None:
        self.load(partial(queries.list_tables, self.host.installation.book), self._rows.show, routine=routine)

    def on_rows_moved(self) -> None:
        awaited = row.awaited if (row := self._rows.current) else []
        book = self.host.installation.book
        self._side.describe(partial(_lately, book, row.table, row.last_day) if row and row.last_day else None)
        self._detail.display = bool(awaited)
        self._detail.show(plain(f"Events are waiting: {lacking(awaited)}.", WARN) if awaited else Content())

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        name, why_not = row.table if row and row.version else None, "it has not been loaded"
        return [
            about(name, "enter", "values", "Its values", lambda name: host.open(ValuesView(name)), why_not),
            about(
                name, "v", "versions", "Its versions, to compare", lambda name: host.open(VersionsView(name)), why_not
            ),
            action_for(host, LoadTable(name=row.table if row else BLANK, file=BLANK)),
            export_action(host, "tables"),
        ]


class ValuesView(View):
    def __init__(self, table: str) -> None:
        super().__init__()
        self._table = table
        self._filter = Filter("the start of a name or of a date", self._narrow)
        self._rows = Rows[DatedValue](
            [
                Column("date", lambda row: row.date, order="day"),
                Column("name", lambda row: row.name, order="name"),
                Column("value", lambda row: row.value, right=True),
                Column("", lambda row: plain(f"from version {row.version}", MUTED), stretch=True),
            ],
            lambda row: (row.date, row.name),
            "Nothing matches. Esc clears the filter.",
        )

    def compose(self) -> ComposeResult:
        yield Panel(f"{_PATH} › {self._table}", self._filter, self._rows)

    def on_mount(self) -> None:
        self._narrow("")

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def actions(self) -> list[Action]:
        host = self.host
        return [
            self._filter.action(),
            Action("v", "versions", "Its versions, to compare", lambda: host.open(VersionsView(self._table))),
            action_for(host, LoadTable(name=self._table, file=BLANK)),
        ]

    def _narrow(self, text: str) -> None:
        self._rows.restart(queries.listed_values(self.host.installation.book, self._table, text))


class VersionsView(View):
    def __init__(self, table: str) -> None:
        super().__init__()
        self._table = table
        self._rows = Rows[Version](
            [
                Column("version", lambda row: row.version, right=True),
                Column("loaded", _loaded),
                Column("new", lambda row: row.added, right=True),
                Column("corrected", lambda row: plain(row.corrected, WARN if row.corrected else ""), right=True),
                Column("from", lambda row: row.first_day, from_width=110),
                Column("to", lambda row: row.last_day, from_width=110),
                Column("by", lambda row: row.loaded_by, 24, from_width=130),
                Column("file", lambda row: row.file, stretch=True),
            ],
            lambda row: row.version,
            "",
        )

    def compose(self) -> ComposeResult:
        yield Panel(f"{_PATH} › {self._table} › Versions", self._rows)

    def reload(self, *, routine: bool = False) -> None:
        read = partial(queries.versions_of, self.host.installation.book, self._table)
        self.load(read, lambda found: self._rows.show(found[::-1]), routine=routine)

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current

        def compare(old: int, new: int | None) -> None:
            host.open(
                Page(
                    f"{_PATH} › {self._table} › Compared",
                    partial(_compared, host.installation.book, self._table, old, new),
                )
            )

        def changes(row: Version) -> None:
            compare(row.version - 1, row.version)

        def since(row: Version) -> None:
            compare(row.version, None)

        return [
            about(row, "enter", "changes", "What this version changed", changes, "there is none"),
            about(row, "c", "compare", "Compare it with the latest", since, "there is none").unless(
                row and row == self._rows.rows[0], "it is the latest"
            ),
        ]


def _compared(book: Book, table: str, old: int, new: int | None) -> Content:
    found = queries.compare_versions(book, table, old, new)
    title = (
        f"From version {found.old_version} to version {found.new_version}: {counted(len(found.changes), 'difference')}"
    )
    rest = len(found.changes[_CHANGES_SHOWN:])
    more = [plain(f"And {rest:,} more; `vade table compare` lists them all.", MUTED)] if rest else []
    return lines([heading(title), *columns(found.changes[:_CHANGES_SHOWN], ("date", "name", "old", "new")), *more])
