"""From a key to its paint, on a real pseudo-terminal at 80×24."""

import os
import pty
import re
import select
import subprocess
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from benchmarks.harness import DUE, VADE, Bench, Site, percentile, report

_CTRL_S = "\x13"
_ESCAPES = re.compile(r"\x1b\[[0-9;?<>=$ ]*[A-Za-z]")


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def milliseconds(self, keys: str, painted: str) -> float:
        """From sending the keys until text that matches `painted` arrives."""
        while keys and select.select([self._descriptor], [], [], 0.03)[0]:
            os.read(self._descriptor, 2**16)
        started, seen = time.perf_counter(), b""
        os.write(self._descriptor, keys.encode())
        while not re.search(painted, _ESCAPES.sub("", seen.decode(errors="ignore")), re.DOTALL):
            if time.perf_counter() - started > 20 or not select.select([self._descriptor], [], [], 20)[0]:
                raise TimeoutError(
                    keys,
                    painted,
                )
            seen += os.read(self._descriptor, 2**16)
        return 1000 * (time.perf_counter() - started)


@contextmanager
def _console(site: Site, *options: str) -> Iterator[Terminal]:
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (24, 80))
    environment = site.environment | {"TERM": "xterm-256color"}
    process = subprocess.Popen(
        [VADE, *options], cwd=site.folder, env=environment, stdin=theirs, stdout=theirs, stderr=theirs
    )
    try:
        yield Terminal(ours)
    finally:
        process.terminate()
        while process.poll() is None:
            if select.select([ours], [], [], 0.1)[0]:
                os.read(ours, 2**16)
        os.close(ours)
        os.close(theirs)


def browsing(site: Site, size: str) -> None:
    with _console(site, "--no-engine") as terminal:
        steps = {
            "first screen": terminal.milliseconds("", "Needs attention|No engine|All is well"),
            "open Runs": terminal.milliseconds("2", "last 30 nights"),
            "open Policies": terminal.milliseconds("3", "▸ P00000000"),
            "its last page": terminal.milliseconds("G", r"▸ P\d+999"),
            "filter by name": terminal.milliseconds("/zey", r"(P\d+ +Zeynep.*){8}"),
        }
    report(f"the console on {size}", ", ".join(f"{step} {taken:.0f} ms" for step, taken in steps.items()))


def during_a_run(bench: Bench) -> None:
    yesterday = datetime.now(UTC).date() - timedelta(days=1)
    with bench.site() as site:
        site.load(0, 1000)
        browsing(site, "a thousand")
    with bench.site() as site:
        site.load(DUE, day=yesterday)
        with _console(site, "--no-engine") as terminal:
            terminal.milliseconds("", "Needs attention")
            terminal.milliseconds("r", "not yet tried")
            terminal.milliseconds("bench", "reason bench")
            report("from a launch to its activity line", f"{terminal.milliseconds(_CTRL_S, '▸ run'):.0f} ms")
    samples = []
    for _ in range(bench.rounds):
        with bench.site() as site:
            site.load(DUE, day=yesterday)
            with _console(site) as terminal:
                terminal.milliseconds("", "Jobs")
                terminal.milliseconds("3", "▸ P00000000")
                row = 0
                while (done := site.scalar("SELECT count(*) FROM events")) < DUE:
                    row += 1
                    taken = terminal.milliseconds("j", f"▸ P{row:08}")
                    samples += [taken] if done else []
    figures = (
        f"median {percentile(samples, 0.5):.0f} ms, 95th percentile "
        f"{percentile(samples, 0.95):.0f} ms, of {len(samples)} keys"
    )
    report("key to paint while its engine runs 47,000", figures)
