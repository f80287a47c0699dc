"""A day's anniversaries: beside the alternatives, in a large book, and ten times over."""

import statistics
import time
from datetime import timedelta

import psycopg

from benchmarks import console, peers
from benchmarks.harness import DAY, DUE, Bench, Site, Timing, report

MILLION = 1_000_000


def _run(bench: Bench, loaded: Site, *options: object) -> Timing:
    def once() -> Timing:
        with bench.site(loaded) as site:
            return site.vade("run", "--date", DAY, *options)

    return bench.median(once)


def _report_log_volume(bench: Bench, loaded: Site, where: str) -> None:
    if bench.server:
        with bench.site(loaded) as site:
            before = site.scalar(position := "SELECT pg_current_wal_lsn() - '0/0'")
            site.vade("run", "--date", DAY)
            report(f"write-ahead log for the day {where}", f"{(site.scalar(position) - before) / 2**20:,.0f} MB")


def _small_day(bench: Bench) -> Timing:
    with bench.site() as loaded:
        loaded.load(DUE)
        timing = _run(bench, loaded)
        _report_log_volume(bench, loaded, "alone")
    report("47,000 due, for comparison", timing)
    return timing


def day(bench: Bench) -> None:
    with bench.site() as loaded:
        loaded.load(DUE)
        whole, alone = _run(bench, loaded), _run(bench, loaded, "--workers", 1)
        rate = DUE / whole.seconds
        report("47,000 due", f"{whole}, {rate:,.0f}/s")
        report("with one worker", f"{alone}; the default is {alone.seconds / whole.seconds:.2f}x that")
        report("as a dry run", _run(bench, loaded, "--dry-run"))
        report("vade --help", bench.median(lambda: loaded.vade("--help")))
        for name, measure in peers.ALTERNATIVES.items() if bench.server else ():
            rates = []
            for _ in range(bench.rounds):
                with bench.site(loaded) as site:
                    rates.append(measure(site))
            theirs = statistics.median(rates)
            report(name, f"{theirs:,.0f}/s; Vade is {rate / theirs:.2f}x that")


def million(bench: Bench) -> None:
    small = _small_day(bench)
    with bench.site() as tenth:
        report("importing 100,000", tenth.load(0, MILLION // 10))
    with bench.site() as loaded:
        report("importing 1,000,000", loaded.load(DUE, MILLION - DUE))
        if loaded.url:
            report("a bare COPY of that file, into an unindexed table", f"{_bare_copy(loaded):.2f} s")
        timing = _run(bench, loaded)
        report("47,000 due in a book of a million", f"{timing}, {timing.seconds / small.seconds:.2f}x")


def aged(bench: Bench) -> None:
    small = _small_day(bench)
    with bench.site() as site:
        year_ago = DAY.replace(year=DAY.year - 1)
        site.load(DUE, MILLION - DUE, as_of=year_ago - timedelta(days=1))
        report("running a whole year of it", site.vade("run", "--date", year_ago, "--to", DAY - timedelta(days=1)))
        timing = _run(bench, site)
        report("47,000 due after that year", f"{timing}, {timing.seconds / small.seconds:.2f}x")
        _report_log_volume(bench, site, "after that year")
        report("vade status there", bench.median(lambda: site.vade("status", allowed=(0, 1))))
        console.browsing(site, "a million")


def reversal(bench: Bench) -> None:
    """Nothing analyses the tables in between, so the planner's statistics are as wrong as they get."""
    with bench.site() as site:
        site.load(100_000)
        site.vade("run", "--date", DAY)
        report("reversing 100,000", site.vade("reverse", "--date", DAY, "--reason", "a benchmark"))
        report("vade status just after", site.vade("status", allowed=(1,)))
        report("vade verify", site.vade("verify"))


def tenfold(bench: Bench) -> None:
    small = _small_day(bench)
    with bench.site() as loaded:
        loaded.load(10 * DUE)
        for name, options in (("470,000 due", ()), ("as a dry run", ("--dry-run",))):
            timing = _run(bench, loaded, *options)
            report(name, f"{timing}, {timing.seconds / small.seconds:.1f}x")


def _bare_copy(site: Site) -> float:
    with psycopg.connect(str(site.url)) as connection, (site.folder / "book.csv").open("rb") as file:
        connection.execute(
            "CREATE TABLE bare (a text, b text, c text, d date, e int, f int, g numeric, h numeric, i date, j text)"
        )
        started = time.perf_counter()
        with connection.cursor().copy("COPY bare FROM STDIN (FORMAT csv, HEADER)") as copy:
            while block := file.read(2**20):
                copy.write(block)
        connection.commit()
        seconds = time.perf_counter() - started
        connection.execute("DROP TABLE bare")
    return seconds
