import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from tests.soak.trial import SAFEGUARDS, soak

parser = argparse.ArgumentParser("python -m tests.soak")
parser.add_argument("--faults", type=int, default=500)
parser.add_argument("--seed", type=int, default=1)
parser.add_argument(
    "--without", choices=SAFEGUARDS, help="remove a safeguard and strike just its fault, to see the soak fail"
)
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="vade-soak-"))
figures, complaints = soak(folder, options.faults, options.seed, options.without, lambda line: print(line, flush=True))
for name, figure in figures.items():
    print(f"{figure:>9,}  {name.replace('_', ' ')}")
if complaints:
    sys.exit("\n".join([*complaints, f"FAILED. The engines' log is {folder / 'tried' / 'log'}"]))
shutil.rmtree(folder)
print("Nothing was lost or doubled.")
