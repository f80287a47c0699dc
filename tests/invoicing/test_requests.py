import json
from decimal import Decimal

import jsonschema
import pytest

from engine.config.invoicing import Invoicing
from engine.invoicing.documents.request import BadRequest, json_schema, parse_request
from tests.support.company import BECAUSE, ROOT
from tests.support.invoices import FIRM, PERSON, invoices, line, request, settings, submit

URL = "https://integrator.example.com"
SETTINGS = Invoicing.model_validate(settings(URL))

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
}


@pytest.mark.parametrize(("body", "cause"), REFUSED.values(), ids=REFUSED)
def test_what_could_be_refused_later_is_refused_now(body, cause):
    with pytest.raises(BadRequest) as fault:
        parse_request(body.encode(), SETTINGS)
    assert cause in str(fault.value)


def test_each_line_is_rounded_half_up_and_then_its_vat():
    lines = [line(quantity=3, unit_price=0.335, vat_rate=10)] * 2 + [
        line(unit_price="10.25", discount="0.20", vat_rate=10)
    ]
    totals = parse_request(request("a", lines=lines).encode(), SETTINGS).totals()
    assert [(str(each.net), str(each.vat)) for each in totals.lines] == [
        ("1.01", "0.10"),
        ("1.01", "0.10"),
        ("10.05", "1.01"),
    ]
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
