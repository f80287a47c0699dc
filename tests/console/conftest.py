import pytest

from console.demo.seed import demo_company
from engine import identity
from tests.support.company import NOW
from tests.support.operator import Operator, console


@pytest.fixture(autouse=True)
def incidents_only_where_asked():
    """They show on the screens, so here they are always registered."""


@pytest.fixture(autouse=True)
def patient_keys(monkeypatch):
    """A key that is typed ahead waits a second for its rows. They can take longer beside the other tests.

    So can the status, which would then be marked as old.
    """
    monkeypatch.setattr("console.app._KEY_WAITS_FOR_ROWS_SECONDS", 8)
    monkeypatch.setattr("console.app._STALE_AFTER_SECONDS", 600)


@pytest.fixture
def demo(lite, monkeypatch):
    monkeypatch.setattr(identity, "account", lambda: "ayse")  # it is in the pictures
    lite.travel(NOW, frozen=True)
    with demo_company(lite.folder, policies=900, recipients=30) as demo:
        yield demo


@pytest.fixture
def journey(demo, snap_compare):
    """Returns whether the last screen looks as it did."""

    def go(steps, engine=False):
        async def sitting(pilot):
            operator = Operator(pilot)
            await operator.sees("Needs attention")
            await steps(operator)
            await operator.until(lambda: not pilot.app.activities, "something is still running")
            await operator.settles()
            pilot.app.clear_message()

        with console(demo.config, engine=engine, badge="DEMO") as app:
            return snap_compare(app, run_before=sitting)

    return go
