"""A day's anniversaries: beside the alternatives, in a large book, and ten times over."""

import random
import statistics
import time
from dataclasses import replace
from datetime import timedelta

import psycopg

from benchmarks import console, peers
from benchmarks.harness import DAY, DUE, Bench, Site, Timing, report, write_book
from console.demo.book import FAMILY_NAMES, GIVEN_NAMES, write_rows
from engine.calendars.months import add_months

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


def pensions(bench: Bench) -> None:
    """The two books take turns, so that a change in the machine's speed falls on both."""
    with bench.site() as endowments, bench.site() as members:
        write_book(endowments.folder / "book.csv", DUE, 0, DAY, products=("endowment",))
        endowments.vade("policy", "import", "book.csv", "--as-of", DAY - timedelta(days=1))
        _load_pensions(members)
        once = replace(bench, rounds=1)
        rounds = [(_run(once, endowments), _run(once, members)) for _ in range(bench.rounds)]
        theirs, ours = (bench.median(iter(timings).__next__) for timings in zip(*rounds, strict=True))
    report("47,000 endowments", theirs)
    report("47,000 pensions, with three funds and two receipts each", f"{ours}, {ours.seconds / theirs.seconds:.2f}x")


def _load_pensions(site: Site) -> None:
    """Each has three funds of its own and the state's, and has paid two premiums in the month."""
    chance, cut_over, funds = random.Random(47), add_months(DAY, -1), [f"F{number:02}" for number in range(12)]
    days = [cut_over + timedelta(days=offset) for offset in range((DAY - cut_over).days)]
    members, receipts = [], []
    for place in range(DUE):
        own = chance.sample(funds, 3)
        members.append(
            {
                "policy_id": f"P{place:08}",
                "product": "pension",
                "jurisdiction": "TR",
                "issue_date": DAY.replace(year=DAY.year - chance.randint(1, 15)),
                "issue_age": chance.randint(20, 55),
                "holder_name": f"{chance.choice(GIVEN_NAMES)} {chance.choice(FAMILY_NAMES)}",
                "allocation": " ".join(f"{fund}:{share}" for fund, share in zip(own, (50, 30, 20), strict=True)),
                "units": " ".join(f"{fund}:{chance.uniform(100, 90_000):.6f}" for fund in own),
                "state_units": f"{chance.uniform(100, 30_000):.6f}",
                "opening_reserve": chance.randrange(10_000, 400_000),
            }
        )
        receipts += [
            (f"R{place}-{number}", f"P{place:08}", chance.choice(days), chance.randrange(500, 5000))
            for number in (1, 2)
        ]
    prices = ((day, fund, f"{chance.uniform(1, 3):.6f}") for day in days for fund in (*funds, "KTK"))
    write_rows(site.folder / "book.csv", list(members[0]), (list(each.values()) for each in members))
    write_rows(site.folder / "receipts.csv", ("receipt_id", "policy_id", "received_on", "amount"), receipts)
    write_rows(site.folder / "prices.csv", ("date", "name", "value"), prices)
    site.vade("policy", "import", "book.csv", "--as-of", cut_over)
    site.vade("policy", "receipts", "receipts.csv", "--through", days[-1])
    site.vade("table", "load", "prices", "prices.csv")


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
