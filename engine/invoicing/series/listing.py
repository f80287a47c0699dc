"""The integrator's own list of documents."""

from collections.abc import Callable, Iterator
from datetime import date
from itertools import islice

from engine.invoicing.context import InvoicingContext, NotOffered
from engine.invoicing.integrator import Archive, Issued, Kind

_LISTED_AT_ONCE = 20


def listed_documents(
    context: InvoicingContext, kind: Kind, first: date, last: date, progressed: Callable[[], None]
) -> Iterator[Issued]:
    """Reads every page, each within a call's deadline. Raises NotOffered if the adapter or account cannot list."""
    if not isinstance(archive := context.connect(), Archive):
        raise NotOffered("The integrator's adapter cannot list invoices.")
    documents = context.ask(lambda _: iter(archive.issued(kind, first, last)))
    while batch := context.ask(lambda _: list(islice(documents, _LISTED_AT_ONCE))):
        progressed()
        yield from batch
