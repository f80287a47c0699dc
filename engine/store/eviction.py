"""Ending the PostgreSQL sessions of a Vade process that is frozen or cut off, so that its locks pass to others.

The server's own timeouts cannot do this: a session that waits for the rest of a COPY counts as active.
"""

import logging
import threading
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

from engine.store.locks import FROZEN_AFTER_SECONDS, SIGN_OF_LIFE_SECONDS

# Sessions of ours that hold something and are waiting for their client, and whether that has lasted long.
_WAITING_HOLDERS = """
    SELECT pid, state_change, pg_catalog.clock_timestamp() - state_change > %s * interval '1 s'
    FROM pg_stat_activity
    WHERE datname = current_database() AND application_name IN ('vade', current_setting('application_name'))
        AND wait_event_type = 'Client' AND state_change IS NOT NULL
        AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted))
"""
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND state_change = %s"

log = logging.getLogger("vade.store")


class Evictor:
    """Ends the PostgreSQL sessions of Vade's processes that hold locks and have stood still for too long.

    It remembers how long it has seen each session stand still, since the server's clock may have leapt.
    """

    def __init__(self) -> None:
        self._first_seen: dict[tuple[int, datetime], float] = {}
        self._remembering = threading.Lock()

    def look(self, driver: Any) -> None:
        """Ends the sessions that have stood still for too long. `driver` is a psycopg connection in autocommit."""
        from psycopg.errors import InsufficientPrivilege

        rows = driver.execute(_WAITING_HOLDERS, [FROZEN_AFTER_SECONDS]).fetchall()
        waiting = {(pid, since): is_long for pid, since, is_long in rows}
        moment = time.monotonic()
        with self._remembering:
            self._first_seen = seen = {session: self._first_seen.get(session, moment) for session in waiting}
        for session, is_long in waiting.items():
            if moment - seen[session] > (2 * SIGN_OF_LIFE_SECONDS if is_long else FROZEN_AFTER_SECONDS):
                with suppress(InsufficientPrivilege):  # another role's; whoever waits for it says so
                    if driver.execute(_END, session).fetchone():
                        log.warning("ended the database session %s, whose process is frozen or cut off", session[0])
