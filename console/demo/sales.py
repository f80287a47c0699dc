"""The demo's invoices: a morning's worth of each kind, one rejected, one orphaned, and more arriving as you watch."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from stdnum import iban
from stdnum.tr import tckimlik, vkn

from console.demo.book import FAMILY_NAMES, GIVEN_NAMES
from console.sandbox.integrator import SandboxIntegrator
from engine import jsontext
from engine.errors import Unavailable
from engine.invoicing.context import InvoicingContext
from engine.invoicing.incoming import intake
from engine.invoicing.issuing import sending
from engine.invoicing.issuing.reservation import reserve
from engine.invoicing.issuing.routing import Router
from engine.scheduler.engine import WorkerContext
from engine.scheduler.presence import Presence

GONE_TAX_ID, NEW_TAX_ID = (digits + vkn.calc_check_digit(digits) for digits in ("123456789", "222333444"))
REJECTED, ORPHANED = "order-1017", "order-1030"
ORPHAN_WAITS_SECONDS = 120

_FIRST_ORDER, _FIRST_ARRIVAL = 1001, 1031
_ARRIVES_EVERY_SECONDS = 4
_IBAN = "TR" + iban.calc_check_digits("TR000000100000000000000001") + "0000100000000000000001"
_TRADES = ("Lojistik", "Gıda", "Yapı", "Tekstil", "Bilişim", "Turizm")
_SERVICES = ("Aktüeryal danışmanlık", "Risk değerlendirmesi", "Eğitim hizmeti", "Ofis kirası")


def seed_invoices(invoicing: InvoicingContext, integrator: SandboxIntegrator) -> None:
    integrator.switch(gone_buyers=[GONE_TAX_ID])
    intake.receive(invoicing, [_request(order) for order in range(_FIRST_ORDER, _FIRST_ARRIVAL - 1)])
    with ThreadPoolExecutor(4) as threads:
        router = Router(invoicing, threads)
        while router.route_some():
            pass
        sending.send_all(
            invoicing, WorkerContext(Presence(invoicing.db), threading.Event(), invoicing.db, None), lambda: None
        )
        intake.receive(invoicing, [_request(_FIRST_ARRIVAL - 1)])
        router.route_some()
    # An engine takes a number and dies. The integrator is then down for that one, or you would never get to see it.
    orphan = reserve(invoicing, "EFT", "an engine that has died")
    assert orphan
    integrator.switch(stuck=[orphan.invoice.number], latency_ms=80)


def keep_selling(invoicing: InvoicingContext, integrator: SandboxIntegrator, stop: threading.Event) -> None:
    for order in count(_FIRST_ARRIVAL):
        if stop.wait(_ARRIVES_EVERY_SECONDS):
            return
        if (order - _FIRST_ARRIVAL) * _ARRIVES_EVERY_SECONDS >= ORPHAN_WAITS_SECONDS:
            integrator.switch(stuck=[])
        with suppress(Unavailable):
            intake.receive(invoicing, [_request(order)])


def _request(order: int) -> bytes:
    chance, request_id = random.Random(order), f"order-{order}"
    digits, family = str(chance.randrange(10**8, 10**9)), chance.choice(FAMILY_NAMES)
    buyer = {
        "tax_id": digits + vkn.calc_check_digit(digits),
        "name": f"{family} {chance.choice(_TRADES)} A.Ş.",
        "tax_office": "Kadıköy",
    }
    if order % 4 == 0:
        buyer = {
            "tax_id": digits + tckimlik.calc_check_digits(digits),
            "name": f"{chance.choice(GIVEN_NAMES)} {family}",
        }
    line = {
        "name": chance.choice(_SERVICES),
        "quantity": chance.randint(1, 6),
        "unit_price": chance.randrange(500, 9000, 250),
        "vat_rate": 20,
    }
    request: dict[str, Any] = {
        "request_id": request_id,
        "currency": "TRY",
        "buyer": buyer | {"district": "Kadıköy", "city": "İstanbul"},
        "lines": [line],
    }
    request |= _of_another_kind(order % 30, line)
    if request_id == REJECTED:
        request |= {"buyer": buyer | {"district": "Şişli", "city": "İstanbul", "tax_id": GONE_TAX_ID}}
        request |= {"note": f"The buyer has merged, and its tax_id is now {NEW_TAX_ID}."}
    return jsontext.dumps(request).encode()


def _of_another_kind(place: int, line: dict[str, object]) -> dict[str, object]:
    """A few of every thirty orders are not plain sales."""
    consumer = {"tax_id": "11111111111", "name": "Nihai Tüketici", "district": "Kadıköy", "city": "İstanbul"}
    abroad = {
        "tax_id": "2222222222",
        "name": "Example Ltd",
        "district": "Leeds",
        "city": "Leeds",
        "country": "Birleşik Krallık",
    }
    exported = line | {"unit_price": 180, "vat_rate": 0, "exemption_code": "302"}
    insured = line | {
        "name": "Poliçe hizmet bedeli",
        "vat_rate": 0,
        "exemption_code": "209",
        "taxes": [{"code": "0021", "rate": 5}],
    }
    kinds: dict[int, dict[str, object]] = {
        1: {"lines": [line | {"withholding": {"code": "602", "percent": 90}}]},
        4: {"buyer": consumer, "prices_include_vat": True, "lines": [line | {"name": "Kitap", "unit_price": "99.99"}]},
        3: {"scenario": "commercial", "discount": 250, "payment": {"iban": _IBAN}},
        5: {"returns": {"number": "ABC2024000000412", "date": "2024-11-04"}},
        8: {"buyer": abroad, "currency": "EUR", "exchange_rate": "41.25", "lines": [exported]},
        7: {"lines": [insured]},
    }
    return kinds.get(place, {})
