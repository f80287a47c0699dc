"""Audit: who did what, when and why."""

from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine import jsontext
from engine.audit import AuditEntry, entries
from engine.clock.walltime import utc_text
from screens.actions import Action, about
from screens.control.keys import control_actions
from screens.forms import export_action, in_view
from screens.literal import labelled, lines
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Page, Panel, Side, View


def audit_rows() -> Rows[AuditEntry]:
    return Rows[AuditEntry](
        [
            Column("UTC", lambda entry: f"{entry.at:%Y-%m-%d %H:%M}", order="at"),
            Column("who", lambda entry: entry.actor.partition(" (")[0], 8, order="actor"),
            Column("approver", lambda entry: entry.approver, 12, from_width=120, order="approver"),
            Column("on", lambda entry: entry.host, 24, from_width=120, order="host"),
            Column("action", lambda entry: entry.action, 17, order="action"),
            Column("subject", lambda entry: entry.subject, 18, order="subject"),
            Column("why", lambda entry: entry.reason, stretch=True, order="reason"),
        ],
        lambda entry: entry.id,
        "Nothing is recorded here. Every change by an operator will be.",
    )


class AuditView(View):
    def __init__(self) -> None:
        super().__init__()
        self._filter = Filter("words, or who:, action:, approver:", self._narrow)
        self._rows, self._side = audit_rows(), Side("The entry")

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Panel("Audit", self._filter, self._rows)
            yield self._side

    def on_rows_moved(self) -> None:
        self._side.describe(partial(_in_full, self._rows.current) if self._rows.current else None)

    def on_mount(self) -> None:
        self._narrow("")

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def actions(self) -> list[Action]:
        host, entry = self.host, self._rows.current

        def read(entry: AuditEntry) -> None:
            host.open(Page(f"Audit › {entry.action}", partial(_in_full, entry)))

        return [
            about(entry, "enter", "open", "Read the entry in full", read, "there is no entry"),
            self._filter.action(),
            *control_actions(host),
            export_action(
                host, "audit", in_view=in_view(self._rows, self._filter.value, "at", "actor", "action", "subject")
            ),
        ]

    def _narrow(self, text: str) -> None:
        self._rows.restart(entries(self.host.installation.db, text))


def _in_full(entry: AuditEntry) -> Content:
    facts = {
        "when": utc_text(entry.at),
        "who": entry.actor,
        "approver": entry.approver,
        "login": entry.login and f"{entry.login} on {entry.host}",
        "action": entry.action,
        "subject": entry.subject,
        "why": entry.reason,
    }
    detail = jsontext.indented(jsontext.loads(entry.detail)).split("\n") if entry.detail != "{}" else []
    return lines([*(labelled(f"{name:<8}", value or "–") for name, value in facts.items()), "", *detail])
