"""The book as an audience for campaigns: its policies, by product, status, jurisdiction or arrears."""

import re
from collections.abc import Callable, Collection, Iterator
from datetime import datetime

from sqlalchemy import Connection, select

from engine.anniversary.book import Book, read_policies
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.policies.arrears_list import Stage, behind
from engine.anniversary.policy import LIVE, PolicyRow, PolicyStatus
from engine.anniversary.tables import policies
from engine.audience import HeldPolicy
from engine.errors import Refusal
from engine.money import currency
from engine.store import bulk
from engine.text import folded, quoted

_EXAMPLE = "Write it like product=term,jurisdiction=TR or arrears=yes, or write all."
_NEXT_KEY = re.compile(r"[\s,;]+(?=\w+\s*=|arrears\b)")


class Holders:
    def __init__(self, book: Callable[[], Book]) -> None:
        """The book is opened only once it is asked for, since its rules may take a while to read."""
        self._book = book

    def holdings(self, connection: Connection, wanted: str, now: datetime) -> Iterator[HeldPolicy]:
        book, evidence = self._book(), Evidence(connection)
        chosen = {"status": {status.value for status in LIVE}} | _parse(book, wanted)
        stages = chosen.pop("arrears", None)
        query = select(policies).where(*(policies.c[column].in_(sorted(values)) for column, values in chosen.items()))
        if stages and "no" not in stages:
            query = query.where(policies.c.paid_to < book.latest_today(now))
        for row in map(PolicyRow._make, bulk.stream(connection, query)):
            found = behind(book, row, evidence, now) if row.status in LIVE else None
            # A premium that fell due after the feed's last day may well have been paid.
            stage = found.stage.value if found and evidence.payments_through(row) >= found.paid_to else ""
            if stages is None or stages & ({stage, "yes"} if stage else set() if found else {"no"}):
                yield _holding(row, stage)

    def contacts(self, connection: Connection, ids: Collection[str]) -> Iterator[HeldPolicy]:
        return (_holding(row, "") for row in read_policies(connection, ids).values())

    def specimen(self) -> HeldPolicy:
        facts: dict[str, object] = dict.fromkeys(("issue_date", "paid_to", "next_date"), "2030-01-01")
        facts |= {"policy_id": "P-1", "holder_name": "A. Holder", "product": "product", "jurisdiction": "TR"}
        facts |= {"status": "in_force", "arrears": "", "currency": "TRY", "sum_assured": "1000.00", "premium": "10.00"}
        return HeldPolicy(
            policy_id="P-1", email="holder@example.com", holder_name="A. Holder", language="tr", facts=facts
        )


def _holding(row: PolicyRow, stage: str) -> HeldPolicy:
    money = currency(row.currency)
    facts = {
        "policy_id": row.policy_id,
        "holder_name": row.holder_name,
        "product": row.product,
        "jurisdiction": row.jurisdiction,
        "status": row.status,
        "arrears": stage,
        "currency": row.currency,
        "sum_assured": money.from_minor(row.sum_assured if row.paid_up_sum is None else row.paid_up_sum),
        "premium": money.from_minor_or_none(row.premium),
        "issue_date": row.issue_date,
        "paid_to": row.paid_to,
        "next_date": row.next_date,
    }
    return HeldPolicy(
        policy_id=row.policy_id, email=row.email, holder_name=row.holder_name, language=row.language, facts=facts
    )


def _parse(book: Book, wanted: str) -> dict[str, set[str]]:
    """Reads a filter into the values that it allows for each key."""
    known = {
        "product": list(book.config.products),
        "status": [status.value for status in PolicyStatus],
        "jurisdiction": list(book.config.jurisdictions),
        "arrears": ["yes", "no", *(stage.value for stage in Stage)],
    }
    chosen: dict[str, set[str]] = {}
    for term in [] if wanted.strip().lower() == "all" else _NEXT_KEY.split(wanted.strip()):
        key, _, values = (part.strip() for part in ("arrears=yes" if term == "arrears" else term).partition("="))
        if key not in known:
            raise Refusal("bad_filter", f"{quoted(term)} is none of {', '.join(known)}. {_EXAMPLE}")
        for value in (each.strip() for each in re.split(r"[,|]", values)):
            alike = [each for each in known[key] if folded(each) == folded(value)]
            if value not in alike and len(alike) != 1:
                raise Refusal("bad_filter", f"There is no {key} {quoted(value)}. Choose from {', '.join(known[key])}.")
            chosen.setdefault(key, set()).add(value if value in alike else alike[0])
    return chosen
