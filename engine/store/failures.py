"""Drivers' errors, sorted by what a caller can do about them."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import DBAPIError

from engine.errors import Refusal, Unavailable, VadeError


class RowRefused(Refusal):
    """The database will not take some row of this transaction, and never will."""

    def __init__(self, cause: str) -> None:
        super().__init__("row_refused", cause if cause.startswith(_PREFIX) else _PREFIX + cause)


class Busy(Unavailable):
    """Another job holds a lock that this transaction needs."""

    def __init__(
        self, message: str = "Another job holds a lock that this needs. Try again when it has finished."
    ) -> None:
        super().__init__(message)


_PREFIX = "the database refused a row: "


@contextmanager
def translated(where: str) -> Iterator[None]:
    """Raises a driver's error in the block as RowRefused, Busy or Unavailable, where one of them fits."""
    try:
        yield
    except Exception as error:
        cause = error.orig if isinstance(error, DBAPIError) else error
        if isinstance(cause, sqlite3.Error):
            raise _from_sqlite(cause, where) or error from None
        if type(cause).__module__.startswith("psycopg"):
            raise _from_postgresql(cause, where) or error from None
        raise


def _from_sqlite(error: sqlite3.Error, where: str) -> VadeError | None:
    name = getattr(error, "sqlite_errorname", "")
    if isinstance(error, sqlite3.IntegrityError | sqlite3.DataError):
        return RowRefused(str(error))
    if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
        return Busy()
    if name in ("", "SQLITE_ERROR"):
        return None
    return Unavailable(f"The database {where} cannot be used: {error}")


def _from_postgresql(error: BaseException | None, where: str) -> VadeError | None:
    import psycopg

    if not isinstance(error, psycopg.Error):
        return None
    state = error.sqlstate or ""
    # Only the first line: the rest quotes the row, which holds customers' data.
    message = error.diag.message_primary or str(error).partition("\n")[0]
    if isinstance(error, psycopg.DataError | psycopg.IntegrityError) or state.startswith(("P0", "54")):
        return RowRefused(message)
    if state == "55P03" or state.startswith("40"):
        return Busy()
    if (
        isinstance(error, psycopg.OperationalError | psycopg.InterfaceError)
        or state.startswith("25")
        or state == "42501"
    ):
        return Unavailable(f"The database {where} cannot be used: {message}")
    return None
