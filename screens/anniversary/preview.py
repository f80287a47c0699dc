"""Preview: a dry run, and the launch of exactly that."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path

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
from engine.errors import VadeError
from engine.progress import Progress, RunControl
from engine.store.paging import Seek, page_of
from engine.text import counted, folded
from screens.actions import Action, about
from screens.anniversary import details
from screens.commands import action_for, form_for
from screens.literal import BAD, MUTED, WARN, bar, joined, labelled, lines, plain, state
from screens.widgets.fetcher import Fetcher
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Page, Panel, Scroller, Text, View


def _amount(text: str | None) -> Decimal | None:
    return None if text is None else Decimal(text)


def _key(brief: OutcomeSummary) -> tuple[str, date, bool, str]:
    """Sorts a policy's events in the order in which they happen. On one day, a notice comes first."""
    return brief.policy_id, brief.effective_date, brief.kind != EventKind.NOTICE, brief.kind


def _outcome(day: date, brief: OutcomeSummary) -> Content:
    """What an event comes to. One that is no anniversary is named, with its date if that is not the preview's."""
    name = "" if brief.kind == EventKind.ANNIVERSARY else details.kind_name(brief.kind)
    if brief.effective_date != day:
        name = f"{name} of {brief.effective_date:%m-%d}"
    elif brief.kind == EventKind.PAID_UP:
        name = "goes paid-up"  # unlike the anniversary of a policy that is so already
    if brief.status_after is None:
        return joined(state(brief.state, f"{name} {brief.state}".strip()), brief.error, between=" ")
    if name:
        return state(brief.kind if brief.kind == EventKind.NOTICE else brief.status_after, name)
    return (
        state(brief.status_after)
        if brief.status_after == brief.status_before
        else state(brief.status_after, f"now {brief.status_after}".replace("_", " "))
    )


def _is_notable(brief: OutcomeSummary) -> bool:
    return brief.status_after != brief.status_before or brief.kind != EventKind.ANNIVERSARY


class PreviewView(View):
    def __init__(self, day: date, ids: Sequence[str] = ()) -> None:
        super().__init__()
        self.effective_date = day
        self._request = RunRequest(day, day, tuple(ids))
        self._result: RunSummary | None = None
        self._briefs: list[OutcomeSummary] = []
        self._notable_only = False
        self._stop: Callable[[], None] | None = None
        self._summary, self._money, self._detail = Text(classes="summary"), Text(), Text()
        self._filter = Filter("id or holder", lambda _: self._narrow())
        self._rows = Rows[OutcomeSummary](
            [
                Column("policy", lambda brief: brief.policy_id, 20),
                Column("holder", lambda brief: brief.holder_name, 14),
                Column("reserve", lambda brief: _amount(brief.reserve_before), right=True),
                Column("after", lambda brief: _amount(brief.reserve_after), right=True),
                Column("bonus", lambda brief: _amount(brief.bonus_added) or None, right=True),
                Column("outcome", partial(_outcome, day), stretch=True),
            ],
            _key,
            "No policy would be run.",
        )
        self._panel = Panel(f"Preview › {day}", self._filter, self._rows)
        self._side = Panel("Letter, journal and steps", Scroller(self._detail, can_focus=False), classes="side")
        self._details = Fetcher(self)

    def compose(self) -> ComposeResult:
        yield self._summary
        with Horizontal():
            with Panel("", classes="plain"):
                yield Panel("Money", Scroller(self._money), id="money")
                yield self._panel
            yield self._side

    def on_mount(self) -> None:
        book, briefs, results = self.host.installation.book, list[OutcomeSummary](), list[RunSummary]()

        def work(how: RunControl) -> None:
            results.append(preview(book, self._request, how, briefs=briefs))
            briefs.sort(key=_key)

        def ended(error: VadeError | None) -> None:
            self._stop = None
            if self.is_attached:
                self._summary.show(plain(error, BAD)) if error else self._arrived(results[0], briefs)

        self.last_focused = self._rows
        self._summary.show(plain("Working it out. Nothing is written.", MUTED))
        self._stop = self.host.start(f"Preview of {self._request.first}", work, self._progressed, ended)

    def on_unmount(self) -> None:
        if self._stop:
            self._stop()

    def on_rows_moved(self) -> None:
        if self._side.display and (brief := self._rows.current):
            self._details.fetch(partial(_in_full, self.host.installation.book, self._request, brief), self._detail.show)

    def actions(self) -> list[Action]:
        host, result, brief, request = self.host, self._result, self._rows.current, self._request

        run = Run.between(request.first, request.last, request.policy_ids)

        def launch(result: RunSummary) -> None:
            command, note = replace(run, expect=result.digest), f"{result.done:,} to commit."
            host.ask(form_for(host, command, note=note, then=lambda _: host.back()))

        def read(brief: OutcomeSummary) -> None:
            load = partial(_in_full, host.installation.book, request, brief)
            host.open(Page(f"Preview › {request.first} › {brief.policy_id}", load))

        return [
            about(result, "l", "launch", "Launch exactly this", launch, "the preview is not complete", writes=True)
            .unless(result and not result.launchable, "the date is in the future")
            .unless(result and not result.done, "nothing would be done"),
            about(brief, "enter", "letter", "Read the event's letter, journal and steps", read, "there is no policy"),
            self._filter.action(),
            Action(
                "f",
                "all" if self._notable_only else "notable",
                "Show all, or only notices, lapses, maturities and failures",
                self._toggle,
            ),
            action_for(host, replace(run, dry_run=True, out=Path(f"preview-{run.date}"))),
        ]

    def _progressed(self, progress: Progress) -> None:
        if self.is_attached:
            self._summary.show(
                joined(bar(progress.done / progress.total, 20), f"{progress.done:,} of {progress.total:,}", between=" ")
            )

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
            state("done", f"{result.done:,} to commit"),
            between="  ",
        )
        self._summary.show(
            lines(
                [
                    first,
                    *([joined(*counts, between="  ")] if counts else []),
                    *(plain(note, WARN) for note in result.notes),
                ]
            )
        )
        self._money.show(lines(details.accounts(result.accounts) or [plain("Nothing would be posted.", MUTED)]))
        self._panel.retitle(f"Preview › {self._request.first}", labelled("digest", result.digest))
        self._narrow()

    def _toggle(self) -> None:
        self._notable_only = not self._notable_only
        self._narrow()

    def _narrow(self) -> None:
        briefs, notable_only, words = self._briefs, self._notable_only, folded(self._filter.value).split()
        kept: list[list[OutcomeSummary]] = []

        def source(seek: Seek) -> list[OutcomeSummary]:
            if not kept:
                matching = (
                    each
                    for each in briefs
                    if all(word in folded(f"{each.policy_id} {each.holder_name}") for word in words)
                )
                kept.append([each for each in matching if not notable_only or _is_notable(each)])
            return page_of(kept[0], _key, seek)

        self._rows.restart(source)


def _in_full(book: Book, request: RunRequest, brief: OutcomeSummary) -> Content:
    outcomes: list[Outcome] = []
    preview(book, RunRequest(request.first, request.last, (brief.policy_id,)), readers=[outcomes.extend])
    for outcome in outcomes:
        if _key(outcome.brief()) == _key(brief):
            return details.event(view_of(book, outcome), letter_first=True)
    return plain("It is no longer due.", MUTED)
