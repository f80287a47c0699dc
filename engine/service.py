"""Opening an installation, and building an engine for it."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from sqlalchemy import URL

from engine.config import Config
from engine.deadline import within
from engine.errors import Unavailable, VadeError
from engine.installation import Installation
from engine.oversight.register import Registrar, is_behind, keep_up
from engine.oversight.status import StatusReport
from engine.scheduler.clock_watch import note_time
from engine.scheduler.engine import Engine
from engine.store import schema
from engine.store.currencies import load_scales
from engine.store.database import Database, database_name, database_url, sqlite_file

_REGISTERING_SECONDS = 2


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
                yield stack.enter_context(closing(Installation(config, db)))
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
        yield stack.enter_context(
            closing(Installation(config, stack.enter_context(closing(Database(url, read_only=True))), is_blank=True))
        )


def register_incidents(installation: Installation, found: StatusReport) -> None:
    """Brings the register up to date for a command that only reads. It gives up if it may not write, or would wait."""

    def write() -> None:
        with closing(Database(installation.db.url)) as db:
            keep_up(db, found)

    with suppress(VadeError, TimeoutError):
        if not installation.is_blank and is_behind(installation.db, found):
            within(_REGISTERING_SECONDS, write)


def build_engine(installation: Installation, *, beside_console: bool = False) -> Engine:
    """An engine with every job's workers, and with the alerts and the listener if the config has them."""
    config = installation.config
    workers = [worker for job in installation.jobs for worker in job.workers(beside_console=beside_console)]
    workers.append(Registrar(installation))
    if config.alerts and config.alerts.notify:
        from engine.oversight.alerts import AlertSender

        workers.append(AlertSender(installation))
    if config.http:
        from engine.oversight.listener import HttpListener

        workers.append(HttpListener(installation))
    return Engine(installation.db, workers)
