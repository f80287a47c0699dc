"""Preview: a dry run, and the launch of exactly that."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.commands.runs import Run
from engine.anniversary.event import EventKind
from engine.anniversary.policies.lookup import view_of
from engine.anniversary.runs.outcome import Outcome, OutcomeSummary
from engine.anniversary.runs.previews.preview import preview
from engine.anniversary.runs.request import RunRequest
from engine.anniversary.runs.tally import RunSummary
from engine.errors import Refusal, VadeError
from engine.logbook.bulletins import announced
from engine.progress import RunControl
from engine.store.paging import ListingInMemory, named_in
from engine.text import counted, folded
from screens.actions import Action, Form, about
from screens.anniversary import details
from screens.commands import action_for, form_for
from screens.literal import BAD, BUSY, MUTED, WARN, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Page, Panel, Scroller, Side, Text, View

_NOTABLE_SHOWN = 40


def _amount(text: str | None) -> Decimal | None:
    return None if text is None else Decimal(text)


def _key(brief: OutcomeSummary) -> tuple[str, date, bool, str]:
    """Sorts a policy's events in the order in which they happen. On one day, a notice comes first."""
    return brief.policy_id, brief.effective_date, brief.kind != EventKind.NOTICE, brief.kind


def _outcome(day: date | None, brief: OutcomeSummary) -> Content:
    """What an event would come to, with its date if that is not `day`. One that is no anniversary is named."""
    name = "" if brief.kind == EventKind.ANNIVERSARY else details.kind_name(brief.kind)
    when = plain("" if brief.effective_date == day else f"{brief.effective_date:%m-%d}", MUTED)
    if brief.status_after is None:
        said = joined(state(brief.state, f"{name} {brief.state}".strip()), brief.error, between=" ")
    elif name:
        name = "goes paid-up" if brief.kind == EventKind.PAID_UP else name  # unlike a paid-up policy's anniversary
        said = state(brief.kind if brief.kind == EventKind.NOTICE else brief.status_after, name)
    elif brief.status_after == brief.status_before:
        said = plain(f"○ stays {brief.status_after}".replace("paid_up", "paid-up").replace("_", " "))
    else:
        said = state(brief.status_after, f"then {brief.status_after}".replace("_", " "))
    return joined(when, said, between=" ")


def _is_notable(brief: OutcomeSummary) -> bool:
    return brief.status_after != brief.status_before or brief.kind != EventKind.ANNIVERSARY


class _OfDate(NamedTuple):
    day: date
    counts: Counter[str]


def _by_date(request: RunRequest, briefs: Sequence[OutcomeSummary]) -> list[_OfDate]:
    counts = {day: Counter[str]() for day in request.days()}
    for brief in briefs:
        its = counts.setdefault(brief.effective_date, Counter())
        its[brief.state] += 1
        if brief.status_after and _is_notable(brief):
            its[brief.kind if brief.kind == EventKind.NOTICE else brief.status_after] += 1
    return [_OfDate(*each) for each in sorted(counts.items())]


def _notable_counts(counts: Counter[str]) -> list[Content]:
    return [
        state(name, f"{count:,} {name.replace('_', '-')}") for name, count in counts.items() if count and name != "done"
    ]


class PreviewView(View):
    def __init__(self, run: Run) -> None:
        super().__init__()
        self.effective_date = day = run.date
        self._run, self._request = run, RunRequest(day, day)
        self._title = f"Preview › {day}" + (f" to {run.to}" if run.to else "")
        self._only_day: date | None = None
        self._dates = Rows[_OfDate](
            [
                Column("date", lambda row: f"{row.day:%a} {row.day}"),
                Column("to commit", lambda row: row.counts["done"], right=True),
                Column("", lambda row: joined(*_notable_counts(row.counts), between="  "), stretch=True),
            ],
            lambda row: row.day,
            "",
        )
        self._dates_panel = Panel(f"{self._title} › By date", self._dates)
        self._result: RunSummary | None = None
        self._briefs: list[OutcomeSummary] = []
        self._listed: Callable[[], list[OutcomeSummary]] = list
        self._notable_only = False
        self._stop: Callable[[], None] | None = None
        self._summary, self._money = Text(classes="summary"), Text()
        self._filter = Filter("id or holder, or state:, kind:, product:", lambda _: self._narrow())
        self._rows = Rows[OutcomeSummary](
            [
                Column("policy", lambda brief: brief.policy_id, 20),
                Column("holder", lambda brief: brief.holder_name, 14),
                Column("reserve", lambda brief: _amount(brief.reserve_before), right=True),
                Column("after", lambda brief: _amount(brief.reserve_after), right=True),
                Column("bonus", lambda brief: _amount(brief.bonus_added) or None, right=True),
                Column("outcome", partial(_outcome, None if run.to else day), stretch=True),
            ],
            _key,
            "No policy would be run.",
        )
        self._panel = Panel(self._title, self._filter, self._rows)
        self._side = Side("Letter, journal and steps")

    def compose(self) -> ComposeResult:
        yield self._summary
        with Horizontal():
            with Panel("", classes="plain"):
                yield Panel("Money that would be posted", Scroller(self._money), id="money")
                yield self._dates_panel
                yield self._panel
            yield self._side

    def on_mount(self) -> None:
        book, briefs, results = self.host.installation.book, list[OutcomeSummary](), list[RunSummary]()
        doing = replace(self._run, dry_run=True).doing

        def work(how: RunControl) -> None:
            self._request = self._run.request
            with announced(book.db, doing, how) as watched:
                results.append(preview(book, self._request, watched, briefs=briefs))
            briefs.sort(key=_key)

        def ended(error: VadeError | None) -> None:
            self._stop = None
            if self.is_attached:
                self._summary.show(plain(error, BAD)) if error else self._arrived(results[0], briefs)

        self._show_list(self._dates if self._run.to else self._rows)
        self._summary.show(plain("Working it out. Nothing is written.", MUTED))
        self._stop = self.host.start(doing, work, str, ended)

    def on_unmount(self) -> None:
        if self._stop:
            self._stop()

    def on_rows_moved(self) -> None:
        brief, of_date = self._rows.current, self._dates.current
        if self._dates_panel.display:
            self._side.retitle("What stands out on that date")
            self._side.describe(partial(_notable_on, of_date.day, self._briefs) if of_date else None)
        else:
            self._side.retitle("Letter, journal and steps")
            self._side.describe(partial(_in_full, self.host.installation.book, self._request, brief) if brief else None)

    def leave(self) -> bool:
        if not super().leave():
            return False
        if self._run.to and self._panel.display:
            self._only_day = None
            self._show_list(self._dates)
            self._narrow()
            return False
        return True

    def actions(self) -> list[Action]:
        host, result, brief, request = self.host, self._result, self._rows.current, self._request

        run, of_date = self._run, self._dates.current if self._dates.has_focus else None

        def launch(result: RunSummary) -> None:
            command, note = replace(run, expect=result.digest), f"{result.done:,} to commit."
            host.ask(form_for(host, command, note=note, then=lambda _: host.back()))

        def read(brief: OutcomeSummary) -> None:
            load = partial(_in_full, host.installation.book, request, brief)
            day = brief.effective_date
            host.open(Page(f"Preview › {day} › {brief.policy_id}", load, effective_date=day))

        return [
            about(result, "l", "launch", "Launch exactly this", launch, "the preview is not complete", writes=True)
            .unless(result and result.stopped, "the preview was stopped")
            .unless(result and not result.launchable, "the date is in the future")
            .unless(result and not result.done, "nothing would be done"),
            Action("enter", "its policies", "List that date's policies", partial(self._show_date, of_date.day))
            if of_date
            else about(
                brief, "enter", "letter", "Read the event's letter, journal and steps", read, "there is no policy"
            ),
            Action("a", "all policies", "List every date's policies", partial(self._show_date, None))
            if of_date
            else self._filter.action(),
            Action(
                "f",
                "all" if self._notable_only else "notable",
                "Show all, or only notices, lapses, maturities and failures",
                self._toggle,
            ),
            self._export_action(),
        ]

    def _export_action(self) -> Action:
        """Writes the whole preview or, if the list is narrowed, the rows of the policies in it."""
        host, run = self.host, replace(self._run, dry_run=True, out=Path(f"preview-{self._run.date}"))
        whole, listed = action_for(host, run), self._listed
        if not (self._panel.display and (self._filter.value or self._notable_only or self._only_day)):
            return whole
        last = self._only_day or run.to

        def form() -> Form:
            ids = tuple(dict.fromkeys(brief.policy_id for brief in listed()))
            if not ids:
                raise Refusal("nothing_chosen", "No policy is chosen.")
            return form_for(host, replace(run, to=None if last == run.date else last, policy=ids))

        return replace(whole, description="Export these policies' rows", run=partial(host.once_found, form, host.ask))

    def _show_list(self, rows: Rows[Any]) -> None:
        """The dates or the policies, which take turns in one place."""
        self._dates_panel.display = self._dates.can_focus = rows is self._dates
        self._panel.display = self._rows.can_focus = rows is self._rows
        self.last_focused = rows
        if self.has_entered:
            self.screen.set_focus(rows)

    def _show_date(self, day: date | None) -> None:
        self._only_day = day
        self._show_list(self._rows)
        self._narrow()

    def _arrived(self, result: RunSummary, briefs: list[OutcomeSummary]) -> None:
        self._result, self._briefs = result, briefs
        names = "failed", "held", "waiting", "lapsed", "paid_up", "matured", "expired"
        counts = [
            state(name, f"{count:,} {name.replace('_', '-')}") for name in names if (count := getattr(result, name))
        ]
        if result.notices:
            counts.append(state(EventKind.NOTICE, counted(result.notices, "notice")))
        already = f"{result.already_done:,} already done" if result.already_done else ""
        first = joined(
            plain("Dry run", "bold"),
            f"{result.due:,} due",
            already,
            plain(f"○ {result.done:,} to commit", BUSY),
            between="  ",
        )
        self._summary.show(
            lines(
                [
                    first,
                    *([joined(*counts, between="  ")] if counts else []),
                    *(plain(note, WARN) for note in (*result.notes, result.stopped) if note),
                ]
            )
        )
        self._money.show(lines(details.accounts(result.accounts) or [plain("Nothing would be posted.", MUTED)]))
        self._dates.show(_by_date(self._request, briefs))
        self._narrow()

    def _toggle(self) -> None:
        self._notable_only = not self._notable_only
        self._show_list(self._rows)
        self._narrow()

    def _narrow(self) -> None:
        briefs, notable_only, day = self._briefs, self._notable_only, self._only_day
        typed, named = named_in(self._filter.value, ("state", "kind", "product"))
        words = folded(typed).split()
        self._panel.retitle(
            f"Preview › {day}" if day else self._title, labelled("digest", self._result and self._result.digest)
        )

        def matches(brief: OutcomeSummary) -> bool:
            return (
                day in (None, brief.effective_date)
                and (not notable_only or _is_notable(brief))
                and all(getattr(brief, name).startswith(value) for name, value in named)
                and all(word in folded(f"{brief.policy_id} {brief.holder_name}") for word in words)
            )

        self._listed = cache(lambda: list(filter(matches, briefs)))
        self._rows.restart(ListingInMemory(self._listed, _key))


def _notable_on(day: date, briefs: Sequence[OutcomeSummary]) -> Content:
    notable = (each for each in briefs if each.effective_date == day and _is_notable(each))
    rows = [joined(each.policy_id, _outcome(day, each), between="  ") for each in islice(notable, _NOTABLE_SHOWN)]
    return lines(rows or [plain("Nothing. Enter lists its policies.", MUTED)])


def _in_full(book: Book, request: RunRequest, brief: OutcomeSummary) -> Content:
    outcomes: list[Outcome] = []
    preview(book, replace(request, policy_ids=(brief.policy_id,)), readers=[outcomes.extend])
    for outcome in outcomes:
        if _key(outcome.brief()) == _key(brief):
            return details.event(view_of(book, outcome), is_preview=True)
    return plain("It is no longer due.", MUTED)
