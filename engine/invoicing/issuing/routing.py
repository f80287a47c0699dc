"""Routing an invoice as e-Fatura or e-Arşiv, which the registry decides before a number is taken."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future
from datetime import date
from itertools import takewhile
from typing import NamedTuple

from sqlalchemy import Connection, select, text

from engine.config.invoicing import UNREGISTERED, Kind
from engine.invoicing import outcomes
from engine.invoicing.context import IntegratorDown, IntegratorRefuses, Invoice, InvoicingContext, stored_invoice
from engine.invoicing.documents import codes
from engine.invoicing.documents.faults import Invalid, is_turkish_iban
from engine.invoicing.documents.request import Request, from_stored
from engine.invoicing.documents.sale import Sale
from engine.invoicing.incoming.checking import check_officially, checked_sale
from engine.invoicing.integrator import Mailbox, Rejected
from engine.invoicing.issuing.backdating import dated_queue
from engine.invoicing.series import adoption, ownership
from engine.invoicing.series.catch_up import catch_up_all, hold_off_catching_up, series_behind
from engine.invoicing.tables import QUEUED, InvoiceState, invoices
from engine.scheduler.sender_pool import give_way, in_turn
from engine.store import bulk
from engine.store.clock import now
from engine.text import quoted

_BATCH_INVOICES = 64
_REMEMBER_SECONDS = 300
_NAMES = {Kind.EFATURA: "e-Fatura", Kind.EARSIV: "e-Arşiv"}


class Route(NamedTuple):
    series: str
    kind: Kind
    alias: str | None
    profile: str
    checked: bool


def alias_of(context: InvoicingContext, tax_id: str) -> str | Rejected | None:
    """Asks the registry. A refusal of unknown cause is the buyer's if it recurs while the seller can be looked up."""

    def ask(about: str) -> str | Rejected | None:
        try:
            return context.ask(lambda integrator: integrator.alias(about))
        except Rejected as refusal:
            return refusal

    try:
        return None if tax_id in UNREGISTERED else ask(tax_id)
    except IntegratorRefuses:
        ask(context.settings.seller.tax_id)
    try:
        return ask(tax_id)
    except IntegratorRefuses as refusal:
        return Rejected(str(refusal))


def route_for(
    context: InvoicingContext,
    request: Request,
    registered: str | Rejected | None,
    day: date,
    checked_as: str | None = None,
) -> Route | str:
    """Returns the route of a request that is issued on `day`, given the registry's answer, or why there is none.

    `checked_as` is a profile under which it has passed the official rules already.
    """
    if isinstance(registered, Rejected):
        return f"the registry refuses the buyer: {registered}"
    try:
        sale = checked_sale(context, request, day)
        alias = _mailbox(sale, registered)
        kind, is_public = (
            Kind.EFATURA if alias else Kind.EARSIV,
            isinstance(registered, Mailbox) and registered.is_public,
        )
        if sale.own_kind not in (None, kind):
            return f"the buyer takes {_NAMES[kind]}, and the document's profile is {sale.own_profile}"
        if is_public and not (
            sale.figures.is_return or sale.buyer_tax_id == codes.CUSTOMS or is_turkish_iban(sale.iban)
        ):
            return "the buyer is a public body, so payment.iban must be a Turkish IBAN"
        series, profile = _series(context, kind, request.series), sale.profile(kind, to_public_body=is_public)
        if profile != checked_as:
            check_officially(context, request, kind, profile, day)
    except Invalid as fault:
        return str(fault)
    return Route(series=series, kind=kind, alias=alias, profile=profile, checked=bool(context.official_rules))


def _mailbox(sale: Sale, registered: str | None) -> str | None:
    """An adapter that gives a plain alias does not say what others there are, so then a request's own is trusted."""
    known = registered.aliases if isinstance(registered, Mailbox) else None
    if sale.alias and not registered:
        raise Invalid(f"alias: the buyer is not registered for e-Fatura, so it has no {quoted(sale.alias)}")
    if sale.alias and known and sale.alias not in known:
        raise Invalid(f"alias: the buyer has no {quoted(sale.alias)}, but {', '.join(sorted(known))}")
    of_customs = codes.CUSTOMS_ALIASES.get(sale.own_profile or "") if sale.buyer_tax_id == codes.CUSTOMS else None
    return sale.alias or (of_customs if not known or of_customs in known else None) or (registered and str(registered))


def _series(context: InvoicingContext, kind: Kind, wanted: str | None) -> str:
    for name, series in context.settings.series.items():
        if series.kind is kind and wanted in (None, name):
            return name
    lacking = f"{wanted} is not a series of that kind" if wanted else "the config has no series of that kind"
    raise Invalid(f"the buyer takes {_NAMES[kind]}, and {lacking}")


class Router:
    def __init__(self, context: InvoicingContext, threads: Executor) -> None:
        self._context, self._threads = context, threads
        self._aliases: dict[str, str | Rejected | None] = {}
        self._asked: dict[str, Future[str | Rejected | None]] = {}
        """The look-ups whose answers have not been taken yet."""
        self._forget_at = 0.0

    def has_work(self) -> bool:
        with self._context.db.reading() as connection:
            return bool(series_behind(self._context, connection) or _unrouted(connection, 1))

    def route_some(self, progressed: Callable[[], None] = lambda: None) -> bool:
        """Routes some queued invoices in the order of their numbering, and returns whether there were any.

        A request that was issued before a restore is adopted instead, so nothing is routed until all have caught up.
        """
        context = self._context
        with in_turn(), context.db.reading() as connection:
            ownership.require_ours(context, connection)
            today = context.day_of(now(connection))
            behind, batch = series_behind(context, connection), _unrouted(connection, _BATCH_INVOICES)
        if behind:
            catch_up_all(context, progressed)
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
            self._drop_look_ups()
        buyers = dict.fromkeys(invoice.buyer_tax_id for invoice in batch)
        outage = self._look_up([each for each in buyers if each not in self._aliases])
        routes = []
        for invoice in takewhile(lambda invoice: invoice.buyer_tax_id in self._aliases, batch):
            request, registered = from_stored(invoice.request), self._aliases[invoice.buyer_tax_id]
            with in_turn():
                route = route_for(context, request, registered, today, invoice.profile if invoice.checked else None)
            routes.append((invoice, route))
            progressed()
            give_way()
        with in_turn(), context.db.writing(wake=True) as connection:
            hold_off_catching_up(connection)
            if series_behind(context, connection):
                return True
            ownership.claim(context, connection)
            for invoice, route in routes:
                if isinstance(route, str):
                    outcomes.settle(context, connection, invoice, InvoiceState.REJECTED, route)
            routed = [
                {"invoice": invoice.id, "ours": invoice.attempt} | route._asdict()
                for invoice, route in routes
                if isinstance(route, Route)
            ]
            if routed:
                connection.execute(outcomes.STILL_OURS, routed)
        self._aliases = {tax_id: alias for tax_id, alias in self._aliases.items() if not isinstance(alias, Rejected)}
        if outage:
            raise outage
        return True

    def _look_up(self, tax_ids: list[str]) -> IntegratorDown | None:
        """Asks about all of these buyers, and waits for the first few. The rest come in while those are routed."""
        for tax_id in tax_ids:
            if tax_id not in self._asked:
                self._asked[tax_id] = self._threads.submit(alias_of, self._context, tax_id)
        for tax_id in tax_ids[: 2 * self._context.settings.workers]:
            try:
                self._aliases[tax_id] = self._asked.pop(tax_id).result()
            except IntegratorDown as outage:
                self._drop_look_ups()
                return IntegratorDown(f"{outage} (looking up the buyer {tax_id})")
        return None

    def _drop_look_ups(self) -> None:
        while self._asked:
            self._asked.popitem()[1].cancel()


def _unrouted(connection: Connection, limit: int) -> Sequence[Invoice]:
    bulk.plan_by_index_order(connection)
    query = select(invoices).where(text(QUEUED), invoices.c.series.is_(None)).order_by(invoices.c.series, invoices.c.id)
    dated = connection.execute(dated_queue(None, invoices).limit(limit)).all()
    return list(map(stored_invoice, dated or connection.execute(query.limit(limit))))
