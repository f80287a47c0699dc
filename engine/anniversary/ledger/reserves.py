"""A month's reserves, rolled forward from its first day to its last."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from sqlalchemy import Connection, case, func, select

from engine.anniversary.tables import journal, policies
from engine.money import currency
from engine.store import bulk
from engine.store.bulk import Query


@dataclass(frozen=True, slots=True)
class ReserveMovement:
    """One product's reserves in one currency. The first three amounts add up to the last."""

    product: str
    currency: str
    opening: Decimal
    taken_over: Decimal
    movement: Decimal
    closing: Decimal


def roll_forward(connection: Connection, first: date, last: date) -> list[ReserveMovement]:
    """Works back from what the policies hold now, so that it reads the journal only from that month on."""
    bulk.plan_for_whole_tables(connection)
    groups, entered = policies.c["product", "currency"], policies.c.entered_on <= last
    new = case((policies.c.entered_on >= first, policies.c.opening_reserve))
    held: Query = select(*groups, func.sum(policies.c.reserve), func.sum(new)).where(entered).group_by(*groups)
    amount = journal.c.to_reserve
    posted: Query = (
        select(*groups, func.sum(amount), func.sum(case((journal.c.posting_date <= last, amount))))
        .join_from(journal, policies, policies.c.policy_id == journal.c.policy_id)
        .where(journal.c.posting_date >= first, entered)
        .group_by(*groups)
    )
    moved = defaultdict[tuple[str, str], tuple[int, int]](lambda: (0, 0))
    for product, code, since_first, in_month in connection.execute(posted):
        moved[product, code] = int(since_first or 0), int(in_month or 0)
    found = []
    for product, code, now, taken_over in sorted(connection.execute(held)):
        since_first, in_month = moved[product, code]
        at_start, amount_of = int(now or 0) - since_first, currency(code).from_minor
        found.append(
            ReserveMovement(
                product=product,
                currency=code,
                opening=amount_of(at_start - int(taken_over or 0)),
                taken_over=amount_of(int(taken_over or 0)),
                movement=amount_of(in_month),
                closing=amount_of(at_start + in_month),
            )
        )
    return found
