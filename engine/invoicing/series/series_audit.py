"""The audit of whether each series is whole, worked out from the invoices themselves, number by number."""

from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import chain

from sqlalchemy import Connection, func, select

from engine.invoicing.context import InvoicingContext
from engine.invoicing.numbers import Number
from engine.invoicing.series.handovers import HandoverKind, NumberHandover, all_ranges
from engine.invoicing.tables import InvoiceState, invoice_counters, invoice_handovers, invoices
from engine.scheduler import presence
from engine.store.bulk import stream
from engine.store.clock import now
from engine.store.database import Database
from engine.store.paging import starts_with

_LISTED = 100
# A number that a live engine took this recently is on its way, not unanswered.
IN_FLIGHT_FOR = timedelta(minutes=2)


@dataclass(slots=True)
class SeriesAudit:
    series: str
    year: int
    first: str | None = None
    last: str | None = None
    count: int = 0
    accepted: int = 0
    in_flight: int = 0
    gaps: list[str] = field(default_factory=list)
    duplicates: list[str] = field(default_factory=list)
    out_of_order: list[str] = field(default_factory=list)
    unanswered: list[str] = field(default_factory=list)
    rejected: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    void: list[dict[str, str]] = field(default_factory=list)
    other_system: list[dict[str, str]] = field(default_factory=list)
    annulled: list[dict[str, str]] = field(default_factory=list)
    buyer_rejected: list[dict[str, str]] = field(default_factory=list)
    awaiting_request: list[dict[str, str]] = field(default_factory=list)

    def faults(self) -> dict[str, list[str]]:
        """Returns the numbers, by fault, that no ordinary working of the engine leaves behind."""
        return {"gaps": self.gaps, "duplicates": self.duplicates, "out of order": self.out_of_order}

    def ended(self) -> dict[str, list[dict[str, str]]]:
        """Returns the numbers, by state, whose invoices do not stand, each with its reason."""
        return {"void": self.void, "annulled": self.annulled, "buyer_rejected": self.buyer_rejected}

    def open_items(self) -> dict[str, list[str]]:
        return {"unanswered": self.unanswered, "rejected": self.rejected, "in conflict": self.conflicts}

    @property
    def is_whole(self) -> bool:
        return not any((self.faults() | self.open_items()).values())


def audit_series(context: InvoicingContext) -> list[SeriesAudit]:
    with context.db.reading() as connection:
        return audit_all(context.db, connection)


def numbers_missing(context: InvoicingContext) -> Counter[str]:
    """Returns how many numbers each series is missing. It only counts, so it is quick enough to keep on a screen."""
    missing = Counter[str]()
    with context.db.reading() as connection:
        for series, year, last in connection.execute(select(*invoice_counters.c["series", "year", "last"])).all():
            ours = select(func.count(invoices.c.number)).where(starts_with(invoices.c.number, f"{series}{year}"))
            missing[series] += last - (connection.scalar(ours) or 0)
        for each in connection.execute(
            select(invoice_handovers).where(invoice_handovers.c.kind != HandoverKind.MISSING)
        ):
            missing[each.series] -= each.last - each.first + 1
    return missing


def audit_all(db: Database, connection: Connection) -> list[SeriesAudit]:
    instant, audits, reached = now(connection), dict[tuple[str, int], SeriesAudit](), dict[tuple[str, int], int]()
    handovers: defaultdict[tuple[str, int], list[NumberHandover]] = defaultdict(list)
    for each in all_ranges(connection):
        if each.kind != HandoverKind.MISSING:
            handovers[each.series, each.year].append(each)
    dead = presence.dead_among(
        db, connection, select(invoices.c.claimed_by).where(invoices.c.state == InvoiceState.RESERVED.value)
    )

    def account_for(series: str, year: int, through: int) -> SeriesAudit:
        """Lists as gaps the numbers after the last one seen, up to `through`, that were not handed over."""
        audit, start = audits.setdefault((series, year), SeriesAudit(series, year)), reached.get((series, year), 0) + 1
        theirs = ((each.first, each.last) for each in handovers[series, year])
        for first, last in [*theirs, (through + 1, through)] if start <= through else ():
            if start < min(first, through + 1):
                _list(audit.gaps, _range(series, year, start, min(first - 1, through)))
            start = max(start, last + 1)
        return audit

    previous: tuple[Number, date] | None = None
    wanted = invoices.c["number", "state", "issue_date", "issued_at", "error", "claimed_by"]
    for row in stream(connection, select(*wanted).where(invoices.c.number.is_not(None)).order_by(invoices.c.number)):
        number = Number.parse(row.number)
        audit = account_for(number.series, number.year, number.sequence - 1)
        reached[number.series, number.year] = number.sequence
        audit.first, audit.last, audit.count = audit.first or row.number, row.number, audit.count + 1
        ranges = handovers[number.series, number.year]
        place = bisect_right(ranges, number.sequence, key=lambda each: each.first)
        if (place and ranges[place - 1].last >= number.sequence) or (previous and previous[0] == number):
            _list(audit.duplicates, row.number)
        if row.issue_date and (  # an invoice that was adopted from an adapter with no archive has no known date
            row.issue_date.year != number.year
            or (previous and previous[0].series == number.series and row.issue_date < previous[1])
        ):
            _list(audit.out_of_order, row.number)
        _count_state(
            audit, row.number, row.state, row.error, _is_on_its_way(row.issued_at, instant, row.claimed_by, dead)
        )
        previous = (number, row.issue_date) if row.issue_date else previous
    for counter in connection.execute(select(invoice_counters)):
        audit = account_for(counter.series, counter.year, counter.last)
        if reached.pop((counter.series, counter.year), 0) > counter.last:
            _list(audit.duplicates, f"{Number(counter.series, counter.year, counter.last + 1)} (the counter is behind)")
    for each in chain.from_iterable(handovers.values()):
        audit = audits.setdefault((each.series, each.year), SeriesAudit(each.series, each.year))
        if each.kind == HandoverKind.VOID:
            audit.void.append({"number": each.numbers, "reason": each.reason})
        else:
            elsewhere = audit.awaiting_request if each.kind == HandoverKind.RECOVERED else audit.other_system
            elsewhere.append({"numbers": each.numbers, "reason": each.reason})
    return [audits[key] for key in sorted(audits)]


def _is_on_its_way(issued_at: datetime, instant: datetime, claimed_by: str | None, dead: list[str]) -> bool:
    return claimed_by is not None and claimed_by not in dead and instant - issued_at < IN_FLIGHT_FOR


def _count_state(audit: SeriesAudit, number: str, state: str, reason: str | None, on_its_way: bool) -> None:
    if state == InvoiceState.ACCEPTED:
        audit.accepted += 1
    elif (ended := audit.ended().get(state)) is not None:
        ended.append({"number": number, "reason": reason or ""})
    elif state == InvoiceState.RESERVED and on_its_way and not reason:
        audit.in_flight += 1
    else:
        lists = {
            InvoiceState.RESERVED: audit.unanswered,
            InvoiceState.REJECTED: audit.rejected,
            InvoiceState.CONFLICT: audit.conflicts,
        }
        _list(lists.get(InvoiceState(state), audit.gaps), number)


def _list(found: list[str], item: str) -> None:
    if len(found) < _LISTED:
        found.append(item)


def _range(series: str, year: int, first: int, last: int) -> str:
    return " to ".join(str(Number(series, year, sequence)) for sequence in sorted({first, last}))
