"""Against the tax authority's own XSD and Schematron, from the folder that UBL_TR_DIR names."""

import json
import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from lxml import etree

from engine.config.invoicing import Kind
from engine.invoicing.documents import codes, ubl
from engine.invoicing.documents.request import BadRequest
from tests.support import authority, invoices
from tests.support.invoices import (
    ABROAD,
    CONSUMER,
    FIRM,
    IBAN,
    PERSON,
    checked,
    line,
    own,
    prepare,
    reach,
    rendered,
    request,
    submit,
)

pytestmark = pytest.mark.xdist_group("saxon")


@pytest.fixture(scope="module")
def official():
    if not os.environ.get("UBL_TR_DIR"):
        pytest.skip("set UBL_TR_DIR to a folder with the official xsd/ and schematron/; see docs/architecture.md")
    return Path(os.environ["UBL_TR_DIR"])


@pytest.fixture(scope="module")
def complaints(official):
    # In a process of its own: Saxon's runtime ends the process if another thread collects one of its objects.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
        yield lambda xml, kind: apart.submit(authority.complaints, official, xml, kind).result()


def decimals(places, most, least=0):
    return st.decimals(least, most, places=places).map(str)


texts = st.text(min_size=1, max_size=12) | st.sampled_from(["<a>&amp;]]>", "İı\n\tŞ", "𝔘 𝔅"])
withholdings = st.sampled_from(
    [{"code": code, "percent": each} for code in codes.WITHHOLDING for each in codes.WITHHOLDING[code]]
)
taxed = st.fixed_dictionaries({"vat_rate": st.sampled_from([1, 10, "20.0"])})
withheld = st.fixed_dictionaries({"vat_rate": st.sampled_from([10, 20]), "withholding": withholdings})
exempt = st.fixed_dictionaries(
    # The list of March 2026 lacks 233, which the authority has announced.
    {"vat_rate": st.just(0), "exemption_code": st.sampled_from(sorted(codes.EXEMPTION_CODES - {"233"}))},
    optional={"exemption_reason": texts},
)
other_taxes = st.fixed_dictionaries(
    {"code": st.sampled_from(sorted(codes.TAXES)), "rate": st.sampled_from([2, 5, "7.5"])}
)
goods = st.fixed_dictionaries(
    {"name": texts, "quantity": decimals(6, 1000, 1), "unit_price": decimals(8, 10**6, 10)},
    optional={
        "unit": st.sampled_from(sorted(codes.UNITS)),
        "discount": decimals(2, 2),
        "taxes": st.lists(other_taxes, max_size=1),
    },
) | st.just({"name": "Hediye", "quantity": 1, "unit_price": 0})
lines = st.one_of(
    st.lists(st.builds(dict.__or__, goods, taxed | other), min_size=1, max_size=4) for other in (exempt, withheld)
)
buyers = st.builds(
    lambda party, more: party | more,
    st.sampled_from([FIRM, PERSON, CONSUMER, ABROAD]),
    st.fixed_dictionaries(
        {},
        optional=dict.fromkeys(["street", "postal_code", "tax_office"], texts)
        | {"name": texts.map("Ad {}".format), "email": texts | st.just("a@example.org")},
    ),
)
earlier = st.just({"number": "ABC2025000000001", "date": "2025-01-02"})
requests = st.fixed_dictionaries(
    {"buyer": buyers, "lines": lines},
    optional={
        "note": texts,
        "delivered_on": st.just("2025-03-18"),
        "discount": decimals(2, 5),
        "prices_include_vat": st.booleans(),
        "scenario": st.sampled_from(["basic", "commercial"]),
        "returns": st.lists(earlier, max_size=2),
        "order": earlier,
        "despatch": earlier,
        "payment": st.fixed_dictionaries({}, optional={"iban": st.just(IBAN), "due_on": st.just("2025-04-30")}),
    },
)
money = st.just({}) | st.fixed_dictionaries(
    {"currency": st.sampled_from(["EUR", "JPY"]), "exchange_rate": decimals(6, 99, 2)}
)


@settings(max_examples=250, suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow])
@given(requests, money, st.sampled_from(Kind), st.booleans())
def test_every_request_that_is_accepted_renders_validly_and_adds_up(complaints, fields, currency, kind, public):
    body = request("a", **fields, **currency)
    try:
        xml = rendered(body, kind, public and "iban" in fields.get("payment", ()))
    except BadRequest:
        assume(False)
    assert complaints(ubl.with_signature_slots(xml), kind) == []
    invoice = etree.fromstring(xml)

    def total(path):
        return sum(Decimal(each.text) for each in invoice.findall("/".join("{*}" + step for step in path.split("/"))))

    net, off = total("InvoiceLine/LineExtensionAmount"), total("InvoiceLine/AllowanceCharge/Amount")
    taxes, kept = (total(f"InvoiceLine/{name}/TaxAmount") for name in ("TaxTotal", "WithholdingTaxTotal"))
    for name, amount in (("TaxTotal", taxes), ("WithholdingTaxTotal", kept)):
        assert total(f"{name}/TaxAmount") == total(f"{name}/TaxSubtotal/TaxAmount") == amount
    header = "LineExtension", "AllowanceTotal", "TaxExclusive", "TaxInclusive", "Payable"
    assert [total(f"LegalMonetaryTotal/{name}Amount") for name in header] == [
        net + off,
        off,
        net,
        net + taxes,
        net + taxes - kept,
    ]
    sale, as_own = checked(body)[1], checked(json.dumps({"request_id": "a", "ubl": xml.decode()}))[1]
    assert (as_own.payable, as_own.figures.in_lira()) == (sale.payable, sale.figures.in_lira())


def test_every_code_that_is_accepted_is_the_authoritys(official):
    lists = {
        each.get("name"): set(each.get("value").split(","))
        for each in etree.parse(official / "schematron/UBL-TR_Codelist.xml").iter("{*}let")
    }
    assert codes.UNITS - lists["UnitCodeList"] == set()
    assert codes.currencies() - lists["CurrencyCodeList"] == set()
    assert codes.TAXES.keys() - lists["TaxType"] == set()
    pairs = {f"{code}{percent}" for code, percents in codes.WITHHOLDING.items() for percent in percents}
    assert pairs - lists["WithholdingTaxTypeWithPercent"] == set()
    assert codes.EXEMPTION_CODES - lists["istisnaTaxExemptionReasonCodeType"] <= {codes.NOT_AN_EXEMPTION, "233"}


def test_with_the_official_rules_on_nothing_that_fails_them_takes_a_number(lite, integrator, official):
    bad = own("bad", ('unitCode="C62"', 'unitCode="ADET"'))
    prepare(lite, integrator, bad)
    lite.sql("UPDATE invoices SET series = 'EFT', kind = 'efatura', alias = 'pk'")  # routed before they were on
    prepare(lite, integrator, own("good"), request("plain"), official_rules=str(official))
    assert "fails the official rules" in submit(lite, bad.replace('"bad"', '"worse"'), status=2).err
    with lite.engine():
        found = reach(lite, accepted=2, rejected=1)["bad"]
    assert (found["number"], "unitCode" in found["error"]) == (None, True)
    lite.configure(invoicing=invoices.settings(integrator.url, official_rules="."))
    assert "has no UBL-Invoice-2.1.xsd" in submit(lite, request("more"), status=2).err


def test_the_validators_do_refuse_a_bad_document(complaints):
    good = ubl.with_signature_slots(rendered(request("a")))
    assert complaints(good.replace(b"C62", b"ADET"), Kind.EFATURA)
    assert complaints(re.sub(rb"<cbc:IssueDate>.*?</cbc:IssueDate>", b"", good), Kind.EFATURA)


def test_text_stays_text_and_a_persons_last_word_is_the_family_name():
    invoice = etree.fromstring(rendered(request("a", buyer=PERSON, lines=[line(name="</cbc:Name><x/>")]), Kind.EARSIV))
    found = [invoice.findtext(f".//{{*}}{path}") for path in ("FirstName", "FamilyName", "Item/{*}Name", "ProfileID")]
    assert found == ["Gül Nur", "Işık", "</cbc:Name><x/>", "EARSIVFATURA"]
