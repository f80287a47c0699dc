"""Runs: a month's totals by account, and its reserves."""

from collections.abc import Callable
from datetime import date

from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.ledger import periods
from engine.anniversary.ledger.periods import PeriodReport
from engine.calendars.months import last_day
from screens.anniversary import details
from screens.literal import MUTED, columns, heading, lines, plain
from screens.widgets.view import Page


def totals_page(book: Book, day: date) -> Page:
    """The totals by account of the month that `day` is in."""
    return _page(book, day, "totals", _totals)


def reserves_page(book: Book, day: date) -> Page:
    """The roll-forward of the reserves in the month that `day` is in."""
    return _page(book, day, "reserves", _reserves)


def _page(book: Book, day: date, name: str, describe: Callable[[PeriodReport], list[Content]]) -> Page:
    month_end = last_day(day.year, day.month)
    return Page(f"Runs › {day:%B %Y} › {name}", lambda: lines(describe(periods.report(book, month_end))))


def _totals(report: PeriodReport) -> list[Content]:
    text = details.accounts(report.accounts) or [plain("Nothing is posted in this month.", MUTED)]
    for items in report.prior_period:
        title = heading(f"Of which prior-period, effective {items.effective_date}")
        text += [Content(), title, *details.accounts(items.accounts)]
    return text


def _reserves(report: PeriodReport) -> list[Content]:
    if not report.reserves:
        return [plain("No policy had been taken over by the end of this month.", MUTED)]
    text = []
    for currency in sorted({each.currency for each in report.reserves}):
        theirs = [each for each in report.reserves if each.currency == currency]
        amounts = [(each.opening, each.taken_over, each.movement, each.closing) for each in theirs]
        rows = [(each.product, *figures) for each, figures in zip(theirs, amounts, strict=True)]
        totals = ("total", *map(sum, zip(*amounts, strict=True)))
        *table, last = columns([*rows, totals], ("product", "opening", "taken over", "movement", "closing"))
        text += [heading(currency), *table, last.stylize("bold"), Content()]
    return [*text, plain(f"By posting date. The month is {report.state}.", MUTED)]
