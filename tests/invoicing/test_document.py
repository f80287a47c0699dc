"""Against the tax authority's own XSD and Schematron, from the folder that UBL_TR_DIR names."""

import multiprocessing
import os
import re
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from lxml import etree

from engine.config.invoicing import Invoicing, Kind
from engine.invoicing.documents import codes, ubl
from engine.invoicing.documents.request import BadRequest, from_stored, parse_request
from engine.invoicing.numbers import uuid_for
from tests.support import authority, invoices
from tests.support.invoices import FIRM, PERSON, line, request

SETTINGS = Invoicing.model_validate(invoices.settings("https://integrator.example.com"))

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


def rendered(body, kind=Kind.EFATURA):
    seal = ubl.DocumentIdentity(kind, "EFT2025000000007", uuid_for("1", "a", 0), datetime(2025, 3, 20, 13, 5))
    return ubl.render(from_stored(parse_request(body.encode(), SETTINGS).stored()), SETTINGS.seller, seal)


def decimals(places, most):
    return st.decimals(0, most, places=places).map(str)


texts = st.text(min_size=1, max_size=12) | st.sampled_from(["<a>&amp;]]>", "İı\n\tŞ", "𝔘 𝔅"])
taxes = st.fixed_dictionaries({"vat_rate": st.sampled_from([1, 10, "20.0"])}) | st.fixed_dictionaries(
    {"vat_rate": st.just(0), "exemption_code": st.sampled_from(sorted(codes.EXEMPTION_CODES))},
    optional={"exemption_reason": texts},
)
goods = st.fixed_dictionaries(
    {"name": texts, "quantity": decimals(6, 1000), "unit_price": decimals(8, 10**6)},
    optional={"unit": st.sampled_from(sorted(codes.UNITS)), "discount": decimals(2, 2)},
)
buyers = st.builds(
    lambda party, more: party | more,
    st.sampled_from([FIRM, PERSON]),
    st.fixed_dictionaries(
        {},
        optional=dict.fromkeys(["street", "postal_code", "email", "tax_office"], texts)
        | {"name": texts.map("Ad {}".format)},
    ),
)
requests = st.fixed_dictionaries(
    {"buyer": buyers, "lines": st.lists(st.builds(dict.__or__, goods, taxes), min_size=1, max_size=4)},
    optional={"note": texts, "delivered_on": st.just("2025-03-18")},
)
money = st.just({}) | st.fixed_dictionaries(
    {"currency": st.sampled_from(["EUR", "JPY"]), "exchange_rate": decimals(6, 99)}
)


@settings(max_examples=80)
@given(requests, money, st.sampled_from(Kind))
def test_every_request_that_is_accepted_renders_validly_and_adds_up(complaints, fields, currency, kind):
    try:
        xml = rendered(request("a", **fields, **currency), kind)
    except BadRequest:
        assume(False)
    assert complaints(ubl.with_signature_slots(xml), kind) == []
    invoice = etree.fromstring(xml)

    def total(path):
        return sum(Decimal(each.text) for each in invoice.findall("/".join("{*}" + step for step in path.split("/"))))

    net, vat = total("InvoiceLine/LineExtensionAmount"), total("InvoiceLine/TaxTotal/TaxAmount")
    assert (total("TaxTotal/TaxSubtotal/TaxableAmount"), total("TaxTotal/TaxSubtotal/TaxAmount")) == (net, vat)
    assert total("LegalMonetaryTotal/PayableAmount") == net + vat


def test_every_code_that_is_accepted_is_the_authoritys(official):
    lists = {
        each.get("name"): set(each.get("value").split(","))
        for each in etree.parse(official / "schematron/UBL-TR_Codelist.xml").iter("{*}let")
    }
    assert codes.UNITS - lists["UnitCodeList"] == set()
    assert codes.currencies() - lists["CurrencyCodeList"] == set()
    assert codes.EXEMPTION_CODES - lists["istisnaTaxExemptionReasonCodeType"] == {codes.NOT_AN_EXEMPTION}


def test_the_validators_do_refuse_a_bad_document(complaints):
    good = ubl.with_signature_slots(rendered(request("a")))
    assert complaints(good.replace(b"C62", b"ADET"), Kind.EFATURA)
    assert complaints(re.sub(rb"<cbc:IssueDate>.*?</cbc:IssueDate>", b"", good), Kind.EFATURA)


def test_text_stays_text_and_a_persons_last_word_is_the_family_name():
    invoice = etree.fromstring(rendered(request("a", buyer=PERSON, lines=[line(name="</cbc:Name><x/>")]), Kind.EARSIV))
    found = [invoice.findtext(f".//{{*}}{path}") for path in ("FirstName", "FamilyName", "Item/{*}Name", "ProfileID")]
    assert found == ["Gül Nur", "Işık", "</cbc:Name><x/>", "EARSIVFATURA"]
