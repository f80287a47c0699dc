"""Refusals of unknown cause, numbers that the integrator keeps, and reissues."""

import pytest

from tests.support.company import BECAUSE
from tests.support.invoices import (
    FIRM,
    PERSON,
    batch,
    invoices,
    line,
    numbers,
    prepare,
    reach,
    request,
    submit,
)

ODD, FAILS_LATE = [line(name="SANDBOX-ODD")], [line(name="SANDBOX-FAIL-LATE")]


def tried_often(co):
    co.hurry(lambda: co.sql("SELECT 1 FROM invoices WHERE failures > 3"), step_seconds=5)


def test_an_unknown_refusal_of_all_is_an_outage(co, integrator):
    integrator.switch(refusal_code=2057)
    prepare(co, integrator, *batch(12), max_in_flight=3)
    with co.engine():
        tried_often(co)
        assert {row["state"] for row in co.export("invoices")} == {"reserved", "queued"}
        assert sum(bool(row["number"]) for row in co.export("invoices")) <= 6
        integrator.switch(refusal_code=0)
        reach(co, accepted=12)
    assert sorted(integrator.issued()) == numbers(12)


@pytest.mark.parametrize("in_flight", [1, 8])
def test_odd_invoices_are_rejected_once_others_get_through(co, integrator, in_flight):
    prepare(co, integrator, request("odd", lines=ODD), request("odder", lines=ODD), *batch(20), max_in_flight=in_flight)
    with co.engine():
        co.hurry(lambda: len(integrator.stored) == 20)
        submit(co, request("later"))
        assert "9999" in reach(co, rejected=2, accepted=21)["odd"]["error"]


def test_an_odd_invoice_that_is_alone_waits_for_an_operators_word(lite, integrator):
    prepare(lite, integrator, request("odd", lines=ODD))
    with lite.engine():
        tried_often(lite)
    assert "vade invoice reject odd" in lite.attention()[0]["remedy"]
    lite.vade("invoice", "reject", "odd", *BECAUSE)
    lite.vade("invoice", "resend", "odd", "--set", "lines.1.name=Mended", *BECAUSE)
    with lite.engine():
        assert reach(lite, accepted=1)["odd"]["number"] == numbers(1)[0]


@pytest.mark.parametrize("buyer", [FIRM, PERSON], ids=["e-Fatura", "e-Arşiv"])
def test_a_number_that_the_integrator_keeps_stops_nothing_and_its_reissue_stands_alone(co, integrator, buyer):
    integrator.switch(keeps_failed_numbers=True)
    prepare(co, integrator, request("a", buyer=buyer, lines=FAILS_LATE))
    with co.engine():
        first = reach(co, rejected=1)["a"]
        co.vade("invoice", "resend", "a", "--set", "lines.1.name=Mended", *BECAUSE)
        co.hurry(lambda: "keeps its number" in (invoices(co)["a"]["error"] or ""))
        (item,) = co.attention()
        assert "void a --reissue" in item["remedy"]
        co.vade("invoice", "void", "a", "--reissue", *BECAUSE)
        reach(co, void=1, accepted=1)
    assert len(integrator.issued()) == 1
    if buyer is PERSON:
        assert integrator.about("earchive", first["uuid"], "Status")["CancelStatus"]
    co.vade("invoice", "reconcile", "2025-03")


def test_a_reissue_goes_to_the_corrected_buyer(co, integrator):
    integrator.switch(gone_buyers=[FIRM["tax_id"]])
    prepare(co, integrator, request("a", issue_date="2025-03-14"))
    with co.engine():
        reach(co, rejected=1)
        co.travel("2025-03-25T10:00Z")
        fixed = co.write("fixed.json", request("a", buyer=PERSON, issue_date="2025-03-14"))
        assert "the same --corrected" in co.refusal("invoice", "resend", "a", "--corrected", fixed, *BECAUSE)
        assert "only with --reissue" in co.refusal("invoice", "void", "a", "--corrected", fixed, *BECAUSE)
        assert "check digit" in co.refusal(
            "invoice", "void", "a", "--reissue", "--set", "buyer.tax_id=2223334440", *BECAUSE
        )
        co.vade("invoice", "void", "a", "--reissue", "--corrected", fixed, *BECAUSE)
        again = reach(co, void=1, accepted=1)["a~EFT2025000000001"]
    assert (again["number"], again["issue_date"], again["buyer_tax_id"]) == (
        "EAR2025000000001",
        "2025-03-25",
        PERSON["tax_id"],
    )


def test_an_outage_that_begins_in_the_last_of_a_batch_rejects_none(lite, integrator):
    integrator.switch(latency_ms=300)
    prepare(lite, integrator, request("slips in"), *batch(3, lines=ODD))
    with lite.engine():
        tried_often(lite)
        reach(lite, accepted=1, reserved=3)


def test_resending_all_leaves_those_that_need_a_correction(lite, integrator):
    integrator.switch(reject=1)
    prepare(lite, integrator, request("a"), request("misfiled", series="EAR", issue_date="2025-03-20"))
    with lite.engine():
        reach(lite, rejected=2)
    lite.travel("2025-04-20T10:00Z")
    found = lite.json("invoice", "resend", "--all", *BECAUSE, status=1)
    assert (found["resent"], list(found["left"])) == (["a"], ["misfiled"])
