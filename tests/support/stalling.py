"""Work that is going on elsewhere, for as long as a test needs it to."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import date
from unittest.mock import patch

import pytest

from engine.anniversary.commands.runs import Reverse
from engine.audit import Actor
from engine.errors import Refusal
from engine.execution import execute
from engine.logbook.runs import RunRecord, _stop_name
from tests.support.servers import eventually


@contextmanager
def stalled_reversal(co, day):
    """A real reversal, which has written everything and gets no further until someone asks it to stop."""
    listens = RunRecord.is_asked_to_stop
    with (
        co.installation() as installation,
        patch.object(RunRecord, "is_asked_to_stop", lambda entry: eventually(lambda: listens(entry))),
        ThreadPoolExecutor(1) as thread,
    ):
        reversal = thread.submit(execute, Reverse(date=date.fromisoformat(day)), installation, Actor("elsewhere"))
        yield
        with pytest.raises(Refusal, match="stopped on request"):
            reversal.result()


def stall_each_policy(co):
    """Adds a step that gets no further until `let_go`."""
    co.add_step("open('begun', 'w').close()\nwhile not os.path.exists('go'):\n    time.sleep(0.02)")


def has_a_policy_in_hand(co):
    """A run counts as running some time before this, and would then stop with nothing done."""
    return (co.folder / "begun").exists()


def let_go(co):
    co.write("go", "")


def is_being_asked_to_stop(co):
    """Whether the request to stop the latest run has been made, so that the run could see it."""
    ((token,),) = co.sql("SELECT token FROM run_history ORDER BY id DESC LIMIT 1")
    with co.installation() as installation:
        return installation.db.locks.is_taken(_stop_name(token))
