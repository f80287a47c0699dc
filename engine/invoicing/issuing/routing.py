"""Routing an invoice as e-Fatura or e-Arşiv, which the registry decides before a number is taken."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from engine import jsontext
from engine.config.invoicing import Kind
from engine.invoicing import outcomes
from engine.invoicing.context import IntegratorDown, Invoice, InvoicingContext, stored_invoice
from engine.invoicing.integrator import Rejected
from engine.invoicing.series import adoption
from engine.invoicing.series.catch_up import NeedsLastNumber, catch_up, series_behind
from engine.invoicing.tables import QUEUED, InvoiceState, invoice_series, invoices
from engine.store import bulk

_BATCH_INVOICES = 64
_REMEMBER_SECONDS = 300
_NAMES = {Kind.EFATURA: "e-Fatura", Kind.EARSIV: "e-Arşiv"}


class Route(NamedTuple):
    series: str
    kind: Kind
    alias: str | None


def alias_of(context: InvoicingContext, tax_id: str) -> str | Rejected | None:
    try:
        return context.ask(lambda integrator: integrator.alias(tax_id))
    except Rejected as refusal:
        return refusal


def route_for(context: InvoicingContext, wanted_series: str | None, alias: str | Rejected | None) -> Route | str:
    """Returns the route for a buyer with this answer from the registry, or the reason why there is none."""
    if isinstance(alias, Rejected):
        return f"the registry refuses the buyer: {alias}"
    kind = Kind.EFATURA if alias else Kind.EARSIV
    for name, series in context.settings.series.items():
        if series.kind is kind and wanted_series in (None, name):
            return Route(name, kind, alias)
    lacking = (
        f"{wanted_series} is not a series of that kind" if wanted_series else "the config has no series of that kind"
    )
    return f"the buyer takes {_NAMES[kind]}, and {lacking}"


class Router:
    def __init__(self, context: InvoicingContext, threads: Executor) -> None:
        self._context, self._threads = context, threads
        self._aliases: dict[str, str | Rejected | None] = {}
        self._forget_at = 0.0

    def has_work(self) -> bool:
        with self._context.db.reading() as connection:
            return bool(series_behind(self._context, connection) or _unrouted(connection, 1))

    def route_some(self, progressed: Callable[[], None] = lambda: None) -> bool:
        """Routes some queued invoices in order of arrival, and returns whether there were any.

        A request that was issued before a restore is adopted instead, so nothing is routed until all have caught up.
        """
        context = self._context
        with context.db.reading() as connection:
            behind, batch = series_behind(context, connection), _unrouted(connection, _BATCH_INVOICES)
        if behind:
            self._catch_up(behind, progressed)
            return True
        if not batch:
            return False
        issued = adoption.find_issued(context, batch, progressed)
        for invoice in (invoice for invoice in batch if invoice.id in issued):
            adoption.adopt(context, invoice, issued[invoice.id])
            progressed()
        batch = [invoice for invoice in batch if invoice.id not in issued]
        if time.monotonic() > self._forget_at:
            self._aliases, self._forget_at = {}, time.monotonic() + _REMEMBER_SECONDS
        # A few calls at a time, so that the first invoice does not wait for the last one's buyer.
        new = [each for each in dict.fromkeys(invoice.buyer_tax_id for invoice in batch) if each not in self._aliases]
        outage = self._look_up(new[: 2 * context.settings.workers])
        with context.db.writing(wake=True) as connection:
            if series_behind(context, connection):
                return True
            for name in context.settings.series:
                if connection.scalar(select(invoice_series.c.series).where(invoice_series.c.series == name)) is None:
                    bulk.insert_if_new(connection, invoice_series, series=name, rejections_in_a_row=0)
            for invoice in batch:
                if invoice.buyer_tax_id not in self._aliases:
                    break
                route = route_for(
                    context, jsontext.loads(invoice.request).get("series"), self._aliases[invoice.buyer_tax_id]
                )
                if isinstance(route, str):
                    outcomes.settle(context, connection, invoice, InvoiceState.REJECTED, route)
                else:
                    connection.execute(
                        outcomes.STILL_OURS, {"invoice": invoice.id, "ours": invoice.attempt} | route._asdict()
                    )
        self._aliases = {tax_id: alias for tax_id, alias in self._aliases.items() if not isinstance(alias, Rejected)}
        if outage:
            raise outage
        return True

    def _catch_up(self, names: list[str], progressed: Callable[[], None]) -> None:
        waits = []
        for name in names:
            try:
                catch_up(self._context, name, progressed)
            except NeedsLastNumber as wait:
                waits.append(str(wait))
        if waits:
            raise NeedsLastNumber(" ".join(waits))

    def _look_up(self, tax_ids: list[str]) -> IntegratorDown | None:
        try:
            self._aliases.update(
                zip(tax_ids, self._threads.map(partial(alias_of, self._context), tax_ids), strict=True)
            )
        except IntegratorDown as outage:
            stuck = next(each for each in tax_ids if each not in self._aliases)
            return IntegratorDown(f"{outage} (looking up the buyer {stuck})")
        return None


def _unrouted(connection: Connection, limit: int) -> Sequence[Invoice]:
    bulk.plan_by_index_order(connection)
    query = select(invoices).where(text(QUEUED), invoices.c.series.is_(None))
    return list(map(stored_invoice, connection.execute(query.order_by(invoices.c.series, invoices.c.id).limit(limit))))
