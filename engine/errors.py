"""The errors that come from outside Vade. Its own bugs are assertions, not these."""

from collections.abc import Callable
from string import Template
from typing import Any


class VadeError(Exception):
    """An error whose message names the cause and the way out, and is fit to show as it is."""

    code = "error"
    """Which error it is, for code that must tell. No code reads the message."""


def option_flag(name: str) -> str:
    """How the command line spells one of a command's fields. A field such as `from_` stands for a keyword."""
    return f"--{name.removesuffix('_').replace('_', '-')}"


class Refusal(VadeError):
    """The request cannot be carried out as given. Nothing was changed.

    `code` and `facts` are for programs. `advice` follows the message where the way out is one of the command's own
    fields, which it writes like `$dry_run`, so that each front end can name it in its own way. It holds no user's text.
    """

    def __init__(self, code: str, message: str = "", /, *, advice: str = "", **facts: object) -> None:
        super().__init__(code, message)
        self.code, self.message, self.advice, self.facts = code, message, advice, facts

    def explain(self, name_field: Callable[[str], str]) -> str:
        """The message and its advice, with each field as `name_field` calls it."""
        advice = Template(self.advice)
        names = {name: name_field(name) for name in advice.get_identifiers()}
        return f"{self.message} {advice.safe_substitute(names)}".strip()

    def __str__(self) -> str:
        return self.explain(option_flag)

    def __reduce__(self) -> tuple[Any, ...]:
        """Lets it cross from a worker process, whatever arguments a subclass takes."""
        return Exception.__new__, (type(self),), vars(self)


class Unavailable(VadeError):
    """A database or broker cannot be used just now. The same request may work later."""

    code = "unavailable"


class BrokerUnavailable(Unavailable):
    """The broker cannot be used just now, or will not take a message."""

    code = "broker"


class Interrupted(VadeError):
    """A run must stop early. What it has committed stands, and a rerun does the rest."""


def explain_os_error(error: OSError) -> str:
    """Describes a file that failed while it was being read or written, such as on a full disk."""
    return f"{error.filename or 'A file'} failed part-way: {error.strerror or error}. Any output is incomplete."


class Asked(VadeError):
    """The command needs a second person. It has changed nothing, and is stored as `request`."""

    code = "asked"

    def __init__(self, message: str, request: object) -> None:
        super().__init__(message)
        self.request = request
