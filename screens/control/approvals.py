"""Approvals: the requests that wait for a second person, and what each would do."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.oversight.approvals import requests
from engine.oversight.approvals.commands import Approve, DisableApprovals, EnableApprovals, Reject, Withdraw
from engine.oversight.approvals.requests import Request, RequestState
from engine.parameters import BLANK
from screens.actions import Action, about
from screens.commands import action_for
from screens.forms import export_action
from screens.host import Host
from screens.literal import MUTED, both_clocks, heading, joined, labelled, lines, plain, state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Scroller, Side, Text, View

_STATES = {RequestState.PENDING: "waiting"}


def request_actions(host: Host, request: Request) -> list[Action]:
    closed = f"it is {request.state}"
    return [
        action_for(host, Approve(id=request.id)).unless(not request.is_open, closed),
        action_for(host, Reject(id=request.id)).unless(not request.is_open, closed),
        action_for(host, Withdraw(id=request.id)).unless(request.state is not RequestState.PENDING, closed),
    ]


def _state(request: Request) -> Content:
    return state(_STATES.get(request.state, request.state), request.state)


def _in_full(request: Request, home: str) -> Content:
    is_pending = request.state is RequestState.PENDING
    facts = [
        joined(_state(request), plain(request.command, "bold"), between="  "),
        labelled("asked  ", f"{both_clocks(request.asked_at, home)} by {request.asker}: {request.reason}"),
        labelled("expires", both_clocks(request.expires_at, home) if is_pending else None),
    ]
    if request.decided_at:
        decision = f"{both_clocks(request.decided_at, home)} by {request.decided_by}: {request.decision_reason}"
        facts.append(labelled("decided", decision))
    outcome = ["", heading("Outcome"), *request.outcome.split("\n")] if request.outcome else []
    title = heading("What it would do" if is_pending else "What was shown")
    return lines([*(each for each in facts if each.plain), "", title, *request.effect, *outcome])


class ApprovalsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._policy, self._side = Text(classes="summary"), Side("The request")
        self._rows = Rows[Request](
            [
                Column("id", lambda row: str(row.id), right=True),
                Column("state", _state),
                Column("asked, UTC", lambda row: f"{row.asked_at:%m-%d %H:%M}"),
                Column("by", lambda row: row.asker, 12),
                Column("decided by", lambda row: row.decided_by, 12, from_width=100),
                Column("command", lambda row: row.command.removeprefix("vade "), stretch=True),
                Column("why", lambda row: row.reason, from_width=140),
            ],
            lambda row: row.id,
            "Nobody has asked for an approval.",
        )

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Panel("Approvals", self._rows)
            yield self._side
        yield self._policy

    def on_rows_moved(self) -> None:
        row, home = self._rows.current, self.host.installation.config.business.zone
        self._side.describe(partial(_in_full, row, home) if row else None)

    def on_mount(self) -> None:
        self._rows.restart(requests.listed(self.host.installation.db))

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)
        if status := self.host.status:
            self._policy.show(plain(f"{status.approvals or 'Approvals are off, so one person acts alone'}.", MUTED))

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        policy = host.status and host.status.approvals
        change = EnableApprovals(approver=BLANK)
        if policy:
            covered = tuple(action.value for action in policy.actions)
            change = EnableApprovals(approver=policy.approvers, for_=covered, expire_hours=policy.expire_hours)
        return [
            about(row, "enter", "open", "Read it", lambda row: host.open(RequestView(row.id)), "there is none"),
            *(request_actions(host, row) if row else ()),
            action_for(host, change),
            action_for(host, DisableApprovals()).unless(not policy, "they are off"),
            export_action(host, "approvals"),
        ]


class RequestView(View):
    def __init__(self, number: int) -> None:
        super().__init__()
        self._number, self._text = number, Text(plain("Loading…"))
        self._request: Request | None = None

    def compose(self) -> ComposeResult:
        yield Panel(f"Approvals › Request {self._number}", Scroller(self._text))

    def reload(self, *, routine: bool = False) -> None:
        db = self.host.installation.db
        self.load(lambda: requests.details(db, self._number)[0], self._arrived, routine=routine)

    def actions(self) -> list[Action]:
        return request_actions(self.host, self._request) if self._request else []

    def _arrived(self, request: Request) -> None:
        self._request = request
        self._text.show(_in_full(request, self.host.installation.config.business.zone))
        self.host.redraw_frame()
