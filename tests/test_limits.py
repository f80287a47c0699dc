"""Past each stated limit, and out of disk. The limits of a cell, an invoice and an HTTP body are tested with those."""

import resource
import subprocess
import zipfile

import pytest

from tests.support import campaigns, invoices
from tests.support.company import CUT_OVER, DAY, policy

pytestmark = pytest.mark.connects_afresh

HEADER = ",".join(policy("A")) + "\n"


def sparse(path):
    with path.open("wb") as file:
        file.truncate(4 * 2**30 + 1)


def bomb(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sheet.xml", "x")
        archive.filelist[0].file_size = 2**30 + 1


FILES = {
    "size": ("book.csv", sparse, "limit of 4 GiB"),
    "unpacked size": ("book.xlsx", bomb, "1 GiB"),
    "rows": ("book.csv", lambda path: path.write_text(HEADER + "\n" * 20_000_000), "limit of 20,000,000 rows"),
    "columns": ("book.csv", lambda path: path.write_text("".join(f"c{n}," for n in range(500)) + HEADER), "500"),
    "line": ("book.csv", lambda path: path.write_text(HEADER + "x," * 500_001), "1,000,000"),
}


@pytest.mark.parametrize(("name", "write", "said"), FILES.values(), ids=FILES)
def test_a_file_past_a_limit_is_refused(lite, name, write, said):
    write(lite.folder / name)
    assert said in lite.refusal("policy", "import", name, "--as-of", CUT_OVER)
    (lite.folder / name).unlink()


TEMPLATES = {
    "time": ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "2 s"),
    "length": ("{% for a in range(99999) %}{{ name }} and twenty letters more{% endfor %}", "1,000,000"),
    "file": ("x" * (2**20 + 1), "limit"),
}


@pytest.mark.parametrize(("body", "said"), TEMPLATES.values(), ids=TEMPLATES)
def test_a_template_past_a_limit_is_refused(lite, relay, body, said):
    lite.configure(mail=campaigns.mail(relay))
    assert said in lite.refusal(*campaigns.creation(lite, campaigns.people(1), body=body), *campaigns.AT_NINE)


def test_a_range_of_dates_past_the_limit_is_refused(lite):
    assert "3,660" in lite.refusal("run", "--date", "2010-01-01", "--to", DAY)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_full_disk_is_a_clear_error_and_loses_nothing(lite, workers):
    lite.load(*(policy(f"P{n}") for n in range(4000)))
    room = (lite.folder / "data/vade.db").stat().st_size + 2_500_000
    starved = subprocess.run(
        lite.command("run", "--date", DAY, "--workers", workers),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    said = starved.stdout + starved.stderr
    assert (starved.returncode, "disk" in said, "Traceback" in said) == (1, True, False), said
    kept = len(lite.anniversaries())
    assert 0 < kept < 4000
    assert lite.json("verify")["ok"]
    assert (lite.run()["done"], len(lite.messages("anniversary.completed"))) == (4000 - kept, 4000)
    assert lite.json("verify")["ok"]


def test_a_file_of_too_many_requests_is_refused_before_any_is_read(lite, integrator):
    lite.configure(invoicing=invoices.settings(integrator.url))
    assert "limit of 1,000,000 lines" in lite.refusal("invoice", "submit", lite.write("many.jsonl", "x\n" * 1_000_001))
