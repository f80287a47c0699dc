"""The one wiring point: opens an installation, and hands each job to the engine."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL

from engine.anniversary.runs.execution.workers import WorkerOptions
from engine.anniversary.worker import AnniversaryWorker
from engine.config import Config
from engine.errors import Unavailable
from engine.oversight.installation import Installation
from engine.scheduler.clock_watch import note_time
from engine.scheduler.engine import Engine, Worker
from engine.store import schema
from engine.store.currencies import load_scales
from engine.store.database import Database, database_name, database_url, sqlite_file


@contextmanager
def open_for_writing(config: Config) -> Iterator[Installation]:
    with closing(Database(database_url(config))) as db:
        schema.create_if_empty(db)
        load_scales(db)
        note_time(db)
        with closing(Installation(config, db)) as installation:
            yield installation


@contextmanager
def open_for_reading(config: Config, *, must_exist: bool = False) -> Iterator[Installation]:
    """The connection itself refuses writes. Where nothing has been written yet, it reads as an empty book.

    A check says `must_exist`, since a database that has been lost would pass as an empty one.
    """
    url = database_url(config)
    file = sqlite_file(url)
    with ExitStack() as stack:
        if file is None or file.exists():
            db = stack.enter_context(closing(Database(url, read_only=True)))
            if schema.exists(db):
                load_scales(db)
                yield Installation(config, db)
                return
        if must_exist:
            raise Unavailable(
                f"There is no Vade database at {database_name(url)}. If there was one, restore it or correct "
                "database.url. A new one is made by the first command that writes."
            )
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="vade-"))
        url = URL.create("sqlite", database=str(Path(folder, "blank.db")))
        with closing(Database(url)) as blank:
            schema.create_if_empty(blank)
            load_scales(blank)
        yield Installation(config, stack.enter_context(closing(Database(url, read_only=True))), is_blank=True)


def build_engine(installation: Installation, worker_options: WorkerOptions | None = None) -> Engine:
    config, jobs = installation.config, list[Worker]()
    if config.products:
        installation.book.rules.check()
        jobs += [
            AnniversaryWorker(installation.book, place, worker_options or WorkerOptions())
            for place in config.jurisdictions
        ]
    if config.invoicing:
        from engine.invoicing.workers import invoicing_workers

        jobs += invoicing_workers(installation.invoicing)
    if config.mail:
        from engine.campaigns.workers import campaign_workers

        jobs += campaign_workers(installation.mail)
    if config.broker:
        from engine.messaging.publisher import OutboxPublisher

        jobs.append(OutboxPublisher(installation.db, config.broker))
    if config.alerts and config.alerts.notify:
        from engine.oversight.alerts import AlertSender

        jobs.append(AlertSender(installation))
    if config.http:
        from engine.oversight.listener import HttpListener

        jobs.append(HttpListener(installation))
    return Engine(installation.db, jobs)
