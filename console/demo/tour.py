"""What is waiting in the demo, and the keys that deal with it."""

from pathlib import Path

from textual.content import Content

from console.demo import book, cases, mailshots, pensions, sales
from console.demo.book import Dates
from screens.literal import KEY, heading, joined, lines, plain
from screens.widgets.view import Page, View


def tour(dates: Dates, folder: Path) -> View:
    stops = {
        f"{book.FAILURES} policies failed on {dates.failed}": (
            "|n| on the first line endorses them all. |ctrl+n| picks the value |ANK-01|; give a reason, and |ctrl+s| "
            "confirms. Their rerun is then offered."
        ),
        f"{dates.missed} was never run": (
            "|2|, move to it, and |p| previews it. |enter| reads a letter, and |l| launches exactly that. Watch it on "
            "any screen; |x| stops it."
        ),
        f"{cases.LEAVING.holder}'s surrender waits for your approval": "|1|, and |enter| on it shows it; |y| approves.",
        "A policy was issued on 29 February": (
            f"|3|, then |/| and |{book.LEAP_HOLDER.split()[1]}|. |enter| shows why its date is 1 March. "
            "|u| reverses it, and |r| runs "
            f"it again. The books are closed through {dates.closed_through}, so both post as prior-period items."
        ),
        "Some holders have stopped paying": (
            f"|3|, then |a|; |f| goes through the stages. |s| records that {cases.UNSERVED.holder}'s notice was "
            f"served, and |r| runs the one that {cases.OWED.holder} is owed. {cases.AWAITING_FEED.holder}'s waits for "
            f"the feed: |F|, with |{folder / cases.LATE_FEED}| through |{dates.today}|. {cases.LAPSED.holder} has "
            f"lapsed, and {cases.PAID_UP.holder} has gone paid-up."
        ),
        f"{cases.PAID_LATE.holder} paid after his policy had lapsed": (
            "|3|, then |c|. |enter| shows its timeline. |i| reinstates it, or |X| leaves it lapsed."
        ),
        f"{cases.SAVER.holder} saves what she likes, when she likes": (
            f"|3|, then |/| and |{cases.SAVER.holder.split()[1]}|. |enter| shows her receipts, and which are taken. "
            "|2| and |v| give the month's reserves by product."
        ),
        f"The pensions of {dates.today} wait for the price of {pensions.LATE_FUND}": (
            f"|3|, then |t|; |V| loads |{folder / pensions.LATE_PRICE}|, and the engine goes on. Then |/| and "
            f"|{pensions.MEMBER.holder.split()[1]}| on Policies: |enter| shows her units, sums and letter."
        ),
        "A new file of policies has come": (
            f"|3|, then |p|, with |{folder / cases.CHANGED_BOOK}| as of |{dates.today}|, shows how it differs from "
            "the book. |l| loads it."
        ),
        "A campaign is three hours late, and held": (
            f"|4|, and |g| releases {mailshots.LATE}. Watch its counts. {mailshots.SOON} goes by "
            "itself two minutes after the start."
        ),
        "An invoice was rejected, and another is orphaned": (
            f"|5|, |f|, then |r|: field |buyer.tax_id|, value |{sales.NEW_TAX_ID}|. The orphan's "
            "engine died holding its number; "
            "the integrator takes it after two minutes, with no help. |a| then shows the series whole, "
            "and |t| the month's VAT."
        ),
    }
    text = [line for title, how in stops.items() for line in (heading(title), _with_keys(how))]
    return Page("A short tour (? and t bring it back)", lambda: lines(text))


def _with_keys(text: str) -> Content:
    return joined(*(plain(part, KEY if place % 2 else "") for place, part in enumerate(text.split("|"))))
