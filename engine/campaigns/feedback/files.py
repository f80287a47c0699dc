"""Feedback in files: single mails, an mbox, a folder of either, or the Maildir that the engine watches."""

import mailbox
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from sqlalchemy import Connection

from engine import audit
from engine.campaigns.context import MailContext
from engine.campaigns.feedback.applying import BYTES_READ, MAILS_AT_ONCE, OUTCOMES, apply_all, read_all
from engine.errors import Refusal, Unavailable
from engine.store import bulk

_CLOCKS_MAY_DIFFER_BY = timedelta(days=1)


def read_paths(context: MailContext, paths: Sequence[Path], actor: audit.Actor) -> Counter[str]:
    """Applies the feedback in these files and folders, a batch at a time, and counts the outcomes.

    The files are left as they are.
    """
    counts = Counter(dict.fromkeys(OUTCOMES, 0))
    files = [file for path in paths for file in _files(path)]
    try:
        for batch in map(read_all, bulk.batches((raw for file in files for raw in _mails(file)), MAILS_AT_ONCE)):
            with context.db.writing() as connection:
                counts.update(apply_all(connection, batch))
    except OSError as error:
        message = f"{error.filename} cannot be read: {error.strerror}. The reports before it have been applied."
        raise Refusal("unreadable_file", message, path=error.filename) from None
    finally:
        with context.db.writing() as connection:
            audit.record(connection, actor, "campaign feedback", " ".join(path.name for path in paths[:20]), **counts)
    return counts


def read_maildir(context: MailContext, goes_on: Callable[[], bool]) -> None:
    """Applies the new mail in the feedback maildir. What has been read moves from new to cur, after its commit."""
    assert context.settings.feedback_maildir
    maildir = context.config.folder / context.settings.feedback_maildir
    try:
        waiting = [file for file in sorted((maildir / "new").iterdir()) if _is_mail(file)]
        for files in bulk.batches(waiting, MAILS_AT_ONCE):
            if not goes_on():
                return
            batch = read_all(map(_start_of, files))
            with context.db.writing() as connection:
                apply_all(connection, batch)
            (maildir / "cur").mkdir(exist_ok=True)
            for file in files:
                file.rename(maildir / "cur" / f"{file.name}:2,S")
    except OSError as error:
        raise Unavailable(f"mail.feedback_maildir cannot be used: {error.strerror}: {error.filename}") from None


def read_maildir_again(connection: Connection, maildir: Path, since: datetime) -> int:
    """Applies the mail that an engine may have read since then, and returns how many. It raises OSError."""
    read, earliest = maildir / "cur", (since - _CLOCKS_MAY_DIFFER_BY).timestamp()
    # Moving a file to cur sets its ctime.
    files = [file for file in sorted(read.iterdir()) if _is_mail(file) and file.stat().st_ctime >= earliest]
    for batch in bulk.batches(map(_start_of, files), MAILS_AT_ONCE):
        apply_all(connection, read_all(batch))
    return len(files)


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise Refusal("unreadable_file", f"There is no {path}.", path=path)
    if not path.is_dir():
        return [path]
    named = (file for file in path.iterdir() if file.suffix.lower() in (".eml", ".mbox") or file.name == "mbox")
    return sorted(filter(_is_mail, [*path.glob("new/*"), *path.glob("cur/*"), *named]))


def _is_mail(file: Path) -> bool:
    return file.is_file() and not file.name.startswith(".")


def _mails(file: Path) -> Iterator[bytes]:
    start = _start_of(file)
    if not start.startswith(b"From ") or file.suffix.lower() == ".eml":
        yield start
        return
    with closing(mailbox.mbox(file, create=False)) as box:
        for key in box.iterkeys():
            yield box.get_file(key).read(BYTES_READ)


def _start_of(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(BYTES_READ)
