"""The demo's policies with a story of their own: one at each stage of arrears, and a saver who pays as she likes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from console.demo.book import AGENCIES, Dates, Row, write_rows
from engine.calendars.months import add_months


@dataclass(frozen=True, slots=True)
class Case:
    policy_id: str
    holder: str


IN_GRACE = Case("P-0100001", "Defne Sarıgül")
UNSERVED = Case("P-0100002", "Cem Uzunoğlu")
SERVED = Case("P-0100004", "Nazlı Tunalı")
AWAITING_FEED = Case("P-0100005", "Sinan Ergüven")
OWED = Case("P-0100006", "Berna Akyürek")
LAPSED = Case("P-0100007", "Orhan Bayraktar")
PAID_UP = Case("P-0100008", "Sevgi Dalkıran")
PAID_LATE = Case("P-0100009", "Kerem Soylu")
LEAVING = Case("P-0100012", "Onur Bayraktar")
SAVER = Case("P-0100011", "Ece Yurdakul")

RAISED_SUM = 600_000
LATE_FEED, CHANGED_BOOK = "late-feed.csv", "changed-book.csv"
"""Files that the demo leaves in its folder, for the operator to load."""

_DAY = timedelta(days=1)
_TO_END_OF_GRACE = timedelta(days=31)
_NOTICE_TO_LAPSE = timedelta(days=11)
_YEARS_IN_FORCE = 8  # a multiple of four, so that a 29 February has one to be issued on


def rows(dates: Dates) -> Iterator[Row]:
    """Each is paid so far that its notice, lapse or conversion falls on the day that its story needs."""
    early = dates.cut_over + 3 * _DAY
    yield _behind(IN_GRACE, "endowment", dates.today + 19 * _DAY)
    yield _behind(UNSERVED, "term", dates.missed - _DAY)
    yield _behind(SERVED, "term", early)
    yield _behind(AWAITING_FEED, "term", dates.today - _DAY)
    yield _behind(OWED, "term", dates.missed)
    yield _behind(PAID_UP, "endowment", early)
    yield _behind(LEAVING, "endowment", dates.today + 200 * _DAY)
    for case in (LAPSED, PAID_LATE):  # the former system had served their notices
        yield _behind(case, "term", early - 14 * _DAY)._replace(notice_served_on=early - _NOTICE_TO_LAPSE)
    yield Row(
        policy_id=SAVER.policy_id,
        product="flexible",
        issue_date=add_months(dates.closed_through + _DAY, -30),
        issue_age=31,
        term_years=15,
        sum_assured=0,
        opening_reserve="64200.00",
        cost_basis=58_000,
        holder_name=SAVER.holder,
        agency=AGENCIES[0],
    )


def write_feed(path: Path, dates: Dates, *, with_late_payment: bool) -> None:
    """The row that is left blank keeps the feed from vouching for its policy, whose notice then waits."""
    late = [(PAID_LATE.policy_id, _a_year_on(PAID_LATE, dates))] if with_late_payment else []
    known = [(IN_GRACE.policy_id, _row(IN_GRACE, dates).paid_to), (AWAITING_FEED.policy_id, None)]
    write_rows(path, ("policy_id", "paid_to"), [*known, *late])


def write_receipts(path: Path, dates: Dates, others: Iterable[Sequence[object]]) -> None:
    receipts = [
        ("R-1041", SAVER.policy_id, dates.cut_over + _DAY, 2500, "premium"),
        ("R-1187", SAVER.policy_id, dates.missed - _DAY, 4000, "premium"),
        ("R-1230", SAVER.policy_id, dates.today - _DAY, 1500, "withdrawal"),
    ]
    write_rows(path, ("receipt_id", "policy_id", "received_on", "amount", "kind"), [*receipts, *others])


def write_files_to_load(folder: Path, dates: Dates) -> None:
    payment = AWAITING_FEED.policy_id, _a_year_on(AWAITING_FEED, dates)
    write_rows(folder / LATE_FEED, ("policy_id", "paid_to"), [payment])
    changed = [
        _row(UNSERVED, dates)._replace(agency=AGENCIES[1], premium=1150),
        _row(SERVED, dates)._replace(holder_name="Nazlı Tunalı Ay"),
        _row(OWED, dates),
    ]
    write_rows(folder / CHANGED_BOOK, Row._fields, changed)


def _row(case: Case, dates: Dates) -> Row:
    return next(row for row in rows(dates) if row.policy_id == case.policy_id)


def _a_year_on(case: Case, dates: Dates) -> date:
    return add_months(_row(case, dates).issue_date, 12 * (_YEARS_IN_FORCE + 1))


def _behind(case: Case, product: str, day_after_grace: date) -> Row:
    paid_to, premium = day_after_grace - _TO_END_OF_GRACE, 1000 if product == "term" else 19_500
    return Row(
        policy_id=case.policy_id,
        product=product,
        issue_date=add_months(paid_to, -12 * _YEARS_IN_FORCE),
        issue_age=38,
        term_years=20,
        sum_assured=500_000,
        premium=premium,
        cost_basis=premium * _YEARS_IN_FORCE,
        paid_to=paid_to,
        holder_name=case.holder,
        agency=AGENCIES[0],
    )
