"""A series belongs to one seller and to one integrator."""

from tests.support.company import BECAUSE
from tests.support.invoices import (
    FIRM,
    PERSON,
    SELLER,
    batch,
    invoices,
    numbers,
    prepare,
    reach,
    request,
    settings,
    submit,
)
from tests.support.issuing import issue
from tests.support.servers import eventually


def stays_idle(co):
    with co.engine():
        eventually(lambda: any(item["kind"] != "of_another" and "config" in item["summary"] for item in co.attention()))
    assert co.attention()[0]["kind"] == "of_another"


def test_another_sellers_config_issues_nothing_even_in_series_of_its_own(co, integrator):
    prepare(co, integrator, request("ours"))
    second = SELLER | {"tax_id": FIRM["tax_id"]}
    co.configure(invoicing=settings(integrator.url, seller=second, series={"NEW": {"kind": "efatura"}}))
    assert SELLER["tax_id"] in submit(co, request("theirs"), status=2).err
    stays_idle(co)
    assert integrator.offered == []


def test_after_a_trial_a_series_starts_afresh_and_its_requests_can_be_sent_again(co, integrator, other):
    prepare(co, integrator, *batch(3))
    with co.engine():
        reach(co, accepted=3)
    submit(co, request("left over"))
    co.configure(invoicing=settings(other.url, series={"NEW": {"kind": "efatura"}}))
    assert "is issued through" in submit(co, request("r0"), status=2).err
    co.configure(invoicing=settings(other.url))
    stays_idle(co)
    assert "4 invoices" in co.vade("invoice", "move", "--afresh", "--dry-run").out
    co.vade("invoice", "move", "--afresh", *BECAUSE)
    submit(co, request("r2", note="for real"))
    with co.engine():
        assert reach(co, trial=3, accepted=1)["r2"]["number"] == numbers(1)[0]
    assert list(other.issued()) == numbers(1)
    assert (co.attention(), co.json("invoice", "vat", "2025-03")["invoices"]) == ([], 1)
    co.vade("verify")


def test_a_sandboxs_numbers_are_not_carried_to_a_real_integrator_unasked(lite, integrator):
    prepare(lite, integrator, request("a"))
    with lite.engine():
        reach(lite, accepted=1)
    lite.configure(invoicing=settings("https://live.example.com"))
    assert "add --afresh" in lite.refusal("invoice", "move", *BECAUSE)
    assert "The numbers go on" in lite.vade("invoice", "move", "--keep-numbers", *BECAUSE).out


def test_a_live_series_never_starts_afresh(lite, integrator, other):
    prepare(lite, integrator, request("a"))
    lite.sql("UPDATE invoice_series SET integrator = 'https://api.nilvera.com', is_live = TRUE")
    assert "cannot start afresh" in lite.refusal("invoice", "move", "--afresh", *BECAUSE)


def test_a_move_waits_for_a_word_on_each_unanswered_number_and_issues_none_twice(co, integrator, other):
    integrator.switch(stuck=numbers(3)[1:])
    prepare(co, integrator, *batch(4), request("person", buyer=PERSON), max_in_flight=2)
    with co.engine():
        reach(co, accepted=2, reserved=2, queued=1)
    co.configure(invoicing=settings(other.url))
    for action in (("check", "r1"), ("cancel", "person"), ("reconcile", "2025-03"), ("resume", "EFT")):
        assert "is issued through" in co.refusal("invoice", *action, *BECAUSE)
    assert numbers(3)[2] in co.refusal("invoice", "move", "--issued", numbers(2)[1], *BECAUSE)
    co.vade("invoice", "move", "--issued", numbers(2)[1], "--not-issued", numbers(3)[2], *BECAUSE)
    with co.engine():
        reach(co, accepted=5)
    assert sorted(other.issued()) == numbers(4)[2:]
    assert "former integrator" in co.vade("invoice", "reconcile", "2025-03").out
    assert "portal" in co.refusal("invoice", "cancel", "person", *BECAUSE)
    assert invoices(co)["r1"]["number"] == numbers(2)[1]
    co.vade("invoice", "audit")


def test_one_integrator_in_two_spellings_is_the_same(lite, integrator):
    prepare(lite, integrator, request("a"))
    with lite.engine():
        reach(lite, accepted=1)
    lite.configure(invoicing=settings(integrator.url.replace("127.0.0.1", "LOCALHOST") + "/"))
    assert "Queued 1" in submit(lite, request("b")).out


def test_a_conflict_that_the_former_integrator_may_have_issued_is_not_sent_to_the_new_one(lite, integrator, other):
    integrator.switch(taken=numbers(1))
    prepare(lite, integrator, request("a"))
    with lite.engine():
        reach(lite, conflict=1)
    lite.configure(invoicing=settings(other.url))
    lite.vade("invoice", "move", *BECAUSE)
    for action in (("resend", "a"), ("void", "a", "--reissue")):
        assert "cannot be asked" in lite.refusal("invoice", *action, *BECAUSE)
    lite.vade("invoice", "void", "a", *BECAUSE)


def test_a_difference_outlasts_a_move_until_its_invoice_is_voided(co, integrator, other):
    prepare(co, integrator, *batch(2), max_in_flight=1)
    with co.engine():
        reach(co, accepted=2)
    integrator.switch(forgotten=numbers(1))
    co.vade("invoice", "reconcile", "2025-03", status=1)
    assert "Only a rejected" in co.refusal("invoice", "void", "r0", *BECAUSE)
    co.configure(invoicing=settings(other.url))
    co.vade("invoice", "move", *BECAUSE)
    assert "1 difference" in co.vade("invoice", "reconcile", "2025-03", status=1).out
    assert "Not final: it has 1 difference" in co.vade("invoice", "vat", "2025-03").out
    co.vade("invoice", "void", "r0", "--reissue", *BECAUSE)
    with co.engine():
        reach(co, accepted=2, void=1)
    co.vade("invoice", "reconcile", "2025-03")
    assert list(other.issued()) == numbers(3)[2:]
    co.vade("invoice", "export", "2025-03", "--to", "xml")
    assert (co.folder / f"xml/voided/{numbers(1)[0]}.xml").exists()
    co.vade("verify")


def test_so_does_a_document_that_only_the_former_integrator_has(lite, integrator, other):
    prepare(lite, integrator, *batch(2), max_in_flight=1)
    with lite.engine():
        reach(lite, accepted=2)
    lite.sql("DELETE FROM invoices WHERE request_id = 'r1'")
    lite.vade("invoice", "reconcile", "2025-03", status=1)
    lite.configure(invoicing=settings(other.url))
    lite.vade("invoice", "move", *BECAUSE)
    assert "no invoice here has it" in lite.vade("invoice", "reconcile", "2025-03", status=1).out


def test_an_edit_of_the_config_gives_up_no_numbers_of_a_series_in_use(lite, integrator):
    prepare(lite, integrator, request("a"))
    with lite.engine():
        reach(lite, accepted=1)
    prepare(lite, integrator, request("b"), series={"EFT": {"kind": "efatura", "continue_after": numbers(900)[-1]}})
    with lite.engine():
        eventually(lambda: any("continue_after is now" in item["summary"] for item in lite.attention()))
        lite.vade("invoice", "resume", "EFT", "--continue-after", numbers(900)[-1], *BECAUSE)
        assert reach(lite, accepted=2)["b"]["number"] == numbers(901)[-1]


def test_a_rejected_number_that_was_found_live_is_not_sent_to_the_next_integrator(lite, integrator, other):
    lite.configure(invoicing=settings(integrator.url))
    submit(lite, request("a"))
    integrator.switch(fail_late=1)
    uuid = issue(lite, rejected=1)["a"]["uuid"]
    integrator.stored[uuid] = integrator.stored[uuid]._replace(failed=False)
    lite.vade("invoice", "reconcile", "2025-03", status=1)
    lite.configure(invoicing=settings(other.url))
    lite.vade("invoice", "move", *BECAUSE)
    assert "may have issued" in lite.refusal("invoice", "resend", "a", *BECAUSE)
    assert len(lite.json("invoice", "reconcile", "2025-03", status=1)["differences"]) == 1


def test_the_export_has_one_that_was_voided_after_a_move_though_it_was_once_rejected(lite, integrator, other):
    lite.configure(invoicing=settings(integrator.url))
    submit(lite, request("a"))
    integrator.switch(reject=1)
    issue(lite, rejected=1)
    integrator.switch(reject=0)
    lite.vade("invoice", "resend", "a", *BECAUSE)
    issue(lite, accepted=1)
    lite.configure(invoicing=settings(other.url))
    lite.vade("invoice", "move", *BECAUSE)
    lite.vade("invoice", "void", "a", *BECAUSE)
    lite.vade("invoice", "export", "2025-03", "--to", "xml")
    assert [path.name for path in (lite.folder / "xml/voided").iterdir()] == [f"{numbers(1)[0]}.xml"]
