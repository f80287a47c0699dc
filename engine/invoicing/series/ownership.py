"""A series belongs to one seller and to one integrator, and so do all the series of a database.

The seller is recorded with the first request, and the integrator with the series' first number.
"""

from typing import NamedTuple
from urllib.parse import urlsplit

from sqlalchemy import ColumnElement, Connection, func, select

from engine.config.invoicing import is_loopback
from engine.errors import Refusal
from engine.invoicing.commands.series import MoveSeries
from engine.invoicing.context import InvoicingContext
from engine.invoicing.tables import invoice_counters, invoice_series, invoices
from engine.store import bulk

_LIVE_HOST, _TEST_HOST = "api.nilvera.com", "apitest.nilvera.com"


class Owner(NamedTuple):
    """The columns of `invoice_series` that say whose it is."""

    series: str
    seller: str | None
    integrator: str | None
    is_live: bool

    def differs_from(self, context: InvoicingContext) -> str | None:
        settings = context.settings
        if self.seller not in (None, settings.seller.tax_id):
            return f"Series {self.series} is the seller {self.seller}'s, and this config names {settings.seller.tax_id}"
        if self.integrator not in (None, settings.address):
            return f"Series {self.series} is issued through {self.integrator}, and this config names {settings.address}"
        return None


def owners(connection: Connection, *, lock: bool = False) -> list[Owner]:
    query = select(*invoice_series.c[Owner._fields]).order_by(invoice_series.c.series)
    return list(map(Owner._make, connection.execute(query.with_for_update() if lock else query)))


def of_another(context: InvoicingContext, connection: Connection) -> list[Owner]:
    """The series that keep this config from invoicing, whether it names them or not: all share one set of requests."""
    return [each for each in owners(connection) if each.differs_from(context)]


def require_ours(context: InvoicingContext, connection: Connection) -> None:
    """Refuses a config whose seller or integrator is not that of the database's series."""
    for each in of_another(context, connection):
        way_out = f"Put the config right, or use `{MoveSeries()}`; after a trial, `{MoveSeries(afresh=True)}`."
        raise Refusal("series_of_another", f"{each.differs_from(context)}. {way_out}", series=each.series)


def of_our_series(context: InvoicingContext) -> ColumnElement[bool]:
    """The condition that an invoice's series is this config's to ask the integrator about."""
    ours = (
        func.coalesce(invoice_series.c[column], value) == value
        for column, value in (("seller", context.settings.seller.tax_id), ("integrator", context.settings.address))
    )
    return invoices.c.series.in_(select(invoice_series.c.series).where(*ours))


def claim(context: InvoicingContext, connection: Connection) -> None:
    """Records the seller of the config's series, or refuses if they are another's."""
    require_ours(context, connection)
    claimed = {each.series for each in owners(connection) if each.seller}
    for name in sorted(context.settings.series.keys() - claimed):
        bulk.insert_if_new(connection, invoice_series, series=name, rejections_in_a_row=0)
        unclaimed = invoice_series.c.series == name, invoice_series.c.seller.is_(None)
        connection.execute(invoice_series.update().where(*unclaimed).values(seller=context.settings.seller.tax_id))


def claim_used(context: InvoicingContext, connection: Connection) -> None:
    """Gives this config the series that Vade 0.1.0 has used, which recorded no owner."""
    used = invoice_series.c.series.in_(select(invoice_counters.c.series)), invoice_series.c.seller.is_(None)
    connection.execute(invoice_series.update().where(*used).values(owned_by(context)))


def owned_by(context: InvoicingContext) -> dict[str, object]:
    """The columns of a series that takes numbers under this config. Once it is live, it can never start afresh."""
    url = context.settings.url
    return {
        "seller": context.settings.seller.tax_id,
        "integrator": context.settings.address,
        "is_live": urlsplit(url).hostname == _LIVE_HOST
        or (context.config.business.production and not is_for_trials(url)),
    }


def is_for_trials(url: str) -> bool:
    """Whether an integrator's address is like a sandbox's, or is Nilvera's test service."""
    host = urlsplit(url).hostname or ""
    return is_loopback(host) or host == _TEST_HOST
