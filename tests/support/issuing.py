"""Short ways to issue invoices one at a time, around a restore."""

from tests.support import invoices
from tests.support.company import BECAUSE
from tests.support.invoices import reach, request, submit

FIVE_METHODS = """
from engine.invoicing.issuing.nilvera import Nilvera
class Plain:
    def __init__(self, *arguments):
        inner = Nilvera(*arguments)
        for name in ("alias", "send", "find", "status", "close"):
            setattr(self, name, getattr(inner, name))
"""


def issue(co, **counts):
    with co.engine():
        reach(co, **counts)
        co.hurry(lambda: all(row["gib_status"] for row in co.export("invoices") if row["state"] == "accepted"))
    return invoices.invoices(co)


def prepare(co, integrator, *ids, **settings):
    co.configure(invoicing=invoices.settings(integrator.url, max_in_flight=1, **settings))
    submit(co, *map(request, ids))


def numbered(found):
    return {key: int(row["number"][-3:]) for key, row in found.items() if row["number"]}


def reissue(co, name, *options):
    co.vade("invoice", "void", name, "--reissue", *options, *BECAUSE)


def caught_up(co):
    co.vade("invoice", "catch-up")
    assert "behind" not in [item["kind"] for item in co.attention()]
