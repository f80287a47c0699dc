"""The `vade` command: its subcommands, and how an error reaches the terminal."""

import io
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from console import output
from console.commands import (
    approvals,
    calendar,
    campaign,
    clock,
    history,
    invoice,
    operate,
    period,
    policy,
    rules,
    start,
    table,
)
from console.commands.actions import add_command
from console.commands.options import SETTINGS, Invocation, group
from engine.commands import COMMANDS
from engine.errors import Refusal, VadeError, explain_os_error
from engine.interpreter import tune_interpreter
from engine.text import printable_lines

app = typer.Typer(**SETTINGS)
_GROUPS = {
    "policy": policy.app,
    "table": table.app,
    "calendar": calendar.app,
    "period": period.app,
    "rules": rules.app,
    "invoice": invoice.app,
    "campaign": campaign.app,
    "clock": clock.app,
    "approvals": approvals.app,
    "db": operate.db,
}
for command in COMMANDS:
    *group_name, _ = command.words.split()
    if group_name and group_name[0] not in _GROUPS:
        _GROUPS[group_name[0]] = group(f"The {group_name[0]} job.")
    add_command(_GROUPS[group_name[0]] if group_name else start.app, command)
for commands in (start.app, operate.app, history.app, clock.doctor_app):
    app.add_typer(commands)
for name, commands in _GROUPS.items():
    app.add_typer(commands, name=name)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"vade {version('vade')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def vade(
    context: typer.Context,
    config: Annotated[Path, typer.Option(envvar="VADE_CONFIG", metavar="FILE", help="The settings.")] = Path(
        "config.toml"
    ),
    no_engine: Annotated[bool, typer.Option("--no-engine", help="Leave the work to engines elsewhere.")] = False,
    read_only: Annotated[bool, typer.Option("--read-only", help="Only watch.")] = False,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show it.")] = False,
) -> None:
    """Back-office work on the right date, exactly once. With no command, opens the console.

    Exit status: 0 fine; 1 it ran, and something needs attention; 2 refused, and nothing changed.
    """
    context.obj = invocation = Invocation(config, read_only)
    if context.invoked_subcommand is None:
        from console.terminal import open_console

        open_console(invocation.config(), engine=not (no_engine or read_only), read_only=read_only)


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    tune_interpreter()
    try:
        try:
            app(arguments, prog_name="vade")
        finally:
            sys.stdout.flush()  # here, so that a full disk is reported like any other fault
    except VadeError as error:
        print(printable_lines(str(error)), file=sys.stderr)
        if "--json" in (sys.argv if arguments is None else arguments):
            facts = error.facts if isinstance(error, Refusal) else {}
            output.print_json({"error": {"code": error.code, "message": str(error), "facts": facts}})
        sys.exit(2)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _drop_output()
    except OSError as error:
        _drop_output()
        print(printable_lines(explain_os_error(error)), file=sys.stderr)
        sys.exit(2)


def _drop_output() -> None:
    """Discards what is buffered for stdout, which Python would otherwise try to write again as it exits."""
    with suppress(io.UnsupportedOperation):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
