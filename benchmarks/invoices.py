"""One series, eight workers and an integrator that takes 100 ms; and two simpler ways to number."""

import json
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, NamedTuple

import psycopg
from stdnum.tr import vkn

from benchmarks.harness import Bench, Site, percentile, report
from console.sandbox.integrator import SandboxFaults, SandboxIntegrator
from tests.support.servers import eventually

INVOICES, BUYERS, WORKERS, CALL_SECONDS = 2400, 200, 8, 0.1
IDEAL = WORKERS / CALL_SECONDS

SETTINGS = """
[invoicing]
url = "{url}"
seller = {{ tax_id = "4540536920", name = "Örnek", tax_office = "Şişli", district = "Şişli", city = "İstanbul" }}
series.EFT.kind = "efatura"
"""


def write_requests(site: Site, count: int) -> None:
    with (site.folder / "requests.jsonl").open("w") as file:
        for number in range(count):
            digits = str(100_000_000 + number % BUYERS)
            buyer = {
                "tax_id": digits + vkn.calc_check_digit(digits),
                "name": "Alıcı",
                "tax_office": "x",
                "district": "x",
                "city": "x",
            }
            lines = [{"name": "Hizmet", "quantity": 2, "unit_price": "149.90", "vat_rate": 20}] * 3
            print(
                json.dumps({"request_id": f"r{number}", "currency": "TRY", "buyer": buyer, "lines": lines}), file=file
            )
    site.vade("invoice", "submit", "requests.jsonl")


class _Issuing(NamedTuple):
    rate: float
    """From the first invoice at the integrator to the last."""
    rate_from_start: float
    hold_milliseconds: float
    submitting_rate: float


def one_series(bench: Bench) -> None:
    def median_of(settings: str) -> _Issuing:
        rounds = [_vade(bench, settings) for _ in range(bench.rounds)]
        return _Issuing._make(map(statistics.median, zip(*rounds, strict=True)))

    plain = median_of("")
    report("Vade", f"{_share(plain.rate)}, no gap or duplicate")
    report("with the start of vade serve", _share(plain.rate_from_start))
    report("its lock held, 99th percentile", f"{plain.hold_milliseconds:.1f} ms")
    if folder := os.environ.get("UBL_TR_DIR"):
        checked = median_of(f"official_rules = {json.dumps(folder)}\n")
        report("Vade, with the official rules", _share(checked.rate))
        report(
            "submitting, without and with them", f"{plain.submitting_rate:,.0f}/s and {checked.submitting_rate:,.0f}/s"
        )
    for name, way, count in (
        (("MAX()+1", _max_plus_one, 800), ("the lock held across the call", _lock_across_the_call, 80))
        if bench.server
        else ()
    ):
        with bench.site() as site:
            report(name, _simpler(site, way, count))


def _share(rate: float) -> str:
    return f"{rate:.1f}/s, {rate / IDEAL:.2f} of the ideal"


def _vade(bench: Bench, more_settings: str) -> _Issuing:
    with (
        closing(SandboxIntegrator(faults=SandboxFaults(latency_ms=1000 * CALL_SECONDS))) as integrator,
        bench.site(settings=SETTINGS.format(url=integrator.url) + more_settings) as site,
    ):
        began = time.perf_counter()
        write_requests(site, INVOICES)
        started = time.perf_counter()
        with site.serving():
            eventually(lambda: integrator.stored, 600)
            first = time.perf_counter()
            eventually(lambda: len(integrator.stored) == INVOICES, 600)
            ended = time.perf_counter() + CALL_SECONDS
        assert [int(number[7:]) for number in sorted(integrator.issued())] == list(range(1, INVOICES + 1))
        site.vade("invoice", "audit")
        with site.connect() as connection:
            holds = [row[0] / 1000 for row in connection.execute("SELECT lock_hold_microseconds FROM invoices")]
    return _Issuing(
        INVOICES / (ended - first), INVOICES / (ended - started), percentile(holds, 0.99), INVOICES / (started - began)
    )


def _max_plus_one(connection: Any) -> None:
    connection.execute("INSERT INTO numbered SELECT coalesce(max(number), 0) + 1 FROM numbered")
    time.sleep(CALL_SECONDS)


def _lock_across_the_call(connection: Any) -> None:
    connection.execute(
        "WITH next AS (UPDATE counter SET last = last + 1 RETURNING last) INSERT INTO numbered TABLE next"
    )
    time.sleep(CALL_SECONDS)


def _simpler(site: Site, number_and_call: Callable[[Any], None], count: int) -> str:
    def work(_: int) -> None:
        with psycopg.connect(str(site.url)) as connection:
            for _ in range(count // WORKERS):
                number_and_call(connection)
                connection.commit()

    with psycopg.connect(str(site.url), autocommit=True) as connection:
        connection.execute("CREATE TABLE numbered (number int); CREATE TABLE counter AS SELECT 0 AS last")
        started = time.perf_counter()
        with ThreadPoolExecutor(WORKERS) as threads:
            list(threads.map(work, range(WORKERS)))
        rate = count / (time.perf_counter() - started)
        (duplicates,) = connection.execute("SELECT count(*) - count(DISTINCT number) FROM numbered").fetchall()[0]
    return f"{_share(rate)}, {duplicates} duplicates in {count}"
