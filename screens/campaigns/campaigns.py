"""Campaigns: all of them, each on both clocks."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Container

from engine.campaigns.commands.planning import CreateCampaign
from engine.campaigns.job import CampaignJob
from engine.campaigns.queries import lookup
from engine.campaigns.queries.lookup import CampaignDetail, CampaignSummary
from engine.parameters import BLANK
from screens.actions import Action, about
from screens.campaigns.campaign import CampaignView, Pace, campaign_actions, countdown, facts
from screens.campaigns.suppressions import SuppressionsView
from screens.commands import action_for
from screens.forms import export_action, in_view, pause_action
from screens.literal import MUTED, columns, heading, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Text, View


class CampaignsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._filter, self._facts = Filter("name", self._narrow), Text()
        self._rows = Rows[CampaignSummary](
            [
                Column("campaign", lambda row: row.name, stretch=True),
                Column("state", lambda row: state(row.state)),
                Column("next, local", lambda row: row.send_at_local and f"{row.send_at_local:%m-%d %H:%M}"),
                Column("", lambda row: plain(row.zone.rpartition("/")[2], MUTED), 12),
                Column("UTC", lambda row: row.send_at_utc and f"{row.send_at_utc:%H:%M}"),
                Column("due", countdown),
                Column("schedule", lambda row: row.schedule, from_width=120),
            ],
            lambda row: row.id,
            "There is no campaign yet. c creates one.",
        )
        self._detail = Panel("", self._facts, classes="fitted")
        self._detail.display = False
        self._described: int | None = None
        self._pace = Pace()

    def compose(self) -> ComposeResult:
        with Container(classes="beside"):
            yield Panel("Campaigns", self._filter, self._rows)
            yield self._detail

    def on_mount(self) -> None:
        if self.host.installation.config.mail:
            self._narrow("")
        else:
            self._rows.empty = "Campaigns are off. Add a [mail] section to the config, then press L."
            self._rows.show([])

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)
        self._describe(routine=routine)

    def on_rows_moved(self) -> None:
        if self._described != (self._rows.current and self._rows.current.id):
            self._describe(routine=False)

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        if not host.installation.config.mail:
            return []
        return [
            about(
                row,
                "enter",
                "open",
                "Open the campaign",
                lambda row: host.open(CampaignView(row.name)),
                "there is none",
            ),
            action_for(
                host,
                CreateCampaign(name=BLANK, subject=BLANK, body=BLANK, zone=host.installation.config.business.zone),
            ),
            Action("S", "suppressions", "Who is barred, and why", lambda: host.open(SuppressionsView())),
            *(campaign_actions(host, row) if row else []),
            self._filter.action(),
            export_action(host, "deliveries", in_view=in_view(self._rows, self._filter.value, campaign="name")),
            pause_action(host, CampaignJob.name),
        ]

    def _describe(self, *, routine: bool) -> None:
        row = self._rows.current
        self._described, self._detail.display = row.id if row else None, row is not None
        if row:
            self.load(
                partial(lookup.campaign_detail, self.host.installation.mail, row.name), self._arrived, routine=routine
            )

    def _arrived(self, found: CampaignDetail) -> None:
        self._detail.retitle(found.campaign.name)
        is_beside = self.screen.has_class("wide")
        past = [(each.occurrence[:16], each.zone, state(each.state), each.recipients) for each in found.occurrences]
        more = ["", heading("Occurrences"), *columns(past)] if is_beside and past else []
        self._facts.show(lines([facts(found, 14 if is_beside else 30, self._pace), *more]))

    def _narrow(self, text: str) -> None:
        self._rows.restart(lookup.listed(self.host.installation.mail, text.strip()))
