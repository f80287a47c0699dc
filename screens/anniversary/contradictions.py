"""Policies: what the inputs have said against the book, and the key that settles each."""

from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.content import Content

from engine.anniversary.commands.policies import Dismiss
from engine.anniversary.commands.tables import DismissCorrections
from engine.anniversary.policies.attention import OpenContradiction, list_contradictions
from engine.anniversary.policies.contradictions import ContradictionKind
from screens.actions import Action, about
from screens.anniversary.policy import PolicyView, in_brief
from screens.commands import action_for
from screens.literal import KEY, MUTED, joined, lines, plain, state
from screens.looks import look_of
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Panel, Side, Text, View


def _remedy_hint(row: OpenContradiction) -> Content:
    look = look_of(row.remedy.command)
    return joined(plain(look.key, KEY), look.label, between=" ")


def _sentence(row: OpenContradiction) -> str:
    return f"{row.policy_id} {row.problem}{'; its events are held' if row.held else ''}."


class ContradictionsView(View):
    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows[OpenContradiction](
            [
                Column("policy", lambda row: row.policy_id, 20),
                Column("events", lambda row: state("held") if row.held else ""),
                Column("as of", lambda row: row.as_of, from_width=120),
                Column("problem", lambda row: row.problem, stretch=True),
                Column("remedy", _remedy_hint),
            ],
            lambda row: (row.policy_id, row.kind, row.subject),
            "✓ Nothing contradicts the book.",
        )
        self._detail = Text(id="detail")
        self._panel = Panel("Policies › Contradictions", self._rows, self._detail)
        self._side = Side("The policy")
        self._rows.shows_cut_cells = False  # the detail has them

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield self._panel
            yield self._side

    def reload(self, *, routine: bool = False) -> None:
        self.load(partial(list_contradictions, self.host.installation.book), self._arrived, routine=routine)

    def on_rows_moved(self) -> None:
        row = self._rows.current
        self._side.describe(partial(in_brief, self.host.installation.book, row.policy_id) if row else None)
        self._detail.display = row is not None
        self._detail.show(lines([_sentence(row), plain(f"→ {row.remedy}", MUTED)]) if row else Content())

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current

        def read(row: OpenContradiction) -> None:
            host.open(PolicyView(row.policy_id))

        actions = [about(row, "enter", "open", "Open the policy", read, "there is none")]
        if row:
            remedy, dismiss = row.remedy.command, Dismiss(policy_ids=(row.policy_id,))
            commands = [dismiss] if remedy == dismiss else [remedy, dismiss]
            actions += [action_for(host, command, note=_sentence(row)) for command in commands]
        if row and row.kind == ContradictionKind.TABLE_VALUE:
            dismiss_all = action_for(host, DismissCorrections(name=row.source, date=row.as_of), key="A")
            actions.append(replace(dismiss_all, label="dismiss all"))
        return actions

    def _arrived(self, rows: list[OpenContradiction]) -> None:
        self._rows.show(rows)
        self._panel.retitle("Policies › Contradictions" + (f" ({len(rows):,})" if rows else ""))
