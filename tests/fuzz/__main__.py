import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.fuzz.readers import READERS, fuzz

parser = argparse.ArgumentParser("python -m tests.fuzz")
parser.add_argument("--reader", choices=READERS, action="append")
parser.add_argument("--seconds", type=int, default=180, help="of processor time, for each reader")
parser.add_argument("--seed", type=int, default=1)
options, crashed = parser.parse_args(), False

for reader in options.reader or READERS:
    until = time.process_time() + options.seconds
    with tempfile.TemporaryDirectory(prefix="vade-fuzz-") as folder:
        outcomes, crashes = fuzz(Path(folder), reader, options.seed, lambda _, until=until: time.process_time() < until)
    for data, trace in crashes:
        print(f"{data[:2000]!r}\n{trace}")
    print(reader, dict(outcomes), flush=True)
    crashed |= bool(crashes)
sys.exit(crashed)
