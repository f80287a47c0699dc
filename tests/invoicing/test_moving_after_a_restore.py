"""A restore and a move to another integrator, together, bill no sale at both."""

import pytest

from tests.support import invoices
from tests.support.company import BECAUSE
from tests.support.invoices import numbers, reach, request, submit
from tests.support.issuing import caught_up, issue, numbered, prepare
from tests.support.restoring import lost

pytestmark = pytest.mark.connects_afresh


def use(co, sandbox, **settings):
    co.configure(invoicing=invoices.settings(sandbox.url, **settings))


def move_to(co, sandbox, **settings):
    use(co, sandbox, **settings)
    return co.vade("invoice", "move", *BECAUSE).out


def tell(co, *last_numbers):
    for last in last_numbers:
        co.vade("invoice", "resume", last[:3], "--continue-after", last, *BECAUSE)


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_move_that_a_restore_has_undone_uses_no_number_of_either_integrator_again(lite, integrator, other, is_gone):
    prepare(lite, integrator, "first")
    issue(lite, accepted=1)
    with lost(lite):
        submit(lite, request("there"))
        issue(lite, accepted=2)
        move_to(lite, other)
        submit(lite, request("here"))
        issue(lite, accepted=3)
    assert "yet to catch up" in lite.refusal("invoice", "move", *BECAUSE)
    use(lite, integrator)
    tell(lite, numbers(2)[1], "EAR2025000000000") if is_gone else caught_up(lite)
    assert ("must not send that again" in move_to(lite, other)) == is_gone
    submit(lite, request("new"), request("here"))
    assert numbered(issue(lite, accepted=3)) == {"first": 1, "here": 3, "new": 4}
    assert "a restore has left 1" in lite.vade("invoice", "vat", "2025-03").out
    assert "Not final" not in lite.vade("invoice", "vat", "2024-03").out
    (item,) = lite.attention()
    assert ("bill them twice" if is_gone else "each then finds its invoice") in item["remedy"]
    if not is_gone:
        submit(lite, request("there"))
        with lite.engine():
            there = reach(lite, accepted=4)["there"]
        assert (there["number"], there["issue_date"], lite.attention()) == (numbers(2)[1], "2025-03-20", [])
        assert "portal" in lite.refusal("invoice", "check", "there")
        assert "1 with no document here" in lite.vade("invoice", "vat", "2025-03").out
    assert sorted(other.issued()) == numbers(4)[2:]
    lite.vade("verify")


def test_catching_up_with_the_former_one_sends_it_nothing_that_was_queued(lite, integrator, other):
    prepare(lite, integrator, "first")
    issue(lite, accepted=1)
    submit(lite, request("queued"))
    with lost(lite):
        move_to(lite, other)
        issue(lite, accepted=2)
    assert "vade invoice catch-up" in lite.refusal("invoice", "move", *BECAUSE)
    assert "this config names" in lite.refusal("invoice", "catch-up")
    use(lite, integrator)
    caught_up(lite)
    move_to(lite, other)
    issue(lite, accepted=2)
    assert [*integrator.issued(), *other.issued()] == numbers(2)


def test_what_an_integrator_that_is_gone_may_have_issued_is_not_sent_to_the_next(lite, integrator, other):
    prepare(lite, integrator, "resent")
    integrator.switch(reject=1)
    issue(lite, rejected=1)
    integrator.switch(reject=0)
    submit(lite, request("queued"))
    with lost(lite):
        lite.vade("invoice", "resend", "resent", *BECAUSE)
        submit(lite, request("person", buyer=invoices.PERSON))
        issue(lite, accepted=3)
    tell(lite, numbers(2)[1])
    use(lite, other)
    assert "EAR has yet to catch up" in lite.refusal("invoice", "move", *BECAUSE)
    use(lite, integrator)
    tell(lite, "EAR2025000000001")
    move_to(lite, other)
    submit(lite, request("new", buyer=invoices.PERSON))
    assert "may have issued" in issue(lite, accepted=1, rejected=1, conflict=1)["queued"]["error"]
    assert "may have issued" in lite.refusal("invoice", "resend", "resent", *BECAUSE)
    assert list(other.issued()) == ["EAR2025000000002"]


def test_the_former_systems_numbers_are_not_taken_for_lost_ones(lite, integrator, other):
    series = {"EFT": {"kind": "efatura"}, "EAR": {"kind": "earsiv", "continue_after": "EAR2025000000120"}}
    prepare(lite, integrator, "first", series=series)
    issue(lite, accepted=1)
    submit(lite, request("queued"))
    with lost(lite):
        pass
    tell(lite, numbers(1)[0], "EAR2025000000120")
    move_to(lite, other, series=series)
    assert (numbered(issue(lite, accepted=2))["queued"], lite.attention()) == (2, [])
