"""Stored arrays have no names, so their orders are a format that every later version must read."""

import json
from datetime import date

from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from engine.anniversary.history import packing
from engine.messaging import outbox, payloads
from engine.store import bulk
from tests.support.company import DAY

RELEASED_INPUTS = """issue_date issue_age term_years sum_assured premium premium_years premium_frequency net_premium
    holder_name email language extra paid_to paid_known_through status bonus reserve cost_basis tax_band
    premium_months given_months increases earlier_premiums"""
RELEASED_RESULTS = {
    "lapse": "status sum_assured grace_ended",
    "valuation": "reserve status brought_forward assurance net_premium premium_months figures",
    "bonus": "rate amount cost",
    "tax": "cost_basis band rate gain withheld",
    "regulatory": "flags",
    "journal": "movement released benefit carried_forward",
    "letter": "language",
}
KEY = f"A:1:{DAY}:r1:completed:1~x"
ENTRY = {"key": f"A:1:{DAY}:r1:bonus:1~x", "posting_date": DAY, "debit": "a", "credit": "b", "amount": "1.00"}
FIGURES = "number revision product previous_status status currency sum_assured reserve"
RELEASED_SHAPES = {
    1: f"{FIGURES} bonus_added benefit withheld flags entries",
    2: f"{FIGURES} vested bonus_added benefit withheld flags entries",
    3: "kind language name email subject body replaces",
    4: "kind number revision reason cancels currency entries",
}

texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0") | st.sampled_from('"\\{},\n\t'))
documents = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**60), 2**60) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def test_an_events_fields_are_only_ever_added_to():
    assert " ".join(packing.INPUTS).startswith(" ".join(RELEASED_INPUTS.split()))
    assert list(packing.RESULTS) == list(RELEASED_RESULTS)
    for step, names in RELEASED_RESULTS.items():
        assert list(packing.RESULTS[step][: len(names.split())]) == names.split()


def test_each_released_shape_of_message_keeps_its_number_and_its_order():
    for number, names in RELEASED_SHAPES.items():
        data = {name: [ENTRY] if name == "entries" else name for name in names.split()}
        stored = [number, *([["bonus:1~x", DAY, "a", "b", "1.00"]] if name == "entries" else name for name in data)]
        assert json.loads(payloads.pack(KEY, data)) == stored
        assert list(payloads.data_in(KEY, json.dumps(stored)).items()) == list(data.items())


@given(documents)
def test_any_data_reaches_the_consumer_as_it_was_given(data):
    message = outbox.message(KEY, "topic", "A:1", date.fromisoformat(DAY), data)
    envelope = {"version": 1, "key": KEY, "topic": "topic", "policy_id": "A:1", "effective_date": DAY}
    assert (json.loads(message.payload), message.data) == (envelope | {"data": data}, data)


def test_any_text_survives_a_batchs_arrays(co):
    table = outbox.outbox
    with co.installation() as installation, installation.db.writing() as connection:
        outbox.add(connection, [outbox.message("k", "t", None, date.min, 0)], installation.db.now())

        @settings(max_examples=200)
        @given(texts | st.sampled_from(["NULL", "null", "", "\\u0041", "\\\n"]))
        def check(text):
            assert bulk.update(connection, table, ("key", "topic"), [("k", text)]) == 1
            assert connection.scalar(select(table.c.topic).where(bulk.among(connection, table.c.topic, [text]))) == text

        check()
