"""Policies: who is behind, at which stage, and what happens next."""

import time
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.commands.loads import LoadPayments
from engine.anniversary.commands.policies import RecordService
from engine.anniversary.commands.runs import Run
from engine.anniversary.policies.arrears_list import Behind, Stage, count_by_stage, list_arrears
from engine.clock.zones import zone
from engine.parameters import BLANK
from engine.store.paging import named_in
from engine.text import folded
from screens.actions import Action, about
from screens.anniversary.details import kind_name
from screens.anniversary.policy import PolicyView, in_brief
from screens.commands import action_for, form_for
from screens.literal import MUTED, joined, plain, state
from screens.widgets.fetcher import Fetcher
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Side, Text, View

_REFRESH_SECONDS = 30
_NAMES = {
    Stage.OWED: "owed",
    Stage.AWAITING_PAYMENTS: "awaiting feed",
    Stage.NOTICE_UNSERVED: "unserved",
    Stage.NOTICE_SERVED: "served",
    Stage.PAST_GRACE: "past grace",
    Stage.GRACE: "in grace",
}


@dataclass(frozen=True, slots=True)
class _Listing:
    """All who were behind at one instant, each with the text that a filter searches."""

    made_at: datetime
    counts: dict[Stage, int]
    searchable: list[tuple[Behind, str]]

    @classmethod
    def read(cls, book: Book) -> "_Listing":
        made_at, found = book.db.now(), list_arrears(book)
        texts = (folded(f"{each.policy_id} {each.holder_name or ''} {each.product}") for each in found)
        return cls(made_at, count_by_stage(found), list(zip(found, texts, strict=True)))

    def matching(self, stage: Stage | None, typed: str) -> list[Behind]:
        plain_words, named = named_in(typed, ("product", "jurisdiction", "stage"))
        words = folded(plain_words).split()
        return [
            each
            for each, text in self.searchable
            if stage in (None, each.stage)
            and all(word in text for word in words)
            and all(folded(getattr(each, name)).startswith(folded(value)) for name, value in named)
        ]


def _next(row: Behind) -> str:
    if row.next_on is None:
        return f"serve notice of {row.notice_on:%m-%d}"
    return f"{row.next_on} {kind_name(row.next)}"


class ArrearsView(View):
    """The list is slow to make, so it is read only on entering, after an action and twice a minute."""

    def __init__(self, stage: Stage | None = None) -> None:
        super().__init__()
        self._stage = stage
        self._listing: _Listing | None = None
        self._asked_at = 0.0
        self._owed: list[Behind] = []
        self._counts = Text(classes="summary")
        self._filter = Filter("id or holder, or product:, jurisdiction:", lambda _: self._narrow(fallback=0))
        self._rows = Rows[Behind](
            [
                Column("policy", lambda row: row.policy_id, 20),
                Column("holder", lambda row: row.holder_name, stretch=True),
                Column("product", lambda row: row.product, 12, from_width=100),
                Column("paid to", lambda row: row.paid_to),
                Column("stage", lambda row: state(row.stage, _NAMES[row.stage])),
                Column("notice", lambda row: row.notice_on, from_width=120),
                Column("served", lambda row: row.served_on, from_width=120),
                Column("next", _next),
            ],
            lambda row: row.policy_id,
            "",
        )
        self._panel = Panel("Policies › Arrears", self._filter, self._rows)
        self._side = Side("The policy")
        self._matches = Fetcher(self)

    def compose(self) -> ComposeResult:
        yield self._counts
        with Horizontal():
            yield self._panel
            yield self._side

    def on_rows_moved(self) -> None:
        row = self._rows.current
        self._side.describe(partial(in_brief, self.host.installation.book, row.policy_id) if row else None)

    def reload(self, *, routine: bool = False) -> None:
        if not routine or time.monotonic() - self._asked_at >= _REFRESH_SECONDS:
            self._asked_at = time.monotonic()
            self.load(partial(_Listing.read, self.host.installation.book), self._arrived, routine=routine)

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        owed = [row] if row and row.stage is Stage.OWED else None
        service = action_for(host, RecordService(policy_id=row.policy_id if row else "", on=BLANK))

        def run(rows: list[Behind]) -> None:
            days: list[date] = [each.next_on for each in rows if each.next_on]
            host.ask(form_for(host, Run.between(min(days), max(days), tuple(each.policy_id for each in rows))))

        def read(row: Behind) -> None:
            host.open(PolicyView(row.policy_id))

        return [
            about(row, "enter", "open", "Open the policy", read, "there is none"),
            Action("f", "stage", "Show each stage in turn, then all", self._next_stage),
            self._filter.action(),
            service.unless(not (row and row.notice_on), "no notice stands"),
            about(owed, "r", "run", "Run what it is owed", run, row.outlook if row else "there is none", writes=True),
            action_for(host, LoadPayments(file=BLANK, through=BLANK)),
            about(
                self._owed or None,
                "R",
                "run all",
                "Run all that is owed in this list",
                run,
                "none is owed",
                writes=True,
            ),
            action_for(host, RecordService(file=BLANK)),
        ]

    def _next_stage(self) -> None:
        counts = self._listing.counts if self._listing else {}
        stages = [None, *(each for each in Stage if each in counts or each is self._stage)]
        self._stage = stages[(stages.index(self._stage) + 1) % len(stages)]
        self._narrow(fallback=0)

    def _arrived(self, listing: _Listing) -> None:
        self._listing = listing
        self._narrow(fallback=None)

    def _narrow(self, fallback: int | None) -> None:
        """Filters the list. If the cursor's policy is no longer in it, the cursor goes to `fallback`, or stays put."""
        if self._listing:
            matching = partial(self._listing.matching, self._stage, self._filter.value)
            self._matches.fetch(matching, partial(self._show, self._listing, fallback))

    def _show(self, listing: _Listing, fallback: int | None, rows: list[Behind]) -> None:
        def count(stage: Stage) -> Content:
            shown = state(stage, f"{listing.counts[stage]:,} {_NAMES[stage]}")
            return shown.stylize("bold reverse") if stage is self._stage else shown

        self._owed = [each for each in rows if each.stage is Stage.OWED]
        self._rows.empty = (
            "Nothing matches. f changes the stage, and Esc clears the filter."
            if listing.counts
            else "✓ Nobody is behind."
        )
        self._rows.show(rows, fallback)
        self._counts.show(joined(*map(count, listing.counts), between="  "))
        made_at = listing.made_at.astimezone(zone(self.host.installation.config.business.zone))
        self._panel.retitle(
            "Policies › Arrears" + (f" › {_NAMES[self._stage]}" if self._stage else ""),
            plain(f"{len(rows):,} of {len(listing.searchable):,}, as of {made_at:%H:%M:%S}", MUTED),
        )
        self.host.redraw_frame()
