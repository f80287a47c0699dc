"""Reading a list of recipients. Every row is checked, and its message rendered, before anything is scheduled."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from engine import jsontext
from engine.campaigns.composing import addresses
from engine.campaigns.composing.template import TemplateRenderer
from engine.campaigns.consent.statuses import STATUS_COLUMNS, is_gone, is_unclear
from engine.clock.zones import zone
from engine.errors import Refusal
from engine.messaging.mail import Content
from engine.progress import Progress, Watcher
from engine.tabular.cells import Cell
from engine.tabular.options import ReadOptions
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table, text_of
from engine.text import folded

SAMPLE_LINK = "https://example.com/unsubscribe"

_LAYOUT = Layout(("email", "zone", "status"))


@dataclass(frozen=True, slots=True)
class ListFile:
    path: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    skip_bad: bool = False

    def open(self, layout: Layout) -> Table:
        table = Table(self.path, layout, self.options)
        table.faults.reads_on = self.skip_bad
        return table


class Recipient(NamedTuple):
    zone: str
    address: str
    email: str
    fields: str


@dataclass(slots=True)
class ListReport:
    """What came of reading a list, or the book."""

    by_zone: Counter[str] = field(default_factory=Counter)
    repeated: int = 0
    marked_gone: int = 0
    """The addresses that the list's own status column says must not be mailed."""
    without_address: int = 0
    """The policies that the filter selects, and that have no e-mail address."""
    bad_rows: list[str] = field(default_factory=list)
    sample_to: str = ""
    sample: Content | None = None


def left_out(table: Table, file: ListFile) -> list[str]:
    """Describes each bad row of a file that has been read, if they may be left out. Otherwise it refuses any."""
    if not file.skip_bad:
        table.faults.refuse_if_any()
    return [f"row {fault.row}{',' if fault.column else ':'} {fault.text}" for fault in table.faults.found]


def stage_list(
    file: ListFile, only_zone: str | None, writer: TemplateRenderer, spool: Spool[Recipient], watcher: Watcher
) -> ListReport:
    """Reads and checks a list of recipients into `spool`, and returns its counts and a sample message.

    With no `only_zone`, each row gives its own. Of a repeated address, the first row counts, unless any says that it
    is gone.
    """
    table, listing = file.open(_LAYOUT), ListReport()
    table.require(["email"] if only_zone else ["email", "zone"])
    gone = _marked_gone(file) if set(STATUS_COLUMNS) & set(table.columns) else set()
    for number, cells in table.records():
        if number % 1000 == 0:
            watcher(Progress("Checking", number, round(number / (table.fraction_read or 1))))
        table.faults.refuse_if_full()
        if gone and _address_in(cells) in gone:
            continue
        if not (found := _recipient(table, number, cells, only_zone)):
            continue
        recipient, fields = found
        try:
            content = writer.write(fields, SAMPLE_LINK, just_check=listing.sample is not None)
        except ValueError as error:
            if recipient.address not in spool:
                table.faults.add(number, f"{error}. The columns are {', '.join(table.columns)}")
                if file.skip_bad:
                    continue
                break  # it is the template's fault as often as the row's, so there is no use in listing every row
        if spool.add(recipient.address, number, recipient):
            listing.repeated += 1
            continue
        listing.by_zone[recipient.zone] += 1
        if listing.sample is None:
            listing.sample_to, listing.sample = recipient.email, content
    listing.marked_gone, listing.bad_rows = len(gone), left_out(table, file)
    if not listing.by_zone:
        table.faults.refuse_if_any()
        why = "marks everyone as gone, in its column status" if gone else "has a header and no recipients"
        raise Refusal("empty_file", f"{file.path} {why}.", path=file.path)
    return listing


def _marked_gone(file: ListFile) -> set[str]:
    table = file.open(_LAYOUT)
    table.faults.reads_on = True  # the main reading reports them
    columns = set(STATUS_COLUMNS) & set(table.columns)
    return {_address_in(cells) for _, cells in table.records() if any(is_gone(each, cells[each]) for each in columns)}


def _address_in(cells: dict[str, Cell]) -> str:
    """A row's address as it is compared, or its mere text if it is no address."""
    try:
        return addresses.checked(str(cells["email"])).lower()
    except ValueError:
        return folded(str(cells["email"]))


def _recipient(
    table: Table, number: int, cells: dict[str, Cell], only_zone: str | None
) -> tuple[Recipient, dict[str, str]] | None:
    fields, column = {}, "email"
    try:
        for column, cell in cells.items():
            fields[column] = text_of(cell)
            if is_unclear(column, cell):
                raise ValueError("it is neither a yes nor a no; write one of those, or leave it blank")
        column = "email"
        email = fields["email"] = addresses.checked(fields["email"])
        column = "zone"
        place = only_zone or zone(fields["zone"]).key
    except (ValueError, Refusal) as error:
        table.faults.add(number, str(error), column, cells[column])
        return None
    return Recipient(zone=place, address=email.lower(), email=email, fields=jsontext.dumps(fields)), fields
