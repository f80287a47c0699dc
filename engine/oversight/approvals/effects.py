"""Finding out exactly what a command would do, by doing it in a transaction that is rolled back."""

import hashlib
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar, cast

from engine import jsontext
from engine.audit import Actor
from engine.command import Command, Effect
from engine.errors import Refusal
from engine.job import BaseInstallation
from engine.money import currency
from engine.oversight.approvals.requests import Files, StoredFile
from engine.parameters import parameters_of
from engine.progress import RunControl
from engine.store.footprint import Footprint
from engine.text import counted, printable

ResultT = TypeVar("ResultT")

MAX_FILE_BYTES = 200 * 2**20
OUTSIDE, OUTLOOK = "outside: ", "outlook: "
_LINES_OF_A_KIND = 40


def files_of(command: Command[Any]) -> Files:
    """Reads the files that a command names, as they are now."""
    found = {}
    for name, parameter in parameters_of(type(command)).items():
        if parameter.kind is Path and (path := getattr(command, name)):
            try:
                with path.open("rb") as file:
                    content = file.read(MAX_FILE_BYTES + 1)
            except OSError as error:
                raise Refusal("unreadable_file", f"{path} cannot be read: {error.strerror}", path=path) from None
            if len(content) > MAX_FILE_BYTES:
                message = f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB for a request. Split it."
                raise Refusal("limit_passed", message, limit=MAX_FILE_BYTES)
            found[name] = StoredFile(path.name, content)
    return found


@contextmanager
def reading_from(command: Command[ResultT], files: Files) -> Iterator[Command[ResultT]]:
    """The command, made to read these copies of its files."""
    with tempfile.TemporaryDirectory(prefix="vade-request-") as folder:
        paths = {field: Path(folder, field, Path(file.name).name) for field, file in files.items()}
        for field, path in paths.items():
            path.parent.mkdir()
            path.write_bytes(files[field].content)
        try:
            yield replace(cast(Any, command), **paths)
        except Refusal as refusal:
            for path in paths.values():
                refusal.message = refusal.message.replace(str(path), path.name)
            raise


def rehearse(command: Command[Any], installation: BaseInstallation, actor: Actor, control: RunControl) -> Effect:
    """What a command would do now. It changes nothing, and raises whatever the command would."""
    if command.commits_in_parts:
        return command.forecast_effect(installation, control)
    footprint = Footprint(is_rehearsal=True)
    with installation.db.as_one(footprint):
        result = command.apply(installation, actor, control)
    return effect_of(command, result, footprint)


def effect_of(command: Command[ResultT], result: ResultT, footprint: Footprint) -> Effect:
    """Puts what a command has done into words, and into a digest that any difference would change."""
    footprint.include(jsontext.canonical(command.document(result)))
    postings = [
        f"{'debit' if minor > 0 else 'credit'} {posted.account} "
        f"{currency(posted.currency).from_minor(abs(minor)):,} {posted.currency}, posted on {posted.posting_date}"
        for posted, minor in sorted(footprint.net_debits.items())
        if minor
    ]
    messages = ", ".join(f"{count:,} {topic}" for topic, count in sorted(footprint.topics.items()))
    lines = [
        *_first_of(f"result: {line.strip()}" for line in command.summary(result).split("\n")),
        *_first_of(f"change: {change}" for change in (*command.particulars(result), *footprint.changes)),
        *_first_of(f"journal: {posting}" for posting in postings),
        *([f"messages: {messages}"] if messages else []),
        *(OUTSIDE + each for each in footprint.outside),
    ]
    return Effect(lines=lines, digest=footprint.digest)


def outlook_lines(outlook: Sequence[str]) -> list[str]:
    return [OUTLOOK + printable(line) for line in outlook]


def about_files(files: Files) -> list[str]:
    return [
        f"file: {file.name}, {counted(len(file.content), 'byte')}, SHA-256 {hashlib.sha256(file.content).hexdigest()}"
        for file in files.values()
    ]


def _first_of(lines: Iterator[str]) -> list[str]:
    found = [printable(line)[:1000] for line in lines]
    rest = len(found) - _LINES_OF_A_KIND
    return [*found[:_LINES_OF_A_KIND], *([f"... and {rest:,} more"] if rest > 0 else [])]
