"""What goes wrong. A fault that lasts is mended later, so faults overlap."""

import os
import random
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from datetime import timedelta
from unittest import mock

from engine.calendars.months import last_day
from tests.soak.world import APPROVERS, recipients_on
from tests.support.company import BECAUSE
from tests.support.proxy import Proxy
from tests.support.servers import eventually

_WEIGHTS = {
    "kill": 22,
    "freeze": 20,
    "lose_integrator_replies": 16,
    "lose_smtp_replies": 16,
    "endorse": 12,
    "close_or_reopen": 7,
    "crash_database": 5,
    "race_to_approve": 4,
    "archive": 3,
    "crash_broker": 2,
    "skew_database_clock": 3,
    "leap_the_only_clock": 3,
    "silence_connections": 2,
    "restore": 2,
    "freeze_a_lock_holder": 1,
}
_CLOCK_ERRORS = timedelta(days=365), timedelta(days=2), timedelta(days=-2)


def schedule(count, seed, only=None):
    """Every kind comes at least once, or else just the one."""
    chance, weights = random.Random(seed), {only: 1} if only else _WEIGHTS
    kinds = [*weights, *chance.choices(list(weights), list(weights.values()), k=count - len(weights))]
    chance.shuffle(kinds)
    return kinds


class Faults:
    def __init__(self, world, seed):
        self.struck = Counter()
        self._world, self._chance = world, random.Random(seed)
        # Each engine has its own way to the database and to the broker, so that either can go silent.
        self._proxies = [(Proxy(world.postgresql.port), Proxy(world.rabbitmq.port)) for _ in range(2)]
        self._engines = [self._start(place) for place in range(2)]
        self._mending, self._broker_boot, self._as_closed = [], None, None

    @property
    def broker_is_up(self):
        return not (self._broker_boot and self._broker_boot.is_alive())

    def strike(self, kind):
        time.sleep(self._chance.uniform(0.05, 0.9))
        self.supervise()
        getattr(self, kind)()
        self.struck[kind] += 1

    def mend_all(self):
        for thread in self._mending:
            thread.join()
        self._world.integrator.switch(lost_reply=0, error_after_storing=0)

    def close(self):
        self.mend_all()
        for proxy in (proxy for pair in self._proxies for proxy in pair):
            proxy.close()

    def stop_engines(self):
        self.supervise()
        for engine in self._engines:
            engine.terminate()
        for engine in self._engines:
            try:
                status = engine.wait(60)
            except subprocess.TimeoutExpired:
                status = "nothing"
            if status != 0:
                self._world.complaints.append(f"an engine answered SIGTERM with {status}")

    def kill(self):
        place = self._chance.randrange(2)
        self._world.co.kill(self._engines[place])
        self._engines[place] = self._start(place)

    def freeze(self):
        engine = self._chance.choice(self._engines)
        os.killpg(engine.pid, signal.SIGSTOP)
        self._later(
            self._chance.uniform(0.5, 6), lambda: engine.poll() is None and os.killpg(engine.pid, signal.SIGCONT)
        )

    def freeze_a_lock_holder(self):
        """For as long as it takes the other engine to get its locks, in mid-COPY if that comes soon."""
        self.mend_all()
        world, place, frozen = self._world, self._chance.randrange(2), threading.Event()
        engine, proxy = self._engines[place], self._proxies[place][0]

        def freeze(data=b"COPY "):
            if (b"COPY " in data or b"pg_advisory_xact_lock" in data) and not frozen.is_set():
                frozen.set()
                os.killpg(engine.pid, signal.SIGSTOP)

        def others_have_taken_over():
            time.sleep(1)
            return self.supervise() or (self._awake() == {self._engines[1 - place].pid} and world.is_idle())

        proxy.on_request = freeze
        world.post_requests()
        frozen.wait(3)
        freeze()
        world.hurry_outside_services(True)
        try:
            eventually(others_have_taken_over, 90)
        except TimeoutError:
            world.complaints.append(f"90 s after an engine froze: {world.co.attention()}")
        world.hurry_outside_services(False)
        os.killpg(engine.pid, signal.SIGCONT)

    def silence_connections(self):
        for proxy in self._chance.choice(self._proxies):
            proxy.go_silent()

    def skew_database_clock(self):
        self._world.co.wrong_clocks(database=self._chance.choice(_CLOCK_ERRORS))
        time.sleep(self._chance.uniform(0.5, 4))
        self._world.co.wrong_clocks()

    def leap_the_only_clock(self):
        """Both engines must be up and have looked at the clock: one that starts on a wrong clock cannot know."""
        self.mend_all()
        co, error = self._world.co, self._chance.choice(_CLOCK_ERRORS)
        eventually(lambda: self.supervise() or self._awake() == {engine.pid for engine in self._engines}, 120)
        co.wrong_clocks(database=error, host=error)
        try:
            is_noticed = eventually(lambda: co.sql("SELECT leap_to FROM clock_state")[0][0], 120)
        except TimeoutError:
            is_noticed = False
            self._world.complaints.append("no engine noticed that the clock had leapt")
        time.sleep(self._chance.uniform(0, 2))
        co.wrong_clocks()
        if is_noticed:
            co.vade("clock", "accept", *BECAUSE)

    def restore(self):
        """From this morning's backup, by the runbook, once some of the mail that it knows nothing of has gone."""
        self.mend_all()
        share = self._chance.uniform(0.3, 0.9)
        eventually(lambda: self.supervise() or self._world.share_of_todays_mail_settled() > share, 120)
        for engine in self._engines:
            self._world.co.kill(engine)
        self._world.restore(readable=self._chance.random() < 0.5)
        self._as_closed = self._world.closed and self._world.closed_ledger()
        self._engines = [self._start(place) for place in range(2)]

    def crash_database(self):
        self._world.postgresql.crash()
        time.sleep(self._chance.uniform(0, 1))
        self._world.postgresql.start()

    def crash_broker(self):
        if self._broker_boot:
            self._broker_boot.join()
            self._world.post_requests()
        self._world.rabbitmq.crash()
        self._broker_boot = self._later(0, self._world.rabbitmq.start)

    def lose_integrator_replies(self):
        integrator, how = self._world.integrator, self._chance.choice(("lost_reply", "error_after_storing"))
        integrator.switch(**{how: 0.7})
        self._later(3, lambda: integrator.switch(**{how: 0}))

    def lose_smtp_replies(self):
        """Of the next two messages, which may be tomorrow's."""
        world, relay = self._world, self._world.relay
        coming = [*world.addressed[-120:], *recipients_on(world.today + timedelta(days=1))]
        taken = {address for address, _ in list(relay.received)} | relay.drop_after_data
        relay.drop_after_data.update([address for address in coming if address not in taken][:2])

    def endorse(self):
        """One that is being worked on about now. If its anniversary gets there first, the endorsement is refused."""
        world = self._world
        first_in_line = "SELECT policy_id, next_date FROM policies WHERE product = 'plan' ORDER BY next_date LIMIT 100"
        chosen, day = self._chance.choice([row for row in world.co.sql(first_in_line) if row[1]] or [("", "")])
        change = f"sum_assured={self._chance.randrange(10_000, 900_000)}"
        command = "policy", "endorse", chosen, "--set", change, "--effective", day, *BECAUSE
        if world.co.vade(*command, status=None).status == 0:
            world.endorsements.append(command)

    def race_to_approve(self):
        """Two approvers at once, of whom one or both are killed at about the moment that they act."""
        world = self._world
        policy_id = f"PT{len(world.terminations):04}"
        command = "policy", "terminate", policy_id, "--date", world.today, "--cause", "death", *BECAUSE
        number, racing = world.ask(command), []
        for name in APPROVERS:
            with world.as_approver(name):
                racing.append(world.co.start("approvals", "approve", number, *BECAUSE))
        self._kill_once_connected(racing, self._chance.choice((1, 2)), APPROVERS[0], 0.5)
        ((is_approved, is_ended),) = world.co.sql(
            "SELECT state = 'approved', status = 'terminated' FROM approval_requests, policies"
            f" WHERE id = {number} AND policy_id = '{policy_id}'"
        )
        world.complaints += [f"request {number} and {policy_id} disagree"] * (is_approved != is_ended)
        world.approve(number)
        world.terminations.append(command)

    def archive(self):
        """This month's messages and deliveries, while more are being made. Two in three are killed."""
        world = self._world
        if not world.closed:
            self.close_or_reopen()
        if world.closed:
            before = f"{world.closed + timedelta(days=1):%Y-%m}"
            with world.as_approver(APPROVERS[1]):
                process = world.co.start("archive", "--before", before, "--to", "archive")
            self._kill_once_connected([process], self._chance.choice((0, 1, 1)), APPROVERS[1], 2)

    def _kill_once_connected(self, processes, how_many, role, within_seconds):
        """Kills the first few, and waits for the rest."""
        is_connected = f"SELECT FROM pg_stat_activity WHERE usename = '{role}'"
        eventually(lambda: processes[0].poll() is not None or self._world.co.sql(is_connected), 90)
        with suppress(subprocess.TimeoutExpired):
            processes[0].wait(self._chance.uniform(0, within_seconds))
        for process in processes[:how_many]:
            self._world.co.kill(process)
        for process in processes:
            process.wait(180)

    def close_or_reopen(self):
        world = self._world
        if world.closed:
            self.check_closed_month()
            if world.co.vade("period", "reopen", f"{world.closed:%Y-%m}", *BECAUSE, status=None).status == 0:
                world.closed = None
        elif world.co.vade("period", "close", f"{world.today:%Y-%m}", "--force", *BECAUSE, status=None).status == 0:
            world.closed = last_day(world.today.year, world.today.month)
            self._as_closed = world.closed_ledger()

    def check_closed_month(self):
        if self._world.closed and self._world.closed_ledger() != self._as_closed:
            self._world.complaints.append(f"the ledger through {self._world.closed} changed after it was closed")

    def supervise(self):
        for place, engine in enumerate(self._engines):
            # One that starts while the database is down says so, with status 2, and its supervisor starts it again.
            if (status := engine.poll()) is not None:
                self._world.complaints += [f"an engine exited with {status}"] * (status != 2)
                self._engines[place] = self._start(place)

    def _start(self, place):
        world, (to_database, to_broker) = self._world, self._proxies[place]
        urls = {
            "VADE_DATABASE_URL": to_database.instead_of(world.co.postgresql_url),
            "VADE_BROKER_URL": to_broker.instead_of(world.rabbitmq.url),
        }
        with mock.patch.dict(os.environ, urls):
            return world.co.start("serve")

    def _awake(self):
        return {engine["pid"] for engine in self._world.co.json("status", status=None)["engines"]}

    def _later(self, seconds, mend):
        self._mending.append(threading.Timer(seconds, mend))
        self._mending[-1].start()
        return self._mending[-1]
