"""One soak, from the first day to the verdict."""

import os
import shutil
import uuid
from contextlib import ExitStack, closing
from functools import partial
from math import ceil
from typing import NamedTuple
from unittest import mock

from console.sandbox.integrator import SandboxIntegrator
from tests.soak.faults import Faults, schedule
from tests.soak.judge import judge
from tests.soak.world import World, serve_notices
from tests.support import clock, servers
from tests.support.company import ROOT, Company
from tests.support.relay import Relay

_FAULTS_A_DAY = 5


class Safeguard(NamedTuple):
    """To show that the soak can fail, the engines run from a copy of the source with one change, and meet its fault."""

    fault: str
    file: str
    code: str
    weakened: str


SAFEGUARDS = {
    "unknown-mail": Safeguard(
        "lose_smtp_replies", "campaigns/delivery/sending.py", "else DeliveryState.UNKNOWN", "else DeliveryState.PENDING"
    ),
    "dead-engines-mail": Safeguard(
        "kill",
        "campaigns/delivery/claims.py",
        '"state": DeliveryState.UNKNOWN.value',
        '"state": DeliveryState.PENDING.value',
    ),
    "invoice-look-up": Safeguard(
        "lose_integrator_replies", "invoicing/issuing/sending.py", "    if number is None:\n", "    if True:\n"
    ),
    "clock-witness": Safeguard(
        "skew_database_clock", "store/clock.py", "TOLERANCE = timedelta(minutes=5)", "TOLERANCE = timedelta(days=1000)"
    ),
    "eviction": Safeguard(
        "freeze_a_lock_holder", "store/eviction.py", "if driver.execute(_END, session).fetchone():", "if False:"
    ),
    "closed-period": Safeguard(
        "close_or_reopen",
        "anniversary/runs/execution/commit.py",
        "(state.key_tag, state.closed_through) != (basis.key_tag, basis.closed_through)",
        "state.key_tag != basis.key_tag",
    ),
}


def soak(folder, count, seed, without=None, say=lambda line: None):
    """Returns the figures and the complaints."""
    safeguard = SAFEGUARDS.get(without)
    with ExitStack() as stack:
        source = _weakened(folder / "source", safeguard) if safeguard else ROOT
        settings = {"VADE_INTEGRATOR_KEY": "soak", "PYTHONPATH": f"{source}{os.pathsep}{ROOT}"}
        kept = {name: value for name, value in os.environ.items() if not name.startswith("VADE_")}
        stack.enter_context(mock.patch.dict(os.environ, kept | settings, clear=True))
        postgresql, rabbitmq, integrator, relay = (
            stack.enter_context(closing(server()))
            for server in (
                partial(servers.PostgreSQL, "max_connections=300"),
                servers.RabbitMQ,
                SandboxIntegrator,
                Relay,
            )
        )
        co, calm = (stack.enter_context(closing(_company(folder / name, postgresql))) for name in ("tried", "calm"))
        world = World(co, postgresql, rabbitmq, integrator, relay, ceil(count / _FAULTS_A_DAY), seed)
        world.hurry_outside_services(False)
        faults = stack.enter_context(closing(Faults(world, seed)))
        busy = 0
        for place, kind in enumerate(schedule(count, seed, safeguard and safeguard.fault)):
            if place % _FAULTS_A_DAY == 0:
                world.next_day()
                say(f"{world.today}: {place} faults so far, and {len(world.complaints)} complaints")
            if faults.broker_is_up:
                world.post_requests()
            faults.strike(kind)
            busy += not world.is_idle()
            if safeguard and world.complaints:
                break
        faults.mend_all()
        world.post_requests()
        world.hurry_outside_services(True)
        try:
            for _ in range(2):  # the second time, for the notices that the first one made
                serve_notices(co)
                servers.eventually(lambda: faults.supervise() or world.is_idle(), 60 + count)
        except TimeoutError:
            world.complaints.append(f"work is still owed: {world.owed()}; the items are {co.attention()}")
        faults.stop_engines()
        faults.check_closed_month()
        world.complaints += ["an engine logged a traceback"] * ("Traceback" in (co.folder / "log").read_text())
        figures = {**faults.struck, "faults with work owed": busy} | judge(world, calm)
        return figures, world.complaints


def _company(folder, postgresql):
    folder.mkdir()
    name = f"soak_{uuid.uuid4().hex}"
    postgresql.execute(f"CREATE DATABASE {name}")
    postgresql.execute(clock.POSTGRESQL_CLOCK, name)
    return Company(folder, postgresql.url(name))


def _weakened(folder, safeguard):
    shutil.copytree(ROOT / "engine", folder / "engine")
    path = folder / "engine" / safeguard.file
    assert path.read_text().count(safeguard.code) == 1
    path.write_text(path.read_text().replace(safeguard.code, safeguard.weakened))
    return folder
