import pytest

from tests.support.company import BECAUSE, policy

pytestmark = pytest.mark.connects_afresh


def test_a_restored_backup_is_whole_and_paused_and_the_old_database_is_kept(lite):
    lite.load(policy("A"))
    with lite.engine():
        lite.vade("db", "backup", "copy.db")
        assert "in use" in lite.vade("db", "restore", "copy.db", status=2).err
    before = lite.policies()
    lite.run()
    assert "exists already" in lite.refusal("backup", "copy.db")
    lite.vade("restore", "copy.db", *BECAUSE)
    assert lite.policies() == before
    assert {each["job"] for each in lite.json("status", status=1)["paused"]} == {
        "anniversary",
        "campaigns",
        "invoicing",
        "outbox",
    }
    assert (lite.folder / "copy.db").stat().st_mode & 0o077 == 0
    lite.vade("restore", next((lite.folder / "data").glob("vade.db.replaced-*Z")))
    assert lite.policies()["A"]["bonus"] == "3000.00"


def test_a_ruined_database_can_be_restored_and_a_ruined_backup_cannot(lite):
    lite.load(policy("A"))
    lite.vade("backup", "copy.db")
    assert "sound database" in lite.refusal(
        "restore", lite.write("torn.db", (lite.folder / "copy.db").read_bytes()[:20_000])
    )
    assert "not a Vade database" in lite.refusal("restore", lite.write("empty.db", ""))
    lite.write("data/vade.db", "ruined" * 1000)
    assert "cannot be used" in lite.vade("status", status=2).err
    lite.vade("restore", "copy.db")
    assert list(lite.policies()) == ["A"]


def test_postgresql_is_pointed_to_its_own_tools(pg):
    assert "pg_dump" in pg.refusal("backup", "copy.db")
