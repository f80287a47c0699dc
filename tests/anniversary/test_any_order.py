"""Whatever an operator does, in whatever order, `vade verify` stays clean and a refusal changes nothing.

At the end, all that was done is reversed and run again in two ways, and each must come to the same ledger.
"""

import io
from collections import Counter
from contextlib import ExitStack
from datetime import date, timedelta
from decimal import Decimal

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from engine.anniversary.commands.loads import ImportPolicies, LoadPayments, LoadReceipts
from engine.anniversary.commands.periods import ClosePeriod, ReopenPeriod
from engine.anniversary.commands.policies import Dismiss, Endorse, MakePaidUp, RecordService, Reinstate, Terminate
from engine.anniversary.commands.runs import Reverse, Run
from engine.anniversary.ledger import periods
from engine.audit import Actor
from engine.errors import Refusal
from engine.execution import execute
from engine.exports import Selection
from engine.oversight.export import export
from engine.oversight.status import status
from engine.oversight.verify import verify
from engine.store.failures import RowRefused
from tests.support.company import BUILT_IN_STEPS, policy, product

WHY = Actor("a test")
CUT_OVER, LAST = date(2025, 1, 5), date(2025, 3, 14)
ANNIVERSARIES = [date(2025, 1, 12), date(2025, 2, 12), date(2025, 3, 12)]
# With them, the dates on which the policies below get notice, lapse or go paid-up if nothing is paid.
DAYS = sorted([*ANNIVERSARIES, date(2025, 1, 6), date(2025, 1, 20), date(2025, 2, 2), LAST])
POLICIES = {
    "PAYS": {},
    "LAPSES": {"paid_to": "2024-12-20", "jurisdiction": "UK"},
    "NOTICED": {"paid_to": "2024-12-20"},
    "NOTICED_ON_THE_DAY": {"paid_to": "2024-12-12"},
    "PAID_UP": {"paid_to": "2024-10-12", "product": "kind"},
    "MATURES": {"issue_date": "2015-02-12", "term_years": 10, "paid_to": "2025-01-12"},
    "SAVES": {"product": "savings", "opening_reserve": 50_000, "paid_to": "2025-01-02"},
    "RECEIVES": {"product": "received", "opening_reserve": 50_000, "paid_to": ""},
}
days, ids = st.sampled_from(DAYS), st.sampled_from(list(POLICIES))
CHANGES = [
    {"sum_assured": "70000"},
    {"sum_assured": "160000"},
    {"premium": "900"},
    {"premium_frequency": "quarterly"},
    {"cost_basis": "20000"},
    {"opening_reserve": "44000"},
    {"roll": "following"},
    {"broken": "yes"},
    {"broken": "no"},
]


class Operator(RuleBasedStateMachine):
    def __init__(self, opening):
        super().__init__()
        self.stack, self.receipts, self.broken = ExitStack(), 0, set()
        self.co = self.stack.enter_context(opening)
        self.co.write("ours.py", "def check(work):\n    assert work.policy.broken != 'yes'\n")
        shared = {"cycle": "monthly", "steps": [*BUILT_IN_STEPS, "ours:check"]}
        plans = {
            "plan": product(**shared),
            "kind": product(on_arrears="paid_up", **shared),
            "savings": product("savings", bonus_rate=0.09, **shared),
            "received": product("savings", bonus_rate=0.09, premiums="received", **shared),
        }
        places = {"TR": {"zone": "Europe/Istanbul", "notice_days": 10}, "UK": {"zone": "Europe/London"}}
        self.co.configure(products=plans, jurisdictions=places)
        self.co.load(*(policy(key, broken="no", **columns) for key, columns in POLICIES.items()), as_of=CUT_OVER)
        self.installation = self.stack.enter_context(self.co.installation())

    def teardown(self):
        try:
            self.february_ties_to_the_book_as_it_stood()
            self.finish_everything()
            self.every_way_of_running_comes_to_the_same()
        finally:
            self.stack.close()

    def do(self, command):
        return execute(command, self.installation, WHY)

    def stored(self):
        text = io.StringIO()
        for what in ("policies", "events", "receipts", "journal", "outbox", "audit"):
            export(self.installation, what, Selection(), text)
        return text.getvalue()

    def attempt(self, command):
        before = self.stored()
        try:
            return self.do(command)
        except RowRefused:
            raise
        except Refusal:
            assert self.stored() == before

    def finish_everything(self):
        for key in POLICIES:
            self.attempt(Dismiss(policy_ids=(key,)))
            for day in DAYS if key in self.broken else ():
                self.attempt(Endorse(policy_ids=(key,), set={"broken": "no"}, effective=day))
        self.do(LoadPayments(file=self.co.write("none.csv", "policy_id,paid_to\n"), through=LAST, nobody_paid=True))
        nothing = self.co.write("none.csv", "receipt_id,policy_id,received_on,amount\n")
        self.do(LoadReceipts(file=nothing, through=LAST, nobody_paid=True))
        assert not self.do(Run(date=CUT_OVER, to=LAST)).summary.needs_attention
        self.verify_is_clean()
        assert [item for item in status(self.installation).attention if item.kind != "notice_unserved"] == []

    def every_way_of_running_comes_to_the_same(self):
        """The first runs may have lacked facts that came later, so the reruns are compared with each other."""
        self.reverse_everything()
        self.do(Run(date=CUT_OVER, to=LAST))
        in_one_run = self.ledger()
        self.reverse_everything()
        for offset in range((LAST - CUT_OVER).days + 1):
            self.do(Run(date=CUT_OVER + timedelta(days=offset)))
        assert self.ledger() == in_one_run
        self.attempt(Reverse(date=ANNIVERSARIES[1]))
        self.do(Run(date=CUT_OVER, to=LAST))
        assert self.ledger() == in_one_run
        self.verify_is_clean()
        self.february_ties_to_the_book_as_it_stood()

    def reverse_everything(self):
        for day in sorted({row["effective_date"] for row in self.co.export("events") if row["state"] == "done"}):
            self.attempt(Reverse(date=date.fromisoformat(day)))

    def ledger(self):
        sums = Counter()
        for line in self.co.export("journal"):
            sums[line["policy_id"], line["effective_date"], line["account"]] += Decimal(line["debit"]) - Decimal(
                line["credit"]
            )
        done = [
            (row["policy_id"], row["effective_date"], row["kind"])
            for row in self.co.export("events")
            if row["state"] == "done"
        ]
        return {key: total for key, total in sums.items() if total}, done, self.co.policies()

    @rule(first=st.none() | days, last=days, only=st.lists(ids, max_size=1))
    def run(self, first, last, only):
        dates = {"date": min(first or CUT_OVER, last), "to": last, "policy": tuple(only)}
        dry = self.do(Run(**dates, dry_run=True)).summary
        real = self.do(Run(**dates, expect=dry.digest)).summary
        for name in ("due", "done", "failed", "waiting", "held", "notices", "lapsed", "paid_up", "accounts", "stopped"):
            assert getattr(real, name) == getattr(dry, name), name
        assert not any(cause.step == "commit" or cause.obstacle == "changed" for cause in real.causes)

    @rule(last=days)
    def feed_and_run(self, last):
        self.pay("PAYS", last, "2026-03-12", correction=False)
        self.pay("LAPSES", last, "2024-12-20", correction=False)
        self.receive(last, last, ("premium", 1000))
        self.run(None, last, [])

    @rule(key=ids, day=days, change=st.sampled_from(CHANGES), correction=st.booleans())
    def endorse(self, key, day, change, correction):
        correction = correction and "broken" not in change
        if "broken" in change:
            self.broken.add(key)
        self.attempt(
            Endorse(policy_ids=(key,), set=change, effective=None if correction else day, correction=correction)
        )

    @rule(
        key=ids,
        through=days,
        paid_to=st.sampled_from(["2024-12-12", "2025-01-12", "2026-01-12"]),
        correction=st.booleans(),
    )
    def pay(self, key, through, paid_to, correction):
        feed = self.co.write("feed.csv", f"policy_id,paid_to\n{key},{paid_to}\n")
        self.do(LoadPayments(file=feed, through=through, correction=correction))

    @rule(
        day=days,
        through=days,
        what=st.sampled_from([("premium", 2500), ("premium", -700), ("withdrawal", 900), ("state", 300)]),
    )
    def receive(self, day, through, what):
        self.receipts += 1
        rows = f"receipt_id,policy_id,received_on,kind,amount\n{self.receipts},RECEIVES,{day},{what[0]},{what[1]}\n"
        self.do(LoadReceipts(file=self.co.write("receipts.csv", rows), through=through))

    @rule(
        key=ids,
        as_of=days,
        column=st.sampled_from(
            [("status", "terminated"), ("status", "in_force"), ("sum_assured", "n/a"), ("sum_assured", "120000")]
        ),
    )
    def sync(self, key, as_of, column):
        usual = {"status": "", "sum_assured": "100000"}[column[0]]
        other = "MATURES" if key == "PAYS" else "PAYS"
        rows = self.co.write("sync.csv", f"policy_id,{column[0]}\n{key},{column[1]}\n{other},{usual}\n")
        self.attempt(ImportPolicies(file=rows, as_of=as_of, skip_bad=True))

    @rule(
        key=st.sampled_from(["NOTICED", "NOTICED_ON_THE_DAY"]),
        day=st.sampled_from([date(2025, 1, 22), date(2025, 2, 1)]),
    )
    def serve(self, key, day):
        self.attempt(RecordService(policy_id=key, on=day))

    @rule(month=st.sampled_from(["2025-01", "2025-02"]), reopen=st.booleans())
    def close(self, month, reopen):
        self.attempt(ReopenPeriod(month=month) if reopen else ClosePeriod(month=month, force=True))

    @rule(day=days, only=st.lists(ids, max_size=1))
    def reverse(self, day, only):
        self.attempt(Reverse(date=day, policy=tuple(only)))

    @rule(key=ids, new_contract=st.none() | days)
    def reinstate(self, key, new_contract):
        self.attempt(Reinstate(policy_id=key, new_contract=new_contract))

    @rule(key=ids, day=days, what=st.sampled_from(["paid-up", "terminate", "terminate and undo"]))
    def end(self, key, day, what):
        if what == "paid-up":
            self.attempt(MakePaidUp(policy_id=key, date=day))
        elif self.attempt(Terminate(policy_id=key, date=day - timedelta(days=3), cause="death")) and "undo" in what:
            self.do(Reinstate(policy_id=key))

    @invariant()
    def verify_is_clean(self):
        assert verify(self.installation).findings == []

    def february_ties_to_the_book_as_it_stood(self):
        rows = periods.report(self.installation.book, date(2025, 2, 28)).reserves
        for name, day in (("opening", "2025-01-31"), ("closing", "2025-02-28")):
            stood = sum(Decimal(row["reserve"]) for row in self.co.export("policies", "--to", day))
            assert sum(getattr(row, name) for row in rows) == stood


@pytest.mark.xdist_group("any order")  # groups start first, and this is long
@pytest.mark.parametrize(("database", "examples"), [("sqlite", 4), ("postgresql", 1)])
def test_any_order_of_actions_keeps_the_guarantees(new_company, database, examples):
    """A failure is reported as it was found, since shrinking it would take minutes."""
    run_state_machine_as_test(
        lambda: Operator(new_company(database)),
        settings=settings(max_examples=examples, stateful_step_count=25, phases=[Phase.generate]),
    )
