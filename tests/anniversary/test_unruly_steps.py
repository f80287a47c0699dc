"""Whatever a custom step does fails its own policy, at that step, and changes no other."""

import decimal

import pytest

from tests.support.company import BUILT_IN_STEPS, DAY, policy, product
from tests.support.servers import eventually

MISDEEDS = {
    "sleeps": ("time.sleep(1000)", "longer than step_timeout_seconds, 1"),
    "spins in C": ("re.match('(a+)+$', 'a' * 99 + 'b')", "longer than step_timeout_seconds, 1"),
    "stops": ("os.kill(os.getpid(), signal.SIGSTOP)", "longer than step_timeout_seconds, 1"),
    "exits": ("os._exit(0)", "exit status 0"),
    "segfaults": ("ctypes.string_at(0)", "Segmentation fault"),
    "is cancelled": ("raise asyncio.CancelledError", "CancelledError"),
    "interrupts": ("raise KeyboardInterrupt", "KeyboardInterrupt"),
    "has no words": ("raise type('Mute', (Exception,), {'__str__': None})", "Mute"),
    "emits too much": ("[work.emit('house.big', 'x' * 2**20) for _ in range(5)]", "limit of 4,194,304 bytes"),
    "returns too much": ("return 'x' * 2**23", "limit of 4,194,304 bytes"),
    "posts too often": ("[work.post('a', 'b', 1) for _ in range(2000)]", "limit of 1,000 journal entries"),
    "flags with half a letter": ("work.flag('\\ud800')", "flag() takes a name"),
}


def install(co, source, timeout_seconds=60):
    co.write("ours.py", "import asyncio, ctypes, decimal, os, re, signal, time\n" + source)
    steps = [*BUILT_IN_STEPS[:1], "ours:check", *BUILT_IN_STEPS[1:]]
    co.configure(product(steps=steps), anniversary={"step_timeout_seconds": timeout_seconds})


@pytest.mark.parametrize("hangs", [True, False])
def test_each_misdeed_fails_only_its_policy(co, hangs):
    misdeeds = {name: each for name, each in MISDEEDS.items() if ("longer than" in each[1]) is hangs}
    cases = "".join(
        f"    if work.policy.policy_id == {name!r}:\n        {code}\n" for name, (code, _) in misdeeds.items()
    )
    install(co, f"def check(work):\n{cases}", timeout_seconds=1 if hangs else 60)
    co.load(*(policy(name + suffix) for name in misdeeds for suffix in ("", " not")))
    summary = co.run(status=1)
    assert (summary["done"], summary["failed"], summary["stopped"]) == (len(misdeeds), len(misdeeds), None)
    found = co.anniversaries()
    for name, (_, cause) in misdeeds.items():
        assert (found[name]["step"], cause in found[name]["error"]) == ("check", True), found[name]
    co.vade("verify")


def test_a_dry_run_a_command_and_an_engine_all_outlive_a_step_that_exits(lite):
    install(lite, "def check(work):\n    if work.policy.policy_id == 'B':\n        os._exit(0)\n")
    lite.load(*(policy(key, issue_date="2015-03-19") for key in "ABC"), policy("D"))
    assert lite.run("--dry-run", day="2025-03-19", status=1)["failed"] == 1
    engine = lite.start("serve")
    eventually(lambda: len(lite.anniversaries()) == 3)
    assert (lite.anniversaries()["B"]["state"], engine.poll()) == ("failed", None)
    assert lite.start("run", "--date", DAY, "--to", "2025-03-19").wait(60) == 1


@pytest.mark.parametrize(
    "source",
    [
        "def check(work):\n    decimal.getcontext().prec = 4\n    work.terms.plan.opening_reserve(work.policy, 120)",
        "def check(work):\n    decimal.setcontext(decimal.Context(3, decimal.ROUND_DOWN))",
        "decimal.getcontext().prec = decimal.DefaultContext.prec = 4\ndef check(work):",
    ],
    ids=["changes it", "replaces it", "on import"],
)
def test_a_steps_decimal_context_reaches_none_of_our_sums(lite, source):
    install(lite, f"{source}\n    work.post('a', 'b', '123456.785')")
    lite.load(policy("A"), policy("B"))
    lite.run()
    assert {row["reserve"] for row in lite.export("anniversaries")} == {"38007.32"}
    assert (lite.balances()["a"], decimal.getcontext().prec, decimal.DefaultContext.prec) == ("246913.58", 28, 28)


def test_a_step_that_spoils_its_outputs_fails_its_own_policy(lite):
    install(lite, "def check(work):\n    if work.policy.policy_id == 'A':\n        work.entries.append(5)\n")
    lite.load(policy("A"), policy("B"))
    summary = lite.run(status=1)
    assert (summary["done"], summary["failed"]) == (1, 1)
