import gc
import os
import shutil
import uuid
import zlib
from contextlib import closing, contextmanager, nullcontext

import pytest
from hypothesis import HealthCheck, given, settings, strategies
from sqlalchemy import URL, make_url

pytest.register_assert_rewrite("tests.support")
os.environ.setdefault("TEXTUAL_FPS", "20")  # tests read the screen itself, and nobody watches the frames

from console.sandbox.integrator import SandboxIntegrator  # noqa: E402
from engine.store import schema  # noqa: E402
from engine.store.database import Database  # noqa: E402
from tests.support import clock, reuse, servers  # noqa: E402
from tests.support.company import ROOT, Company  # noqa: E402
from tests.support.relay import Relay  # noqa: E402

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Most tests spend much of their time waiting for a server or an engine."""
    return min(2 * os.cpu_count() + 2, 12)


def pytest_collection_modifyitems(config, items):
    """Mixes the tests that wait with those that compute, the same way each time, so that no core stands idle."""
    if hasattr(config, "workerinput"):
        items.sort(key=lambda item: zlib.crc32(item.nodeid.encode()))


def pytest_collection_finish():
    """Spares the garbage collector from going through every module again and again."""
    # Hypothesis asks the collector who holds its first generator, and a frozen holder is not found.
    given(strategies.none())(lambda _: None)()
    gc.freeze()


@contextmanager
def started(server, *arguments):
    try:
        running = server(*arguments)
    except servers.NotInstalled as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))
    with closing(running):
        yield running


@pytest.fixture(autouse=True)
def environment(monkeypatch, tmp_path_factory):
    """None of the developer's settings, and a client library that asks for the wrong zone."""
    for name in [name for name in os.environ if name.startswith("VADE_") or name == "NO_COLOR"]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.getbasetemp() / "state"))
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("PGTZ", "America/Lima")
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@pytest.fixture(autouse=True)
def incidents_only_where_asked(request, monkeypatch):
    """A command works out `vade status` before and after its work, for the register of incidents. So does an engine.

    On a test's small book that is much of its time, so only tests marked `incidents`, and other processes, do it.
    """
    if not request.node.get_closest_marker("incidents"):
        monkeypatch.setattr("engine.oversight.register.watching", lambda *_, **__: nullcontext())
        monkeypatch.setattr("engine.oversight.register.Registrar.perform", lambda *_: None)


@pytest.fixture
def patient_health_check(monkeypatch):
    """Beside the other tests, a database that is well can take seconds to answer."""
    monkeypatch.setattr("engine.oversight.listener._HEALTH_SECONDS", 40)


@pytest.fixture(scope="session")
def postgresql():
    with started(servers.PostgreSQL, "fsync=off", "full_page_writes=off", "autovacuum=off") as server:
        server.execute("CREATE DATABASE migrated")
        server.execute(clock.POSTGRESQL_CLOCK, "migrated")
        with closing(Database(make_url(server.url("migrated")).set(drivername="postgresql+psycopg"))) as db:
            schema.create_if_empty(db)
        yield server


@pytest.fixture(scope="session")
def rabbitmq():
    with started(servers.RabbitMQ) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with started(servers.MariaDB) as server:
        yield server


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    file = tmp_path_factory.mktemp("migrated") / "vade.db"
    with closing(Database(URL.create("sqlite", database=str(file)))) as db:
        schema.create_if_empty(db)
    return file


@pytest.fixture
def new_company(request, tmp_path_factory, migrated_sqlite):
    """Opens a company on "sqlite" or "postgresql"."""

    # Connecting is much of a command's time on a small book.
    connections = nullcontext if request.node.get_closest_marker("connects_afresh") else reuse.connections_kept

    @contextmanager
    def open_company(database):
        folder = tmp_path_factory.mktemp("company")
        request.addfinalizer(lambda: print(*(log.read_text() for log in folder.glob("log"))))
        if database == "sqlite":
            (folder / "data").mkdir()
            shutil.copy(migrated_sqlite, folder / "data")
            with connections(), closing(Company(folder)) as company:
                yield company
            return
        server, name = request.getfixturevalue("postgresql"), f"test_{uuid.uuid4().hex}"
        server.execute(f"CREATE DATABASE {name} TEMPLATE migrated")
        with connections(), closing(Company(folder, server.url(name))) as company:
            yield company
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")

    return open_company


@pytest.fixture(params=["sqlite", "postgresql"])
def co(request, new_company):
    with new_company(request.param) as company:
        yield company


@pytest.fixture
def lite(new_company):
    with new_company("sqlite") as company:
        yield company


@pytest.fixture
def pg(new_company):
    with new_company("postgresql") as company:
        yield company


@pytest.fixture
def integrator(monkeypatch):
    monkeypatch.setenv("VADE_INTEGRATOR_KEY", "the-secret-key")
    with closing(SandboxIntegrator()) as sandbox:
        yield sandbox


@pytest.fixture
def relay():
    with closing(Relay()) as server:
        yield server
