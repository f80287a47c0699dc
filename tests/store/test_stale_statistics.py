"""No statement may need fresh statistics to be linear. Work is counted in the rows and pages of each plan."""

from contextlib import contextmanager
from datetime import date

import pytest
from sqlalchemy import Engine, event

from engine.anniversary import owed
from engine.anniversary.runs.queries import grid
from engine.campaigns.delivery import claims
from engine.campaigns.scheduling import mailings
from engine.config import Broker
from engine.invoicing.issuing.routing import Router
from engine.invoicing.issuing.sending import _next_claim
from engine.messaging.publisher import OutboxPublisher
from engine.store.paging import Seek
from tests.support import campaigns, invoices
from tests.support.company import BECAUSE, DAY, policy

pytestmark = pytest.mark.connects_afresh

SIZE = 3000
BOOK = 1000
"""Enough where a whole book is worked: a statement that is quadratic in half of it is four times over the limit."""


def effort(plan):
    rows = plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0) + plan.get("Rows Removed by Join Filter", 0)
    below = plan.get("Plans", ())
    return rows * plan["Actual Loops"] + sum(map(effort, below)) + (0 if below else plan["Shared Hit Blocks"])


@contextmanager
def no_statement_costs_more_than(limit, containing=""):
    worst = {}

    def explain(connection, cursor, statement, parameters, context, many):
        driver = connection.connection.driver_connection
        if statement.startswith(("SELECT", "UPDATE", "DELETE")) and "pg_" not in statement and not many:
            with driver.transaction(force_rollback=True):
                plan = driver.execute(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}", parameters).fetchone()
            worst[statement] = max(worst.get(statement, 0), effort(plan[0][0]["Plan"]))

    def explain_in_transaction(connection, *rest):
        if connection.dialect.name == "postgresql" and not connection.connection.driver_connection.autocommit:
            connection.connection.driver_connection.execute("SELECT 1")  # so that the explaining is a savepoint
            explain(connection, *rest)

    event.listen(Engine, "before_cursor_execute", explain_in_transaction)
    try:
        yield
    finally:
        event.remove(Engine, "before_cursor_execute", explain_in_transaction)
    assert any(containing in statement for statement in worst)
    assert {statement: cost for statement, cost in worst.items() if cost > limit and containing in statement} == {}


def take_statistics(co):
    with co.connect() as connection:
        connection.autocommit = True
        for (table,) in connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall():
            connection.execute(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
        connection.execute("VACUUM ANALYZE")


@pytest.mark.parametrize("taken_after", ["nothing", "import", "run", "reversal"])
def test_anniversaries(pg, monkeypatch, taken_after):
    monkeypatch.setattr("engine.store.bulk.refresh_statistics", lambda *_: None)
    rows = (policy(f"P{n:04}", paid_to="2025-01-01" if n % 2 else "2026-03-12") for n in range(BOOK))
    steps = {
        "nothing": lambda: None,
        "import": lambda: pg.load(*rows, as_of="2025-01-15"),
        "wait": lambda: pg.run("--workers", 1, status=1),
        "run": lambda: (pg.pay(DAY), pg.run("--workers", 1, "--allow-lapses", *BECAUSE)),
        "reversal": lambda: pg.vade("reverse", "--date", DAY, *BECAUSE),
        "rerun": lambda: pg.run("--workers", 1, "--allow-lapses", *BECAUSE),
    }
    with no_statement_costs_more_than(60 * BOOK):
        for name, step in steps.items():
            step()
            if name == taken_after:
                take_statistics(pg)
            pg.attention()
            with pg.installation() as installation, installation.db.reading() as connection:
                day = installation.db.now().date().replace(day=12)
                owed.worth_retrying(connection, "TR", day, locked_too=True)
                grid.day_view(installation.book, day), grid.Grid(installation.book, day, grid.GridFilter()).page(Seek())
        pg.vade("verify")
        pg.export("flags")


@pytest.mark.parametrize("taken_after", ["nothing", "import", "notice", "service", "lapse", "reversal"])
def test_notices_and_lapses_between_anniversaries(pg, monkeypatch, taken_after):
    monkeypatch.setattr("engine.store.bulk.refresh_statistics", lambda *_: None)
    pg.configure(jurisdictions={"TR": {"zone": "Europe/Istanbul", "notice_days": 10}})
    rows = [policy(f"P{n:04}", issue_date="2015-06-01", paid_to="2025-01-01") for n in range(BOOK)]
    served = pg.write_rows(
        "served.csv", [{"policy_id": row["policy_id"], "served_on": "2025-02-03"} for row in rows[::2]]
    )

    def run(day):
        return pg.run("--workers", 1, "--allow-lapses", *BECAUSE, day=day)

    steps = {
        "nothing": lambda: None,
        "import": lambda: pg.load(*rows, as_of="2025-01-15"),
        "wait": lambda: pg.run("--workers", 1, day="2025-02-01", status=1),
        "notice": lambda: (pg.pay(DAY), run("2025-02-01")),
        "service": lambda: pg.vade("policy", "served", "--file", served),
        "lapse": lambda: run("2025-02-14"),
        "reversal": lambda: pg.vade("reverse", "--date", "2025-02-14", *BECAUSE),
    }
    with no_statement_costs_more_than(60 * BOOK):
        for name, step in steps.items():
            step()
            if name == taken_after:
                take_statistics(pg)
            items = pg.attention()
            with pg.installation() as installation, installation.db.reading() as connection:
                owed.worth_retrying(connection, "TR", date.fromisoformat(DAY), locked_too=True)
        pg.vade("policy", "arrears", status=None)
        pg.vade("verify")
    assert {item["kind"]: item["count"] for item in items} == {"reversed": BOOK // 2, "notice_unserved": BOOK // 2}


def test_finding_the_few_in_arrears_does_not_read_the_book(pg):
    later = {"issue_date": "2015-06-01"}
    pg.load(policy("BEHIND", paid_to="2025-02-11", **later), *(policy(f"P{n:04}", **later) for n in range(SIZE)))
    take_statistics(pg)
    pg.pay("2025-03-19")
    for column in ("policies.arrears_date", "policies.unserved_since", "policies.basis_needed_on"):
        with no_statement_costs_more_than(SIZE // 10, containing=f"{column} <="):
            assert [item["count"] for item in pg.attention()] == [1]
    with no_statement_costs_more_than(SIZE // 10, containing="policies.arrears_date ="):
        assert pg.run("--workers", 1, day="2025-03-14")["lapsed"] == 1


def test_a_chunk_does_not_read_what_the_chunks_before_it_wrote(pg):
    pg.load(*(policy(f"P{n:05}") for n in range(3 * SIZE)))
    take_statistics(pg)
    with no_statement_costs_more_than(2 * SIZE, containing="events.policy_id = ANY"):
        pg.run("--workers", 1)


@pytest.mark.parametrize("taken_when", ["empty", "all wait", "none waits"])
def test_taking_the_next_invoice_or_recipient_costs_the_same_however_many_there_are(pg, integrator, relay, taken_when):
    pg.configure(invoicing=invoices.settings(integrator.url), mail=campaigns.mail(relay))

    def at(moment):
        if moment == taken_when:
            take_statistics(pg)

    def set_states(invoice, delivery, where="true"):
        pg.sql(f"UPDATE invoices SET state = '{invoice}', series = 'EFT' WHERE {where}")
        pg.sql(f"UPDATE deliveries SET state = '{delivery}' WHERE {where}")
        pg.sql(f"UPDATE outbox SET published_at = {'NULL' if delivery == 'pending' else 'created_at'} WHERE {where}")

    at("empty")
    invoices.submit(pg, *(invoices.request(f"r{n}") for n in range(SIZE)))
    pg.vade(*campaigns.creation(pg, [f"p{n}@example.org" for n in range(SIZE)]), *campaigns.AT_NINE)
    pg.sql(
        "INSERT INTO outbox (key, topic, effective_date, payload, created_at)"
        f" SELECT n, 't', now(), '', now() FROM generate_series(1, {SIZE}) AS n"
    )
    pg.travel(campaigns.NINE)
    with pg.installation() as installation:
        with installation.mail.changing("news") as connection:
            mailings.open_overdue(connection, mailings.read_campaign(connection, "news"), installation.mail.late_after)
        while mailings.list_some(installation.mail):
            pass
        set_states("queued", "pending")
        at("all wait")
        set_states("cancelled", "accepted")
        at("none waits")
        set_states("queued", "pending", f"id > {SIZE // 2}")
        outbox = OutboxPublisher(installation.db, Broker(url="amqp://127.0.0.1/"))

        def take_the_next():
            assert _next_claim(installation.invoicing, "engine")
            assert not Router(installation.invoicing, None).has_work()
            with installation.db.writing() as connection:
                (turn,), stale = (
                    claims.turns(connection, installation.mail),
                    installation.db.now() - installation.mail.late_after,
                )
                assert claims.claim(installation.mail, connection, turn, "engine", stale, probes_untried=False)
            assert outbox._unpublished(1)

        take_the_next()  # the first time also clears away the old row versions that this test has left
        with no_statement_costs_more_than(SIZE // 10):
            take_the_next()
