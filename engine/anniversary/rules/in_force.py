"""The rules in force, rebuilt for a process whose config has others.

A command that may not adopt rules works under these. The database keeps their settings. Of their files it keeps only
checksums, since code must never be run from it, so a file that has changed cannot be had as it was.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from engine.anniversary.book import Book, read_state
from engine.anniversary.rules.adoption import may_adopt_in_passing, not_in_force, read_document
from engine.anniversary.rules.rulebook import SETTINGS, RuleBook, RuleSources
from engine.errors import Refusal

DATES = ("holidays",)
VALUES = (*DATES, "mortality", "custom_steps")
LETTERS = (*VALUES, "letters")
"""With the two above, the kinds of file on which a command's result depends."""


class Rebuilt(NamedTuple):
    book: Book
    changed: list[str]
    """The files that are no longer as those rules had them, such as `custom_steps.house:fee`."""


def under_rules_in_force(book: Book, depends_on: Sequence[str]) -> Book:
    """Returns the book under the rules in force, or refuses if they cannot be had for these kinds of file."""
    with book.db.reading() as connection:
        state = read_state(connection)
        if state.rules in (None, book.rules.fingerprint):
            return book
        refusal = not_in_force(book, connection)
        if not may_adopt_in_passing(book, connection):
            raise refusal
        document = read_document(connection, state.rules)
    found = rebuild(book, str(state.rules), document or {})
    if found is None or any(name.partition(".")[0] in depends_on for name in found.changed):
        raise refusal
    return replace(found.book, files_changed=tuple(found.changed))


def rebuild(book: Book, fingerprint: str, document: dict[str, Any]) -> Rebuilt | None:
    """Builds rules from their stored document and the present files. Returns None if a file of theirs has gone."""
    config = book.config
    try:
        anniversary = config.anniversary.model_dump(exclude={"max_lapse_share"}) | document.get("anniversary", {})
        settings = {name: document[name] for name in SETTINGS} | {"anniversary": anniversary}
        theirs = type(config).model_validate(dict(config) | settings)
        rules = RuleBook(
            replace(RuleSources.read(theirs), mails_letters="send_letters" in document, stands_for=fingerprint)
        )
        now_has = rules.document
    except (ValidationError, Refusal, KeyError):
        return None
    changed = [
        f"{kind}.{name}"
        for kind in LETTERS
        for name, checksum in document.get(kind, {}).items()
        if now_has[kind].get(name) != checksum
    ]
    return Rebuilt(replace(book, rules=rules), changed)
