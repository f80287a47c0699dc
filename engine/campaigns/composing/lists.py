"""Reading a list of recipients. Every row is checked, and its message rendered, before anything is scheduled."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from engine import jsontext
from engine.campaigns.composing import addresses
from engine.campaigns.composing.template import TemplateRenderer
from engine.clock.zones import zone
from engine.errors import Refusal
from engine.messaging.mail import Content
from engine.progress import Progress, Watcher
from engine.tabular.grids import Cell
from engine.tabular.options import ReadOptions
from engine.tabular.spool import Spool
from engine.tabular.table import Layout, Table, text_of

SAMPLE_LINK = "https://example.com/unsubscribe"

LAYOUT = Layout(("email", "zone"))


class Recipient(NamedTuple):
    zone: str
    address: str
    email: str
    fields: str


@dataclass(slots=True)
class Listing:
    by_zone: Counter[str] = field(default_factory=Counter)
    repeated: int = 0
    sample_to: str = ""
    sample: Content | None = None


def stage_list(
    path: Path,
    options: ReadOptions,
    only_zone: str | None,
    writer: TemplateRenderer,
    spool: Spool[Recipient],
    watcher: Watcher,
) -> Listing:
    """Reads and checks a list of recipients into `spool`, and returns its counts and a sample message.

    With no `only_zone`, each row gives its own. Of a repeated address, the first row counts.
    """
    table, listing = Table(path, LAYOUT, options), Listing()
    table.require(["email"] if only_zone else LAYOUT.columns)
    for number, cells in table.records():
        if found := _recipient(table, number, cells, only_zone):
            recipient, fields = found
            if spool.add(recipient.address, number, recipient):
                listing.repeated += 1
                continue
            listing.by_zone[recipient.zone] += 1
            try:
                content = writer.write(fields, SAMPLE_LINK, just_check=listing.sample is not None)
            except ValueError as error:
                # It is the template's fault as often as the row's, so there is no use in listing every row.
                table.faults.add(number, f"{error}. The columns are {', '.join(table.columns)}")
                break
            if listing.sample is None:
                listing.sample_to, listing.sample = recipient.email, content
        if number % 1000 == 0:
            watcher(Progress("Checking", number, round(number / (table.fraction_read or 1))))
        table.faults.refuse_if_full()
    table.faults.refuse_if_any()
    if not listing.by_zone:
        raise Refusal("empty_file", f"{path} has a header and no recipients.", path=path)
    return listing


def _recipient(
    table: Table, number: int, cells: dict[str, Cell], only_zone: str | None
) -> tuple[Recipient, dict[str, str]] | None:
    fields, column = {}, "email"
    try:
        for column, cell in cells.items():
            fields[column] = text_of(cell)
        column = "email"
        email = fields["email"] = addresses.checked(fields["email"])
        column = "zone"
        place = only_zone or zone(fields["zone"]).key
    except (ValueError, Refusal) as error:
        table.faults.add(number, str(error), column, cells[column])
        return None
    return Recipient(zone=place, address=email.lower(), email=email, fields=jsontext.dumps(fields)), fields
