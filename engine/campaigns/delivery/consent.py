"""Addresses that get no more mail. It is checked as each message goes, so no list can undo it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from sqlalchemy import Connection, select

from engine import audit
from engine.campaigns.composing import addresses
from engine.campaigns.composing.lists import LAYOUT
from engine.campaigns.composing.tokens import Tokens
from engine.campaigns.context import MailContext
from engine.campaigns.tables import SuppressionReason, suppressions
from engine.errors import Refusal
from engine.store import bulk
from engine.store.clock import NOW, now
from engine.store.locks import enter_gate
from engine.tabular.options import ReadOptions
from engine.tabular.spool import Spool
from engine.tabular.table import Table
from engine.text import quoted


def bar_address(connection: Connection, address: str, bar: SuppressionReason, detail: str | None) -> None:
    bulk.insert_if_new(connection, suppressions, address=address, bar=bar.value, since=NOW, detail=detail)


def suppress(
    context: MailContext,
    emails: Sequence[str],
    file: Path | None,
    actor: audit.Actor,
    options: ReadOptions | None = None,
) -> int:
    """Suppresses addresses as if they had unsubscribed, and returns how many had not already."""
    with closing(Spool[str]()) as spool:
        for email in emails:
            try:
                spool.add(address := addresses.checked(email).lower(), 1, address)
            except ValueError as error:
                raise Refusal("bad_value", f"{quoted(email)} is not an e-mail address: {error}") from None
        for number, address in _listed(file, options or ReadOptions()) if file else ():
            spool.add(address, number, address)
        with context.db.writing(dated=False) as connection:
            enter_gate(connection, "suppress", alone=True)
            instant, count = now(connection), 0
            for batch in bulk.batches(spool):
                same = (
                    bulk.among(connection, suppressions.c.address, batch),
                    suppressions.c.bar == SuppressionReason.UNSUBSCRIBED.value,
                )
                new = sorted(set(batch) - set(connection.scalars(select(suppressions.c.address).where(*same))))
                rows = [(address, SuppressionReason.UNSUBSCRIBED.value, instant, actor.reason) for address in new]
                bulk.insert(connection, suppressions, ("address", "bar", "since", "detail"), rows)
                count += len(new)
            audit.record(
                connection, actor, "campaign suppress", " ".join([*emails, *([file.name] if file else [])]), new=count
            )
    return count


def is_ours(context: MailContext, token: str) -> bool:
    with context.db.reading() as connection:
        return Tokens(connection).unsubscriber(connection, token) is not None


def unsubscribe(connection: Connection, text: str, how: str) -> bool:
    """Unsubscribes the address that a token in `text` names, and returns whether `text` held a token of ours."""
    if address := Tokens(connection).unsubscriber(connection, text):
        bar_address(connection, address, SuppressionReason.UNSUBSCRIBED, how)
    return address is not None


def _listed(path: Path, options: ReadOptions) -> Iterator[tuple[int, str]]:
    table = Table(path, LAYOUT, options)
    for number, cells in table.records():
        try:
            yield number, addresses.checked(str(cells["email"])).lower()
        except ValueError as error:
            table.faults.add(number, str(error), "email", cells["email"])
            table.faults.refuse_if_full()
    table.faults.refuse_if_any()
