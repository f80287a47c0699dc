"""A day's anniversaries: beside the alternatives, in a large book, and ten times over."""

import random
import statistics
import time
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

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


def _report_volume(bench: Bench, loaded: Site, where: str) -> None:
    if bench.server:
        with bench.site(loaded) as site:
            gauges = "SELECT pg_database_size(current_database())", "SELECT pg_current_wal_lsn() - '0/0'"
            before = [site.scalar(gauge) for gauge in gauges]
            site.vade("run", "--date", DAY)
            stored, logged = ((site.scalar(gauge) - was) / DUE for gauge, was in zip(gauges, before, strict=True))
            report(f"for each anniversary {where}", f"{stored:,.0f} bytes stored, {logged:,.0f} of write-ahead log")


def _small_day(bench: Bench) -> Timing:
    with bench.site() as loaded:
        loaded.load(DUE)
        timing = _run(bench, loaded)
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
        _report_volume(bench, loaded, "of a first day")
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
    with bench.site() as site:
        first = site.load(DUE, MILLION - DUE, as_of=DAY - timedelta(days=2))
        report("importing 1,000,000", first)
        _change_one_in_a_hundred(site.folder / "book.csv")
        again = site.vade("policy", "import", "book.csv", "--as-of", DAY - timedelta(days=1))
        report("the next day's file, with 1% changed", f"{again}, {again.seconds / first.seconds:.2f} of that")
        if site.url:
            report("a bare COPY of that file, into an unindexed table", f"{_bare_copy(site):.2f} s")
        report("47,000 due in that book", _run(bench, site))


def _change_one_in_a_hundred(book: Path) -> None:
    """They have paid another year, and so have a new `paid_to`; every other one has a new name as well."""
    lines = book.read_text("utf-8").split("\n")
    for place in range(1, len(lines) - 1, 100):
        lines[place] = lines[place].replace(
            f",{DAY.year + 2}-01-01,", f",{DAY.year + 3}-01-01,{'Dr ' * (place % 200 == 1)}"
        )
    book.write_text("\n".join(lines), "utf-8")


def three_million(bench: Bench) -> None:
    """Each figure is of a single run. A monthly cycle would make 100,000 of them due on a day."""
    with bench.site() as site:
        report("importing 3,000,000", site.load(100_000, 3 * MILLION - 100_000))
        report("vade status, with 100,000 due", site.vade("status", allowed=(0, 1)))
        report("that day", site.vade("run", "--date", DAY))
        report("vade status after it", site.vade("status", allowed=(0, 1)))
        console.browsing(site, "three million")


def aged(bench: Bench) -> None:
    small = _small_day(bench)
    with bench.site() as site:
        year_ago = DAY.replace(year=DAY.year - 1)
        site.load(DUE, MILLION - DUE, as_of=year_ago - timedelta(days=1))
        report("running a whole year of it", site.vade("run", "--date", year_ago, "--to", DAY - timedelta(days=1)))
        timing = _run(bench, site)
        report("47,000 due after that year", f"{timing}, {timing.seconds / small.seconds:.2f}x")
        _report_volume(bench, site, "after that year")
        report("vade status there", bench.median(lambda: site.vade("status", allowed=(0, 1))))
        console.browsing(site, "a million")


def reversal(bench: Bench) -> None:
    """Nothing analyses the tables in between, so the planner's statistics are as wrong as they get."""
    rounds = []
    with bench.site() as loaded:
        loaded.load(DUE)
        for _ in range(bench.rounds):
            with bench.site(loaded) as site:
                ran = site.vade("run", "--date", DAY)
                undone = site.vade("reverse", "--date", DAY, "--reason", "a benchmark")
                rounds.append((ran, undone, site.vade("status", allowed=(1,)), site.vade("verify")))
    ran, undone, status, verify = (bench.median(iter(timings).__next__) for timings in zip(*rounds, strict=True))
    report("running 47,000", ran)
    report("reversing them", f"{undone}, {undone.seconds / ran.seconds:.2f}x")
    report("vade status just after", status)
    report("vade verify", verify)


def archive(bench: Bench) -> None:
    with bench.site() as site:
        site.load(DUE)
        site.vade("run", "--date", DAY)
        site.vade("period", "close", f"{DAY:%Y-%m}", "--force", "--reason", "a benchmark")
        with site.connect() as connection:
            connection.execute("UPDATE outbox SET published_at = created_at")
            connection.commit()
        timing = site.vade("archive", "--before", f"{add_months(DAY, 1):%Y-%m}", "--to", "archive")
        moved = site.scalar("SELECT count(*) FROM archived_keys")
        size = sum(file.stat().st_size for file in (site.folder / "archive").iterdir())
        report(f"archiving a day's {moved:,} messages", f"{timing}, {size / moved:.0f} bytes each in the files")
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
