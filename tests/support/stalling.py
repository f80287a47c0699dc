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
from engine.logbook.runs import RunRecord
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
