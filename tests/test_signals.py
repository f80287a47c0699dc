import os
import signal
import sys
from pathlib import Path

import pytest

from tests.support.servers import eventually


@pytest.mark.skipif(sys.platform != "linux", reason="it needs the ids of a process's threads")
def test_an_engine_stops_whichever_of_its_threads_the_signal_lands_on(lite):
    lite.vade("db", "upgrade")
    engine = lite.start("serve")
    eventually(lambda: lite.sql("SELECT 1 FROM engines"))
    other_thread = min({int(each.name) for each in Path(f"/proc/{engine.pid}/task").iterdir()} - {engine.pid})
    os.kill(other_thread, signal.SIGTERM)
    assert engine.wait(40) == 0
