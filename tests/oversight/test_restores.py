"""What a restore means for keys, mail, approvals and the database that it replaces."""

import shutil
from collections import Counter

import httpx
import pytest

from tests.support import campaigns
from tests.support.company import BECAUSE, DAY, policy
from tests.support.restoring import lost
from tests.support.servers import accepts, eventually, free_port

pytestmark = pytest.mark.connects_afresh


@pytest.mark.parametrize("readable", [True, False])
def test_mail_that_may_have_gone_is_unknown_and_refusals_and_links_survive(co, relay, readable):
    port, (stays, leaves, clicks) = free_port(), campaigns.people(3)
    mail = campaigns.mail(relay, send_letters=True, unsubscribe_url=f"http://127.0.0.1:{port}")
    co.configure(mail=mail, http={"listen": f":{port}"})
    co.load(policy("A", issue_date="2015-03-21", email="holder@example.org"))
    co.vade(*campaigns.creation(co, [stays, leaves, clicks]), "--zone", "Europe/Istanbul", "--cron", "0 9 * * *")
    with lost(co, readable=readable):
        co.travel(campaigns.NINE)
        with co.engine():
            eventually(lambda: len(relay.received) == 4)
        co.vade("campaign", "suppress", leaves, *BECAUSE)
    with co.engine():
        eventually(lambda: accepts(port) and Counter(campaigns.deliveries(co).values()) == {"unknown": 4})
        link = relay.message_to(clicks)["List-Unsubscribe"].strip("<>")
        assert httpx.post(link, trust_env=False, timeout=60).status_code == 200
        co.travel("2025-03-22T06:00:00Z")
        eventually(lambda: co.sql("SELECT 1 FROM mailings WHERE stage = 'finished' AND wall LIKE '2025-03-22%'"))
    assert relay.count() == {"holder@example.org": 1, stays: 2, leaves: 1 if readable else 2, clicks: 1}
    co.vade("verify")


def meanings(co, seen):
    """Adds each key to what consumers have seen. A key that is there already must mean the same."""
    for row in co.export("outbox"):
        assert seen.setdefault(row["key"], row["payload"]) == row["payload"]
    for row in co.export("journal"):
        assert seen.setdefault((row["key"], row["account"]), row) == row


@pytest.mark.parametrize("readable", [True, False])
def test_a_key_never_means_two_things_however_often_one_backup_is_restored(co, readable):
    co.travel("2025-03-20T10:00:00Z", frozen=True)
    co.load(policy("A"), policy("ENDS", issue_date="2015-03-25"))
    backup, seen = co.back_up(), {}
    co.travel("2025-03-20T10:01:00Z")
    for cover in (50_000, 70_000, 90_000):
        for later in (0, 1):
            co.vade("policy", "endorse", "A", "--set", f"sum_assured={cover + later}", "--effective", DAY, *BECAUSE)
            co.run()
            co.vade("reverse", "--date", DAY, "--reason", f"for {cover}")
        co.vade(
            "policy",
            "terminate",
            "ENDS",
            "--date",
            DAY,
            "--cause",
            "death" if cover > 50_000 else "surrender",
            *BECAUSE,
        )
        co.vade("period", "close", "2025-03", "--force", *BECAUSE)
        meanings(co, seen)
        co.vade("verify")
        co.restore(backup, readable=readable)
    (restored,) = co.messages("vade.restored")
    assert restored["data"]["reconcile_from"].startswith("2025-03-20T10:00:00")
    assert restored["data"]["keys_kept"] is readable


def test_an_anniversary_that_comes_out_the_same_keeps_its_keys_so_consumers_skip_it(co):
    co.load(policy("SAME"), policy("DIFFERS"))
    backup, seen = co.back_up(), {}
    co.vade("policy", "endorse", "DIFFERS", "--set", "sum_assured=5000", "--effective", DAY, *BECAUSE)
    co.run()
    meanings(co, seen)
    co.travel("2025-03-24T10:00:00Z")
    for new_for in ({"DIFFERS"}, set()):
        output = co.restore(backup)
        co.run()
        assert {row["policy_id"] for row in co.export("outbox") if row["key"] not in seen} == {None, *new_for}
        meanings(co, seen)
        co.vade("verify")
        assert "run 2025-03-12" in output


def test_a_replaced_database_that_is_named_must_be_readable_and_another_one(pg):
    pg.load(policy("A"))
    assert "absent" in pg.refusal("db", "restored", "--replaced", f"{pg.postgresql_url}absent", *BECAUSE)
    assert "itself" in pg.refusal("db", "restored", "--replaced", pg.postgresql_url, *BECAUSE)


def test_an_earlier_backup_does_not_pass_for_all_that_a_later_one_has_lost(lite):
    lite.load(policy("A"))
    earlier = lite.back_up()
    lite.run()
    later = lite.back_up()
    lite.restore(earlier, readable=False)
    said = lite.restore(later)
    assert "lacks part of this one's history" in said
    assert "consents since the backup are lost" in said


def test_a_database_that_was_made_anew_on_an_empty_disk_is_not_taken_for_the_replaced_one(lite):
    lite.load(policy("A"))
    backup = lite.back_up()
    shutil.rmtree(lite.folder / "data")
    lite.load(policy("ANOTHER"), as_of="2025-03-01")
    assert "does not have the history" in lite.restore(backup)
    assert lite.messages("vade.restored")[0]["data"]["keys_kept"] is False


@pytest.mark.parametrize("readable", [True, False])
def test_a_campaign_that_was_changed_after_the_backup_is_paused_or_at_least_named(lite, relay, readable):
    lite.configure(mail=campaigns.mail(relay))
    lite.vade(*campaigns.creation(lite, campaigns.people(1)), *campaigns.AT_NINE)
    backup = lite.back_up()
    lite.vade("campaign", "update", "news", "--at", "2025-03-20 14:00", *BECAUSE)
    assert '"news"' in lite.restore(backup, readable=readable)
    assert campaigns.show(lite)["state"] == ("paused" if readable else "scheduled")


def test_every_change_that_a_restore_undoes_is_listed(lite):
    keys = [f"P{number}" for number in range(60)]
    lite.load(*(policy(key, issue_date="2015-08-12") for key in keys))
    backup = lite.back_up()
    lite.travel("2025-03-20T11:00:00Z")
    deaths = lite.write_rows("deaths.csv", [{"policy_id": key, "date": "2025-03-15", "cause": "death"} for key in keys])
    lite.vade("policy", "terminate", "--file", deaths, *BECAUSE)
    assert lite.restore(backup).count("policy terminate P") == 60


def test_an_older_copy_that_is_named_as_the_replaced_database_does_not_turn_approvals_off(pg):
    pg.load(policy("A"))
    earlier = pg.back_up()
    pg.restore(earlier)
    pg.vade("approvals", "enable", "--approver", "vade", "--approver", "second", *BECAUSE)
    said = pg.vade("db", "restored", "--replaced", f"{pg.postgresql_url}_replaced", *BECAUSE).out
    assert "until an approver has reviewed it" in said
