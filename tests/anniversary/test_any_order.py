"""Whatever an operator does, in whatever order, `vade verify` stays clean and a refusal changes nothing."""

import io
from contextlib import ExitStack
from datetime import date, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from engine.anniversary.ledger import periods, reversal
from engine.anniversary.policies import endorsement, payments, reinstatement, termination
from engine.anniversary.runs.launch import launch
from engine.anniversary.runs.previews.preview import preview
from engine.anniversary.runs.request import RunRequest
from engine.audit import Actor
from engine.errors import Refusal
from engine.exports import Selection
from engine.oversight.export import export
from engine.oversight.status import status
from engine.oversight.verify import verify
from engine.store.failures import RowRefused
from tests.support.company import BUILT_IN_STEPS, policy, product

WHY = Actor("a test")
DAYS = [date(2024, 12, 12), date(2025, 1, 12), date(2025, 2, 12), date(2025, 3, 12)]
POLICIES = {
    "PAYS": {},
    "LAPSES": {"paid_to": "2024-11-20"},
    "PAID_UP": {"paid_to": "2024-10-12", "product": "kind"},
    "MATURES": {"issue_date": "2015-02-12", "term_years": 10},
    "SAVES": {"product": "savings", "opening_reserve": 5000, "paid_to": "2025-01-12"},
}
days, ids = st.sampled_from(DAYS), st.sampled_from(list(POLICIES))


class Operator(RuleBasedStateMachine):
    def __init__(self, opening):
        super().__init__()
        self.stack = ExitStack()
        self.co = self.stack.enter_context(opening)
        self.co.write("ours.py", "def check(work):\n    assert work.policy.broken != 'yes'\n")
        shared = {"cycle": "monthly", "steps": [*BUILT_IN_STEPS, "ours:check"]}
        plans = {
            "plan": product(**shared),
            "kind": product(on_arrears="paid_up", **shared),
            "savings": product("savings", bonus_rate=0.09, **shared),
        }
        self.co.configure(products=plans)
        self.co.load(*(policy(key, broken="no", **columns) for key, columns in POLICIES.items()), as_of="2024-12-01")
        self.installation = self.stack.enter_context(self.co.installation())
        self.book = self.installation.book

    def teardown(self):
        try:
            self.everything_can_still_be_finished()
        finally:
            self.stack.close()

    def everything_can_still_be_finished(self):
        for key in POLICIES:
            for day in DAYS:
                self.attempt(endorsement.endorse, [key], {"broken": "no"}, day, WHY)
        self.feed("PAYS,2026-03-12\n")
        for day in DAYS:
            launch(self.book, RunRequest(day, day), WHY)
        self.verify_is_clean()
        assert status(self.installation).attention == []

    def stored(self):
        text = io.StringIO()
        for what in ("policies", "anniversaries", "journal", "outbox", "audit"):
            export(self.installation, what, Selection(), text)
        return text.getvalue()

    def attempt(self, action, *arguments, **options):
        before = self.stored()
        try:
            action(self.book, *arguments, **options)
        except RowRefused:
            raise
        except Refusal:
            assert self.stored() == before

    def feed(self, rows, through=date(2025, 3, 19)):
        payments.load_payments(self.book, self.co.write("feed.csv", f"policy_id,paid_to\n{rows}"), through, WHY)

    @rule(last=days, only=st.lists(ids, max_size=1))
    def run_up_to(self, last, only):
        for day in DAYS[: DAYS.index(last) + 1]:
            self.run(day, only)

    @rule(day=days, only=st.lists(ids, max_size=1))
    def run(self, day, only):
        request = RunRequest(day, day, tuple(only))
        dry = preview(self.book, request)
        real = launch(self.book, request, WHY, expect=dry.digest)
        assert (real.done, real.failed, real.waiting, real.held, real.stopped) == (
            dry.done,
            dry.failed,
            dry.waiting,
            0,
            None,
        )
        assert real.accounts == dry.accounts
        assert not any(cause.step == "commit" for cause in real.causes)

    @rule(
        key=ids,
        day=days,
        change=st.sampled_from([{"sum_assured": "70000"}, {"premium": "900"}, {"broken": "yes"}, {"broken": "no"}]),
    )
    def endorse(self, key, day, change):
        self.attempt(endorsement.endorse, [key], change, day, WHY)

    @rule(key=ids, through=days, paid_to=st.sampled_from(["2025-01-12", "2026-01-12"]))
    def pay(self, key, through, paid_to):
        self.feed(f"{key},{paid_to}\n", through)

    @rule(month=st.sampled_from(["2024-12", "2025-01", "2025-02"]), reopen=st.booleans())
    def close(self, month, reopen):
        options = {} if reopen else {"force": True}
        self.attempt(periods.reopen if reopen else periods.close, periods.parse_month(month), WHY, **options)

    @rule(day=days, only=st.lists(ids, max_size=1))
    def reverse(self, day, only):
        self.attempt(reversal.reverse, day, WHY, policy_ids=only)

    @rule(key=st.sampled_from(["LAPSES", "PAID_UP", "SAVES"]), new_contract=st.none() | days)
    def reinstate(self, key, new_contract):
        self.attempt(reinstatement.reinstate, key, WHY, new_contract)

    @rule(key=ids, day=days)
    def terminate(self, key, day):
        self.attempt(termination.terminate, key, day - timedelta(days=3), termination.TerminationCause.DEATH, WHY)

    @invariant()
    def verify_is_clean(self):
        assert verify(self.installation).findings == []


@pytest.mark.parametrize(("database", "examples"), [("sqlite", 12), ("postgresql", 5)])
def test_any_order_of_actions_keeps_the_guarantees(new_company, database, examples):
    run_state_machine_as_test(
        lambda: Operator(new_company(database)), settings=settings(max_examples=examples, stateful_step_count=25)
    )
