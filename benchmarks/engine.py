"""An idle engine's cost and punctuality, and two engines sharing the work."""

import os
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks import campaigns, invoices
from benchmarks.harness import DUE, Bench, Site, percentile, report
from console.sandbox.integrator import SandboxFaults, SandboxIntegrator
from engine.audit import Actor
from engine.campaigns.composing.files import Bodies
from engine.campaigns.composing.lists import ListFile
from engine.campaigns.scheduling import planning
from engine.campaigns.scheduling.timetable import When
from engine.service import open_for_writing
from tests.support.servers import eventually

FIRINGS, IDLE_SECONDS = 100, 20

_COUNTING_STEP = """
import multiprocessing

def count(work):
    engine = (multiprocessing.parent_process() or multiprocessing.current_process()).pid
    with open(f"worked-{engine}", "a") as file:
        file.write(".")
"""


def idle_and_punctual(bench: Bench) -> None:
    with campaigns.relay(0) as sink, closing(SandboxIntegrator()) as integrator:
        with bench.site(settings=sink.settings + invoices.SETTINGS.format(url=integrator.url)) as site:
            site.load(DUE, day=datetime.now(UTC).date() + timedelta(days=30), as_of=datetime.now(UTC).date())
            report("vade status", bench.median(lambda: site.vade("status")))
            with site.serving() as engine:
                time.sleep(5)
                before = _processor_seconds(engine.pid)
                time.sleep(IDLE_SECONDS)
                report(
                    "an idle engine with all three jobs",
                    f"{(_processor_seconds(engine.pid) - before) / IDLE_SECONDS:.1%} of a core",
                )
                instants = _schedule_firings(site)
                eventually(lambda: sink.count.value == FIRINGS, 300)
        late = [1000 * (arrived - due.timestamp()) for arrived, due in zip(sink.times, instants, strict=False)]
    report(
        "from a campaign's instant to its message at the relay",
        f"median {percentile(late, 0.5):.0f} ms, 99th percentile {percentile(late, 0.99):.0f} ms",
    )


def _schedule_firings(site: Site) -> list[datetime]:
    (site.folder / "one.csv").write_text("email\na@example.org\n")
    first = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=10)
    instants = [first + timedelta(seconds=place) for place in range(FIRINGS)]
    with open_for_writing(site.config()) as installation:
        for place, due in enumerate(instants):
            file, when = (
                ListFile(site.folder / "one.csv"),
                When("UTC", at=f"{due:%Y-%m-%d %H:%M:%S}"),
            )
            draft = planning.Draft(subject="s", bodies=Bodies(text="b"))
            planning.create(installation.mail, f"c{place}", draft, file, when, Actor())
    return instants


def _processor_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def two_engines(bench: Bench) -> None:
    """Each job in turn: two engines start on it, and one is killed half-way."""
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    with bench.site() as site:
        (site.folder / "ours.py").write_text(_COUNTING_STEP)
        config = (
            (site.folder / "config.toml")
            .read_text()
            .replace('"journal", "letter"]', '"journal", "letter", "ours:count"]')
        )
        (site.folder / "config.toml").write_text(config)
        site.load(DUE, day=yesterday)
        _kill_one_half_way(site, "SELECT count(*) FROM events", DUE)
        shares = sorted(file.stat().st_size for file in site.folder.glob("worked-*"))
        report(f"of {DUE // 2:,} endowments, the killed engine and the other did", f"{shares[0]:,} and {shares[1]:,}")
    with (
        closing(SandboxIntegrator(faults=SandboxFaults(latency_ms=50))) as integrator,
        bench.site(settings=invoices.SETTINGS.format(url=integrator.url)) as site,
    ):
        invoices.write_requests(site, 1000)
        most = _kill_one_half_way(site, "SELECT count(*) FROM invoices WHERE state = 'accepted'", 1000, "invoices")
        report(
            "1,000 invoices",
            f"{most} engines at once; {len(integrator.offered):,} calls, {len(integrator.issued()):,} issued",
        )
    with campaigns.relay(campaigns.RELAY_SECONDS) as sink, bench.site(settings=sink.settings) as site:
        campaigns.schedule(site, 2000, 4)
        most = _kill_one_half_way(
            site, "SELECT count(*) FROM deliveries WHERE state IN ('accepted', 'unknown')", 2000, "deliveries"
        )
        unknown = site.scalar("SELECT count(*) FROM deliveries WHERE state = 'unknown'")
        report("2,000 recipients", f"{most} engines at once; {sink.count.value:,} messages, {unknown} unknown")


def _kill_one_half_way(site: Site, progress: str, total: int, claims_in: str | None = None) -> int:
    """Returns the most engines that were seen holding claims at one moment."""
    most = 0

    def half_done() -> bool:
        nonlocal most
        most = max(most, site.scalar(f"SELECT count(DISTINCT claimed_by) FROM {claims_in}") if claims_in else 0)
        return site.scalar(progress) >= total // 2

    with site.serving() as doomed, site.serving():
        eventually(half_done, 300)
        doomed.kill()
        eventually(lambda: site.scalar(progress) == total, 300)
    site.vade("verify")
    return most
