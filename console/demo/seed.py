"""Makes the demo company through the same code that an operator's commands run."""

import shutil
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import chain, islice
from multiprocessing import get_context
from pathlib import Path

from pydantic import SecretStr

from console.demo import book, cases, mailshots, sales
from console.demo.book import Dates
from console.sandbox.integrator import SandboxIntegrator
from console.sandbox.mail import MailSink
from engine.anniversary.ledger import periods
from engine.anniversary.loading.importing import import_policies
from engine.anniversary.loading.inputs import Input
from engine.anniversary.loading.payments import load_payments
from engine.anniversary.loading.receipts import load_receipts
from engine.anniversary.policies.endorsement import endorse
from engine.anniversary.policies.service import record_service
from engine.anniversary.runs.launch import launch
from engine.anniversary.runs.request import RunRequest
from engine.audit import Actor
from engine.config import Config, Secrets
from engine.config_file import load_config
from engine.installation import Installation
from engine.interpreter import tune_interpreter
from engine.progress import Progress, RunControl, Watcher, WorkerOptions, unwatched
from engine.service import open_for_writing

POLICIES, RECIPIENTS = 50_000, 1200
_WORTH_A_SECOND_PROCESS = 10_000

_HERE = Path(__file__).parent
_DAY = timedelta(days=1)


@dataclass(frozen=True, slots=True)
class Demo:
    config: Config
    dates: Dates
    integrator: SandboxIntegrator


@contextmanager
def demo_company(
    folder: Path, policies: int = POLICIES, recipients: int = RECIPIENTS, watcher: Watcher = unwatched
) -> Iterator[Demo]:
    """Its sandbox services run for as long as the block does."""
    with (
        closing(SandboxIntegrator()) as integrator,
        closing(MailSink(folder / "mail", latency_ms=40, reports=folder / "reports")) as sink,
    ):
        config = _install(folder, integrator.url, sink.port)
        with open_for_writing(config) as installation:
            dates = Dates(installation.book.latest_today(installation.db.now()))
            _load_book(installation, dates, policies, watcher)
            _run_past_dates(installation, dates, watcher)
            _after_the_runs(installation, dates)
            watcher(Progress("Invoices and campaigns", 0, 1))
            sales.seed_invoices(installation.invoicing, integrator)
            mailshots.seed_campaigns(installation.mail, recipients, _by("this month's plan"))
        yield Demo(config, dates, integrator)


def _by(reason: str) -> Actor:
    return Actor(reason, "demo@vade")


def _install(folder: Path, integrator_url: str, mail_port: int) -> Config:
    shutil.copyfile(_HERE / "agencies.py", folder / "agencies.py")
    template = (_HERE / "config.template").read_text("utf-8")
    text = template.replace("MAIL_PORT", str(mail_port)).replace("INTEGRATOR_URL", integrator_url)
    (folder / "config.toml").write_text(text, "utf-8")
    # Nothing comes from the environment, so the demo cannot reach a real database, broker, relay or integrator.
    config = load_config(folder / "config.toml", use_environment=False)
    return config.model_copy(update={"secrets": Secrets(integrator_key=SecretStr("demo-only"))})


def _load_book(installation: Installation, dates: Dates, size: int, watcher: Watcher) -> None:
    folder, columns = installation.config.folder, book.Row._fields
    book.write_rows(pilot := folder / "pilot.csv", columns, [book.leap_policy(dates)])
    import_policies(installation.book, Input(file=pilot), dates.pilot_cut_over, _by("a pilot, ahead of the book"))
    rows = chain(cases.rows(dates), book.policies(dates, size))
    # Checking the rows takes most of the demo's start, so a second process takes half of them.
    with ProcessPoolExecutor(1, get_context("spawn")) as helper:
        other_half = None
        if size >= _WORTH_A_SECOND_PROCESS:
            book.write_rows(first := folder / "policies-1.csv", columns, islice(rows, size // 2))
            other_half = helper.submit(_import_elsewhere, installation.config.path, first, dates.cut_over)
        book.write_rows(rest := folder / "policies.csv", columns, rows)
        import_policies(installation.book, Input(file=rest), dates.cut_over, _by("move the book in"), watcher=watcher)
        if other_half:
            other_half.result()
    cases.write_feed(feed := folder / "payments.csv", dates, with_late_payment=False)
    load_payments(installation.book, Input(file=feed), dates.today - _DAY, _by("the daily feed"))
    cases.write_receipts(receipts := folder / "receipts.csv", dates)
    load_receipts(installation.book, Input(file=receipts), dates.today, _by("the daily receipts"))


def _import_elsewhere(config: Path, file: Path, cut_over: date) -> None:
    tune_interpreter()
    with open_for_writing(load_config(config, use_environment=False)) as installation:
        import_policies(installation.book, Input(file=file), cut_over, _by("move the book in"))


def _after_the_runs(installation: Installation, dates: Dates) -> None:
    """A notice is served, some cover is raised, and a payment comes for a policy that has lapsed."""
    folder = installation.config.folder
    record_service(installation.book, cases.SERVED.policy_id, dates.today - _DAY, _by("the courier's receipt"))
    more_cover = {"sum_assured": str(cases.RAISED_SUM)}
    endorse(installation.book, [cases.IN_GRACE.policy_id], more_cover, dates.today, _by("a new mortgage"))
    cases.write_feed(feed := folder / "payments.csv", dates, with_late_payment=True)
    load_payments(installation.book, Input(file=feed), dates.today, _by("the daily feed"))
    cases.write_files_to_load(folder, dates)


def _run_past_dates(installation: Installation, dates: Dates, watcher: Watcher) -> None:
    schedule = installation.book.rules.calendar.schedule("endowment", "TR", book.LEAP_DAY)
    pilot = (
        schedule.effective_date(number)
        for number in range(schedule.first_after(dates.pilot_cut_over), schedule.first_after(dates.cut_over))
    )
    runs = [
        *(RunRequest(day, day, (book.LEAP_POLICY,)) for day in pilot),
        RunRequest(dates.cut_over + _DAY, dates.missed - _DAY),
        RunRequest(dates.missed + _DAY, dates.today),
    ]
    for place, request in enumerate(runs):
        watcher(Progress("Running past dates", place, len(runs)))
        launch(installation.book, request, _by("catch up after the cut-over"), RunControl(WorkerOptions(workers=1)))
    periods.close(installation.book, dates.closed_through, _by("month end"), force=True)
