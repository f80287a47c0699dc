"""Invoice requests, and the config to send them with."""

import json
from collections import Counter

FIRM = {
    "tax_id": "2223334447",
    "name": "Demir & Oğlu <Ltd>",
    "tax_office": "Konak",
    "district": "Konak",
    "city": "İzmir",
}
PERSON = {"tax_id": "12345678950", "name": "Gül Nur Işık", "district": "Nilüfer", "city": "Bursa"}
SELLER = {"tax_id": "1112223339", "name": "Deneme A.Ş.", "tax_office": "Şişli", "district": "Şişli", "city": "İstanbul"}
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
