"""After issue: annulling, reconciling, the VAT and the documents."""

import pytest

from tests.support.company import BECAUSE
from tests.support.invoices import (
    ABROAD,
    PERSON,
    batch,
    events,
    invoices,
    line,
    numbers,
    own,
    prepare,
    reach,
    request,
    settings,
    submit,
)

MONTH = "2025-03"
PLAIN_ADAPTER = """
from engine.invoicing.issuing.nilvera import Nilvera

class Plain:
    def __init__(self, *arguments):
        real = Nilvera(*arguments)
        self.send, self.find, self.status, self.close = real.send, real.find, real.status, real.close
        self.alias = lambda tax_id: (found := real.alias(tax_id)) and str(found)
"""


def issue(co, integrator, *requests, **more):
    prepare(co, integrator, *requests, **more)
    with co.engine():
        return reach(co, accepted=len(requests))


def test_an_earsiv_invoice_is_annulled_under_its_number_and_an_efatura_is_not(co, integrator):
    found = issue(co, integrator, request("person", buyer=PERSON), request("firm"))
    integrator.switch(account="key")
    co.vade("invoice", "cancel", "person", *BECAUSE, status=2)
    integrator.switch(account="")
    assert invoices(co)["person"]["state"] == "accepted"
    co.vade("invoice", "cancel", "EAR2025000000001", *BECAUSE)
    assert integrator.about("earchive", found["person"]["uuid"], "Status")["CancelStatus"]
    assert events(co, "person")[-1] == "invoice.annulled"
    assert "annulled already" in co.refusal("invoice", "cancel", "person", *BECAUSE)
    assert "is an e-Fatura" in co.refusal("invoice", "cancel", "firm", *BECAUSE)
    assert co.json("invoice", "audit")["series"][0]["annulled"] == [{"number": "EAR2025000000001", "reason": "a test"}]
    co.vade("verify")


def test_a_month_is_compared_through_every_page_and_portal_cancellations_are_taken_over(co, integrator):
    issue(co, integrator, *batch(53, buyer=PERSON))
    integrator.switch(cancelled=["EAR2025000000052"])
    found = co.json("invoice", "reconcile", MONTH)
    assert (found["agreed"], [each["number"] for each in found["taken_over"]]) == (53, ["EAR2025000000052"])
    assert len(co.messages("invoice.annulled")) == 1
    assert co.json("invoice", "reconcile", MONTH)["taken_over"] == []


DIFFERENCES = {
    "amount": ("UPDATE invoices SET payable = 6001 WHERE request_id = 'r0'", "60.01 TRY here, and 60"),
    "UUID": ("UPDATE invoices SET uuid = 'other' WHERE request_id = 'r0'", "under the UUID"),
    "only there": ("DELETE FROM invoices WHERE request_id = 'r0'", "no invoice here has it"),
    "void here": ("UPDATE invoices SET state = 'void' WHERE request_id = 'r0'", "live document"),
    "void here, and another there": (
        "UPDATE invoices SET state = 'void', request_id = 'x' WHERE request_id = 'r0'",
        "live",
    ),
    "annulled here": ("UPDATE invoices SET state = 'annulled' WHERE request_id = 'r0'", "not cancelled there"),
}


@pytest.mark.parametrize(("statement", "said"), DIFFERENCES.values(), ids=DIFFERENCES)
def test_each_difference_is_found(lite, integrator, statement, said):
    issue(lite, integrator, *batch(2), max_in_flight=1)
    lite.sql(statement)
    (found,) = lite.json("invoice", "reconcile", MONTH, status=1)["differences"]
    assert (found["number"], said in found["problem"]) == (numbers(1)[0], True), found


def test_the_engine_reconciles_daily_and_a_difference_is_an_item_until_it_is_gone(co, integrator):
    issue(co, integrator, *batch(2))
    integrator.switch(forgotten=numbers(1))
    co.travel("2025-04-01T10:00Z")
    with co.engine():
        co.hurry(lambda: any(item["kind"] == "differs" for item in co.attention()))
    integrator.switch(forgotten=[])
    co.vade("invoice", "reconcile", MONTH)
    assert "differs" not in [item["kind"] for item in co.attention()]


def test_the_months_vat_is_not_final_while_a_request_waits_to_be_dated_in_it(lite, integrator):
    lite.travel("2025-04-02T10:00:00Z")
    prepare(lite, integrator, request("late", issue_date="2025-03-31"))
    assert "Not final: 1 with no number" in lite.vade("invoice", "vat", MONTH, status=None).out
    assert "Not final" not in lite.vade("invoice", "vat", "2025-02", status=None).out


def test_the_months_vat_is_not_final_until_the_authority_has_answered(lite, integrator):
    prepare(lite, integrator, request("a"))
    with lite.engine():
        reach(lite, accepted=1)
        lite.hurry(lambda: "invoice.confirmed" in events(lite, "a"))
    assert lite.json("invoice", "vat", MONTH)["notes"] == []
    lite.sql("UPDATE invoices SET confirmed = FALSE")
    assert "1 counted here have no verdict" in lite.vade("invoice", "vat", MONTH).out


def test_the_months_vat_is_in_lira_with_each_kind_apart_and_the_messages_carry_it(co, integrator):
    earlier = {"number": "ABC2025000000001", "date": "2025-01-02"}
    exempt = line(vat_rate=0, exemption_code=302, taxes=[{"code": "0021", "rate": 5}])
    issue(
        co,
        integrator,
        request("two rates", lines=[line(), line(vat_rate=10)]),
        request("euros", buyer=ABROAD, currency="EUR", exchange_rate="40.123456", lines=[line(), exempt]),
        request("withheld", lines=[line(withholding={"code": 624, "percent": 20})]),
        request("returned", returns=earlier),
        own("theirs"),
        request("annulled", buyer=PERSON),
    )
    co.vade("invoice", "cancel", "annulled", *BECAUSE)
    report = co.json("invoice", "vat", MONTH)
    tables = {
        name: [" ".join(row.values()) for row in rows]
        for name, rows in report.items()
        if isinstance(rows, list) and rows and name != "notes"
    }
    assert tables == {
        "rates": ["10 50.00 5.00", "20 2156.17 431.23"],
        "exemptions": ["302 2006.17"],
        "withholding": ["624 20 10.00 2.00"],
        "returns": ["20 50.00 10.00"],
        "other_taxes": ["0021 5 2006.17 100.31"],
    }
    assert "Left out: 1 annulled" in co.vade("invoice", "vat", MONTH).out
    message = next(each["data"] for each in co.messages("invoice.accepted") if each["data"]["request_id"] == "euros")
    for figures in (message, invoices(co)["euros"]):
        assert (figures["vat"], figures["base_try"], figures["vat_try"], len(figures["taxes_try"])) == (
            "10.00",
            "4012.34",
            "401.23",
            3,
        )


def test_a_pdf_and_a_months_xml_go_to_new_files_only(lite, integrator):
    found = issue(lite, integrator, request("firm"), request("person", buyer=PERSON))
    lite.vade("invoice", "cancel", "person", *BECAUSE)
    lite.vade("invoice", "show", "firm", "--pdf", pdf := lite.folder / "a.pdf")
    assert (pdf.read_bytes()[:4], pdf.stat().st_mode & 0o777) == (b"%PDF", 0o600)
    assert "exists already" in lite.refusal("invoice", "show", "firm", "--pdf", pdf)
    lite.vade("invoice", "export", MONTH, "--signed", "--to", folder := lite.folder / "march")
    assert sorted(str(each.relative_to(folder)) for each in folder.rglob("*.xml")) == [
        "EFT2025000000001.xml",
        "annulled/EAR2025000000001.xml",
    ]
    assert (folder / "EFT2025000000001.xml").read_bytes() == integrator.stored[found["firm"]["uuid"]].xml
    assert "not an empty folder" in lite.refusal("invoice", "export", MONTH, "--to", folder)


def test_an_adapter_of_the_first_release_issues_and_each_feature_that_it_lacks_says_so(lite, integrator):
    lite.write("plain.py", PLAIN_ADAPTER)
    lite.configure(invoicing=settings(integrator.url, integrator="plain:Plain"))
    submit(lite, request("person", buyer=PERSON), request("firm"))
    with lite.engine():
        reach(lite, accepted=2)
    assert "does not offer `cancel`" in lite.refusal("invoice", "cancel", "person", *BECAUSE)
    assert "does not offer `pdf`" in lite.refusal("invoice", "show", "firm", "--pdf", lite.folder / "a.pdf")
    assert "cannot list" in lite.vade("invoice", "reconcile", MONTH, status=2).err
    assert "Wrote 2" in lite.vade("invoice", "export", MONTH, "--to", lite.folder / "xml").out
