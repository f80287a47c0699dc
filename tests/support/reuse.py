"""What each `vade` process works out or opens once, a test does once too, and not for each command."""

import os
from contextlib import ExitStack, contextmanager
from functools import cache
from unittest import mock

import holidays
import typer
from sqlalchemy import Engine, event

from engine.store import database, postgresql

typer.main.get_command = cache(typer.main.get_command)
holidays.country_holidays = cache(holidays.country_holidays)

_without_a_pooler = set()


def _check_each_database_once(driver, open_another, name, check=postgresql._refuse_transaction_pooler):
    if name not in _without_a_pooler:
        check(driver, open_another, name)
        _without_a_pooler.add(name)


postgresql._refuse_transaction_pooler = _check_each_database_once


_keeping = ExitStack()


@contextmanager
def connections_kept():
    """Lets a test's commands use each other's idle connections, as those of one console do."""
    engines = {}

    def keep(module, name):
        make = getattr(module, name)

        def kept(url, where, read_only, *rest):
            if (key := (url, read_only, os.getpid())) not in engines:
                engines[key] = engine = make(url, where, read_only, *rest)
                _keeping.callback(Engine.dispose, engine)
                _keeping.enter_context(mock.patch.object(engine, "dispose"))
            return engines[key]

        _keeping.enter_context(mock.patch.object(module, name, kept))

    with _keeping:
        keep(postgresql, "postgresql_engine")
        keep(database, "sqlite_engine")
        yield


def stop_keeping_connections():
    _keeping.close()


class _CompiledStatements(dict):
    """SQLAlchemy's keys start with an engine's own dialect object. Here its class will do."""

    def get(self, key):
        return super().get((type(key[0]), *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((type(key[0]), *key[1:]), compiled)


_compiled = _CompiledStatements()


@event.listens_for(Engine, "engine_connect")
def _share_compiled_statements(connection):
    connection.execution_options(compiled_cache=_compiled)
