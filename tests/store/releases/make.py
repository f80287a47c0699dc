"""`python -m tests.store.releases.make` keeps a small installation of this version, and what it exported."""

import json
import shutil
import tempfile
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from unittest import mock

from console.demo import book, mailshots
from console.demo.seed import demo_company
from engine.service import build_engine, open_for_writing
from tests.support import campaigns
from tests.support.company import BECAUSE, NOW, Company


def make():
    with (
        mock.patch("socket.gethostname", return_value="example"),
        mock.patch("engine.identity._name_of", return_value="operator"),
        tempfile.TemporaryDirectory() as scratch,
        closing(Company(Path(scratch))) as co,
    ):
        co.travel(NOW, frozen=True)
        with (
            demo_company(co.folder, policies=300, recipients=12) as demo,
            open_for_writing(demo.config) as installation,
        ):
            co.vade("campaign", "release", mailshots.LATE, *BECAUSE)
            engine = build_engine(installation)
            engine.start()
            campaigns.eventually(lambda: campaigns.show(co, mailshots.LATE)["counts"]["bounced"])
            engine.stop()
        co.vade("reverse", "--date", "2025-03-01", "--policy", book.LEAP_POLICY, *BECAUSE)
        co.run("--policy", book.LEAP_POLICY, day="2025-03-01")
        co.vade("policy", "endorse", book.LEAP_POLICY, "--set", "premium=20000", "--effective", "2025-06-01", *BECAUSE)
        kept = co.folder / "kept"
        (kept / "data").mkdir(parents=True)
        co.vade("backup", "kept/data/vade.db")
        for name in ("config.toml", "agencies.py"):
            shutil.copy(co.folder / name, kept)
        (kept / "exports.json").write_text(json.dumps({what: rows for what, rows in co.snapshot().items() if rows}))
        shutil.make_archive(str(Path(__file__).with_name(version("vade"))), "xztar", kept)


if __name__ == "__main__":  # and not in the worker processes
    make()
