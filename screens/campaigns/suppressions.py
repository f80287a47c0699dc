"""Campaigns: who is barred, why and since when."""

from datetime import datetime
from functools import partial

from textual.app import ComposeResult

from engine.campaigns.commands.consent import LoadConsent, ReadFeedback, Suppress, Unsuppress
from engine.campaigns.consent.bars import Word
from engine.campaigns.queries import suppressions
from engine.campaigns.queries.suppressions import Suppression
from engine.campaigns.tables import SuppressionReason
from engine.clock.zones import zone
from engine.parameters import BLANK
from screens.actions import Action
from screens.commands import action_for
from screens.forms import export_action, in_view
from screens.literal import MUTED, joined, lines, plain
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Text, View

_WORDS_SHOWN = 3
_MEANINGS = {
    SuppressionReason.UNSUBSCRIBED: "The reader refused. Only a later consent lifts that.",
    SuppressionReason.OPERATOR: "An operator barred it.",
    SuppressionReason.BOUNCED: "A report said that it does not exist. It gets no letters either.",
    SuppressionReason.REFUSED: "The relay said that it does not exist. It gets no letters either.",
}


class SuppressionsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._filter, self._facts = Filter("address or reason", self._narrow), Text()
        self._rows = Rows[Suppression](
            [
                Column("email", lambda row: row.address, 34, order="address"),
                Column("reason", lambda row: row.reason.value, order="bar"),
                Column("since", lambda row: self._local(row.since, "%Y-%m-%d"), order="since"),
                Column("detail", lambda row: plain(row.detail, MUTED), stretch=True, order="detail"),
            ],
            lambda row: (row.address, row.reason.value),
            "",
        )
        self._detail = Panel("", self._facts, classes="fitted")
        self._detail.display = False
        self._described: Suppression | None = None

    def compose(self) -> ComposeResult:
        yield Panel("Campaigns › Suppressions", self._filter, self._rows)
        yield self._detail

    def on_mount(self) -> None:
        self._narrow("")

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)
        self._describe(routine=routine)

    def on_rows_moved(self) -> None:
        if self._described != self._rows.current:
            self._describe(routine=False)

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        lift = action_for(host, Unsuppress(emails=(row.address,) if row else BLANK))
        is_readers = row and row.reason is SuppressionReason.UNSUBSCRIBED
        return [
            self._filter.action(),
            lift.unless(not row, "there is none").unless(is_readers, "the reader refused; it takes a later consent"),
            action_for(host, Suppress(emails=BLANK)),
            action_for(host, LoadConsent(file=BLANK)),
            export_action(
                host, "suppressions", in_view=in_view(self._rows, self._filter.value, "reason", email="address")
            ),
            action_for(host, Suppress(file=BLANK)),
            action_for(host, ReadFeedback(paths=BLANK)),
        ]

    def _narrow(self, text: str) -> None:
        self._rows.empty = "No address matches." if text.strip() else "Nobody is suppressed."
        self._rows.restart(suppressions.listed(self.host.installation.mail, text.strip()))

    def _describe(self, *, routine: bool) -> None:
        row = self._described = self._rows.current
        self._detail.display = row is not None
        if row:
            history = partial(suppressions.history, self.host.installation.mail, row.address)
            self.load(history, partial(self._arrived, row), routine=routine)

    def _arrived(self, row: Suppression, history: list[Word]) -> None:
        said = (
            joined(
                plain(self._local(word.said_at, "%Y-%m-%d %H:%M" if word.has_time else "%Y-%m-%d      "), MUTED),
                "granted  " if word.granted else "withdrawn",
                plain(word.source, MUTED),
                between="  ",
            )
            for word in history[:_WORDS_SHOWN]
        )
        detail = [] if row.reason is SuppressionReason.UNSUBSCRIBED else [plain(row.detail, MUTED)]
        self._detail.retitle(row.address)
        self._facts.show(lines([_MEANINGS[row.reason], *detail, *said]))

    def _local(self, instant: datetime, form: str) -> str:
        return format(instant.astimezone(zone(self.host.installation.config.business.zone)), form)
