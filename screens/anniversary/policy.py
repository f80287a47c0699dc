"""Policies: one policy, its timeline, and why its date is what it is."""

from collections.abc import Hashable
from datetime import date
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.commands.policies import Endorse, Reinstate, Terminate
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.event import EventState
from engine.anniversary.policies.lookup import Entry, EventDetail, PolicyHistory, in_words, policy_history
from engine.anniversary.policy import PolicyStatus
from engine.parameters import BLANK
from screens.actions import Action, about
from screens.anniversary import details
from screens.commands import action_for, form_for
from screens.literal import MUTED, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Page, Panel, Scroller, Text, View

Moment = EventDetail | Entry


def facts(found: PolicyHistory) -> Content:
    policy, following = found.policy, found.next_anniversary
    term = policy.term_years and f"{policy.term_years} years"
    rows = [
        (
            plain(policy.holder_name, "bold"),
            state(policy.status),
            f"{policy.product} in {policy.jurisdiction}",
            plain(policy.email, MUTED),
        ),
        (
            labelled("issued", policy.issue_date),
            labelled("at age", policy.issue_age),
            labelled("term", term),
            labelled("paid to", policy.paid_to),
        ),
        (
            labelled("sum", policy.sum_assured),
            labelled("bonus", policy.bonus),
            labelled("reserve", policy.reserve),
            plain(policy.currency, MUTED),
        ),
        [labelled(name, value) for name, value in policy.extra.items()],
    ]
    text = [line for row in rows if (line := joined(*row, between="  ")).plain]
    if following:
        text.append(
            labelled(
                "next",
                joined(plain(following.effective_date, "bold"), f", number {following.number}, by {following.rule}"),
            )
        )
    return lines(text)


def _key(moment: Moment) -> Hashable:
    if isinstance(moment, EventDetail):
        return moment.contract, moment.number, moment.revision
    return moment.effective_date, moment.kind, str(moment.detail)


def _what(moment: Moment) -> str:
    if isinstance(moment, Entry):
        return moment.kind
    return f"anniversary {moment.number}" + (f" r{moment.revision}" if moment.revision > 1 else "")


def _how(moment: Moment) -> Content:
    if isinstance(moment, Entry):
        return plain(in_words(moment.detail))
    return joined(state(moment.state), moment.note, plain(moment.why, MUTED), between="  ")


def _in_full(moment: Moment) -> Content:
    return (
        details.anniversary(moment)
        if isinstance(moment, EventDetail)
        else joined(_what(moment), _how(moment), between=": ")
    )


class PolicyView(View):
    def __init__(self, policy_id: str, day: date | None = None) -> None:
        super().__init__()
        self._policy_id, self._start_at = policy_id, day
        self._history: PolicyHistory | None = None
        self._facts, self._detail = Text(), Text()
        self._timeline = Rows[Moment](
            [
                Column("date", lambda moment: moment.effective_date),
                Column("what", _what),
                Column("", _how, stretch=True),
            ],
            _key,
            "Nothing has happened to it since it was taken over.",
        )
        self._side = Panel("Steps, journal and letter", Scroller(self._detail, can_focus=False), classes="side")

    def compose(self) -> ComposeResult:
        with Horizontal():
            with Panel("", classes="plain"):
                yield Panel(f"Policies › {self._policy_id}", self._facts, classes="fitted")
                yield Panel("Timeline", self._timeline)
            yield self._side

    def reload(self, *, routine: bool = False) -> None:
        self.load(partial(policy_history, self.host.installation.book, self._policy_id), self._arrived, routine=routine)

    def on_rows_moved(self) -> None:
        moment = self._timeline.current
        self.effective_date = moment.effective_date if isinstance(moment, EventDetail) else None
        self._detail.show(_in_full(moment) if moment else Content())

    def actions(self) -> list[Action]:
        host, found, moment, ids = self.host, self._history, self._timeline.current, (self._policy_id,)
        if found is None or host.status is None:
            return []
        following, status = found.next_anniversary, found.policy.status
        owed = (
            following.effective_date if following and following.effective_date <= host.status.todays.calendar else None
        )
        done = moment if isinstance(moment, EventDetail) and moment.state == EventState.DONE else None

        def read(moment: Moment) -> None:
            host.open(Page(f"Policies › {self._policy_id} › {_what(moment)}", partial(_in_full, moment)))

        def run(day: date) -> None:
            host.ask(form_for(host, Run(date=day, policy=ids)))

        def reverse(done: EventDetail) -> None:
            host.ask(form_for(host, Reverse(date=done.effective_date, policy=ids)))

        return [
            about(moment, "enter", "open", "Its steps, journal and letter", read, "the timeline is empty"),
            about(owed, "r", "run", "Run the anniversary that it is owed", run, "none is owed", writes=True),
            about(
                done, "u", "reverse", "Reverse this anniversary and any later", reverse, "it is not done", writes=True
            ),
            action_for(host, Endorse(policy_ids=ids, set=BLANK, effective=owed)),
            action_for(host, Reinstate(policy_id=self._policy_id)).unless(
                status not in (PolicyStatus.LAPSED, PolicyStatus.PAID_UP), "it has not lapsed"
            ),
            action_for(host, Terminate(policy_id=self._policy_id, date=BLANK, cause=BLANK)).unless(
                status is PolicyStatus.TERMINATED, "it is terminated already"
            ),
        ]

    def _arrived(self, found: PolicyHistory) -> None:
        moments: list[Moment] = [*found.events, *found.anniversaries]
        moments = sorted(moments, key=lambda moment: moment.effective_date)[::-1]
        if wanted := next((each for each in moments if each.effective_date == self._start_at), None):
            self._timeline.go_to(_key(wanted))
        self._history, self._start_at = found, None
        self._facts.show(facts(found))
        self._timeline.show(moments)
        self.host.redraw_frame()
