"""Nothing waits for ever. The waits themselves are shortened here; the soak sits through the real ones."""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing
from unittest.mock import Mock

import httpx
import pytest

from engine.errors import Unavailable
from engine.scheduler import engine, health
from engine.store import eviction, locks, silence
from tests.support import invoices
from tests.support.company import DAY, policy
from tests.support.invoices import reach, request, submit
from tests.support.proxy import Proxy
from tests.support.servers import accepts, eventually, free_port
from tests.support.stalling import has_a_policy_in_hand, let_go, stall_each_policy

pytestmark = pytest.mark.connects_afresh


@pytest.fixture
def impatient(monkeypatch):
    for module in (locks, eviction):
        monkeypatch.setattr(module, "SIGN_OF_LIFE_SECONDS", 0.3)
        monkeypatch.setattr(module, "FROZEN_AFTER_SECONDS", 4)
    monkeypatch.setattr(silence, "_ASK_EVERY_SECONDS", 1.5)


@pytest.fixture
def proxy(postgresql):
    with closing(Proxy(postgresql.port)) as running:
        yield running


def done(co):
    return co.sql("SELECT count(*) FROM events WHERE state = 'done'")[0][0]


@pytest.mark.parametrize("taking_over", ["engine", "command"])
def test_a_process_frozen_in_copy_holds_up_nobody_and_wakes_to_no_harm(pg, proxy, impatient, monkeypatch, taking_over):
    pg.load(*(policy(f"P{n}", issue_date="2015-03-19") for n in range(50)))
    frozen = threading.Event()

    def freeze_in_copy(data):
        if b"COPY " in data and not frozen.is_set():
            os.killpg(sleeper.pid, signal.SIGSTOP)
            frozen.set()

    proxy.on_request = freeze_in_copy
    with monkeypatch.context() as patch:
        patch.setenv("VADE_DATABASE_URL", proxy.instead_of(pg.postgresql_url))
        sleeper = pg.start("serve")
    assert frozen.wait(60)
    if taking_over == "command":
        assert pg.run(day="2025-03-19")["done"] == 50
    else:
        with pg.engine():
            eventually(lambda: done(pg) == 50)
    os.killpg(sleeper.pid, signal.SIGCONT)
    pg.load(policy("LATER", issue_date="2015-03-20"))
    eventually(lambda: done(pg) == 51)
    pg.vade("verify")


def test_an_engine_frozen_with_the_routing_lock_loses_it(co, integrator, impatient, monkeypatch):
    co.configure(invoicing=invoices.settings(integrator.url))
    submit(co, request("sale"))
    asked, frozen, registered = threading.Event(), threading.Event(), integrator.registered

    def answer_once_frozen(tax_id):
        asked.set()
        frozen.wait(60)
        return registered(tax_id)

    monkeypatch.setattr(integrator, "registered", answer_once_frozen)
    sleeper = co.start("serve")
    assert asked.wait(60)
    with co.installation() as installation:
        assert installation.db.locks.is_taken("invoice routing")
    with co.connect() as connection:  # on SQLite, so that it is not frozen in the middle of a write
        connection.execute("UPDATE book_state SET version = version")
        os.killpg(sleeper.pid, signal.SIGSTOP)
        os.waitpid(sleeper.pid, os.WUNTRACED)  # its other threads run on until the signal has been taken
    frozen.set()
    with co.engine():
        eventually(lambda: invoices.invoices(co)["sale"]["state"] == "accepted")
    os.killpg(sleeper.pid, signal.SIGCONT)
    submit(co, request("next"))
    reach(co, accepted=2)
    assert len(integrator.offered) == 2


def test_someone_who_is_only_looking_at_a_lock_turns_no_taker_away(lite, monkeypatch):
    file = locks.lock_folder(lite.folder / "data/vade.db") / "x"
    with lite.installation() as installation, file.open("wb") as look:
        fcntl.flock(look, fcntl.LOCK_SH)
        assert installation.db.locks.acquire("x") is None
        monkeypatch.setattr(locks, "time", Mock(wraps=time, sleep=lambda _: fcntl.flock(look, fcntl.LOCK_UN)))
        with locks.holding(installation.db.locks, "x") as lock:
            assert lock.is_held()


def test_a_holder_frozen_before_its_first_sign_of_life_is_passed_over(lite, impatient):
    file = locks.lock_folder(lite.folder / "data/vade.db") / "outbox"
    with lite.installation() as installation, file.open("wb") as frozen:
        fcntl.flock(frozen, fcntl.LOCK_EX)
        assert installation.db.locks.acquire("outbox", take_over=True) is None
        eventually(lambda: installation.db.locks.acquire("outbox", take_over=True)).release()


def test_a_holder_that_is_merely_slow_keeps_its_lock(co, impatient, monkeypatch):
    for module in (locks, eviction):
        monkeypatch.setattr(module, "FROZEN_AFTER_SECONDS", 8)
    with co.installation() as slow, co.installation() as other, locks.holding(slow.db.locks, "outbox") as lock:
        for _ in range(45):
            other.db.evict_frozen_sessions()
            assert other.db.locks.acquire("outbox", take_over=True) is None
            threading.Event().wait(0.2)
        assert lock.is_held()


def test_a_silent_connection_is_given_up_and_a_slow_statement_is_not(pg, proxy, impatient):
    pg.configure(database={"url": proxy.instead_of(pg.postgresql_url)})
    with pg.installation() as installation:
        with installation.db.reading() as connection:
            assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(5.5)").scalar() == 1
        lock = installation.db.locks.acquire("outbox")

        def write_into_silence():
            with installation.db.writing() as connection:
                connection.exec_driver_sql("UPDATE book_state SET version = 7")
                proxy.go_silent()

        with pytest.raises(Unavailable, match="went silent"):
            write_into_silence()
        assert not lock.is_held()
        lock.release()
        eventually(lambda: not installation.db.locks.is_taken("outbox"))
        with installation.db.writing() as connection:
            assert connection.exec_driver_sql("UPDATE book_state SET id = 1 RETURNING version").scalar() == 0


def test_sigterm_ends_an_engine_whose_work_never_does(lite):
    lite.add_step("open('begun', 'w').write(str(os.getpid()))\ntime.sleep(1000)")
    lite.load(policy("A", issue_date="2015-03-19"))
    script = "import tests.support.clock; from console import cli, signals; signals.STOP_WITHIN_SECONDS = 1; cli.main()"
    with subprocess.Popen(
        [sys.executable, "-c", script, "serve"], cwd=lite.folder, stderr=subprocess.PIPE, text=True
    ) as engine:
        eventually((lite.folder / "begun").exists)
        engine.terminate()
        assert "work unfinished" in engine.communicate(timeout=40)[1]  # its end shows that the worker has gone too
    assert (engine.returncode, lite.anniversaries()) == (0, {})


@pytest.mark.usefixtures("patient_health_check")
def test_a_run_that_makes_no_progress_is_an_item_hides_no_date_and_fails_the_health_check(co):
    port = free_port()
    stall_each_policy(co)
    co.write("config.toml", (co.folder / "config.toml").read_text() + f'http = {{listen = ":{port}"}}\n')
    co.load(policy("A"), policy("OLD", issue_date="2015-03-10"), as_of="2025-03-01")
    run = co.start("run", "--date", "2025-03-10")
    eventually(lambda: has_a_policy_in_hand(co))
    assert [(item["kind"], item["effective_date"]) for item in co.attention()] == [("missed", DAY)]
    with co.engine():
        eventually(lambda: accepts(port))
        assert httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False, timeout=60).status_code == 200
        co.hurry(lambda: "stalled" in [item["kind"] for item in co.attention()])
        answer = httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False, timeout=60)
        assert (answer.status_code, answer.json()) == (503, {"status": "a run is making no progress"})
    let_go(co)
    assert run.wait(60) == 0


def test_slow_steps_that_get_on_are_progress(lite):
    lite.add_step("time.sleep(0.4)")
    lite.load(*(policy(f"P{n:02}") for n in range(40)))
    lite.start("run", "--date", DAY)
    stamps = set()
    assert eventually(
        lambda: stamps.update(lite.sql("SELECT updated_at FROM runs WHERE settled = 0")) or len(stamps) > 2
    )


def test_an_engine_that_is_kept_out_by_someones_lock_says_so_and_fails_the_health_check(pg, monkeypatch):
    monkeypatch.setattr(engine.Worker, "patience_seconds", 1)
    monkeypatch.setattr(health, "STALLED_AFTER_SECONDS", 1)
    port = free_port()
    pg.configure(http={"listen": f":{port}"})
    pg.load(policy("A", issue_date="2015-03-19"))

    def health_status():
        return accepts(port) and httpx.get(f"http://127.0.0.1:{port}/healthz", trust_env=False, timeout=60).status_code

    def is_stuck():
        return health_status() == 503 and any("no progress" in each["summary"] for each in pg.attention())

    with pg.connect() as other:
        other.execute("LOCK TABLE journal IN EXCLUSIVE MODE")
        with pg.engine():
            eventually(is_stuck)
            other.rollback()
            eventually(lambda: done(pg) and health_status() == 200 and not pg.attention())
