"""Recognising a sale that was voided and reissued after a backup.

A reissue's UUID follows from the number that was voided, which a restored database has forgotten. So every number that
it may have been is tried.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice
from typing import NamedTuple

from sqlalchemy import Connection, select

from engine import jsontext
from engine.audit import audit
from engine.invoicing.context import InvoicingContext
from engine.invoicing.numbers import Number, may_be_ours, reissue_id, uuid_for
from engine.invoicing.outcomes import STOP_AFTER_REJECTIONS
from engine.invoicing.series.handovers import HandoverKind
from engine.invoicing.tables import invoice_handovers

CAUGHT_UP = "invoice catch up"
"""The audit trail's action for the end of a catch-up. Its `first_free` has the number that each year went on from."""
CORRECTIONS_TRIED = 10
_NUMBERS_TRIED = 200
_CATCH_UPS_TRIED = 20


class Reissue(NamedTuple):
    """A sale's document at the integrator, which no request here holds."""

    number: Number
    uuid: str
    void_number: Number | None
    """The number that it took the place of, if that is a gap in its series."""


class Reissues:
    def __init__(self, context: InvoicingContext, connection: Connection) -> None:
        self._seller, in_flight = context.settings.seller.tax_id, context.settings.max_in_flight
        listed = select(*invoice_handovers.c["uuid", "series", "year", "first"]).where(
            invoice_handovers.c.uuid.is_not(None)
        )
        self._listed = {row.uuid: Number(row.series, row.year, row.first) for row in connection.execute(listed)}
        self._gaps, self._others = list[Number](), list[Number]()
        if any(map(may_be_ours, self._listed)):
            self._gaps = list(islice(_gaps(connection), _NUMBERS_TRIED))
            self._others = [
                *islice(self._conflicts(in_flight), _NUMBERS_TRIED),
                *_after_the_last(connection, in_flight),
            ]

    def of(self, request_id: str, own_number: Number | None = None) -> Reissue | None:
        for void_number in filter(None, (own_number, *self._gaps, *self._others)):
            for uuid in _uuids(self._seller, request_id, void_number):
                if number := self._listed.get(uuid):
                    return Reissue(number, uuid, void_number if void_number in self._gaps else None)
        return None

    def _conflicts(self, in_flight: int) -> Iterator[Number]:
        """The first few of each run of another system's numbers: a conflict stops its series, so it goes no further.

        Then the rest, since another system may derive its UUIDs as Vade does.
        """
        theirs = {number for uuid, number in self._listed.items() if not may_be_ours(uuid)}
        for number in sorted(theirs, reverse=True):
            if number._replace(sequence=number.sequence - in_flight) not in theirs:
                yield number
        yield from sorted(set(self._listed.values()) - theirs)


def uuids_before_catching_up(
    context: InvoicingContext, request_id: str, first_free: Iterable[Number], listed: Mapping[str, Number]
) -> Iterator[str]:
    """Those that a sale's reissue may have, given where each series stood at the backup and what is listed now."""
    ours = {number for uuid, number in listed.items() if may_be_ours(uuid)}
    for first in first_free:
        later = (first._replace(sequence=each) for each in count(first.sequence))
        for void_number in islice((each for each in later if each not in ours), _NUMBERS_TRIED):
            yield from _uuids(context.settings.seller.tax_id, request_id, void_number)


def _uuids(seller: str, request_id: str, void_number: Number) -> Iterator[str]:
    again = reissue_id(request_id, str(void_number))
    return (uuid_for(seller, again, corrections) for corrections in range(CORRECTIONS_TRIED))


def _gaps(connection: Connection) -> Iterator[Number]:
    lost = select(invoice_handovers).where(invoice_handovers.c.kind.in_([HandoverKind.MISSING, HandoverKind.VOID]))
    for row in connection.execute(
        lost.order_by(invoice_handovers.c.year.desc(), invoice_handovers.c.first.desc())
    ).all():
        yield from (Number(row.series, row.year, each) for each in range(row.first, row.last + 1))


def _after_the_last(connection: Connection, in_flight: int) -> set[Number]:
    """The numbers that a series may have taken, and had rejected, after its last at the integrator."""
    catch_ups = select(audit.c.detail).where(audit.c.action == CAUGHT_UP).order_by(audit.c.id.desc())
    details = map(jsontext.loads, connection.scalars(catch_ups.limit(_CATCH_UPS_TRIED)))
    firsts = (Number.parse(each) for detail in details for each in detail["first_free"])
    return {
        first._replace(sequence=first.sequence + more)
        for first in firsts
        for more in range(STOP_AFTER_REJECTIONS + in_flight)
    }
