"""The latest word for an address counts."""

from datetime import datetime, timedelta

import openpyxl
import pytest

from engine.campaigns.consent import bars
from engine.campaigns.tables import SuppressionReason
from tests.support.campaigns import AT_NINE, creation, deliveries, mail, people, send
from tests.support.company import BECAUSE
from tests.support.servers import eventually

A, B, C = people(3)


@pytest.fixture(autouse=True)
def with_mail(request, relay):
    for name in {"co", "lite", "pg"} & set(request.fixturenames):
        request.getfixturevalue(name).configure(mail=mail(relay))


def consent(co, *rows, options=BECAUSE, status=0):
    file = co.write("iys.csv", "\n".join(["email,status,date", *rows]))
    return co.json("campaign", "consent", file, *options, status=status)


def barred(co):
    return [(row["email"], row["reason"]) for row in co.export("suppressions")]


def bar(co, address, reason, detail="one click"):
    with co.installation() as installation, installation.db.writing() as connection:
        bars.bar_address(connection, address, SuppressionReason(reason), detail)


def test_the_latest_word_counts_in_whatever_order_the_files_come(co, relay):
    consent(co, f"{A},RET,2025-03-01", f"{B},granted,2025-02-01", f"{C.upper()},withdrawn,10.01.2025")
    loaded = consent(co, f"{A},ONAY,2025-01-05", f"{B},RET,2025-01-20", f"{C},Onay,2025-02-01", f"{A},ret,2025-02-01")
    assert [loaded[name] for name in ("addresses", "barred", "lifted")] == [3, 0, 1]
    assert co.export("suppressions") == [
        {"email": A, "reason": "unsubscribed", "since": "2025-01-31T21:00:00Z", "detail": "iys.csv"}
    ]
    assert [row["status"] for row in co.export("consents") if row["email"] == A] == [
        "granted",
        "withdrawn",
        "withdrawn",
    ]
    send(co, relay, people(3))
    assert deliveries(co) == {A: "suppressed", B: "accepted", C: "accepted"}


@pytest.mark.parametrize(
    ("refused", "agreed", "is_barred"),
    [
        ("2025-03-01", "2025-03-01", True),
        ("2025-03-01", "2025-03-01 23:00", True),
        ("2025-03-01 09:00", "2025-03-01", True),
        ("2025-03-01 09:00:00", "01.03.2025 2:30 PM", False),
        ("2025-03-01T07:00:00Z", "2025-03-01 09:30", True),
        ("2025-03-01 23:59", "2025-03-02", False),
    ],
)
def test_where_the_order_of_one_days_words_is_unknown_the_refusal_counts(lite, refused, agreed, is_barred):
    consent(lite, f"{A},RET,{refused}", f"{A},ONAY,{agreed}")
    assert bool(barred(lite)) is is_barred


@pytest.mark.parametrize("consent_was_loaded", [True, False])
def test_no_older_consent_lifts_an_unsubscribe_that_came_while_the_clock_was_behind(co, consent_was_loaded):
    agreed = f"{A},ONAY,2025-03-01"
    consent(co, agreed) if consent_was_loaded else co.vade("clock", "accept", *BECAUSE)
    co.wrong_clocks(database=-timedelta(days=365))
    bar(co, A, "unsubscribed")
    co.wrong_clocks()
    assert consent(co, agreed)["lifted"] == 0
    assert barred(co) == [(A, "unsubscribed")]
    co.travel("2025-03-22T10:00Z")
    assert consent(co, f"{A},ONAY,2025-03-21")["lifted"] == 1


def test_an_unsubscribe_outranks_a_consent_from_a_clock_that_was_a_little_ahead(lite):
    agreed = f"{A},ONAY,2025-03-20T10:04:00Z"
    consent(lite, agreed)
    bar(lite, A, "unsubscribed")
    consent(lite, agreed)
    assert barred(lite) == [(A, "unsubscribed")]


def test_a_workbook_keeps_the_time_of_day(lite):
    workbook = openpyxl.Workbook()
    for row in [
        ("Email", "Status", "Date"),
        (A, "RET", datetime(2025, 3, 1, 9)),
        (A, "ONAY", datetime(2025, 3, 1, 14)),
    ]:
        workbook.active.append(row)
    workbook.save(lite.folder / "iys.xlsx")
    lite.vade("campaign", "consent", "iys.xlsx", *BECAUSE)
    assert barred(lite) == []


def test_a_readers_refusal_takes_a_later_consent_and_no_consent_lifts_another_bar(co):
    bar(co, A, "unsubscribed")
    bar(co, B, "bounced", "5.1.1")
    co.vade("campaign", "suppress", C, *BECAUSE)
    assert "later consent" in co.refusal("campaign", "unsuppress", B, A, *BECAUSE)
    assert consent(co, *(f"{each},ONAY,2025-03-01" for each in people(3)))["overruled"] == 3
    assert barred(co) == [(A, "unsubscribed"), (B, "bounced"), (C, "operator")]
    co.travel("2025-04-02T10:00:00Z")
    consent(co, *(f"{each},ONAY,2025-04-01" for each in people(3)))
    assert barred(co) == [(B, "bounced"), (C, "operator")]
    co.vade("campaign", "unsuppress", B.upper(), C, *BECAUSE)
    assert barred(co) == []
    assert "not suppressed" in co.refusal("campaign", "unsuppress", B, *BECAUSE)


def test_a_bounce_is_lifted_although_the_readers_refusal_stands(lite):
    bar(lite, A, "unsubscribed")
    bar(lite, A, "bounced", "5.1.1")
    assert "refusal of campaigns stands" in lite.vade("campaign", "unsuppress", A, *BECAUSE).out
    assert barred(lite) == [(A, "unsubscribed")]


def test_a_click_during_a_load_of_older_consents_is_not_lost(pg):
    consent(pg, f"{A},RET,2025-01-01")
    with pg.installation() as installation, installation.db.writing() as connection:
        bars.bar_address(connection, A, SuppressionReason.UNSUBSCRIBED, "one click")
        load = pg.start("campaign", "consent", pg.write("new.csv", f"email,status,date\n{A},ONAY,2025-02-01"), *BECAUSE)
        eventually(lambda: pg.sql("SELECT 1 FROM pg_locks WHERE NOT granted AND locktype = 'transactionid'"))
    assert load.wait(60) == 0
    assert barred(pg) == [(A, "unsubscribed")]


def test_a_dry_run_says_the_same_and_writes_nothing(co):
    consent(co, f"{A},RET,2025-01-01")
    before, rows = co.snapshot(), (f"{A},ONAY,2025-02-01", f"{B},RET,2025-02-01")
    trial = consent(co, *rows, options=["--dry-run"])
    assert co.json("campaign", "suppress", "--file", co.write("x.csv", f"email\n{C}\n"), "--dry-run")["new"] == 1
    assert co.snapshot() == before
    assert consent(co, *rows) == trial | {"dry_run": False}


def test_a_bad_row_loads_nothing_unless_it_may_be_left_out(lite):
    rows = f"{A},RET,2025-01-01", f"{B},maybe,2025-01-01", f"{B},ONAY,2031-01-01", "+905551112233,RET,2025-01-01"
    message = consent(lite, *rows, status=2)["error"]["message"]
    assert all(words in message for words in ("row 3, column status", "in the future", "row 5, column email"))
    assert barred(lite) == []
    assert len(consent(lite, *rows, options=["--skip-bad", *BECAUSE], status=1)["bad_rows"]) == 3
    assert barred(lite) == [(A, "unsubscribed")]


@pytest.mark.parametrize(
    ("text", "is_refused"),
    [
        (f"email,status\n{A},RET\n{B},ONAY\n", True),
        (f"email,İzin Durumu\n{A},RET\n{B},ONAY\n", True),
        (f"email,status\n{A},cleaned\n{B},subscribed\n", True),
        (f"email,status\n{A},cleaned\n{B},unsubscribed\n", False),
        (f"email,status\n{A},HAYIR\n{B},EVET\n", True),
        (f"email,karar\n{A},RET\n{B},ONAY\n{C},BEKLEMEDE\n", True),
        (f"email,surname\n{A},Onay\n{B},Kaya\n", False),
    ],
)
def test_a_file_that_says_who_agreed_is_no_list_to_suppress(lite, text, is_refused):
    lite.vade("campaign", "suppress", "--file", lite.write("x.csv", text), *BECAUSE, status=2 * is_refused)
    assert len(barred(lite)) == (0 if is_refused else 2)


def test_a_turkish_i_in_a_domain_is_folded_or_refused(lite):
    lite.vade("campaign", "suppress", "A@MAİL.EXAMPLE.COM", "B@MAİL.EXAMPLE.COM".lower(), *BECAUSE)
    assert barred(lite) == [("a@mail.example.com", "operator"), ("b@mail.example.com", "operator")]
    assert "dotless" in lite.refusal("campaign", "suppress", "a@gmaıl.com", *BECAUSE)


def test_a_restore_carries_over_the_consents_since_the_backup(co):
    consent(co, f"{A},RET,2025-01-01")
    backup = co.back_up()
    consent(co, f"{A},ONAY,2025-02-01", f"{B},RET,2025-02-01")
    co.restore(backup, readable=True)
    assert (barred(co), len(co.export("consents"))) == ([(B, "unsubscribed")], 3)


@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("consent", "TRUE", "0"),
        ("İzin Durumu", "Evet", "Hayır"),
        ("durum", "ONAY", "RED"),
        ("status", "lapsed", "refused"),
    ],
)
def test_a_list_that_says_no_in_any_usual_way_leaves_that_address_out(lite, column, yes, no):
    rows = [{"email": A, "name": "A", column: yes}, {"email": B, "name": "B", column: no}]
    lite.vade(*creation(lite, rows), *AT_NINE)
    assert lite.sql("SELECT address FROM recipients") == [(A,)]


@pytest.mark.parametrize("word", ["pending", "✗", "x"])
def test_a_word_about_consent_that_is_neither_yes_nor_no_refuses_the_list(lite, word):
    command = *creation(lite, [{"email": A, "name": "A", "consent": word}]), *AT_NINE
    assert "neither a yes nor a no" in lite.refusal(*command)


def test_a_refusal_that_is_skipped_for_its_date_counts_from_today(lite):
    loaded = consent(
        lite, f"{A},ONAY,2025-02-01", f"{A},RET,", f"{B},ONAY,", options=("--skip-bad", *BECAUSE), status=1
    )
    assert (len(loaded["bad_rows"]), barred(lite)) == (2, [(A, "unsubscribed")])


def test_no_sample_goes_to_a_barred_address(lite, relay):
    lite.vade(*creation(lite, [A, B]), *AT_NINE)
    bar(lite, A, "unsubscribed")
    assert "is barred" in lite.refusal("campaign", "test", "news", "--to", A.upper())
    assert relay.received == []


@pytest.mark.parametrize("subject", ["unsubscribe", "Re: unsubscribe", "Please unsubscribe me"])
def test_a_readers_own_mail_bars_them_before_any_has_gone_and_whatever_it_quotes(lite, subject):
    text = f"From: {A}\nMessage-ID: <u@example.org>\nSubject: {subject}\n\n> Message-ID: <x@example.com>\n"
    assert lite.json("campaign", "feedback", lite.write("stop.eml", text))["unsubscribed"] == 1
    assert barred(lite) == [(A, "unsubscribed")]
