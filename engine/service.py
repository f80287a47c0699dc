"""The one wiring point: opens an installation, and hands each job to the engine."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL

from engine.anniversary.job import AnniversaryJob
from engine.anniversary.runs.workers import Staffing
from engine.config import Config
from engine.errors import Unavailable
from engine.oversight.office import Office
from engine.scheduler.alarm import Engine, Job
from engine.scheduler.clock_watch import note_time
from engine.store import schema
from engine.store.currencies import load_scales
from engine.store.database import Database, database_name, database_url, sqlite_file


@contextmanager
def open_for_writing(config: Config) -> Iterator[Office]:
    with closing(Database(database_url(config))) as db:
        schema.create_if_empty(db)
        load_scales(db)
        note_time(db)
        with closing(Office(config, db)) as office:
            yield office


@contextmanager
def open_for_reading(config: Config, *, must_exist: bool = False) -> Iterator[Office]:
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
                yield Office(config, db)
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
        yield Office(config, stack.enter_context(closing(Database(url, read_only=True))), is_blank=True)


def build_engine(office: Office, staffing: Staffing | None = None) -> Engine:
    config, jobs = office.config, list[Job]()
    if config.products:
        office.book.rules.check()
        jobs += [AnniversaryJob(office.book, place, staffing or Staffing()) for place in config.jurisdictions]
    if config.invoicing:
        from engine.invoicing.jobs import invoicing_jobs

        jobs += invoicing_jobs(office.desk)
    if config.mail:
        from engine.campaigns.jobs import campaign_jobs

        jobs += campaign_jobs(office.post)
    if config.broker:
        from engine.messaging.relay import OutboxJob

        jobs.append(OutboxJob(office.db, config.broker))
    if config.alerts and config.alerts.notify:
        from engine.oversight.alerts import AlertJob

        jobs.append(AlertJob(office))
    if config.http:
        from engine.oversight.listener import ListenerJob

        jobs.append(ListenerJob(office))
    return Engine(office.db, jobs)
