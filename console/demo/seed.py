"""Makes the demo company through the same actions that an operator has."""

import shutil
from datetime import timedelta
from pathlib import Path

from console.demo.book import Dates, write_book
from engine.anniversary.ledger import periods
from engine.anniversary.policies.importing import import_policies
from engine.anniversary.policies.payments import load_payments
from engine.anniversary.runs.launch import launch
from engine.anniversary.runs.request import Request
from engine.audit import Warrant
from engine.config import Config, load_config
from engine.oversight.office import Office
from engine.progress import Progress, Watcher, unwatched
from engine.service import open_for_writing

POLICIES = 50_000

_HERE = Path(__file__).parent
_DAY = timedelta(days=1)


def by(reason: str) -> Warrant:
    return Warrant(reason, "demo@vade")


def install(folder: Path) -> Config:
    for name in ("config.toml", "agencies.py"):
        shutil.copyfile(_HERE / name, folder / name)
    # Nothing comes from the environment, so the demo cannot reach a real database, broker or relay.
    return load_config(folder / "config.toml", use_environment=False)


def seed(config: Config, size: int = POLICIES, watcher: Watcher = unwatched) -> Dates:
    with open_for_writing(config) as office:
        dates = Dates(office.book.latest_today(office.db.now()))
        _anniversaries(office, dates, size, watcher)
    return dates


def _anniversaries(office: Office, dates: Dates, size: int, watcher: Watcher) -> None:
    book, folder = office.book, office.config.folder
    write_book(folder / "policies.csv", dates, size)
    import_policies(book, folder / "policies.csv", dates.cut_over, by("move the book in"), watcher=watcher)
    (folder / "payments.csv").write_text("policy_id,paid_to\n")
    load_payments(book, folder / "payments.csv", dates.today, by("the daily feed"))
    runs = Request(dates.cut_over + _DAY, dates.missed - _DAY), Request(dates.missed + _DAY, dates.today)
    for place, request in enumerate(runs):
        watcher(Progress("Running past dates", place, len(runs)))
        launch(book, request, by("catch up after the cut-over"))
    periods.close(book, dates.closed_through, by("month end"), force=True)
