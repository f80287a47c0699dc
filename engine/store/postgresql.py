"""Connections to PostgreSQL, with the settings that Vade relies on whatever the server's owner has chosen."""

import os
import time
from collections.abc import Callable
from math import inf
from typing import Any

import psycopg
from sqlalchemy import URL, Engine, NullPool, create_engine, event
from sqlalchemy.exc import ArgumentError, InvalidatePoolError
from sqlalchemy.pool import ConnectionPoolEntry

from engine.errors import Refusal, Unavailable
from engine.store.eviction import Evictor
from engine.store.failures import translated
from engine.store.locks import LOCK_PATIENCE_SECONDS
from engine.store.silence import WatchedConnection

_TRUSTED_SECONDS = 0.2
_PLANS_LAST_SECONDS = 2.0
_CONNECTION_DEFAULTS = {
    "application_name": "vade",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "25000",
}
# SET outranks the server, the role and PGTZ alike, and a later reload of the server's settings too.
# The keepalives free a vanished host's locks. A commit that could be lost would let a claimed mail go twice.
_PINNED = f"""
    SET TIME ZONE 'UTC'; SET DateStyle = 'ISO'; SET jit = off; SET lock_timeout = '{LOCK_PATIENCE_SECONDS}s';
    SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3;
    SELECT set_config('synchronous_commit', replace(current_setting('synchronous_commit'), 'off', 'on'), false)
"""


def postgresql_engine(url: URL, name: str, read_only: bool, evictor: Evictor) -> Engine:
    engine = _create(url, max_overflow=-1, pool_size=16, pool_use_lifo=True, isolation_level="READ COMMITTED")
    pooler_ruled_out = False

    @event.listens_for(engine, "do_connect")
    def connect(_dialect: object, _entry: object, arguments: Any, options: Any) -> WatchedConnection:
        nonlocal pooler_ruled_out

        def open_another() -> WatchedConnection:
            return WatchedConnection.connect(*arguments, **options, autocommit=True)

        driver = open_another()
        try:
            if not pooler_ruled_out:
                _refuse_transaction_pooler(driver, open_another, name)
                pooler_ruled_out = True
            if driver.value("SELECT pg_is_in_recovery()"):
                raise Unavailable(f"The database {name} is a standby, which may lag. Connect to the primary.")
            driver.execute(_PINNED + ("; SET default_transaction_read_only = on" if read_only else ""))
            driver.watch(open_another, evictor)
        except BaseException:
            driver.close()
            raise
        driver.autocommit = False
        return driver

    @event.listens_for(engine, "checkin")
    def note_use(_: object, entry: ConnectionPoolEntry) -> None:
        entry.info["trusted_until"] = time.monotonic() + _TRUSTED_SECONDS

    @event.listens_for(engine, "checkout")
    def refresh(driver: Any, entry: ConnectionPoolEntry, _: object) -> None:
        # Not pool_pre_ping, which would add a round trip to every transaction of a busy worker.
        # The ping also drops cached plans: one made while a table was small would scan it however it grew.
        moment = time.monotonic()
        plans_expire = entry.info.setdefault("plans_expire", moment + _PLANS_LAST_SECONDS)
        if moment > min(entry.info.get("trusted_until", inf), plans_expire):
            try:
                driver.autocommit = True
                driver.execute("DISCARD PLANS" if moment > plans_expire else "SELECT 1")
                driver.autocommit = False
            except psycopg.Error:
                raise InvalidatePoolError from None  # whatever ended this one has probably ended the rest
            if moment > plans_expire:
                del entry.info["plans_expire"]

    return engine


def server_zone(url: URL) -> str:
    """The zone that a session gets if it asks for none: the server's, the database's or the role's setting."""
    asked = os.environ.pop("PGTZ", None)  # libpq has no parameter that would outrank it
    try:
        engine = _create(url, poolclass=NullPool)
        event.listen(
            engine, "do_connect", lambda _, __, arguments, options: WatchedConnection.connect(*arguments, **options)
        )
        with translated(str(url.database)), engine.connect() as connection:
            return str(connection.exec_driver_sql("SHOW TimeZone").scalar())
    finally:
        if asked is not None:
            os.environ["PGTZ"] = asked


def _create(url: URL, **options: Any) -> Engine:
    known = {option.keyword.decode() for option in psycopg.pq.Conninfo.get_defaults()}
    for name in sorted(url.query.keys() - known):
        raise Refusal(
            "bad_config",
            f"The database's URL has the option {name}, which PostgreSQL does not know. Check its spelling.",
        )
    if not str(url.query.get("connect_timeout", 0)).isdecimal():
        raise Refusal("bad_config", "The database's URL has a connect_timeout that is not a whole number of seconds.")
    defaults = {key: value for key, value in _CONNECTION_DEFAULTS.items() if key not in url.query}
    try:
        return create_engine(url, hide_parameters=True, connect_args=defaults, **options)
    except ArgumentError:
        raise Refusal("bad_config", "The database's URL has hosts and ports that do not go together.") from None


def _refuse_transaction_pooler(
    driver: WatchedConnection, open_another: Callable[[], WatchedConnection], name: str
) -> None:
    """Such a pooler lends our server session to the next client, or gives us another one."""
    ask = "SELECT pg_backend_pid()"
    ours = driver.value(ask)
    with open_another() as other, other.transaction():
        if other.value(ask) != ours and driver.value(ask) == ours:
            return
    raise Refusal(
        "transaction_pooler",
        f"The database {name} is behind a pooler in transaction mode, which loses Vade's session locks and "
        "settings. Connect directly, or use session mode.",
    )
