"""After a restore no sale is billed twice, and no number is used twice."""

from contextlib import closing

import pytest

from console.sandbox.integrator import SandboxIntegrator
from tests.support import invoices
from tests.support.company import BECAUSE
from tests.support.invoices import line, numbers, reach, request, submit
from tests.support.restoring import lost
from tests.support.servers import eventually

pytestmark = pytest.mark.connects_afresh

FIVE_METHODS = """
from engine.invoicing.issuing.nilvera import Nilvera
class Plain:
    def __init__(self, *arguments):
        inner = Nilvera(*arguments)
        for name in ("alias", "send", "find", "status", "close"):
            setattr(self, name, getattr(inner, name))
"""


def issue(co, **counts):
    with co.engine():
        reach(co, **counts)
        co.hurry(lambda: all(row["gib_status"] for row in co.export("invoices") if row["state"] == "accepted"))
    return invoices.invoices(co)


def prepare(co, integrator, *ids, **settings):
    co.configure(invoicing=invoices.settings(integrator.url, max_in_flight=1, **settings))
    submit(co, *map(request, ids))


def numbered(found):
    return {key: int(row["number"][-3:]) for key, row in found.items() if row["number"]}


def test_a_series_adopts_its_invoices_and_goes_on_after_the_last(co, integrator):
    prepare(co, integrator, "a", "b", "c")
    with lost(co, readable=False):
        co.vade("invoice", "cancel", "a", *BECAUSE)
        submit(co, request("late"), request("person", buyer=invoices.PERSON))
        before = issue(co, accepted=4, cancelled=1)
        co.travel("2025-03-24T10:00:00Z")
        co.vade("pause", "all", *BECAUSE)
    assert "before a restore" in co.refusal("invoice", "cancel", "b", *BECAUSE)
    assert co.messages("vade.restored")[0]["data"]["reconcile_from"].startswith("2025-03-20T10:00")
    submit(co, request("new"))
    assert numbered(issue(co, accepted=4)) == {"b": 1, "c": 2, "a": 4, "new": 5}
    assert {item["subject"] for item in co.attention()} == {numbers(3)[2], "EAR2025000000001"}
    co.vade("invoice", "audit")

    submit(co, request("late"), request("person", buyer=invoices.PERSON))
    after = issue(co, accepted=6)
    for key in ("b", "c", "late", "person"):
        assert [after[key][name] for name in ("number", "uuid", "issue_date")] == [
            before[key][name] for name in ("number", "uuid", "issue_date")
        ]
    assert len(integrator.offered) == 6
    assert co.vade("invoice", "show", "late", "--as-sent").out.encode() == integrator.stored[after["late"]["uuid"]].xml
    assert co.attention() == []
    co.vade("verify")


@pytest.mark.parametrize("told", [1, 2])
def test_the_last_number_given_by_hand_does_no_harm(lite, integrator, told):
    prepare(lite, integrator, "a", "b")
    with lost(lite):
        issue(lite, accepted=2)
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(told)[-1], *BECAUSE)
    submit(lite, request("new"))
    assert numbered(issue(lite, accepted=3)) == {"a": 1, "b": 2, "new": 3}


def test_a_last_number_that_is_too_high_stops_the_series_and_leaves_no_gap(lite, integrator):
    prepare(lite, integrator, "a")
    with lost(lite):
        issue(lite, accepted=1)
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(11)[-1], *BECAUSE)
    submit(lite, request("new"))
    issue(lite, accepted=1, queued=1)
    assert "the last in use is EFT2025000000001" in lite.attention()[0]["summary"]
    lite.vade("invoice", "resume", "EFT", *BECAUSE)
    assert numbered(issue(lite, accepted=2)) == {"a": 1, "new": 2}


def test_a_restore_that_vade_was_not_told_of_is_mended_by_the_last_number(lite, integrator):
    prepare(lite, integrator, "a", "b")
    backup = lite.back_up()
    issue(lite, accepted=2)
    backup.replace(lite.folder / "data/vade.db")
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(2)[-1], *BECAUSE)
    submit(lite, request("new"))
    assert numbered(issue(lite, accepted=3)) == {"a": 1, "b": 2, "new": 3}
    assert lite.json("invoice", "audit")["series"][0]["other_system"] == []


def test_an_adapter_that_cannot_list_waits_for_the_last_number_and_then_asks_for_each_request(lite, integrator):
    lite.write("ours.py", FIVE_METHODS)
    lite.configure(
        invoicing=invoices.settings(integrator.url, integrator="ours:Plain", series={"EFT": {"kind": "efatura"}})
    )
    submit(lite, request("a"))
    with lost(lite):
        issue(lite, accepted=1)
        submit(lite, request("late"))
        issue(lite, accepted=2)
    with lite.engine():
        eventually(lambda: any("--continue-after" in item["summary"] for item in lite.attention()))
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(2)[-1], *BECAUSE)
    submit(lite, request("new"), request("late"))
    found = issue(lite, accepted=3)
    assert (numbered(found), found["late"]["issue_date"]) == ({"a": 1, "late": 2, "new": 3}, None)
    lite.vade("verify")


def test_corrections_since_the_backup_are_adopted_and_a_number_that_never_arrived_is_voided(co, integrator):
    co.configure(invoicing=invoices.settings(integrator.url, max_in_flight=1))
    submit(co, request("wrong", lines=[line(name="SANDBOX-REJECT")]))
    issue(co, rejected=1)
    with lost(co):
        co.vade(
            "invoice",
            "resend",
            "wrong",
            "--corrected",
            co.write("fix.json", request("wrong", lines=[line(quantity=2)], currency="EUR", exchange_rate=40)),
            *BECAUSE,
        )
        submit(co, request("refused", lines=[line(name="SANDBOX-REJECT")]), request("fine"))
        issue(co, accepted=2, rejected=1)
    assert "catch up" in co.refusal("invoice", "void", "wrong", *BECAUSE)
    submit(co, request("fine", lines=[line(quantity=9)]))
    found = issue(co, accepted=1, conflict=1)
    assert (found["wrong"]["payable"], found["wrong"]["currency"], found["fine"]["number"]) == (
        "120.00",
        "EUR",
        numbers(3)[2],
    )
    assert "for 60.00" in found["fine"]["error"]
    co.vade("invoice", "check", "fine")

    assert co.json("invoice", "audit", status=1)["series"][0]["gaps"] == [numbers(2)[1]]
    assert [item["kind"] for item in co.attention()] == ["missing"]
    co.vade("invoice", "void", numbers(2)[1], *BECAUSE)
    assert co.json("invoice", "audit")["series"][0]["void"] == [{"number": numbers(2)[1], "reason": "a test"}]
    co.vade("verify")


@pytest.mark.parametrize("rejected_before_the_backup", [False, True])
def test_a_sale_that_was_reissued_after_the_backup_is_not_issued_again(lite, integrator, rejected_before_the_backup):
    prepare(lite, integrator, "a")
    integrator.switch(reject=1)
    if rejected_before_the_backup:
        issue(lite, rejected=1)
    with lost(lite):
        issue(lite, rejected=1)
        integrator.switch(reject=0)
        lite.vade("invoice", "void", "a", "--reissue", *BECAUSE)
        issue(lite, void=1, accepted=1)
    if rejected_before_the_backup:
        with lite.engine():
            eventually(lambda: "behind" not in [item["kind"] for item in lite.attention()])
        assert "was reissued as" in lite.refusal("invoice", "resend", "a", *BECAUSE)
        assert "--reissue" in lite.refusal("invoice", "void", "a", *BECAUSE)
        lite.vade("invoice", "void", "a", "--reissue", *BECAUSE)
    assert numbered(issue(lite, void=1, accepted=1)) == {"a": 1, "a~EFT2025000000001": 2}
    assert (len(integrator.issued()), lite.attention()) == (1, [])
    lite.vade("verify")


def reissue(co, name, *options):
    co.vade("invoice", "void", name, "--reissue", *options, *BECAUSE)


def caught_up(co):
    with co.engine():
        eventually(lambda: "behind" not in [item["kind"] for item in co.attention()])


def test_nor_is_one_that_was_reissued_twice_with_a_correction(lite, integrator):
    prepare(lite, integrator, "a")
    with lost(lite):
        integrator.switch(reject=1)
        issue(lite, rejected=1)
        reissue(lite, "a")
        issue(lite, void=1, rejected=1)
        integrator.switch(reject=0)
        reissue(lite, numbers(2)[1], "--set", "lines.1.unit_price=75")
        issue(lite, void=2, accepted=1)
    live = issue(lite, void=1, accepted=1)[f"a~{numbers(2)[1]}"]
    assert (live["number"], live["payable"], len(integrator.issued())) == (numbers(3)[2], "90.00", 1)


def test_nor_one_whose_void_number_was_the_last_of_its_series_and_is_used_again(pg, integrator):
    pg.configure(invoicing=invoices.settings(integrator.url))
    submit(pg, request("first"))
    issue(pg, accepted=1)
    with lost(pg):
        integrator.switch(reject=1)
        submit(pg, request("a"))
        issue(pg, accepted=1, rejected=1)
        integrator.switch(reject=0)
        reissue(pg, "a", "--corrected", pg.write("person.json", request("a", buyer=invoices.PERSON)))
        issue(pg, accepted=2, void=1)
    submit(pg, request("new"))
    issue(pg, accepted=2)
    submit(pg, request("a"))
    assert (issue(pg, accepted=3)["a"]["number"], len(integrator.issued())) == ("EAR2025000000001", 3)
    assert pg.attention() == []
    pg.vade("verify")


def test_nor_one_whose_number_another_system_held(lite, integrator):
    theirs = invoices.rendered(request("theirs")).decode().replace("EFT2025000000007", numbers(1)[0])
    theirs = theirs.replace(invoices.uuid_for("1", "a", 0), "00000000-0000-4000-8000-000000000000")
    integrator.send("einvoice", integrator.registered(invoices.FIRM["tax_id"])[0]["Name"], theirs.encode())
    prepare(lite, integrator, "a")
    with lost(lite):
        issue(lite, conflict=1)
        reissue(lite, "a")
        lite.vade("invoice", "resume", "EFT", *BECAUSE)
        issue(lite, void=1, accepted=1)
    assert (numbered(issue(lite, accepted=1)), len(integrator.issued())) == ({"a": 2}, 2)


@pytest.mark.parametrize("start", ["order-of-the-shop-in-", "x" * 97])
def test_a_request_whose_id_only_begins_like_a_reissued_ones_is_another_sale(lite, integrator, start):
    prepare(lite, integrator, "first")
    issue(lite, accepted=1)
    with lost(lite):
        integrator.switch(reject=1)
        submit(lite, request(f"{start}old"))
        issue(lite, accepted=1, rejected=1)
        integrator.switch(reject=0)
        reissue(lite, f"{start}old")
        issue(lite, accepted=2, void=1)
    submit(lite, request(f"{start}new"))
    assert numbered(issue(lite, accepted=2))[f"{start}new"] == 4
    submit(lite, request(f"{start}old"))
    assert (numbered(issue(lite, accepted=3, void=1))[f"{start}old"], len(integrator.issued())) == (2, 3)


def test_one_that_had_no_number_at_the_backup_and_was_then_issued_cannot_be_cancelled(lite, integrator):
    prepare(lite, integrator, "first")
    issue(lite, accepted=1)
    submit(lite, request("late", issue_date="2025-03-19"))
    issue(lite, accepted=1, rejected=1)
    resend = "invoice", "resend", "late", "--set", "issue_date=", *BECAUSE
    with lost(lite):
        lite.vade(*resend)
        issue(lite, accepted=2)
    assert "must first catch up" in lite.vade("invoice", "vat", "2025-03").out
    caught_up(lite)
    assert "1 issued with no request" in lite.vade("invoice", "export", "2025-03", "--to", "xml", status=1).out
    assert "vade invoice resend late" in lite.refusal("invoice", "cancel", "late", *BECAUSE)
    lite.vade(*resend)
    assert (numbered(issue(lite, accepted=2))["late"], len(integrator.issued())) == (2, 2)


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_move_that_a_restore_has_undone_uses_no_number_of_either_integrator_again(lite, integrator, is_gone):
    def use(sandbox):
        lite.configure(invoicing=invoices.settings(sandbox.url))

    with closing(SandboxIntegrator()) as second:
        prepare(lite, integrator, "first")
        issue(lite, accepted=1)
        with lost(lite):
            submit(lite, request("there"))
            issue(lite, accepted=2)
            use(second)
            lite.vade("invoice", "move", *BECAUSE)
            submit(lite, request("here"))
            issue(lite, accepted=3)
        assert "yet to catch up" in lite.refusal("invoice", "move", *BECAUSE)
        use(integrator)
        if is_gone:
            for last in (numbers(2)[1], "EAR2025000000000"):
                lite.vade("invoice", "resume", last[:3], "--continue-after", last, *BECAUSE)
        else:
            caught_up(lite)
        use(second)
        lite.vade("invoice", "move", *BECAUSE)
        submit(lite, request("new"), request("here"))
        assert numbered(issue(lite, accepted=3)) == {"first": 1, "here": 3, "new": 4}
        assert "a restore has left 1" in lite.vade("invoice", "vat", "2025-03").out
        assert "Not final" not in lite.vade("invoice", "vat", "2024-03").out
        if not is_gone:
            submit(lite, request("there"))
            with lite.engine():
                there = reach(lite, accepted=4)["there"]
            assert (there["number"], there["issue_date"], lite.attention()) == (numbers(2)[1], "2025-03-20", [])
            assert "portal" in lite.refusal("invoice", "check", "there")
        assert sorted(second.issued()) == numbers(4)[2:]
        lite.vade("verify")


def test_what_an_integrator_that_is_gone_may_have_issued_is_not_sent_to_the_next(lite, integrator):
    prepare(lite, integrator, "first")
    issue(lite, accepted=1)
    submit(lite, request("queued"))
    with lost(lite):
        submit(lite, request("person", buyer=invoices.PERSON))
        issue(lite, accepted=3)
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(2)[1], *BECAUSE)
    with closing(SandboxIntegrator()) as second:
        lite.configure(invoicing=invoices.settings(second.url))
        assert "EAR has yet to catch up" in lite.refusal("invoice", "move", *BECAUSE)
        lite.configure(invoicing=invoices.settings(integrator.url))
        lite.vade("invoice", "resume", "EAR", "--continue-after", "EAR2025000000001", *BECAUSE)
        lite.configure(invoicing=invoices.settings(second.url))
        lite.vade("invoice", "move", *BECAUSE)
        submit(lite, request("new", buyer=invoices.PERSON))
        assert "may have issued" in issue(lite, accepted=2, rejected=1)["queued"]["error"]
        assert list(second.issued()) == ["EAR2025000000002"]


def test_nothing_that_was_corrected_or_reissued_since_can_be_cancelled_before_an_engine_has_run(lite, integrator):
    prepare(lite, integrator, "resent", "reissued", "withdrawn")
    with lost(lite):
        lite.vade("invoice", "cancel", "withdrawn", *BECAUSE)
        integrator.switch(reject=1)
        issue(lite, rejected=2, cancelled=1)
        integrator.switch(reject=0)
        lite.vade("invoice", "resend", "resent", *BECAUSE)
        reissue(lite, "reissued")
        issue(lite, accepted=2, void=1, cancelled=1)
    for name in ("resent", "reissued"):
        assert "before a restore" in lite.refusal("invoice", "cancel", name, *BECAUSE)
    lite.vade("invoice", "cancel", "withdrawn", *BECAUSE)
    issue(lite, accepted=2, void=1, cancelled=1)
    assert len(integrator.issued()) == 2


def test_catching_up_knows_the_former_systems_numbers_and_sees_those_dated_in_the_future(lite, integrator):
    prepare(lite, integrator, "a", series={"EFT": {"kind": "efatura", "continue_after": numbers(120)[-1]}})
    with lost(lite):
        lite.travel("2025-04-20T10:00:00Z")
        issue(lite, accepted=1)
        lite.travel("2025-03-20T11:00:00Z")
    submit(lite, request("new"))
    assert issue(lite, accepted=1, queued=1)["a"]["issue_date"] == "2025-04-20"
    assert [item["kind"] for item in lite.attention()] == ["stopped"]
    lite.vade("verify")


def test_a_document_that_cannot_be_read_holds_up_no_invoice(lite, integrator):
    prepare(lite, integrator, "a")
    with lost(lite):
        uuid = issue(lite, accepted=1)["a"]["uuid"]
    integrator.stored[uuid] = integrator.stored[uuid]._replace(xml=b"<html>")
    submit(lite, request("new"))
    assert numbered(issue(lite, accepted=2)) == {"a": 1, "new": 2}
