"""Each kind of invoice, against sums that were worked out on paper."""

import json

import pytest
from lxml import etree

from engine.config.invoicing import Kind
from tests.support.company import BECAUSE
from tests.support.invoices import (
    ABROAD,
    FIRM,
    IBAN,
    PERSON,
    SELLER,
    batch,
    checked,
    events,
    invoices,
    line,
    numbers,
    own,
    prepare,
    reach,
    rendered,
    request,
    settings,
    submit,
)
from tests.support.servers import eventually

WITHHELD = {"code": "602", "percent": 90}
EARLIER = {"number": "ABC2025000000001", "date": "2025-01-02"}
# The gross, the discounts, the net, all with taxes, and what is payable.
SUMS = {
    "a shelf price": ({"prices_include_vat": True, "lines": [line(unit_price="99.99")]}, "83.33 - 83.33 99.99 99.99"),
    "shelf prices, less ten": (
        {
            "prices_include_vat": True,
            "discount": 10,
            "lines": [line(unit_price="9.99", quantity=3), line(unit_price="20.03", vat_rate=10)],
        },
        "43.19 8.65 34.54 40.00 40.00",
    ),
    "a free line": ({"lines": [line(), line(unit_price=0, vat_rate=10)]}, "50.00 - 50.00 60.00 60.00"),
    "all free": ({"lines": [line(discount=50)]}, "50.00 50.00 0.00 0.00 0.00"),
    "a discount that does not divide": (
        {"discount": "0.10", "lines": [line(unit_price=1)] * 3},
        "3.00 0.10 2.90 3.47 3.47",
    ),
    "both discounts": (
        {"discount": 30, "lines": [line(unit_price=250, discount=50), line(unit_price=100, vat_rate=10)]},
        "350.00 80.00 270.00 315.00 315.00",
    ),
    "withholding": (
        {"lines": [line(unit_price="333.33", withholding=WITHHELD), line()]},
        "383.33 - 383.33 460.00 400.00",
    ),
    "BSMV": (
        {"lines": [line(vat_rate=0, exemption_code=209, taxes=[{"code": "0021", "rate": 5}])]},
        "50.00 - 50.00 52.50 52.50",
    ),
    "VAT on excise": ({"lines": [line(taxes=[{"code": "0074", "rate": 20}])]}, "50.00 - 50.00 72.00 72.00"),
    "none on lodging tax": (
        {"lines": [line(vat_rate=10, taxes=[{"code": "0059", "rate": 2}])]},
        "50.00 - 50.00 56.00 56.00",
    ),
}


def read(xml, *paths):
    invoice = etree.fromstring(xml)
    return [invoice.findtext("/".join("{*}" + step for step in path.split("/"))) for path in paths]


def sent(co, integrator, request_id):
    return integrator.stored[invoices(co)[request_id]["uuid"]].xml


@pytest.mark.parametrize(("fields", "expected"), SUMS.values(), ids=SUMS)
def test_the_totals(fields, expected):
    names = "LineExtension", "AllowanceTotal", "TaxExclusive", "TaxInclusive", "Payable"
    found = read(rendered(request("a", **fields)), *(f"LegalMonetaryTotal/{name}Amount" for name in names))
    assert " ".join(each or "-" for each in found) == expected


def test_the_references_and_the_sellers_numbers():
    fields = {
        "returns": EARLIER,
        "order": EARLIER | {"number": 17},
        "despatch": [EARLIER],
        "payment": {"iban": f"{IBAN[:4].lower()} {IBAN[4:]}"},
    }
    xml = rendered(request("a", **fields, lines=[line(withholding=WITHHELD)]), public=True)
    paths = {
        "ProfileID": "TEMELFATURA",
        "InvoiceTypeCode": "IADE",
        "BillingReference/InvoiceDocumentReference/DocumentTypeCode": "IADE",
        "OrderReference/ID": "17",
        "DespatchDocumentReference/IssueDate": "2025-01-02",
        "PaymentMeans/PayeeFinancialAccount/ID": IBAN,
        "WithholdingTaxTotal/TaxSubtotal/Percent": "90",
    }
    assert read(xml, *paths) == list(paths.values())
    assert b'schemeID="MERSISNO">0111222333900001' in xml


@pytest.mark.parametrize(
    ("email", "sent_as"), [("gül@example.org", "ELEKTRONIK"), (None, "KAGIT"), ("yok", "KAGIT"), ("a@b", "KAGIT")]
)
def test_an_earsiv_invoice_is_on_paper_without_a_valid_address(email, sent_as):
    xml = rendered(request("a", buyer=PERSON | {"email": email}), Kind.EARSIV)
    assert read(xml, "AdditionalDocumentReference/ID") == [sent_as]


def test_the_registry_decides_the_profile_and_what_it_rules_out_takes_no_number(co, integrator):
    integrator.switch(public_bodies=[SELLER["tax_id"]])
    public = FIRM | {"tax_id": SELLER["tax_id"]}
    prepare(
        co,
        integrator,
        request("no IBAN", buyer=public),
        request("public", buyer=public, scenario="commercial", payment={"iban": IBAN}),
        request("commercial", scenario="commercial", buyer=FIRM | {"alias": "urn:mail:pk@example.com"}),
        request("wrong alias", buyer=FIRM | {"alias": "urn:mail:other@example.com"}),
        request("abroad", buyer=ABROAD, scenario="commercial"),
        own("wrong kind", kind=Kind.EARSIV),
    )
    with co.engine():
        found = reach(co, accepted=3, rejected=3)
        assert {key: row["profile"] for key, row in found.items() if row["number"]} == {
            "public": "KAMU",
            "commercial": "TICARIFATURA",
            "abroad": "EARSIVFATURA",
        }
        co.vade("invoice", "resend", "no IBAN", "--set", f"payment.iban={IBAN}", *BECAUSE)
        assert reach(co, accepted=4, rejected=2)["no IBAN"]["number"] == numbers(3)[-1]
    co.vade("verify")


def test_a_producers_own_document_is_only_numbered(co, integrator):
    changes = ("<cbc:IssueTime>13:05:00</cbc:IssueTime>", "<!-- ours -->"), ("EFT2025000000007", ""), ("TEMEL", "OZEL")
    prepare(co, integrator, body := own("theirs", *changes, ("'UTF-8'", "'ISO-8859-9'")))
    co.travel("2025-03-21T07:08:09Z", frozen=True)
    with co.engine():
        eventually(lambda: integrator.stored)
    uuid = invoices(co)["theirs"]["uuid"]
    assert read(xml := sent(co, integrator, "theirs"), "ID", "UUID", "IssueDate", "IssueTime") == [
        numbers(1)[0],
        uuid,
        "2025-03-21",
        "10:08:09",
    ]
    assert (
        xml.decode().partition("<cbc:InvoiceTypeCode>")[2]
        == json.loads(body)["ubl"].partition("<cbc:InvoiceTypeCode>")[2]
    )
    assert co.json("invoice", "show", "theirs")["vat"] == "10.00"
    co.vade("verify")


def test_a_months_last_sales_stay_in_it_and_in_its_year(co, integrator):
    co.configure(invoicing=settings(integrator.url))
    co.travel("2026-01-02T10:00Z")
    days = {"today": None, "31st": "2025-12-31", "30th": "2025-12-30"}
    submit(co, *batch(70), *(request(key, issue_date=day) for key, day in days.items()))
    with co.engine():
        found = reach(co, accepted=73)
        assert [(found[key]["number"], found[key]["issue_date"]) for key in days] == [
            (numbers(71, 2026)[-1], "2026-01-02"),
            (numbers(2)[1], "2025-12-31"),
            (numbers(2)[0], "2025-12-30"),
        ]
        submit(co, request("too late", issue_date="2025-12-31"), request("after"))
        refused = reach(co, accepted=74, rejected=1)["too late"]
    assert (refused["number"], "is dated 2026-01-02" in refused["error"]) == (None, True)
    assert read(sent(co, integrator, "31st"), "IssueDate", "IssueTime") == ["2025-12-31", "23:59:59"]
    co.vade("invoice", "audit")
    co.vade("verify")


def test_a_delivery_over_seven_days_old_is_issued_and_reported(lite, integrator):
    prepare(lite, integrator, request("late", delivered_on="2025-03-12"), request("just", delivered_on="2025-03-13"))
    with lite.engine():
        assert [row["late"] for row in reach(lite, accepted=2).values()] == [True, False]
    (item,) = lite.attention()
    assert "(late) was issued late, 8 days after" in item["summary"]


@pytest.mark.parametrize("when", ["at once", "after the authority's word"])
def test_a_buyers_rejection_is_an_item_and_a_message_and_the_sale_can_be_billed_again(co, integrator, when):
    integrator.switch(rejected_by_buyer=numbers(when == "at once"))
    prepare(co, integrator, request("a", scenario="commercial"))
    with co.engine():
        if when != "at once":
            co.hurry(lambda: co.messages("invoice.confirmed"))
            integrator.switch(rejected_by_buyer=numbers(1))
        reach(co, buyer_rejected=1)
        assert [item["kind"] for item in co.attention()] == ["buyer_rejected"]
        co.vade("invoice", "void", "a", "--reissue", "--set", "lines.1.unit_price=40", *BECAUSE)
        assert reach(co, void=1, accepted=1)["a~EFT2025000000001"]["payable"] == "48.00"
    assert events(co, "a").count("invoice.confirmed") == (when != "at once")
    assert events(co, "a")[-2:] == ["invoice.buyer_rejected", "invoice.void"]
    co.vade("invoice", "reconcile", "2025-03")
    co.vade("invoice", "export", "2025-03", "--to", co.folder / "xml")
    assert (co.folder / "xml/buyer_rejected/EFT2025000000001.xml").exists()


def test_a_header_without_its_rate_takes_that_of_its_lines():
    body = json.loads(own("a"))
    body["ubl"] = body["ubl"].replace("<cbc:Percent>20</cbc:Percent>", "", 1)
    assert [each.rate for each in checked(json.dumps(body))[1].figures.subtotals] == [20]
