"""Every operator's command. The command line offers each one that is listed here."""

from typing import Any

from engine.anniversary.commands import loads, periods, policies, runs, tables
from engine.campaigns.commands import consent, controls, planning
from engine.command import Command
from engine.invoicing.commands import invoices, months, series
from engine.oversight import commands as oversight
from engine.oversight.approvals import commands as approvals

_MODULES = (
    runs,
    loads,
    policies,
    tables,
    periods,
    invoices,
    series,
    months,
    planning,
    controls,
    consent,
    oversight,
    approvals,
)

COMMANDS: tuple[type[Command[Any]], ...] = tuple(
    each
    for module in _MODULES
    for each in vars(module).values()
    if isinstance(each, type)
    and issubclass(each, Command)
    and each.__module__ == module.__name__
    and "words" in vars(each)
)
