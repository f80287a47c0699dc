import json
from decimal import Decimal

import jsonschema
import pytest

from engine.invoicing.documents.request import BadRequest, json_schema
from engine.invoicing.documents.totals import add_up
from tests.support.company import BECAUSE, ROOT
from tests.support.invoices import (
    ABROAD,
    CONSUMER,
    FIRM,
    IBAN,
    PERSON,
    SELLER,
    checked,
    invoices,
    line,
    own,
    request,
    settings,
    submit,
)

URL = "https://integrator.example.com"

REFUSED = {
    "VKN": (request("a", buyer=FIRM | {"tax_id": "2223334440"}), "buyer.tax_id: 2223334440 has the wrong check digit"),
    "TCKN": (request("a", buyer=PERSON | {"tax_id": "12345678951"}), "wrong check digit for a TCKN"),
    "tax office": (request("a", buyer=FIRM | {"tax_office": None}), "needs a tax_office"),
    "one name": (request("a", buyer=PERSON | {"name": "Gül"}), "family name"),
    "old rate": (request("a", lines=[line(vat_rate=18)]), "lines[1].vat_rate"),
    "no exemption": (request("a", lines=[line(), line(vat_rate=0)]), "lines[2].exemption_code"),
    "needless exemption": (request("a", lines=[line(exemption_code="301")]), "vat_rate of 0"),
    "no VAT left": (request("a", lines=[line(unit_price="0.01")]), "comes to zero"),
    "unit": (request("a", lines=[line(unit="ADET")]), "lines[1].unit"),
    "no quantity": (request("a", lines=[line(quantity=0)]), "above zero"),
    "decimal comma": (request("a", lines=[line(unit_price="1,50")]), "not a number like"),
    "not a number": (request("a", lines=[line(unit_price=float("nan"))]), "not a number like"),
    "negative": (request("a", lines=[line(unit_price=-1)]), "not a number like"),
    "vast": (request("a").replace('"50.00"', "1e999999"), "not a number like"),
    "vast total": (request("a", lines=[line(unit_price=10**11, quantity=10**8)]), "total must be below"),
    "discount": (request("a", lines=[line(discount=51)]), "lines[1].discount"),
    "misspelt": (request("a", lines=[line(discont=5)]), "lines[1].discont: unknown key"),
    "no rate": (request("a", currency="EUR"), "exchange_rate"),
    "three decimals": (request("a", currency="KWD", exchange_rate=130), "at most two decimal places"),
    "series": (request("a", series="XYZ"), "EFT, EAR"),
    "date": (request("a", delivered_on=1700000000), "delivered_on"),
    "control character": (request("a", note="a\x01"), "U+0001"),
    "half a character": (request("a", note="\ud83d"), "note"),
    "blank": (request("a", lines=[line(name=" ")]), "blank"),
    "no lines": (request("a", lines=[]), "lines"),
    "many lines": (request("a", lines=[line()] * 1001), "1000"),
    "large": (request("a") + " " * 2**20, "limit of 1,048,576 bytes"),
    "deep": ("[" * 100_000, "not JSON"),
    "repeated key": (request("a")[:-1] + ', "currency": "USD"}', "one key twice"),
    "the customs": (request("a", buyer=FIRM | {"tax_id": "1460415308"}), "customs' own"),
    "308": (request("a", lines=[line(vat_rate=0, exemption_code="308")]), "investment incentives"),
    "339": (request("a", lines=[line(vat_rate=0, exemption_code=339)]), "investment incentives"),
    "a rate of 1": (request("a", currency="USD", exchange_rate="1.00"), "1 is not a rate for USD"),
    "delivered tomorrow": (request("a", delivered_on="2025-03-21"), "after the invoice's date"),
    "delivered after its date": (
        request("a", delivered_on="2025-03-19", issue_date="2025-03-18"),
        "after the invoice's",
    ),
    "eight days back": (request("a", issue_date="2025-03-12"), "from 2025-03-13 to 2025-03-20"),
    "dated tomorrow": (request("a", issue_date="2025-03-21"), "issue_date"),
    "invoice discount": (request("a", discount="50.01"), "no more than the lines' 50.00"),
    "discount of nothing": (request("a", discount=1, lines=[line(unit_price=0)]), "no more than"),
    "withheld share": (request("a", lines=[line(withholding={"code": 602, "percent": 50})]), "it is 90"),
    "withheld as a fraction": (request("a", lines=[line(withholding={"code": 602, "percent": 0.9})]), "it is 90"),
    "withholding code": (request("a", lines=[line(withholding={"code": 699, "percent": 90})]), "withholding.code"),
    "other tax": (request("a", lines=[line(taxes=[{"code": "0015", "rate": 5}])]), "is not one of 0021"),
    "IBAN": (request("a", payment={"iban": IBAN[:-1] + "8"}), "payment.iban"),
    "returned number": (request("a", returns={"number": "7", "date": "2025-01-02"}), "16 characters"),
    "order tomorrow": (request("a", order={"number": "7", "date": "2025-03-21"}), "order.date"),
    "both forms": (request("a", ubl="<a/>"), "unknown key"),
    "own, not XML": (json.dumps({"request_id": "a", "ubl": "<a"}), "not XML"),
    "own, no invoice": (json.dumps({"request_id": "a", "ubl": "<a/>"}), "root is not"),
    "own, entities": (own("a", ("<Invoice ", '<!DOCTYPE x [<!ENTITY e SYSTEM "secret.txt">]><Invoice ')), "DOCTYPE"),
    "own, another seller's": (own("a", (SELLER["tax_id"], FIRM["tax_id"])), "its seller's tax id"),
    "own, tax only in lira": (
        own("a", ('TaxAmount currencyID="USD', 'TaxAmount currencyID="TRY'), currency="USD", exchange_rate=2),
        "needs a TaxSubtotal in USD",
    ),
    "own, tax with no subtotal": (own("a", ("TaxSubtotal", "Other")), "needs a TaxSubtotal in TRY"),
    "own, withholding with no subtotal": (
        own(
            "a",
            (
                "<cac:LegalMonetaryTotal>",
                "<cac:WithholdingTaxTotal><cbc:TaxAmount>5</cbc:TaxAmount></cac:WithholdingTaxTotal><cac:LegalMonetaryTotal>",
            ),
        ),
        "needs a TaxSubtotal",
    ),
    "own, no total": (own("a", ("PayableAmount", "Other")), "PayableAmount is missing"),
    "own, signed": (
        own("a", ("<cbc:UBLV", '<Signature xmlns="http://www.w3.org/2000/09/xmldsig#"/><cbc:UBLV')),
        "signed",
    ),
    "own, a rate to euros": (own("a", (">TRY<", ">EUR<"), currency="USD", exchange_rate=2), "from USD to TRY"),
    "own, a total in dollars": (
        own("a", ('PayableAmount currencyID="TRY', 'PayableAmount currencyID="USD')),
        "one of its totals",
    ),
    "own, a commercial return": (own("a", ("TEMEL", "TICARI"), ("SATIS", "IADE")), "no return"),
    "shelf price and another tax": (
        request("a", prices_include_vat=True, lines=[line(taxes=[{"code": "0059", "rate": 2}])]),
        "may or may not",
    ),
    "own, public with no IBAN": (own("a", ("TEMELFATURA", "KAMU")), "IBAN"),
}


@pytest.mark.parametrize(("body", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_could_be_refused_later_is_refused_now(body, cause):
    with pytest.raises(BadRequest) as fault:
        checked(body)
    assert cause in str(fault.value)


def test_each_line_is_rounded_half_up_and_then_its_vat():
    lines = [line(quantity=3, unit_price=0.335, vat_rate=10)] * 2 + [
        line(unit_price="10.25", discount="0.20", vat_rate=10)
    ]
    totals = add_up(checked(request("a", lines=lines))[0])
    found = [(str(each.net), str(each.taxes[0].amount)) for each in totals.lines]
    assert found == [("1.01", "0.10"), ("1.01", "0.10"), ("10.05", "1.01")]
    assert totals.payable == Decimal("13.28")


def test_the_published_schema_is_current_and_takes_a_good_request():
    published = json.loads((ROOT / "docs/invoice-request.schema.json").read_text())
    assert published == json_schema()
    jsonschema.validate(
        json.loads(request("a", currency="EUR", exchange_rate=41.5, delivered_on="2025-03-01")), published
    )
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(json.loads(request("a", lines=[line(unit_price="1,5")])), published)


def test_a_file_is_all_or_none_and_a_repeat_is_no_second_invoice(co):
    co.configure(invoicing=settings(URL))
    submit(co, "\ufeff" + request("a") + "\r", "", request("a", lines=[line(unit_price=50, unit="C62")], note=None))
    for second in (request("a", note="other"), request("c", currency="XXX")):
        assert "line 2" in co.refusal("invoice", "submit", co.write("f.jsonl", request("b") + "\n" + second))
    assert co.json("invoice", "submit", co.write("f.jsonl", request("b")), "--dry-run")["payable"] == {"TRY": "60.00"}
    assert [(key, row["state"], row["number"]) for key, row in invoices(co).items()] == [("a", "queued", None)]


def test_the_key_never_goes_over_plain_http_to_another_host(lite):
    lite.configure(invoicing=settings("http://integrator.example.com"))
    assert "invoicing.url: it must be https" in lite.vade("invoice", "cancel", "a", *BECAUSE, status=2).err


def test_the_tax_ids_that_stand_for_others_and_the_test_company_outside_production():
    test_company = request("a", buyer=FIRM | {"tax_id": "1234567801"})
    bodies = request("a", buyer=CONSUMER), request("a", buyer=ABROAD), test_company
    assert [checked(body)[1].buyer_tax_id for body in bodies] == ["11111111111", "2222222222", "1234567801"]
    with pytest.raises(BadRequest, match="test company"):
        checked(test_company, production=True)


def test_a_request_of_the_first_release_is_stored_as_it_was_then():
    spelt_out = request("a", scenario="basic", discount=0, prices_include_vat=False, returns=[], lines=[line(taxes=[])])
    assert checked(spelt_out)[0].stored() == (
        '{"buyer":{"city":"İzmir","district":"Konak","name":"Demir & Oğlu <Ltd>","tax_id":"2223334447",'
        '"tax_office":"Konak"},"currency":"TRY","lines":[{"name":"Hizmet","quantity":"1","unit_price":"50",'
        '"vat_rate":"20"}],"request_id":"a"}'
    )


def test_a_repeat_is_a_repeat_even_when_it_would_no_longer_pass(lite):
    lite.configure(invoicing=settings(URL))
    submit(lite, dated := request("a", issue_date="2025-03-19"))
    lite.travel("2025-04-20T10:00Z")
    assert "1 already known" in submit(lite, dated).out
    assert "issue_date" in submit(lite, request("b", issue_date="2025-03-19"), status=2).err
