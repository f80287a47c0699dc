"""How far an operator's long work has come, told to every other process while it goes on.

The history of runs cannot tell that: a preview writes nothing, and a reversal or a load is one open transaction.
"""

import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, timedelta
from urllib.parse import quote, unquote

from engine import audit, identity
from engine.errors import Refusal
from engine.progress import PREVIEW, Doing, Progress, RunControl, WorkKind
from engine.store.database import Database
from engine.store.locks import holding

_UPDATE_SECONDS = 0.3
_STOP_PATIENCE_SECONDS = 60
_KINDS = (PREVIEW, *WorkKind)
_PHASES = ("", "checking", "loading", "reversing")
_NUMBERS = 9

_ours: set[str] = set()


@dataclass(frozen=True, slots=True, kw_only=True)
class Bulletin:
    token: str
    doing: Doing
    by: str
    """As much of the account and the host as there was room for."""
    progress: Progress | None = None
    seconds: float = 0
    """How long its present phase has taken."""

    def as_notice(self) -> str:
        """It in few enough characters for the board: the numbers are in hex, and the name may be cut."""
        doing, at = self.doing, self.progress or Progress("", 0, 0)
        phase = _PHASES.index(at.phase) if at.phase in _PHASES else 0
        dates = doing.first.toordinal() if doing.first else 0, at.part - 1
        days = (doing.last - doing.first).days if doing.first and doing.last else 0
        numbers = [_KINDS.index(doing.kind) * len(_PHASES) + phase, *dates, days]
        numbers += at.done, at.total, at.failed, at.earlier, round(self.seconds * 10)
        return " ".join([self.token, *(f"{each:x}" for each in numbers), quote(self.by, safe="@")])

    @classmethod
    def from_notice(cls, notice: str) -> "Bulletin":
        token, *words = notice.split(" ", _NUMBERS + 1)
        what, ordinal, behind, days, done, total, failed, earlier, tenths = (int(each, 16) for each in words[:_NUMBERS])
        (kind, phase), first = divmod(what, len(_PHASES)), date.fromordinal(ordinal) if ordinal else None
        day = first and first + timedelta(days=behind)
        progress = Progress(_PHASES[phase], done, total, day, failed, behind + 1, days + 1, earlier)
        return cls(
            token=token,
            doing=Doing(_KINDS[kind], first, first and first + timedelta(days=days)),
            by=unquote("".join(words[_NUMBERS:])),
            progress=progress if total else None,
            seconds=tenths / 10,
        )


@contextmanager
def announced(db: Database, doing: Doing, control: RunControl) -> Iterator[RunControl]:
    """Gives the same control, which also tells others how long work is getting on, and lets them stop a preview."""
    if not doing.is_long:
        yield control
        return
    bulletin = Bulletin(token=secrets.token_hex(2), doing=doing, by=f"{identity.account()}@{socket.gethostname()}")
    phase, is_stopped = "", False
    phase_began = written_at = time.monotonic()

    def watch(progress: Progress) -> None:
        nonlocal phase, phase_began, written_at, is_stopped
        moment, is_news = time.monotonic(), progress.phase != phase or not progress.done
        if progress.phase != phase:
            phase, phase_began = progress.phase, moment
        if is_news or moment - written_at > _UPDATE_SECONDS:
            written_at = moment
            write(replace(bulletin, progress=progress, seconds=moment - phase_began).as_notice())
            is_stopped |= doing.kind == PREVIEW and db.locks.is_taken(_stop_name(bulletin.token))
        if is_stopped:
            raise Refusal("stopped", "The preview was stopped on request.")
        control.watcher(progress)

    _ours.add(bulletin.token)
    try:
        with db.board.posting(bulletin.token) as write:
            write(bulletin.as_notice())
            yield replace(control, watcher=watch)
    finally:
        _ours.discard(bulletin.token)


def posted(db: Database) -> list[Bulletin]:
    """The bulletins of other processes."""
    ours, found = set(_ours), []
    for notice in db.board.read():
        with suppress(ValueError, IndexError, OverflowError):  # another program's, or another version's
            found.append(Bulletin.from_notice(notice))
    return sorted((each for each in found if each.token not in ours | _ours), key=lambda each: each.token)


def stop_preview(db: Database, token: str, actor: audit.Actor) -> Bulletin:
    """Asks a preview to stop, and returns its last bulletin once it has."""

    def look() -> Bulletin | None:
        return next((each for each in posted(db) if each.token == token and each.doing.kind == PREVIEW), None)

    if (bulletin := look()) is None:
        raise Refusal("not_running", f"No preview {token} is going on.", id=token)
    with holding(db.locks, _stop_name(token)):
        give_up_at = time.monotonic() + _STOP_PATIENCE_SECONDS
        while look():
            if time.monotonic() > give_up_at:
                message = f"That preview has not stopped in {_STOP_PATIENCE_SECONDS} s. It is {bulletin.by}'s."
                raise Refusal("not_stopping", message, id=token)
            time.sleep(0.05)
    with db.writing() as connection:
        audit.record(connection, actor, "stop-preview", str(bulletin.doing), by=bulletin.by)
    return bulletin


def _stop_name(token: str) -> str:
    return f"stop-preview:{token}"
