"""Campaigns: one campaign's funnel, and each recipient's state."""

import time
from collections import defaultdict, deque
from functools import partial
from itertools import pairwise
from statistics import fmean
from typing import Any

from textual.app import ComposeResult
from textual.content import Content

from engine.campaigns.commands import controls
from engine.campaigns.commands.consent import Suppress
from engine.campaigns.commands.planning import SendSample, UpdateCampaign
from engine.campaigns.queries import lookup
from engine.campaigns.queries.lookup import CampaignDetail, CampaignSummary, Counts
from engine.campaigns.queries.recipients import RecipientView, recipients_of
from engine.campaigns.tables import MailingStage
from engine.command import Command
from engine.parameters import BLANK
from engine.text import duration
from screens.actions import Action, about
from screens.charts import sparkline
from screens.commands import action_for, form_for
from screens.host import Host
from screens.literal import BAD, GOOD, MUTED, bar, fitted, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Text, View

_SECONDS_DRAWN = 70


def countdown(campaign: CampaignSummary) -> str:
    if campaign.held_seconds:
        return f"{duration(campaign.held_seconds)} late"
    seconds = campaign.seconds_until_due
    return "" if seconds is None else f"in {duration(seconds)}" if seconds >= 0 else f"{duration(-seconds)} ago"


def funnel(counts: Counts, width: int) -> list[Content]:
    stages = {
        "scheduled": counts.scheduled,
        "started": counts.started,
        "accepted": counts.accepted,
        "delivered": counts.delivered,
    }
    drawn = [
        joined(fitted(plain(name, MUTED), 10), plain("not reported", MUTED))
        if count is None
        else joined(
            fitted(plain(name, MUTED), 10),
            bar(count / (counts.scheduled or 1), width),
            fitted(plain(count), 9, right=True),
        )
        for name, count in stages.items()
    ]
    others = {
        "bounced": counts.bounced,
        "failed": counts.failed,
        "unknown": counts.unknown,
        "suppressed": counts.suppressed,
    }
    beside = [state(name, f"{count:,} {name}") for name, count in others.items() if count]
    return [joined(line, other, between="   ") for line, other in zip(drawn, [*beside, *[""] * 4], strict=False)]


class Pace:
    """How many messages a campaign has started in each second that it has been watched."""

    def __init__(self) -> None:
        self._seen: dict[int, deque[tuple[float, int]]] = defaultdict(lambda: deque(maxlen=_SECONDS_DRAWN + 1))

    def drawn(self, found: CampaignDetail, width: int) -> list[Content]:
        seen, counts = self._seen[found.campaign.id], found.counts
        if found.campaign.state is not MailingStage.SENDING:
            seen.clear()
            return []
        if not seen or time.monotonic() - seen[-1][0] > 0.5:
            seen.append((time.monotonic(), counts.started))
        rates = [max(after - before, 0) / (later - earlier) for (earlier, before), (later, after) in pairwise(seen)]
        rate, left = fmean(rates[-10:] or [0]), counts.scheduled - counts.started - counts.suppressed
        figures = f"{rate:,.0f}/s" + (f"  ETA {duration(left / rate)}" if rate and left > 0 else "")
        return [joined(fitted(plain("pace", MUTED), 10), fitted(sparkline(rates[-width:]), width), f"  {figures}")]


def facts(found: CampaignDetail, width: int, pace: Pace) -> Content:
    campaign = found.campaign
    when: list[object] = []
    if campaign.send_at_local and campaign.send_at_utc:
        when = [
            f"{campaign.send_at_local:%Y-%m-%d %H:%M} {campaign.zone}",
            f"{campaign.send_at_utc:%m-%d %H:%M} UTC",
            plain("" if campaign.held_seconds else countdown(campaign), MUTED),
        ]
        when = (
            [plain("next", MUTED), *when]
            if campaign.state not in (MailingStage.FINISHED, MailingStage.CANCELLED)
            and (campaign.seconds_until_due or 0) > 0
            else when
        )
    aligned = plain(
        f"{'✓' if found.alignment.aligned else '✗'} {found.alignment.explanation}",
        GOOD if found.alignment.aligned else BAD,
    )
    first = joined(
        state(campaign.state),
        countdown(campaign) if campaign.held_seconds else "",
        labelled("subject", campaign.subject),
        between="  ",
    )
    particulars = joined(
        labelled("book", campaign.from_book),
        labelled("from", campaign.sender),
        labelled("reply to", campaign.reply_to),
        labelled("files", ", ".join(found.enclosures)),
        between="  ",
    )
    refusing = plain(campaign.refusing and f"✗ The relay refuses it: {campaign.refusing}", BAD)
    shown = [first, joined(*when, between="  "), *(each for each in (refusing, particulars) if each.plain)]
    return lines([*shown, aligned, *funnel(found.counts, width), *pace.drawn(found, width)])


def campaign_actions(host: Host, campaign: CampaignSummary) -> list[Action]:
    """The keys for one campaign, dimmed where its state rules them out."""

    def key(command: Command[Any], why_not: str | None = None) -> Action:
        return action_for(host, command).unless(why_not, why_not or "")

    name, stage, any_held = campaign.name, campaign.state, campaign.held_seconds is not None
    pause = controls.ResumeCampaign(name=name) if stage is MailingStage.PAUSED else controls.PauseCampaign(name=name)
    release, update = controls.ReleaseCampaign(name=name), UpdateCampaign(name=name)
    cancel, drop = controls.CancelCampaign(name=name), controls.CancelCampaign(name=name, held=True)
    accept = controls.AcceptRefusals(name=name)
    return [
        *([] if accept.why_not(in_outage=bool(campaign.refusing)) else [key(accept)]),
        key(release, release.why_not(any_held=any_held)),
        key(pause, pause.why_not(stage)),
        key(controls.RetryCampaign(name=name)),
        key(cancel, cancel.why_not(stage, any_held=any_held)),
        key(update, update.why_not(stage)),
        key(SendSample(name=name, to=BLANK)),
        key(drop, drop.why_not(stage, any_held=any_held)),
        key(controls.RetryCampaign(name=name, unknown=True)),
    ]


class CampaignView(View):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._campaign, self._back, self._troubled_only = name, 0, False
        self._found: CampaignDetail | None = None
        self._facts, self._filter = Text(), Filter("address, or state:bounced", lambda _: self._narrow())
        self._pace = Pace()
        self._rows = Rows[RecipientView](
            [
                Column("email", lambda row: row.email, 34, order="address"),
                Column("state", lambda row: state(row.state), order="state"),
                Column("UTC", lambda row: row.changed_at and f"{row.changed_at:%H:%M:%S}", order="changed_at"),
                Column("reply", lambda row: plain(row.reply, MUTED), stretch=True, order="reply"),
            ],
            lambda row: row.item,
            "Nobody here. Deliveries that have been archived are in vade export deliveries.",
        )
        self._panel = Panel("Recipients", self._filter, self._rows)

    def compose(self) -> ComposeResult:
        yield Panel(f"Campaigns › {self._campaign}", self._facts, classes="fitted")
        yield self._panel

    def reload(self, *, routine: bool = False) -> None:
        self.load(
            partial(lookup.campaign_detail, self.host.installation.mail, self._campaign), self._arrived, routine=routine
        )
        self._rows.reload(routine=routine)

    def actions(self) -> list[Action]:
        host, found = self.host, self._found
        if found is None:
            return []
        own = campaign_actions(host, found.campaign)
        return [
            *own[:3],
            self._filter.action(),
            Action(
                "f",
                "all" if self._troubled_only else "failures",
                "Show all, or only the failed, bounced and unknown",
                self._toggle,
            ),
            *own[3:],
            about(
                self._rows.current,
                "s",
                "suppress",
                "Suppress this address",
                lambda row: host.ask(form_for(host, Suppress(emails=(row.email,)))),
                "there is none",
                writes=True,
            ),
            Action("[", "go earlier", "The occurrence before", partial(self._step, 1)).unless(
                self._back + 1 >= len(found.occurrences), "there is none"
            ),
            Action("]", "go later", "The occurrence after", partial(self._step, -1)).unless(
                not self._back, "there is none"
            ),
        ]

    def _arrived(self, found: CampaignDetail) -> None:
        before, self._found = self._found, found
        self._facts.show(facts(found, 30 if self.app.size.width < 120 else 70, self._pace))
        if before is None or before.occurrences != found.occurrences:
            self._narrow(afresh=before is None)
        self.host.redraw_frame()

    def _step(self, by: int) -> None:
        self._back += by
        self._narrow()

    def _toggle(self) -> None:
        self._troubled_only = not self._troubled_only
        self._narrow()

    def _narrow(self, *, afresh: bool = True) -> None:
        if found := self._found:
            mailing = found.occurrences[min(self._back, len(found.occurrences) - 1)] if found.occurrences else None
            self._panel.retitle(
                f"Recipients of {mailing.occurrence[:16]} {mailing.zone}" if mailing else "Recipients",
                state(mailing.state) if mailing else None,
            )
            source = recipients_of(
                self.host.installation.mail,
                found.campaign.id,
                mailing,
                self._filter.value.strip(),
                troubled_only=self._troubled_only,
            )
            self._rows.restart(source, keep_place=not afresh)
