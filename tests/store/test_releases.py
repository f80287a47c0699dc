"""What a release stored opens, whole, in this version."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.company import BECAUSE, NOW


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("releases").glob("*.tar.xz")), ids=lambda p: p.name)
def test_a_released_database_upgrades_whole_and_goes_on_working(lite, archive):
    shutil.unpack_archive(archive, lite.folder, filter="data")
    lite.travel(NOW, frozen=True)
    lite.vade("db", "upgrade")
    for what, then in json.loads((lite.folder / "exports.json").read_text()).items():
        now = lite.export(what)
        assert then
        assert [{column: row[column] for column in then[0]} for row in now[: len(then)]] == then
    lite.vade("reverse", "--date", "2025-03-01", "--policy", "P-0100003", *BECAUSE)
    assert lite.run("--policy", "P-0100003", day="2025-03-01")["done"] == 1
    assert lite.json("verify")["ok"]
