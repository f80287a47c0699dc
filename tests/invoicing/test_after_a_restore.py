"""After a restore no sale is billed twice, and no number is used twice."""

import pytest

from tests.support import invoices
from tests.support.company import BECAUSE, policy
from tests.support.invoices import line, numbers, request, submit
from tests.support.issuing import FIVE_METHODS, caught_up, issue, numbered, prepare, reissue
from tests.support.restoring import lost
from tests.support.servers import eventually

pytestmark = pytest.mark.connects_afresh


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
    caught_up(lite)
    assert "a restore has left 2" in lite.vade("invoice", "export", "2025-03", "--to", "xml", status=1).out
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


@pytest.mark.parametrize("their_uuid", ["00000000-0000-4000-8000-000000000000", invoices.uuid_for("2", "b", 0)])
def test_nor_one_whose_number_another_system_held(lite, integrator, their_uuid):
    theirs = invoices.rendered(request("theirs")).decode().replace("EFT2025000000007", numbers(1)[0])
    theirs = theirs.replace(invoices.uuid_for("1", "a", 0), their_uuid)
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


def test_one_that_was_unanswered_at_the_backup_and_then_reissued_is_not_sent(lite, integrator):
    prepare(lite, integrator, "a")
    integrator.switch(refusal_code=9999)
    with lite.engine():
        eventually(lambda: lite.sql("SELECT 1 FROM invoices WHERE refused_at IS NOT NULL AND claimed_by IS NULL"))
    with lost(lite):
        lite.vade("invoice", "reject", "a", *BECAUSE)
        reissue(lite, "a")
        integrator.switch(refusal_code=0)
        issue(lite, void=1, accepted=1)
    assert f"reissued as {numbers(2)[1]}" in issue(lite, rejected=1)["a"]["error"]
    reissue(lite, "a")
    issue(lite, void=1, accepted=1)
    assert (list(integrator.issued()), lite.attention()) == (numbers(2)[1:], [])


@pytest.mark.parametrize("was_in_use", [True, False])
def test_catching_up_gives_up_no_numbers_for_an_edit_of_the_config(lite, integrator, was_in_use):
    prepare(lite, integrator, "a")
    if was_in_use:
        issue(lite, accepted=1)
    with lost(lite):
        issue(lite, accepted=1)
    prepare(lite, integrator, "b", series={"EFT": {"kind": "efatura", "continue_after": numbers(900)[-1]}})
    with lite.engine():
        eventually(lambda: any("continue_after is now" in item["summary"] for item in lite.attention()))
    assert numbered(invoices.invoices(lite)) == {"a": 1}


def test_a_request_that_was_issued_under_a_number_that_another_holds_here_can_be_cancelled(lite, integrator):
    lite.write("ours.py", FIVE_METHODS)
    series = {"EFT": {"kind": "efatura"}}
    lite.configure(invoicing=invoices.settings(integrator.url, integrator="ours:Plain", max_in_flight=1, series=series))
    lite.load(policy("A"))
    backup = lite.back_up()
    submit(lite, request("a"), request("b"))
    issue(lite, accepted=2)
    backup.replace(lite.folder / "data/vade.db")
    submit(lite, request("new"))
    issue(lite, conflict=1)
    lite.vade("invoice", "void", "new", *BECAUSE)
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(2)[1], *BECAUSE)
    submit(lite, request("a"))
    assert "cancel it here" in issue(lite, void=1, rejected=1)["a"]["error"]
    lite.vade("invoice", "cancel", "a", *BECAUSE)


def test_without_a_list_the_former_systems_numbers_are_not_taken_for_lost_ones(lite, integrator):
    lite.write("ours.py", FIVE_METHODS)
    series = {"EFT": {"kind": "efatura", "continue_after": numbers(500)[-1]}}
    lite.configure(invoicing=invoices.settings(integrator.url, integrator="ours:Plain", series=series))
    submit(lite, request("a"))
    with lost(lite):
        pass
    lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(500)[-1], *BECAUSE)
    caught_up(lite)
    assert "Not final" not in lite.vade("invoice", "vat", "2025-01").out
