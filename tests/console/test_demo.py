import socket

import pytest

from console.demo import cases, pensions
from console.demo.seed import demo_company
from console.session import Session

STAGES = {
    cases.OWED: "owed",
    cases.AWAITING_FEED: "awaiting_payments",
    cases.UNSERVED: "notice_unserved",
    cases.SERVED: "notice_served",
    cases.IN_GRACE: "grace",
}


@pytest.mark.parametrize(
    "now",
    [
        "2028-03-02T09:00:00Z",
        "2028-03-05T21:30:00Z",
        "2027-01-01T00:10:00Z",
        "2028-04-05T09:00:00Z",
        "2027-03-07T09:00:00Z",
    ],
)
def test_the_story_is_there_on_any_day(lite, now):
    lite.travel(now)
    with demo_company(lite.folder, policies=2500, recipients=12):
        items = {item["kind"]: item["summary"] for item in lite.attention()}
        assert items.keys() >= {"failed", "missed", "held", "rejected", "payments", "paid_after_lapse"}
        assert not items.keys() & {"mass_lapse", "cost_basis", "no_cost_basis", "receipts"}
        assert items["failed"].startswith("12 policies")
        assert f"lacks {pensions.LATE_FUND} on" in items["table"]
        assert items["table"].startswith(f"{pensions.WAITING} policies")
        stages = {row["policy_id"]: row["stage"] for row in lite.json("policy", "arrears")}
        assert {case: stages.get(case.policy_id) for case in STAGES} == STAGES
        events = {(row["policy_id"], row["kind"], row["state"]) for row in lite.export("events")}
        assert events >= {
            (cases.LAPSED.policy_id, "lapse", "done"),
            (cases.PAID_UP.policy_id, "paid_up", "done"),
            (cases.SAVER.policy_id, "anniversary", "done"),
        }
        assert [row["policy_id"] for row in lite.json("policy", "contradictions", status=1)] == [
            cases.PAID_LATE.policy_id
        ]
        assert "asks for approval" in items["pending"]
        assert len({row["effective_date"] for row in lite.json("runs", "--limit", 99) if row["by_engine"]}) >= 29
        assert lite.json("verify")["ok"]


def test_nothing_in_the_environment_reaches_the_demo(lite, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        address = f"127.0.0.1:{trap.getsockname()[1]}"
        schemes = {"VADE_DATABASE_URL": "postgresql", "VADE_BROKER_URL": "amqp", "VADE_ALERT_URLS": "json"}
        for name, scheme in (schemes | {"HTTP_PROXY": "http", "ALL_PROXY": "http"}).items():
            monkeypatch.setenv(name, f"{scheme}://{address}/")
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("VADE_INTEGRATOR_KEY", "a-real-key")
        with (
            demo_company(lite.folder, policies=50, recipients=12) as demo,
            Session(demo.config, engine=True, read_only=False, sealed=True) as session,
        ):
            session.start()
            session.reload_config()
            config = session.installation.config
            assert demo.integrator.issued()
        assert (config.broker, config.alerts) == (None, None)
        assert config.secrets.integrator_key.get_secret_value() == "demo-only"
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()
