"""Invoice requests, and the config to send them with."""

import json
from collections import Counter
from datetime import date, datetime

from stdnum import iban

from engine.config.invoicing import Invoicing, Kind
from engine.invoicing.documents import ubl
from engine.invoicing.documents.faults import Checker, Invalid
from engine.invoicing.documents.request import BadRequest, from_stored, parse_request
from engine.invoicing.numbers import uuid_for

FIRM = {
    "tax_id": "2223334447",
    "name": "Demir & Oğlu <Ltd>",
    "tax_office": "Konak",
    "district": "Konak",
    "city": "İzmir",
}
PERSON = {"tax_id": "12345678950", "name": "Gül Nur Işık", "district": "Nilüfer", "city": "Bursa"}
SELLER = {"tax_id": "1112223339", "name": "Deneme A.Ş.", "tax_office": "Şişli", "district": "Şişli", "city": "İstanbul"}
CONSUMER = {"tax_id": "11111111111", "name": "Nihai Tüketici", "district": "Fatih", "city": "İstanbul"}
ABROAD = {"tax_id": "2222222222", "name": "Example GmbH", "district": "Mitte", "city": "Berlin", "country": "Almanya"}
IBAN = "TR" + iban.calc_check_digits("TR000000100000000000000007") + "0000100000000000000007"
SERIES = {"EFT": {"kind": "efatura"}, "EAR": {"kind": "earsiv"}}


def settings(url, **more):
    return {"url": url, "seller": SELLER, "series": SERIES, "timeout_seconds": 600} | more


def line(**fields):
    return {"name": "Hizmet", "quantity": 1, "unit_price": "50.00", "vat_rate": 20} | fields


def request(request_id, **fields):
    return json.dumps({"request_id": request_id, "currency": "TRY", "buyer": FIRM, "lines": [line()]} | fields)


def submit(co, *requests, status=0):
    return co.vade("invoice", "submit", co.write("requests.jsonl", "\n".join(requests)), status=status)


def invoices(co):
    return {row["request_id"]: row for row in co.export("invoices")}


def reach(co, **counts):
    co.hurry(lambda: Counter(row["state"] for row in co.export("invoices")) == counts)
    return invoices(co)


def numbers(count, year=2025):
    return [f"EFT{year}{sequence:09}" for sequence in range(1, count + 1)]


def events(co, request_id):
    return [row["topic"] for row in co.export("outbox") if row["payload"]["data"].get("request_id") == request_id]


def prepare(co, integrator, *requests, **more):
    co.configure(invoicing=settings(integrator.url, **more))
    submit(co, *requests)


def batch(count, **fields):
    return [request(f"r{n}", **fields) for n in range(count)]


SETTINGS = Invoicing.model_validate(
    settings(
        "https://integrator.example.com", seller=SELLER | {"mersis_no": "0111222333900001", "trade_registry_no": "77-5"}
    )
)


def checked(body, production=False):
    """The request as it is stored, and its sale. Any fault is a BadRequest."""
    parsed = from_stored(parse_request(body.encode()).stored())
    try:
        return parsed, Checker(SETTINGS, date(2025, 3, 20), production).sale(parsed)
    except Invalid as fault:
        raise BadRequest(str(fault)) from None


def rendered(body, kind=Kind.EFATURA, public=False):
    parsed, sale = checked(body)
    identity = ubl.DocumentIdentity(
        sale.profile(kind, to_public_body=public),
        "EFT2025000000007",
        uuid_for("1", "a", 0),
        datetime(2025, 3, 20, 13, 5),
    )
    return ubl.render(parsed, SETTINGS.seller, identity)


def own(request_id, *changes, kind=Kind.EFATURA, **fields):
    """A producer's own document, with each pair of texts replaced."""
    xml = rendered(request("any", **fields), kind).decode()
    for old, new in changes:
        assert old in xml
        xml = xml.replace(old, new)
    return json.dumps({"request_id": request_id, "ubl": xml})
