"""Connecting to another application's database, on PostgreSQL, MySQL or SQLite."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from engine.errors import Refusal
from engine.urls import with_password_escaped

_DRIVERS = {
    "postgresql": "postgresql+psycopg",
    "postgres": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_READ_ONLY = {
    "postgresql": "SET TRANSACTION READ ONLY",
    "mysql": "START TRANSACTION READ ONLY",
    "sqlite": "PRAGMA query_only = 1",
}


@contextmanager
def connect_to(address: str, *, write: bool = False) -> Iterator[tuple[Connection, URL]]:
    """Connects for the block, read-only unless `write` is set. Whatever is not committed inside it is rolled back."""
    url = _url(address, write)
    try:
        with _connect(url) as connection:
            if not write:
                connection.exec_driver_sql(_READ_ONLY[connection.dialect.name])
            yield connection, url
    except ModuleNotFoundError:
        raise Refusal("missing_driver", "MySQL and MariaDB need their driver: pip install pymysql") from None
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise Refusal(
            "unusable_database",
            f"That database cannot be used: {cause.replace(url.password, '***') if url.password else cause}",
        ) from None


def _connect(url: URL) -> Connection:
    patience = {"timeout": 30} if url.get_backend_name() == "sqlite" else {"connect_timeout": 10}
    try:
        return create_engine(url, poolclass=NullPool, hide_parameters=True, connect_args=patience).connect()
    except (ArgumentError, TypeError, ValueError, OSError) as error:  # how drivers meet an option or a missing file
        cause = error.strerror if isinstance(error, OSError) else "its driver does not take it"
        raise Refusal(
            "bad_value",
            f"The URL has an option that cannot be used, among {', '.join(url.query)}: {cause}.",
            advice="Correct it in $url.",
        ) from None


def _url(text: str, write: bool) -> URL:
    try:
        url = make_url(with_password_escaped(text))
    except (ArgumentError, ValueError):
        raise Refusal(
            "bad_value",
            advice="$url is not a database URL. Write it like postgresql://user@host/db or sqlite:///app.db.",
        ) from None
    if url.get_backend_name() in _DRIVERS:
        return url.set(drivername=_DRIVERS[url.get_backend_name()])
    if url.get_backend_name() != "sqlite":
        raise Refusal("bad_value", advice="$url must name a PostgreSQL, MySQL, MariaDB or SQLite database.")
    if not (file := Path(url.database or "")).is_file():
        raise Refusal("unreadable_file", f"There is no database file {file}.", path=file)
    return URL.create(
        "sqlite", database=file.absolute().as_uri(), query={"uri": "true", "mode": "rw" if write else "ro"}
    )
