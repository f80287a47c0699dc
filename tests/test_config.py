import pytest

from engine.config_file import load_config
from tests.support.company import ROOT, product


@pytest.mark.parametrize(
    ("sections", "message"),
    [
        ({"plan": product(intrest=0.05)}, "products.plan.intrest: unknown key; the nearest is interest"),
        ({"plan": product("endowmnet")}, 'products.plan.plan: there is no plan "endowmnet"; choose from'),
        ({"plan": product(interest=5)}, "products.plan.interest: a rate is a fraction"),
        ({"plan": product(currency="TL")}, "ISO 4217"),
        ({"plan": product(mortality=None)}, "mortality is missing"),
        ({"plan": product(steps=["journal", "valuation"])}, "in the order"),
        ({"plan": product(steps=["valuation", "journal", "absent:step"])}, "absent:step cannot be loaded"),
        ({"plan": product(calendar=[{"jurisdiction": "DE"}])}, "no [jurisdictions.DE]"),
        ({"business": {"name": "x", "zone": "UTC+3"}}, "business.zone"),
        ({"anniversary": {"schedule": "daily"}}, "anniversary.schedule"),
        ({"jurisdictions": {"TR": {"zone": "UTC", "holidays": "XX"}}}, "jurisdictions.TR.holidays"),
        ({"database": {"url": "mysql://host/db"}}, "database.url"),
        ({"broker": {"url": "amqp://localhost", "events_queue": "vade.invoices"}}, "must differ"),
        ({"accounts": {"benefits": "reserve"}}, "an account of its own"),
    ],
)
def test_a_mistake_is_named_by_its_key(lite, sections, message):
    lite.configure(**sections)
    assert message in lite.vade("run", "--date", "2025-03-12", status=2).err


def test_a_missing_config_points_to_init(lite):
    assert "vade init" in lite.vade("--config", "absent.toml", "status", status=2).err


@pytest.mark.connects_afresh
def test_init_gives_a_working_installation_and_overwrites_nothing(lite):
    lite.travel("2026-06-15T00:00Z")
    lite.write("new/sample-policies.csv", "mine")
    lite.vade("init", "new")
    assert (lite.folder / "new/sample-policies.csv").read_text() == "mine"
    assert set(load_config(lite.folder / "new/config.toml").products) == {
        "endowment",
        "term",
        "whole_life",
        "savings",
        "credit_life",
        "pension",
    }
    new = "--config", "new/config.toml"
    lite.vade(*new, "policy", "import", ROOT / "console/starter/sample-policies.csv", "--as-of", "2026-06-09")
    assert lite.json(*new, "run", "--date", "2026-06-10")["done"] == 4
    assert (lite.folder / "new/data/vade.db").exists()
