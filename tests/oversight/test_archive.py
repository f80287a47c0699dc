"""Archived rows leave the database, and nothing that depends on them notices."""

import gzip
import json
import shutil

import pytest

from engine import archive
from engine.audit import Actor
from engine.campaigns.queries import lookup
from engine.campaigns.queries.recipients import recipients_of
from engine.execution import execute
from engine.oversight import archiving
from engine.oversight.commands import ArchiveMonths
from engine.store.locks import holding
from engine.store.paging import Seek
from tests.support import campaigns, invoices
from tests.support.company import BECAUSE, DAY, policy, product
from tests.support.servers import eventually

ARCHIVE = "archive", "--before", "2025-04", "--to", "old"
APRIL = "2025-04-12"


def publish(co):
    co.sql("UPDATE outbox SET published_at = created_at WHERE published_at IS NULL")


def close_march(co):
    co.travel(f"{APRIL}T10:00:00Z")
    co.vade("period", "close", "2025-03", *BECAUSE)
    publish(co)


def count(co, table):
    return co.sql(f"SELECT count(*) FROM {table}")[0][0]


def exports(co):
    return {what: rows for what, rows in co.snapshot().items() if what != "audit"}


def findings(co):
    return {finding["check"] for finding in co.json("verify", status=None)["findings"]}


@pytest.fixture
def aged(co):
    """Three policies with an anniversary in March, which is closed, and another in April."""
    co.configure(product(cycle="monthly"))
    co.load(*(policy(key) for key in "ABC"))
    co.run()
    close_march(co)
    co.run(day=APRIL)
    publish(co)
    return co


def test_only_closed_months_published_messages_move_and_every_export_is_as_it_was(aged):
    aged.sql("UPDATE outbox SET published_at = NULL WHERE policy_id = 'C' AND topic = 'anniversary.letter'")
    selections = (), ("--policy", "B"), ("--from", DAY, "--to", DAY), ("--from", APRIL)
    before = [aged.vade("export", "outbox", *each).out for each in selections]
    stored = count(aged, "outbox")
    assert "2025-04" in aged.refusal("archive", "--before", "2025-05", "--to", "old")

    dry = aged.json(*ARCHIVE, "--dry-run")
    assert (count(aged, "outbox"), (aged.folder / "old").exists()) == (stored, False)
    real = aged.json(*ARCHIVE)
    assert (real["moved"], real["staying"]) == (dry["moved"], dry["staying"])
    assert (real["moved"]["messages"], real["staying"]["messages"], count(aged, "outbox")) == (5, 1, stored - 5)
    assert [aged.vade("export", "outbox", *each).out for each in selections] == before
    shown = aged.json("policy", "show", "A")["anniversaries"]
    assert [(bool(each["letter"]), each["letter_is_archived"]) for each in shown] == [(False, True), (True, False)]
    assert (findings(aged), aged.json(*ARCHIVE)["files"]) == (set(), 0)

    (file,) = (aged.folder / "old").iterdir()
    assert file.stat().st_mode & 0o077 == 0
    sent = {row["key"]: row["payload"] for row in aged.export("outbox")}
    lines = [json.loads(line) for line in gzip.decompress(file.read_bytes()).splitlines()]
    assert [json.loads(line["payload"]) for line in lines] == [sent[line["key"]] for line in lines]


def test_an_archived_key_cannot_be_used_again(aged):
    aged.vade(*ARCHIVE)
    with pytest.raises(Exception, match="an archived message has that key"):
        aged.sql(
            "INSERT INTO outbox (key, topic, policy_id, effective_date, payload, created_at)"
            f" VALUES ('A:{DAY}:r1:letter:1', 'x', 'A', '{DAY}', '[0,1]', '2025-03-12 00:00:00')"
        )
    aged.sql("DELETE FROM archived_keys WHERE key LIKE 'A:%'")
    assert "archive whole" in findings(aged)


def test_a_reversal_cancels_archived_messages_and_the_new_letter_replaces_the_old(aged):
    old = {row["key"] for row in aged.export("outbox", "--policy", "A", "--to", DAY)}
    aged.vade(*ARCHIVE)
    aged.vade("reverse", "--date", DAY, "--policy", "A", *BECAUSE)
    assert old <= {key for message in aged.messages("anniversary.reversed") for key in message["data"]["cancels"]}
    aged.run("--to", APRIL)
    (letter,) = (each for each in aged.messages("anniversary.letter") if each["key"].startswith(f"A:{DAY}:r2:"))
    assert f"A:{DAY}:r1:letter:1" in str(letter["data"]["replaces"])
    publish(aged)
    before = exports(aged)
    assert aged.json(*ARCHIVE)["moved"]["messages"] == 3
    assert (exports(aged), findings(aged)) == (before, set())


def test_a_file_that_is_gone_or_changed_fails_verify_and_the_export_until_it_is_found(aged):
    before = aged.export("outbox")
    aged.vade(*ARCHIVE)
    shutil.move(aged.folder / "old", aged.folder / "moved")
    assert findings(aged) == {"archive whole"}
    failed = aged.vade("export", "outbox", status=2)
    assert (failed.out, "run `vade archive` again" in failed.err) == ("", True)
    assert aged.export("outbox", "--from", APRIL)

    assert aged.json("archive", "--before", "2025-04", "--to", "moved")["found_again"] == 1
    assert (aged.export("outbox"), findings(aged)) == (before, set())
    (file,) = (aged.folder / "moved").iterdir()
    file.write_bytes(gzip.compress(gzip.decompress(file.read_bytes()).replace(b"TRY", b"EUR")))
    assert findings(aged) == {"archive whole"}
    assert "not as it was written" in aged.vade("export", "outbox", status=2).err


@pytest.mark.parametrize("dies_in", ["engine.archive._flush", "engine.audit.record"])
def test_an_interruption_loses_nothing_and_the_same_command_does_the_rest(aged, monkeypatch, dies_in):
    before = exports(aged)
    monkeypatch.setattr(archiving, "ROWS_IN_A_FILE", 2)
    write_file, written = archive.write_file, []

    def die(*_, **__):
        raise KeyboardInterrupt

    def write_and_then_die(*arguments):
        if written:
            patch.setattr(dies_in, die)
        written.append(write_file(*arguments))
        return written[-1]

    with monkeypatch.context() as patch, aged.installation() as installation:
        patch.setattr(archive, "write_file", write_and_then_die)
        with pytest.raises(KeyboardInterrupt):
            execute(ArchiveMonths(before="2025-04", to=aged.folder / "old"), installation, Actor())
    assert (count(aged, "archived_keys"), exports(aged), findings(aged)) == (2, before, set())
    assert aged.json(*ARCHIVE)["moved"]["messages"] == 4
    assert (len(list((aged.folder / "old").iterdir())), exports(aged), findings(aged)) == (3, before, set())


def test_long_messages_make_more_files_and_not_larger_ones(aged, monkeypatch):
    before = exports(aged)
    monkeypatch.setattr(archive, "CHARACTERS_IN_A_FILE", 1)
    with aged.installation() as installation:
        archived = execute(ArchiveMonths(before="2025-04", to=aged.folder / "old"), installation, Actor())
    assert (archived.files, exports(aged), findings(aged)) == (6, before, set())


def test_nothing_is_deleted_that_the_disk_does_not_give_back_or_that_is_damaged(aged, monkeypatch):
    stored = count(aged, "outbox")
    with monkeypatch.context() as patch:
        patch.setattr(archive, "write_private", lambda path, content: path.parent.mkdir() or path.write_bytes(b""))
        assert "not as it was written" in aged.vade(*ARCHIVE, status=2).err
    aged.write("a file", "")
    assert "a file" in aged.vade("archive", "--before", "2025-04", "--to", "a file", status=2).err
    with aged.installation() as installation, holding(installation.db.locks, "archive"):
        assert "Another" in aged.vade(*ARCHIVE, status=2).err
    aged.sql("UPDATE outbox SET payload = replace(payload, 'Gül', 'Can') WHERE policy_id = 'B'")
    assert "vade verify" in aged.vade(*ARCHIVE, status=2).err
    assert count(aged, "outbox") == stored


def test_an_invoices_archived_message_is_still_accounted_for(co, integrator):
    co.configure(invoicing=invoices.settings(integrator.url))
    invoices.submit(co, invoices.request("sale"))
    with co.engine():
        invoices.reach(co, accepted=1)
        co.hurry(lambda: co.sql("SELECT 1 FROM invoices WHERE next_try_at IS NULL"))
    close_march(co)
    before = exports(co)
    assert co.json(*ARCHIVE)["moved"]["messages"] >= 1
    assert (exports(co), findings(co)) == (before, set())


@pytest.fixture
def mailed(co, relay):
    """A campaign of March that reached two of its three, and a backup from before it went."""
    co.configure(mail=campaigns.mail(relay))
    co.vade(*campaigns.creation(co, campaigns.people(3)), *campaigns.AT_NINE)
    co.backup = co.back_up()
    relay.drop_after_data.add(campaigns.people(3)[2])
    co.travel(campaigns.NINE)
    with co.engine():
        campaigns.reach(co, "finished")
    close_march(co)
    return co


def test_finished_deliveries_move_and_keep_their_counts_their_links_and_their_place(mailed, relay):
    first, second, unknown = campaigns.people(3)
    before = exports(mailed), campaigns.show(mailed)["counts"]
    result = mailed.json(*ARCHIVE)
    assert (result["moved"]["deliveries"], result["staying"]["deliveries"], count(mailed, "deliveries")) == (2, 1, 1)
    assert (exports(mailed), campaigns.show(mailed)["counts"]) == before

    with mailed.installation() as installation:
        found = lookup.campaign_detail(installation.mail, "news")
        page = recipients_of(installation.mail, found.campaign.id, found.occurrences[0], "").page(Seek())
    assert [(each.email, each.state) for each in page] == list(campaigns.deliveries(mailed).items())

    mailed.vade("campaign", "retry", "news", "--unknown", *BECAUSE)
    with mailed.engine():
        eventually(lambda: campaigns.deliveries(mailed)[unknown] == "accepted")
        campaigns.reach(mailed, "finished")
    assert relay.count() == {first: 1, second: 1, unknown: 2}

    token = relay.message_to(first)["List-Unsubscribe"].partition("unsubscribe%20")[2].partition(">")[0]
    message_id = relay.message_to(second)["Message-ID"] if mailed.postgresql_url else None  # or else by its address
    mailed.write("late/stop.eml", f"From: {first}\nSubject: unsubscribe {token}\n\n")
    mailed.write("late/bounce.eml", campaigns.report(second, "failed", "5.1.1", message_id))
    assert mailed.json("campaign", "feedback", "late")["unmatched"] == 0
    assert {row["email"] for row in mailed.export("suppressions")} == {first, second}
    assert (campaigns.deliveries(mailed)[second], campaigns.show(mailed)["counts"]["bounced"]) == ("bounced", 1)
    assert "2025-03-21 09:00" in mailed.vade("campaign", "show", "news").out
    assert findings(mailed) == set()
    mailed.sql("UPDATE archived_deliveries SET item = 'x' || item")
    assert findings(mailed) == {"archive whole"}


def test_late_reports_of_our_own_relays_fault_bar_nobody_whose_delivery_is_archived(co, relay):
    everyone = ["a@one.example.org", "b@two.example.org", "c@three.example.org"]
    campaigns.send(co, relay, everyone)
    close_march(co)
    co.vade(*ARCHIVE)
    said = "5.1.2\nDiagnostic-Code: smtp; 550 Host unknown (Name server: smart.example.com: host not found)"
    for to in everyone:
        co.write(f"reports/{to}.eml", campaigns.report(to, "failed", said, relay.message_to(to)["Message-ID"]))
    assert co.json("campaign", "feedback", "reports")["bounced"] == 3
    assert co.export("suppressions") == []


def test_a_report_with_no_headers_goes_to_the_latest_delivery_archived_or_not(lite, relay):
    (to,) = campaigns.people(1)
    relay.drop_after_data.add(to)
    campaigns.send(lite, relay, [to])
    relay.drop_after_data.clear()
    lite.vade(*campaigns.creation(lite, [to], name="other"), "--zone", "UTC", "--at", "2025-03-22 09:00")
    lite.travel("2025-03-22T09:00:00Z")
    with lite.engine():
        campaigns.reach(lite, "finished", "other")
    close_march(lite)
    lite.vade(*ARCHIVE)
    lite.vade("campaign", "retry", "news", "--unknown", *BECAUSE)
    with lite.engine():
        eventually(lambda: campaigns.show(lite)["counts"]["accepted"])
    lite.vade("campaign", "feedback", lite.write("bounce.eml", campaigns.report(to, "failed", "5.2.2")))
    assert {row["campaign"]: row["state"] for row in lite.export("deliveries")} == {
        "news": "bounced",
        "other": "accepted",
    }


def test_verify_sees_a_kept_key_that_was_changed_and_the_folder_is_recorded_plainly(aged):
    aged.vade("archive", "--before", "2025-04", "--to", "gone/../old")
    assert aged.sql("SELECT DISTINCT folder FROM archive_files") == [(str(aged.folder / "old"),)]
    aged.sql("UPDATE archived_keys SET key = key || 'x'")
    assert findings(aged) == {"archive whole"}


def test_what_was_sent_and_archived_since_a_backup_does_not_go_again_after_a_restore(mailed, relay):
    mailed.vade(*ARCHIVE)
    mailed.restore(mailed.backup)
    mailed.vade("resume", "all", *BECAUSE)
    with mailed.engine():
        campaigns.reach(mailed, "finished")
    assert (set(relay.count().values()), findings(mailed)) == ({1}, set())


def test_anniversaries_that_were_archived_since_a_backup_are_known_to_be_lost(co):
    co.load(policy("A"))
    backup = co.back_up()
    co.run()
    close_march(co)
    sent = {row["key"] for row in co.export("outbox", "--policy", "A")}
    co.vade(*ARCHIVE)
    co.restore(backup)
    assert co.sql("SELECT policy_id FROM lost_anniversaries") == [("A",)]
    co.vade("resume", "all", *BECAUSE)
    co.run()
    assert ({row["key"] for row in co.export("outbox", "--policy", "A")}, findings(co)) == (sent, set())


def test_a_lost_file_does_not_keep_a_restore_from_carrying_suppressions_over(co, relay):
    co.configure(mail=campaigns.mail(relay))
    co.load(policy("A"))
    backup = co.back_up()
    co.run()
    close_march(co)
    co.vade(*ARCHIVE)
    co.vade("campaign", "suppress", "gul@example.org", *BECAUSE)
    shutil.rmtree(co.folder / "old")
    assert "is missing or changed" in co.restore(backup)
    assert [row["email"] for row in co.export("suppressions")] == ["gul@example.org"]
    assert [each["data"]["keys_kept"] for each in co.messages("vade.restored")] == [False]


def test_an_archived_mailing_still_shows_that_the_relay_was_working(lite, relay):
    dead = campaigns.people(3)
    relay.recipient_replies = {address: ["550 5.1.1 user unknown"] * 9 for address in dead}
    lite.configure(mail=campaigns.mail(relay))
    lite.vade(*campaigns.creation(lite, [*dead[:2], "z@example.org"]), "--zone", "UTC", "--cron", "0 9 21 * *")
    lite.travel("2025-03-21T09:00:00Z")
    with lite.engine():
        eventually(lambda: lite.sql("SELECT stage FROM mailings") == [("finished",)])
    close_march(lite)
    assert lite.json(*ARCHIVE)["moved"]["deliveries"] == 1
    only_one = lite.write_rows("one.csv", [{"email": dead[2], "name": "Gül"}])
    lite.vade("campaign", "update", "news", "--recipients", only_one, *BECAUSE)
    lite.travel("2025-04-21T09:00:00Z")
    with lite.engine():
        eventually(lambda: campaigns.deliveries(lite).get(dead[2]) == "failed")
    assert [row["email"] for row in lite.export("suppressions")] == dead


def test_a_letter_leaves_only_once_it_has_been_mailed_and_is_not_mailed_again(co, relay):
    co.configure(product(cycle="monthly"), mail=campaigns.mail(relay, send_letters=True))
    co.load(policy("A", email="gul@example.org"))
    co.run()
    co.travel("2025-03-31T10:00:00Z")
    co.vade("period", "close", "2025-03", *BECAUSE)
    publish(co)
    assert co.json(*ARCHIVE)["staying"]["messages"] == 1
    with co.engine():
        eventually(lambda: relay.received)
        campaigns.reach(co, "finished", "letters")
    assert co.json(*ARCHIVE, "--dry-run")["moved"] == co.json(*ARCHIVE)["moved"] == {"deliveries": 1, "messages": 1}
    co.travel(f"{APRIL}T10:00:00Z")
    with co.engine():
        eventually(lambda: len(relay.received) > 1)
        campaigns.reach(co, "finished", "letters")
    assert (relay.count(), len(co.export("deliveries")), findings(co)) == ({"gul@example.org": 2}, 2, set())
