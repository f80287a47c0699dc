"""Makes the demo company through the same code that an operator's commands run."""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path

from pydantic import SecretStr

from console.demo import book, cases, mailshots, pensions, sales
from console.demo.book import Dates
from console.sandbox.integrator import SandboxIntegrator
from console.sandbox.mail import MailSink
from engine import identity
from engine.anniversary.commands.policies import Terminate
from engine.anniversary.dated_tables.loading import load_table
from engine.anniversary.ledger import periods
from engine.anniversary.loading.importing import import_policies
from engine.anniversary.loading.inputs import Input
from engine.anniversary.loading.payments import load_payments
from engine.anniversary.loading.receipts import load_receipts
from engine.anniversary.plans.unit_account import PRICES
from engine.anniversary.policies.endorsement import endorse
from engine.anniversary.policies.service import record_service
from engine.anniversary.runs.demo_nights import spread_over_nights
from engine.anniversary.runs.launch import launch
from engine.anniversary.runs.request import RunRequest
from engine.audit import Actor
from engine.config import Config, Secrets
from engine.config.anniversary import Cycle
from engine.config_file import load_config
from engine.errors import Asked
from engine.execution import execute
from engine.guarded import Guarded
from engine.installation import Installation
from engine.interpreter import tune_interpreter
from engine.oversight.approvals.commands import EnableApprovals
from engine.progress import Progress, RunControl, Watcher, WorkerOptions, unwatched
from engine.service import open_for_writing

POLICIES, RECIPIENTS = 24_000, 1200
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
            with ProcessPoolExecutor(1, get_context("spawn")) as helper:
                rest_of_book = _load_book(installation, dates, policies, helper, watcher)
                _run_past_dates(installation, dates, watcher)
                if rest_of_book:
                    rest_of_book.result()
            periods.close(installation.book, dates.closed_through, _by("month end"), force=True)
            _after_the_runs(installation, dates)
            watcher(Progress("Invoices and campaigns", 0, 1))
            sales.seed_invoices(installation.invoicing, integrator)
            mailshots.seed_campaigns(installation.mail, recipients, _by("this month's plan"))
            spread_over_nights(installation.book, dates.today, dates.missed)
            _ask_for_approval(installation, dates)
        yield Demo(config, dates, integrator)


def _by(reason: str) -> Actor:
    return Actor(reason, "demo")


def _install(folder: Path, integrator_url: str, mail_port: int) -> Config:
    shutil.copyfile(_HERE / "agencies.py", folder / "agencies.py")
    template = (_HERE / "config.template").read_text("utf-8")
    text = template.replace("MAIL_PORT", str(mail_port)).replace("INTEGRATOR_URL", integrator_url)
    (folder / "config.toml").write_text(text, "utf-8")
    # Nothing comes from the environment, so the demo cannot reach a real database, broker, relay or integrator.
    config = load_config(folder / "config.toml", use_environment=False)
    return config.model_copy(update={"secrets": Secrets(integrator_key=SecretStr("demo-only"))})


def _load_book(
    installation: Installation, dates: Dates, size: int, helper: Executor, watcher: Watcher
) -> Future[None] | None:
    """Checking the rows takes most of the start, so `helper` imports those that the past dates have no use for."""
    folder, columns = installation.config.folder, book.Row._fields
    book.write_rows(pilot := folder / "pilot.csv", columns, [book.leap_policy(dates)])
    import_policies(installation.book, Input(file=pilot), dates.pilot_cut_over, _by("a pilot, ahead of the book"))
    rows, rest_of_book = [*cases.rows(dates)], None
    quiet_rows, is_quiet = list[book.Row](), _has_nothing_to_run(installation.config, dates)
    if is_shared := size >= _WORTH_A_SECOND_PROCESS:
        helper.submit(_start_helper)
    for row in book.policies(dates, size):
        (quiet_rows if is_shared and is_quiet(row) else rows).append(row)
    if quiet_rows:
        book.write_rows(quiet := folder / "policies-2.csv", columns, quiet_rows)
        rest_of_book = helper.submit(_import_elsewhere, installation.config.path, quiet, dates.cut_over)
    book.write_rows(file := folder / "policies.csv", columns, rows)
    import_policies(installation.book, Input(file=file), dates.cut_over, _by("move the book in"), watcher=watcher)
    business_days = installation.book.rules.calendar.business_days["TR"]
    pensions.write_members(members := folder / "pensions.csv", dates, business_days)
    import_policies(installation.book, Input(file=members), dates.cut_over, _by("move the pensions in"))
    pensions.write_prices(prices := folder / "prices.csv", dates, business_days)
    load_table(installation.book, PRICES, prices, _by("the funds' prices"))
    cases.write_feed(feed := folder / "payments.csv", dates, with_late_payment=False)
    load_payments(installation.book, Input(file=feed), dates.today - _DAY, _by("the daily feed"))
    cases.write_receipts(receipts := folder / "receipts.csv", dates, pensions.receipts(dates))
    load_receipts(installation.book, Input(file=receipts), dates.today, _by("the daily receipts"))
    return rest_of_book


def _has_nothing_to_run(config: Config, dates: Dates) -> Callable[[book.Row], bool]:
    """Tells the policies that are paid far ahead, and have no anniversary within a week of the dates to be run."""
    days = (dates.cut_over + offset * _DAY for offset in range(-7, (dates.today - dates.cut_over).days + 8))
    busy = {(day.month, day.day) for day in days} | {(2, 29)}
    missed = "endowment", dates.missed.month, dates.missed.day
    annual = {name for name, product in config.products.items() if product.cycle is Cycle.ANNUAL}
    return lambda row: (
        row.product in annual
        and ((day := (row.issue_date.month, row.issue_date.day)) not in busy or (row.product, *day) == missed)
        and (row.paid_to or date.max) > dates.today
    )


def _start_helper() -> None:
    """Has the second process import this module while the book is being made up."""
    tune_interpreter()


def _import_elsewhere(config: Path, file: Path, cut_over: date) -> None:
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


def _ask_for_approval(installation: Installation, dates: Dates) -> None:
    """Only terminations need a second person here, so that one person can try everything else."""
    approvals = EnableApprovals(approver=(identity.account(),), for_=(Guarded.TERMINATE.value,))
    execute(approvals, installation, _by("four eyes on payouts"))
    surrender = Terminate.from_texts(
        {"policy_id": [cases.LEAVING.policy_id], "date": [str(dates.today)], "cause": ["surrender"]}
    )
    with suppress(Asked):
        execute(surrender, installation, _by("the holder's letter"))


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
