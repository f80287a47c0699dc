"""When this person last had a console open on a database. It is in their own folder, so it needs no write access."""

import hashlib
import os
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from engine.store.database import Database


def last_look(db: Database) -> datetime | None:
    with suppress(OSError, RuntimeError, ValueError):
        return datetime.fromisoformat(_file(db).read_text("ascii"))
    return None


def note_look(db: Database, instant: datetime) -> None:
    with suppress(OSError, RuntimeError):  # then the Overview covers the last shift instead
        _file(db).parent.mkdir(parents=True, exist_ok=True)
        _file(db).write_text(instant.isoformat(), "ascii")


def _file(db: Database) -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state"
    return Path(state, "vade", f"looked-{hashlib.sha256(db.name.encode()).hexdigest()[:16]}")
