"""Options that several commands share, and the way from them to the engine."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.errors import Refusal

if TYPE_CHECKING:
    from engine.audit import Actor
    from engine.config import Config
    from engine.installation import Installation

# Typer's own crash report would print local variables, and ours hold customers' data.
SETTINGS: dict[str, Any] = {
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"], "max_content_width": 110},
}


def group(description: str) -> typer.Typer:
    return typer.Typer(help=description, no_args_is_help=True, **SETTINGS)


def _parse_date(text: str) -> date:
    from engine.clock.walltime import parse_date

    try:
        return parse_date(text)
    except Refusal as refusal:
        raise typer.BadParameter(str(refusal)) from None


def date_option(name: str, description: str) -> Any:
    return typer.Option(name, parser=_parse_date, metavar="DATE", help=description)


AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why; it goes into the audit trail.")]
OptionalReason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why; it goes into the audit trail.")]


@dataclass(frozen=True, slots=True)
class Invocation:
    config_path: Path
    read_only: bool = False

    def config(self) -> "Config":
        from engine.config_file import load_config

        return load_config(self.config_path)

    def config_to_change(self) -> "Config":
        if self.read_only:
            raise Refusal("read_only", "This command changes something. Leave out --read-only.")
        return self.config()


def invocation(context: typer.Context) -> Invocation:
    found: Invocation = context.obj
    return found


def reading(context: typer.Context, *, must_exist: bool = False) -> AbstractContextManager["Installation"]:
    from engine.service import open_for_reading

    return open_for_reading(invocation(context).config(), must_exist=must_exist)


def writing(context: typer.Context, *, unless: bool = False) -> AbstractContextManager["Installation"]:
    """Opens the installation for a change. With `unless`, as for a dry run, it gets a connection that cannot write."""
    from engine.service import open_for_writing

    return reading(context) if unless else open_for_writing(invocation(context).config_to_change())


def actor(reason: str | None) -> "Actor":
    from engine.audit import Actor

    return Actor(reason)
