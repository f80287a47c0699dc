"""How far each daily input is known. A file vouches only for its own part of the book."""

from collections.abc import Collection, Iterable
from datetime import date
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine.anniversary.book import Book
from engine.anniversary.loading.inputs import Input
from engine.anniversary.policy import PolicyRow
from engine.anniversary.tables import book_state, feeds
from engine.calendars.business_days import DAY
from engine.config.anniversary import DailyInput
from engine.errors import Refusal, option_flag
from engine.store import bulk
from engine.tabular.faults import FileFaults

ALL = ""
"""In place of the name of a jurisdiction or a product."""


class BookPart(NamedTuple):
    """A part of the book."""

    jurisdiction: str
    product: str

    def __str__(self) -> str:
        return f"{self.product} in {self.jurisdiction}" if self.product else self.jurisdiction

    def covers(self, jurisdiction: str, product: str) -> bool:
        return self.jurisdiction in (ALL, jurisdiction) and self.product in (ALL, product)


class _Feed(NamedTuple):
    kind: str
    part: BookPart
    book_version: int
    through: date


def next_version(connection: Connection) -> int:
    """Raises the book's version, as every load does, and returns it."""
    raised = book_state.update().values(version=book_state.c.version + 1).returning(book_state.c.version)
    return int(connection.execute(raised).scalar_one())


def check_nobody_paid(rows: int, *, nobody_paid: bool) -> None:
    if nobody_paid and rows:
        raise Refusal("conflicting_options", "The file has rows.", advice="Leave out $nobody_paid.")


def vouched_for(
    book: Book, source: Input, listed: Collection[str], faults: FileFaults, *, nobody_paid: bool
) -> list[BookPart]:
    """The parts that a feed covers, given the jurisdictions in which it lists a policy.

    One that lists nobody is most likely a failed export, or another book's. It gets a fault, and covers nothing.
    """
    if not (listed or nobody_paid):
        lacking = "no row could be used" if faults.found else f"it has no rows and no {option_flag('nobody_paid')}"
        faults.add(0, f"{lacking}, so the file does not count as evidence")
        return []
    return covered_parts(book, source, listed)


def covered_parts(book: Book, source: Input, listed: Collection[str]) -> list[BookPart]:
    """The parts that were named, or else the listed jurisdictions. An input that is empty on purpose covers all."""
    places = source.jurisdictions or listed or book.config.jurisdictions
    return [BookPart(place, product) for place in sorted(places) for product in sorted(source.products or [ALL])]


def record_feed(
    connection: Connection, kind: DailyInput, parts: Iterable[BookPart], version: int, through: date
) -> None:
    for part in set(parts):
        same = feeds.c.kind == kind.value, feeds.c.jurisdiction == part.jurisdiction, feeds.c.product == part.product
        connection.execute(feeds.delete().where(*same, feeds.c.through <= through))
        connection.execute(
            feeds.insert().values(kind=kind.value, **part._asdict(), book_version=version, through=through)
        )


def note_part(connection: Connection, part: BookPart) -> None:
    """Notes that the book has policies in a part, so that its inputs are waited for."""
    bulk.insert_if_new(
        connection, feeds, kind=DailyInput.BOOK.value, **part._asdict(), book_version=0, through=date.min
    )


class Evidence:
    """Through which day payments and receipts are known, for each policy and for each jurisdiction."""

    def __init__(self, connection: Connection) -> None:
        self._feeds = [
            _Feed(row.kind, BookPart(row.jurisdiction, row.product), row.book_version, row.through)
            for row in connection.execute(select(feeds))
        ]
        self._found: dict[tuple[DailyInput, str, str, int], date | None] = {}

    def payments_through(self, row: PolicyRow) -> date:
        fed = self._through(DailyInput.PAYMENTS, row.jurisdiction, row.product, row.paid_known_at_version)
        return max(row.paid_known_through, fed or date.min)

    def receipts_through(self, row: PolicyRow) -> date | None:
        return self._through(DailyInput.RECEIPTS, row.jurisdiction, row.product, row.entered_at_version)

    def awaited(self, book: Book, jurisdiction: str, day: date) -> list[DailyInput]:
        """The inputs of `wait_for` that do not yet cover the day before, so that `day` cannot start there."""
        return [
            each for each in book.config.anniversary.wait_for if self._covered(book, each, jurisdiction) < day - DAY
        ]

    def last_ready_day(self, book: Book, jurisdiction: str) -> date:
        """The latest date for which nothing is awaited."""
        covered = (self._covered(book, each, jurisdiction) for each in book.config.anniversary.wait_for)
        return min([date.max - DAY, *covered]) + DAY

    def _covered(self, book: Book, kind: DailyInput, jurisdiction: str) -> date:
        """An input is not waited for where no policy has a use for it."""
        in_book = {
            each.part.product
            for each in self._feeds
            if each.kind == DailyInput.BOOK and each.part.jurisdiction == jurisdiction
        }
        products = [
            name
            for name in in_book & book.rules.plans.keys()
            if kind is DailyInput.BOOK or book.rules.plans[name].takes_receipts == (kind is DailyInput.RECEIPTS)
        ]
        return min((self._through(kind, jurisdiction, name, -1) or date.min for name in products), default=date.max)

    def _through(self, kind: DailyInput, jurisdiction: str, product: str, since_version: int) -> date | None:
        key = kind, jurisdiction, product, since_version
        if key not in self._found:
            later = (each for each in self._feeds if each.kind == kind and each.book_version > since_version)
            self._found[key] = max(
                (each.through for each in later if each.part.covers(jurisdiction, product)), default=None
            )
        return self._found[key]
