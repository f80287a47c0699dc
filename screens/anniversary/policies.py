"""Policies: the book, searchable by id or holder."""

from dataclasses import replace
from functools import partial

from textual.app import ComposeResult
from textual.containers import Horizontal

from engine.anniversary.commands.loads import ImportPolicies, LoadPayments, LoadReceipts
from engine.anniversary.policies.search import PolicySearch, PolicySummary
from engine.parameters import BLANK
from screens.actions import Action, about
from screens.anniversary.arrears import ArrearsView
from screens.anniversary.contradictions import ContradictionsView
from screens.anniversary.importing import import_action
from screens.anniversary.policy import PolicyView, in_brief
from screens.anniversary.tables import TablesView
from screens.commands import action_for
from screens.forms import export_action, in_view
from screens.literal import state
from screens.widgets.rows import Column, Rows
from screens.widgets.view import Filter, Panel, Side, View


class PoliciesView(View):
    def __init__(self) -> None:
        super().__init__()
        self._filter = Filter("the start of an id or a name, or status:lapsed, product:", self._narrow)
        self._rows = Rows[PolicySummary](
            [
                Column("policy", lambda row: row.policy_id, 20, order="policy_id"),
                Column("holder", lambda row: row.holder_name, stretch=True, order="search_name"),
                Column("product", lambda row: row.product, 12, order="product"),
                Column("status", lambda row: state(row.status), order="status"),
                Column("issued", lambda row: row.issue_date, from_width=90, order="issue_date"),
                Column("paid to", lambda row: row.paid_to, from_width=110, order="paid_to"),
                Column("next", lambda row: row.next_date, order="next_date"),
                Column("sum assured", lambda row: row.sum_assured, right=True, from_width=90, order="sum_assured"),
                Column("bonus", lambda row: row.bonus, right=True, from_width=130, order="bonus"),
                Column("", lambda row: row.currency, from_width=90),
            ],
            lambda row: row.position,
            "",
        )
        self._side = Side("The policy")

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield Panel("Policies", self._filter, self._rows)
            yield self._side

    def on_mount(self) -> None:
        self._narrow("")

    def reload(self, *, routine: bool = False) -> None:
        self._rows.reload(routine=routine)

    def on_rows_moved(self) -> None:
        row = self._rows.current
        self._side.describe(partial(in_brief, self.host.installation.book, row.policy_id) if row else None)

    def actions(self) -> list[Action]:
        host, row = self.host, self._rows.current
        importing = ImportPolicies(file=BLANK, as_of=BLANK)
        return [
            about(
                row,
                "enter",
                "open",
                "Open the policy",
                lambda row: host.open(PolicyView(row.policy_id)),
                "there is none",
            ),
            self._filter.action(),
            Action("a", "arrears", "Who is behind, by stage", lambda: host.open(ArrearsView())),
            Action(
                "c",
                "contradictions",
                "What the inputs have said against the book",
                lambda: host.open(ContradictionsView()),
            ),
            Action("t", "tables", "Fund prices and other dated tables", lambda: host.open(TablesView())),
            import_action(host, importing),
            action_for(host, LoadPayments(file=BLANK, through=BLANK)),
            import_action(host, replace(importing, dry_run=True)),
            action_for(host, LoadReceipts(file=BLANK, through=BLANK)),
            export_action(host, "policies", in_view=in_view(self._rows, self._filter.value, "policy_id")),
        ]

    def _narrow(self, text: str) -> None:
        self._rows.empty = (
            "Nothing matches. Esc clears the filter."
            if text
            else "The book is empty. I imports one, and p previews that first."
        )
        self._rows.restart(PolicySearch(self.host.installation.book, text))
