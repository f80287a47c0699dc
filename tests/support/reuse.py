"""What each `vade` process works out once, a test process works out once too, and not for each command."""

from functools import cache

import holidays
import typer
from sqlalchemy import Engine, event

from engine.store import postgresql

typer.main.get_command = cache(typer.main.get_command)
holidays.country_holidays = cache(holidays.country_holidays)

_without_a_pooler = set()


def _check_each_database_once(driver, open_another, name, check=postgresql._refuse_transaction_pooler):
    if name not in _without_a_pooler:
        check(driver, open_another, name)
        _without_a_pooler.add(name)


postgresql._refuse_transaction_pooler = _check_each_database_once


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
