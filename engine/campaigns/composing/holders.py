"""Recipients from the book: one for each address, with all of its policies that the filter selects."""

from contextlib import closing, suppress
from itertools import groupby

from engine import jsontext
from engine.audience import HeldPolicy
from engine.campaigns.composing import addresses
from engine.campaigns.composing.lists import SAMPLE_LINK, ListReport, Recipient
from engine.campaigns.composing.template import TemplateRenderer
from engine.campaigns.context import MailContext
from engine.errors import Refusal
from engine.store.clock import now
from engine.tabular.spool import Spool
from engine.text import printable


def stage_holders(
    context: MailContext, wanted: str, zone: str, writer: TemplateRenderer | None, spool: Spool[Recipient]
) -> ListReport:
    """Reads the holders that the filter `wanted` selects into `spool`. With a `writer`, it checks every message.

    An address that is none stays on the list, so that its delivery fails in plain sight.
    """
    listing = ListReport()
    listing.by_zone[zone] = 0
    with closing(Spool[tuple[str, HeldPolicy]]()) as holdings:
        with context.db.reading() as connection:
            for holding in context.audience.holdings(connection, wanted, now(connection)):
                if email := _email_of(holding):
                    holdings.add(f"{email.lower()}\x01{holding.policy_id}", 1, (email, holding))
                else:
                    listing.without_address += 1
        for address, theirs in groupby(holdings, lambda each: each[0].lower()):
            emails, held = zip(*theirs, strict=True)
            fields = jsontext.dumps(_fields(emails[0], list(held)))
            spool.add(address, 1, Recipient(zone=zone, address=address, email=emails[0], fields=fields))
            listing.by_zone[zone] += 1
            if writer:
                _check(writer, emails[0], fields, listing)
    if writer and listing.sample is None:
        _check(writer, "a made-up holder", jsontext.dumps(specimen_fields(context)), listing)
    return listing


def specimen_fields(context: MailContext) -> dict[str, object]:
    specimen = context.audience.specimen()
    return _fields(str(specimen.email), [specimen])


def _email_of(holding: HeldPolicy) -> str:
    with suppress(ValueError):
        return addresses.checked(holding.email or "")
    return printable(holding.email or "").strip()[:254]


def _fields(email: str, held: list[HeldPolicy]) -> dict[str, object]:
    name, policies = held[0].holder_name or "", [each.facts for each in held]
    return {"email": email, "name": name, "holder_name": name, "language": held[0].language or "", "policies": policies}


def _check(writer: TemplateRenderer, email: str, fields: str, listing: ListReport) -> None:
    values = jsontext.loads(fields)
    try:
        content = writer.write(values, SAMPLE_LINK, just_check=listing.sample is not None)
    except ValueError as error:
        known = f"It has {', '.join(values)}, and each policy has {', '.join(values['policies'][0])}"
        raise Refusal("bad_template", f"For {email}, {error}. {known}.") from None
    if listing.sample is None:
        listing.sample_to, listing.sample = email, content
