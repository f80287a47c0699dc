"""Telling quickly that a file's row says just what the book has, as nearly all of a daily file's do.

It may miss some. Those go through `reimport`, which comes to the same for any row that this passes.
"""

from collections.abc import Collection, Sequence
from datetime import date
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from engine import jsontext
from engine.anniversary.policies.columns import AMOUNTS, EXTRA, LAYOUT, OPENING, Values
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.tables import policies
from engine.store import bulk

_STORED_AS = {"opening_reserve": "reserve", "notice_served_on": "given_notice_on"}
_BLANK_SAYS_NOTHING = {*OPENING, "currency", "paid_to", "notice_served_on"}

Listed = tuple[str, int, int, str, str]
"""What an unchanged row still changes: the values of `LISTED`. There are millions, so it is quick to pickle."""
LISTED = ("policy_id", "version", "version", "last_file", "paid_known_through")
"""A policy is found by the first two, so that it is not written if it has changed meanwhile."""


class MatchedPolicy(NamedTuple):
    policy_id: str
    version: int
    product: str
    jurisdiction: str
    currency: str
    paid_to: date | None
    last_file: date
    paid_known_through: date
    endorsed_from: date | None
    extra: str | None


product_of = itemgetter(MatchedPolicy._fields.index("product"))
"""Takes a row that `UnchangedRows.read` gave."""


class UnchangedRows:
    def __init__(self, rules: RuleBook, columns: Sequence[str], as_of: date) -> None:
        self._plans, self._as_of = rules.plans, as_of
        self._own = [column for column in columns if column not in LAYOUT.columns]
        ours = [column for column in columns if column in LAYOUT.columns]
        stored = [_STORED_AS.get(column, column) for column in ours]
        selected = list(dict.fromkeys([*MatchedPolicy._fields, *stored]))
        self._query = select(*policies.c[tuple(selected)])
        self._compared = [
            (column, selected.index(name), column in AMOUNTS, column in _BLANK_SAYS_NOTHING)
            for column, name in zip(ours, stored, strict=True)
            if column != "policy_id"
        ]

    def read(self, connection: Connection, ids: Collection[str]) -> dict[str, Sequence[Any]]:
        """Reads what `matching` needs of up to a batch of policies."""
        rows = connection.execute(self._query.where(bulk.among(connection, policies.c.policy_id, ids))).all()
        return {row[0]: row for row in map(tuple, rows)}

    def matching(self, row: Sequence[Any], values: Values) -> MatchedPolicy | None:
        """The policy, if the file's values are plainly its own."""
        found = MatchedPolicy._make(row[: len(MatchedPolicy._fields)])
        plan = self._plans.get(found.product)
        if plan is None or plan.money.code != found.currency or (found.endorsed_from or date.min) > self._as_of:
            return None
        per_major = plan.money.per_major
        for column, place, is_amount, may_be_blank in self._compared:
            if (value := values.get(column)) is None:
                if not (may_be_blank or row[place] is None or column not in values):
                    return None
            elif (value * per_major if is_amount else value) != row[place]:
                return None
        if self._own:
            extra = jsontext.loads(found.extra) if found.extra else {}
            if any(values[EXTRA + name] != (extra.get(name) or None) for name in self._own):
                return None
        return found

    def listed(self, found: MatchedPolicy, values: Values) -> Listed | None:
        """What is to be written for a matching row, if anything is."""
        days = _days_after(found.last_file, found.paid_known_through, self._as_of, bool(values.get("paid_to")))
        return days and (found.policy_id, found.version, found.version + 1, *days)


@lru_cache(maxsize=1024)
def _days_after(last_file: date, paid_known_through: date, as_of: date, has_paid_to: bool) -> tuple[str, str] | None:
    """A policy's `last_file` and `paid_known_through` once a file has listed it, or None if they stay as they are."""
    listed_on, known = max(last_file, as_of), max(paid_known_through, as_of) if has_paid_to else paid_known_through
    return None if (listed_on, known) == (last_file, paid_known_through) else (str(listed_on), str(known))
