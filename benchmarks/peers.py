"""The alternatives, given Vade's own step functions and tables. Each returns policies a second.

Their start-up, enqueueing and connecting are not timed, though Vade's are. Each writes a policy in one statement.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import psycopg
from sqlalchemy import Table, make_url
from sqlalchemy.dialects import postgresql

from benchmarks.harness import DAY, DUE, Site
from engine.anniversary.book import BookState
from engine.anniversary.history.records import EventRow
from engine.anniversary.ledger.postings import JournalEntry
from engine.anniversary.policy import PolicyRow, PolicyState
from engine.anniversary.rules.rulebook import RuleBook, RuleSources
from engine.anniversary.runs.execution.cases import Case
from engine.anniversary.runs.execution.chain import next_occasion, run_chain
from engine.anniversary.runs.execution.custom_steps import StepWatch
from engine.anniversary.tables import events, journal
from engine.messaging.outbox import MESSAGE_COLUMNS, outbox

_CONCURRENCY = 8
_STATE = BookState(
    version=0, rules=None, closed_through=None, key_tag="", upgraded_at=None, table_load=0, rules_are_live=False
)
_WATCH = StepWatch()


def _statement(entries: int, placeholder: Callable[[], str]) -> str:
    def insert(table: Table, columns: tuple[str, ...], rows: int) -> str:
        types = [table.c[column].type.compile(postgresql.dialect()).partition(" COLLATE")[0] for column in columns]  # type: ignore[no-untyped-call]
        values = ", ".join("(" + ", ".join(f"{placeholder()}::{name}" for name in types) + ")" for _ in range(rows))
        return f"{table.name}_rows AS (INSERT INTO {table.name} ({', '.join(columns)}) VALUES {values})"

    inserts = [
        insert(events, (*EventRow._fields, "recorded_at"), 1),
        insert(outbox, (*MESSAGE_COLUMNS, "created_at", "checksum"), 2),
    ]
    inserts += [insert(journal, JournalEntry._fields, entries)] if entries else []
    changes = ", ".join(f"{column} = {placeholder()}" for column in PolicyState._fields)
    return (
        f"WITH {', '.join(inserts)} UPDATE policies SET version = version + 1, {changes} "
        f"WHERE policy_id = {placeholder()}"
    )


class _Job:
    def __init__(self, site: Site, *, numbered: bool) -> None:
        self.rules = RuleBook(RuleSources.read(site.config()))
        self.rules.check()
        self.read = (
            f"SELECT {', '.join(PolicyRow._fields)} FROM policies WHERE policy_id = "
            f"{'$1' if numbered else '%s'} FOR UPDATE"
        )
        self._writes = {}
        for entries in range(6):
            numbers = iter(range(1, 1000))
            self._writes[entries] = _statement(entries, lambda: f"${next(numbers)}" if numbered else "%s")  # noqa: B023

    def write_for(self, stored: Any) -> tuple[str, list[object]]:
        row, now = PolicyRow(*stored), datetime.now(UTC)
        case = Case(
            row=row,
            history=(),
            attempts=(),
            letters={},
            holds=(),
            paid_known_through=row.paid_known_through,
            receipts=(),
            receipts_known_through=None,
            lost=(),
            tables=lambda table, name, day: None,
        )
        occasion = next_occasion(self.rules, row)
        assert occasion
        outcome = run_chain(self.rules, _STATE, case, occasion, _WATCH)
        assert outcome.policy_state, outcome.event.error
        rows = (
            (*outcome.event, now),
            *((*message, now, message.checksum()) for message in outcome.messages),
            *outcome.entries,
        )
        return self._writes[len(outcome.entries)], [
            *(value for each in rows for value in each),
            *outcome.policy_state,
            row.policy_id,
        ]


def pgqueuer(site: Site, count: int = 5000) -> float:
    import asyncpg
    import uvloop
    from pgqueuer import AsyncpgDriver, Queries, QueueManager
    from pgqueuer.domain.types import QueueExecutionMode

    async def keep_as_it_is(connection: object) -> None:
        """Saves a round trip each time that a connection goes back to the pool."""

    async def drain() -> float:
        job, control = _Job(site, numbered=True), await asyncpg.connect(site.url)
        queries = Queries(AsyncpgDriver(control))
        await queries.install()
        await queries.enqueue(["policy"] * count, [f"P{place:08}".encode() for place in range(count)], [0] * count)
        await control.execute("ANALYZE pgqueuer")
        manager = QueueManager(queries)
        async with asyncpg.create_pool(
            site.url, min_size=_CONCURRENCY, max_size=_CONCURRENCY, reset=keep_as_it_is
        ) as pool:

            @manager.entrypoint("policy")
            async def _(message: Any) -> None:
                async with pool.acquire() as connection, connection.transaction():
                    statement, values = job.write_for(await connection.fetchrow(job.read, message.payload.decode()))
                    await connection.execute(statement, *values)

            started = time.perf_counter()
            await manager.run(timedelta(milliseconds=20), 100, QueueExecutionMode.drain, max_concurrent_tasks=400)
            seconds = time.perf_counter() - started
        await control.close()
        return seconds

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        return _checked_rate(site, count, runner.run(drain()))


def dbos(site: Site, count: int = 600) -> float:
    from dbos import DBOS, SetWorkflowID, SQLAlchemyDatasource

    job, pool = _Job(site, numbered=False), {"pool_size": _CONCURRENCY, "pool_pre_ping": False}
    DBOS(
        config={
            "name": "bench",
            "system_database_url": site.url,
            "enable_otlp": False,
            "log_level": "ERROR",
            "db_engine_kwargs": pool,
        }
    )
    url = make_url(str(site.url)).set(drivername="postgresql+psycopg").render_as_string()
    source = SQLAlchemyDatasource.create(url, engine_kwargs=pool)
    steps = {
        step.name: step._replace(perform=DBOS.step(name=step.name)(step.perform))
        for step in job.rules.chains["endowment"]
    }
    job.rules.chains.update(
        {product: tuple(steps[step.name] for step in chain) for product, chain in job.rules.chains.items()}
    )

    @source.transaction(isolation_level="READ COMMITTED")
    def write(statement: str, values: list[object]) -> None:
        source.sql_session().connection().exec_driver_sql(statement, tuple(values))

    @DBOS.workflow()
    def anniversary(stored: tuple[object, ...]) -> None:
        write(*job.write_for(stored))

    def start(stored: tuple[object, ...]) -> None:
        with SetWorkflowID(f"{stored[0]}:{DAY}"):
            anniversary(stored)

    DBOS.launch()
    with psycopg.connect(str(site.url)) as connection:
        rows = connection.execute(f"SELECT {', '.join(PolicyRow._fields)} FROM policies LIMIT {count}").fetchall()
    with _stopwatch() as seconds, ThreadPoolExecutor(_CONCURRENCY // 2) as threads:
        list(threads.map(start, rows))
    DBOS.destroy(destroy_registry=True)
    return _checked_rate(site, count, seconds[0])


def floor(site: Site) -> float:
    """Finished rows, already encoded, copied in over two connections; and the policies moved on."""
    with psycopg.connect(str(site.url), autocommit=True) as connection:
        connection.execute("CREATE TABLE untouched AS SELECT * FROM policies")
        site.vade("run", "--date", DAY)
        chunks = [_copied_out(connection, f"P{start:08}", f"P{start + 1000:08}") for start in range(0, DUE, 1000)]
        connection.execute("ALTER TABLE journal DISABLE TRIGGER journal_append_only")
        connection.execute(
            "TRUNCATE events, journal, outbox, policies; INSERT INTO policies SELECT * FROM untouched; ANALYZE policies"
        )
        connection.execute("CHECKPOINT")

    def write(share: list[tuple[str, str, dict[str, bytes]]]) -> None:
        with psycopg.connect(str(site.url)) as connection:
            for first, after, tables in share:
                for table, data in tables.items():
                    with connection.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
                        copy.write(data)
                moved = "version = version + 1, next_number = next_number + 1, next_date = next_date + 365"
                connection.execute(
                    f"UPDATE policies SET {moved} WHERE policy_id >= %s AND policy_id < %s", (first, after)
                )
                connection.commit()

    with _stopwatch() as seconds, ThreadPoolExecutor(2) as threads:
        list(threads.map(write, (chunks[::2], chunks[1::2])))
    return _checked_rate(site, DUE, seconds[0])


def _copied_out(connection: Any, first: str, after: str) -> tuple[str, str, dict[str, bytes]]:
    tables = {}
    for table in ("events", "journal", "outbox"):
        query = (
            f"COPY (SELECT * FROM {table} WHERE policy_id >= '{first}' AND policy_id < "
            f"'{after}') TO STDOUT (FORMAT binary)"
        )
        with connection.cursor().copy(query) as copy:
            tables[table] = b"".join(map(bytes, copy))
    return first, after, tables


@contextmanager
def _stopwatch() -> Iterator[list[float]]:
    seconds, started = list[float](), time.perf_counter()
    yield seconds
    seconds.append(time.perf_counter() - started)


def _checked_rate(site: Site, count: int, seconds: float) -> float:
    with psycopg.connect(str(site.url)) as connection:
        assert connection.execute("SELECT count(*) FROM events WHERE state = 'done'").fetchone() == (count,)
    return count / seconds


ALTERNATIVES: dict[str, Callable[[Site], float]] = {
    "PgQueuer, a job for each policy": pgqueuer,
    "DBOS, a workflow of seven steps for each": dbos,
    "the floor: writing the finished rows": floor,
}
