"""The palette: the keys of the screen in view, every command, and any policy, invoice or date by its name."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from textual.command import DiscoveryHit, Hit, Hits, Provider

from engine.anniversary.policies.search import PolicySearch
from engine.clock.walltime import parse_date
from engine.command import Command
from engine.commands import COMMANDS
from engine.errors import VadeError
from engine.invoicing.queries.lookup import invoice_detail
from engine.store.paging import Seek
from screens.actions import Action
from screens.anniversary.day import DayView
from screens.anniversary.policy import PolicyView
from screens.commands import blank_form, purpose_of
from screens.control.keys import control_actions
from screens.host import Host
from screens.invoicing.invoice import InvoiceView
from screens.widgets.help import described
from screens.widgets.view import View

_POLICIES_OFFERED = 5


def palette(
    host: Host,
    keys: Callable[[], Sequence[Action]],
    run: Callable[[Action], object],
    on_searched: Callable[[str], object],
) -> type[Provider]:
    """`on_searched` is given each text whose hits have all been found."""

    def actions() -> list[Action]:
        here = keys()
        known = {each.description for each in here}
        elsewhere = (replace(each, key="") for each in control_actions(host) if each.description not in known)
        return [*here, *elsewhere, *_commands(host)]

    class Palette(Provider):
        async def discover(self) -> Hits:
            for action in actions():
                yield DiscoveryHit(described(action), partial(run, action), action.description)
            on_searched("")

        async def search(self, query: str) -> Hits:
            for action in await asyncio.to_thread(lambda: list(_named(host, query.strip()))):
                yield Hit(1000, described(action), partial(run, action), action.label)
            words = query.lower().split()
            for action in actions():
                if all(word in f"{action.label} {action.description}".lower() for word in words):
                    score = 1 + sum(word in action.label.lower().split() for word in words)
                    yield Hit(score, described(action), partial(run, action), action.description)
            on_searched(query.strip())

    return Palette


def _commands(host: Host) -> Iterator[Action]:
    def ask(kind: type[Command[Any]]) -> None:
        host.ask(blank_form(host, kind))

    for kind in COMMANDS:
        action = Action("", kind.words, f"vade {kind.words}: {purpose_of(kind)}", partial(ask, kind))
        yield action.unless(host.installation.db.read_only, "this console is read-only")


def _named(host: Host, text: str) -> Iterator[Action]:
    """The date, invoice and policies that the text names."""
    installation = host.installation

    def opening(what: str, view: Callable[[], View], tab: str) -> Action:
        return Action("", "open", f"Open {what}", lambda: host.open(view(), under=tab))

    with suppress(VadeError):
        day = parse_date(text)
        yield opening(f"{day}, policy by policy", partial(DayView, day), "Runs")
    for name in dict.fromkeys((text, text.upper())) if installation.config.invoicing else ():
        with suppress(VadeError):
            invoice = invoice_detail(installation.invoicing, name).invoice
            what = f"invoice {invoice.number or invoice.request_id}, to {invoice.buyer_name}"
            yield opening(what, partial(InvoiceView, invoice.request_id), "Invoices")
            break
    with suppress(VadeError):
        for each in PolicySearch(installation.book, text).page(Seek(limit=_POLICIES_OFFERED)) if text else ():
            what = f"policy {each.policy_id}, of {each.holder_name or 'no named holder'}"
            yield opening(what, partial(PolicyView, each.policy_id), "Policies")
