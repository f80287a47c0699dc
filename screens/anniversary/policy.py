"""Policies: one policy, where it stands, and all that has happened to it."""

from datetime import date
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.book import Book
from engine.anniversary.commands.policies import Dismiss, Endorse, MakePaidUp, RecordService, Reinstate, Terminate
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.event import RUN_KINDS, EventKind, EventState
from engine.anniversary.history import revisions
from engine.anniversary.policies.arrears_list import Stage
from engine.anniversary.policies.lookup import EventDetail, PolicyHistory, in_words, policy_history
from engine.anniversary.policy import PolicyStatus
from engine.parameters import BLANK
from screens.actions import Action, about
from screens.anniversary import details
from screens.anniversary.timeline import Moment, moments_of
from screens.commands import action_for, form_for
from screens.literal import MUTED, WARN, heading, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Page, Panel, Scroller, Text, View

_CONTRADICTIONS_SHOWN = 2
# A conversion on request is owed again once it is reversed, although the policy may not be in arrears.
_CONVERSION_UNDONE = EventKind.PAID_UP, EventState.REVERSED, PolicyStatus.IN_FORCE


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
        [
            labelled("of which added", f"{each.amount:,.2f}, valued from year {each.from_year}")
            for each in policy.increases
        ],
        [labelled(name, value) for name, value in policy.extra.items()],
        [labelled("state", in_words(found.state))],
    ]
    text = [line for row in rows if (line := joined(*row, between="  ")).plain]
    if following:
        text.append(
            labelled(
                "next",
                joined(plain(following.effective_date, "bold"), f", number {following.number}, by {following.rule}"),
            )
        )
    if found.arrears:
        text.append(labelled("in arrears", state(found.arrears.stage, found.arrears.outlook)))
    for each in found.contradictions[:_CONTRADICTIONS_SHOWN]:
        text.append(plain(f"! It {each.problem}{'; its events are held' if each.held else ''}.", WARN))
    if more := len(found.contradictions[_CONTRADICTIONS_SHOWN:]):
        text.append(plain(f"! And {more:,} more; c on Policies lists them.", WARN))
    return lines(text)


def in_brief(book: Book, policy_id: str) -> Content:
    """A policy's facts and the latest of its timeline, for the side of a list."""
    found = policy_history(book, policy_id)
    moments = [joined(plain(each.day, MUTED), each.what, each.how, between="  ") for each in moments_of(found)[:20]]
    return lines([facts(found), *(["", heading("Timeline"), *moments] if moments else [])])


def _owed(found: PolicyHistory, today: date) -> list[date]:
    """The dates of the policy's next anniversary and of its notice, lapse or conversion, if those can be run."""
    days = [found.next_anniversary.effective_date] if found.next_anniversary else []
    if found.arrears and found.arrears.stage is Stage.OWED and found.arrears.next_on:
        days.append(found.arrears.next_on)
    return sorted(day for day in days if day <= today)


def _to_compare(found: PolicyHistory, event: EventDetail | None) -> list[EventDetail] | None:
    """An earlier revision goes with the latest, and the latest with the one before it."""
    every = revisions.revisions_of(found, event) if event else []
    return ([event, every[-1]] if event != every[-1] else every[-2:]) if event and every[1:] else None


class PolicyView(View):
    def __init__(self, policy_id: str, day: date | None = None) -> None:
        super().__init__()
        self._policy_id, self._start_at = policy_id, day
        self._history: PolicyHistory | None = None
        self._facts, self._detail = Text(), Text()
        self._timeline = Rows[Moment](
            [
                Column("date", lambda moment: moment.day),
                Column("what", lambda moment: moment.what),
                Column("", lambda moment: moment.how, stretch=True),
            ],
            lambda moment: moment.key,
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
        self.effective_date = moment.day if moment and moment.event else None
        self._detail.show(moment.in_full() if moment else Content())

    def actions(self) -> list[Action]:
        host, found, moment, policy_id = self.host, self._history, self._timeline.current, self._policy_id
        if found is None or host.status is None:
            return []
        ids, status, arrears = (policy_id,), found.policy.status, found.arrears
        event = moment.event if moment and moment.event and moment.event.kind in RUN_KINDS else None
        owed = _owed(found, host.status.todays.calendar)
        if event and (event.kind, event.state, status) == _CONVERSION_UNDONE:
            owed = owed or [event.effective_date]
        waits = arrears.outlook if arrears and arrears.stage is Stage.AWAITING_PAYMENTS else None
        reinstate = Reinstate(policy_id=policy_id)

        def read(moment: Moment) -> None:
            host.open(Page(f"Policies › {policy_id} › {moment.what}", moment.in_full))

        def run(days: list[date]) -> None:
            host.ask(form_for(host, Run.between(days[0], days[-1], ids)))

        def reverse(done: EventDetail) -> None:
            host.ask(form_for(host, Reverse(date=done.effective_date, policy=ids)))

        def compare(pair: list[EventDetail]) -> None:
            compared = partial(revisions.compare, host.installation.book, policy_id, *pair)
            host.open(Page(f"Policies › {policy_id} › Revisions", lambda: details.comparison(compared())))

        actions = [
            about(moment, "enter", "open", "Its steps, journal and letter", read, "the timeline is empty"),
            about(owed or None, "r", "run", "Run what it is owed", run, waits or "nothing is owed", writes=True),
            about(
                event, "u", "reverse", "Reverse this event and any later", reverse, "no run did this", writes=True
            ).unless(event and event.state != EventState.DONE, "it is not done"),
            about(
                _to_compare(found, event),
                "c",
                "compare",
                "Compare it with another revision",
                compare,
                "it has no other revision",
            ),
            action_for(host, Endorse(policy_ids=ids, set=BLANK, effective=owed[0] if owed else None)),
            action_for(host, RecordService(policy_id=policy_id, on=BLANK)).unless(
                not (arrears and arrears.notice_on), "no notice stands"
            ),
            action_for(host, reinstate).unless(why_not := reinstate.why_not(status), why_not or ""),
            action_for(host, Dismiss(policy_ids=ids)).unless(not found.contradictions, "nothing contradicts it"),
            action_for(host, Terminate(policy_id=policy_id, date=BLANK, cause=BLANK)).unless(
                status is PolicyStatus.TERMINATED, "it is terminated already"
            ),
            action_for(host, MakePaidUp(policy_id=policy_id, date=BLANK)).unless(
                status is not PolicyStatus.IN_FORCE, "it is not in force"
            ),
        ]
        return sorted(actions, key=lambda action: bool(action.why_not))  # a narrow footer keeps those that work

    def _arrived(self, found: PolicyHistory) -> None:
        moments = moments_of(found)
        if wanted := next((each for each in moments if each.event and each.day == self._start_at), None):
            self._timeline.go_to(wanted.key)
        self._history, self._start_at = found, None
        self._facts.show(facts(found))
        self._timeline.show(moments)
        self.host.redraw_frame()
