"""The whole check of a request: what Vade knows to be invalid, and the official rules if the config names them."""

from datetime import date, datetime

from engine.config.invoicing import Kind
from engine.invoicing.context import InvoicingContext
from engine.invoicing.documents import ubl
from engine.invoicing.documents.faults import Checker, Invalid
from engine.invoicing.documents.request import Request
from engine.invoicing.documents.sale import Sale
from engine.invoicing.numbers import Number, uuid_for

_COMPLAINTS_SHOWN = 3


def checked_sale(context: InvoicingContext, request: Request, today: date) -> Sale:
    """Returns what a request sells, or raises Invalid. It leaves out the official rules."""
    return Checker(context.settings, today, context.config.business.production).sale(request)


def check_officially(context: InvoicingContext, request: Request, kind: Kind, profile: str, today: date) -> None:
    """Raises Invalid if a draft of the document fails the official rules. Only its number and UUID will differ."""
    if not context.official_rules:
        return
    day, seller = request.issue_date or today, context.settings.seller
    identity = ubl.DocumentIdentity(
        profile=profile,
        number=str(Number(next(iter(context.settings.series)), day.year, 1)),
        uuid=uuid_for(seller.tax_id, request.request_id, 0),
        issued_local=datetime.fromisoformat(f"{day}T00:00:00"),
    )
    draft = ubl.with_signature_slots(ubl.render(request, seller, identity))
    if complaints := list(dict.fromkeys(context.official_rules.complaints(draft, kind, today))):
        more = f"; and {len(complaints) - _COMPLAINTS_SHOWN} more" if complaints[_COMPLAINTS_SHOWN:] else ""
        said = "; ".join(map(context.safe, complaints[:_COMPLAINTS_SHOWN]))
        raise Invalid(f"it fails the official rules: {said}{more}")
