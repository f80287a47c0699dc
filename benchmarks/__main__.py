"""python -m benchmarks [NAME ...] [--sqlite] [--rounds N]"""

import argparse
import os
import platform
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks import anniversaries, campaigns, console, engine, invoices
from benchmarks.harness import Bench
from tests.support.servers import PostgreSQL

BENCHMARKS = {
    "day": anniversaries.day,
    "pensions": anniversaries.pensions,
    "million": anniversaries.million,
    "three-million": anniversaries.three_million,
    "aged": anniversaries.aged,
    "tenfold": anniversaries.tenfold,
    "reversal": anniversaries.reversal,
    "archive": anniversaries.archive,
    "invoices": invoices.one_series,
    "campaign": campaigns.against_a_bare_loop,
    "long-campaign": campaigns.a_long_list,
    "engine": engine.idle_and_punctual,
    "sharing": engine.two_engines,
    "console": console.during_a_run,
}


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--sqlite", action="store_true", help="in place of PostgreSQL")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="vade-bench-")))
        server = None if options.sqlite else stack.enter_context(closing(PostgreSQL()))
        print(
            f"{'SQLite' if options.sqlite else 'PostgreSQL'}, {os.cpu_count()} {platform.machine()} "
            f"cores, median of {options.rounds}"
        )
        for name in options.names or BENCHMARKS:
            print(name, flush=True)
            BENCHMARKS[name](Bench(folder, server, options.rounds))


main()
