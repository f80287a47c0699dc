"""A campaign over four connections, beside a bare SMTP loop."""

import asyncio
import multiprocessing
import smtplib
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from aiosmtpd.controller import Controller

from benchmarks.harness import Bench, Site, report, resident_megabytes
from tests.support.servers import accepts, eventually, free_port

RECIPIENTS, LONG_LIST, CONNECTIONS, RELAY_SECONDS = 3000, 200_000, 4, 0.02
BODY = "Sayın {{ name }},\n\n" + "Poliçenizle ilgili güncel bilgileri bu iletide bulabilirsiniz. " * 12


class Relay:
    """In a process of its own, so that it shares no interpreter with the bare loop. It notes when each message came."""

    def __init__(self, delay_seconds: float) -> None:
        self.port, self._delay_seconds = free_port(), delay_seconds
        self.count, self.times = multiprocessing.RawValue("i"), multiprocessing.RawArray("d", LONG_LIST)
        self.settings = f'\n[mail]\nhost = "127.0.0.1"\nport = {self.port}\ntls = "none"\nfrom = "bilgi@example.com"\n'

    async def handle_DATA(self, *_: Any) -> str:
        self.times[self.count.value] = time.time()
        self.count.value += 1
        await asyncio.sleep(self._delay_seconds)
        return "250 OK"

    def rate(self, count: int) -> float:
        eventually(lambda: self.count.value >= count, 900)
        return float((count - 1) / (self.times[count - 1] - self.times[0]))

    def serve(self) -> None:
        Controller(self, "127.0.0.1", self.port, server_hostname="relay").start()
        time.sleep(3600)


@contextmanager
def relay(delay_seconds: float) -> Iterator[Relay]:
    found = Relay(delay_seconds)
    process = multiprocessing.get_context("fork").Process(target=found.serve, daemon=True)
    process.start()
    try:
        eventually(lambda: accepts(found.port))
        yield found
    finally:
        process.kill()
        process.join()


def schedule(site: Site, recipients: int, in_seconds: float) -> datetime:
    (site.folder / "body.txt").write_text(BODY)
    (site.folder / "list.csv").write_text(
        "email,name\n" + "".join(f"r{n}@example.org,Ayşe {n}\n" for n in range(recipients))
    )
    due = (datetime.now(UTC) + timedelta(seconds=in_seconds)).replace(microsecond=0)
    wording = "--subject", "Günaydın {{ name }}", "--body", "body.txt", "--recipients", "list.csv"
    timing = site.vade("campaign", "create", "bench", *wording, "--zone", "UTC", "--at", f"{due:%Y-%m-%d %H:%M:%S}")
    if recipients == LONG_LIST:
        report("creating one for 200,000", timing)
    return due


def against_a_bare_loop(bench: Bench) -> None:
    bare, ours = (statistics.median(measure(bench) for _ in range(bench.rounds)) for measure in (_bare, _vade))
    report("a bare SMTP loop", f"{bare:.0f}/s")
    report("Vade", f"{ours:.0f}/s, {ours / bare:.2f} of that")


def a_long_list(bench: Bench) -> None:
    with relay(0) as sink, bench.site(settings=sink.settings) as site:
        due = schedule(site, LONG_LIST, 20)
        with site.serving() as engine:
            sizes = []
            for sent in (2000, 20_000, 100_000, LONG_LIST):
                sink.rate(sent)
                sizes.append(f"{resident_megabytes(engine.pid):.0f}")
        report("to a relay that answers at once", f"{sink.rate(LONG_LIST):.0f}/s")
        report("its first message, after its instant", f"{sink.times[0] - due.timestamp():.2f} s")
        report("the engine after 2,000, 20,000, 100,000 and all", f"{', '.join(sizes)} MB")


def _bare(bench: Bench) -> float:
    message = f"Subject: x\r\n\r\n{BODY}".encode()

    def send(_: int) -> None:
        with smtplib.SMTP("127.0.0.1", sink.port, "bench") as smtp:
            for number in range(RECIPIENTS // CONNECTIONS):
                smtp.sendmail("bilgi@example.com", f"r{number}@example.org", message.replace(b". ", b".\r\n"))

    with relay(RELAY_SECONDS) as sink, ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(send, range(CONNECTIONS)))
        return sink.rate(RECIPIENTS)


def _vade(bench: Bench) -> float:
    with relay(RELAY_SECONDS) as sink, bench.site(settings=sink.settings) as site:
        schedule(site, RECIPIENTS, 4)
        with site.serving():
            return sink.rate(RECIPIENTS)
