"""The rows of a premium feed that cannot be loaded. None of them may count as evidence that a policy has not paid."""

from collections.abc import Collection, Iterable, Sequence
from datetime import date
from operator import attrgetter
from typing import NamedTuple

from sqlalchemy import Connection

from engine.anniversary.book import read_policies
from engine.anniversary.loading.feeds import Evidence
from engine.anniversary.policies import contradictions
from engine.anniversary.policies.columns import lookalikes
from engine.anniversary.policies.contradictions import Contradiction, ContradictionKind
from engine.anniversary.policy import LIVE, PolicyRow
from engine.anniversary.tables import policies
from engine.calendars.business_days import DAY
from engine.store import bulk
from engine.tabular.faults import FileFaults
from engine.text import printable


class Unusable(NamedTuple):
    """A row that is not loaded."""

    policy_id: str
    problem: str
    may_pay_to: date
    """The furthest that it may have meant. For a date that is unreadable or impossible, that is any."""


class UnusablePayments:
    """For one feed, which is through that day and is loading as that version of the book."""

    def __init__(
        self, connection: Connection, evidence: Evidence, faults: FileFaults, file: str, through: date, version: int
    ) -> None:
        self._connection, self._evidence, self._faults = connection, evidence, faults
        self._file, self._through, self._version = file, through, version
        self._doubted: set[str] = set()

    def pass_over(self, unusable: Sequence[Unusable], *, holds: bool) -> None:
        """Keeps the feed from vouching for these rows' policies, or for any that an unknown id among them may mean.

        The next feed may well not repeat a payment. So a row that may have been one is a contradiction.
        """
        by_id = {each.policy_id: each for each in unusable}
        rows = read_policies(self._connection, by_id)
        unknown = {key: each for each in unusable if each.policy_id not in rows for key in lookalikes(each.policy_id)}
        meant = read_policies(self._connection, unknown)
        for key in meant:
            self._faults.add(
                0, "an unknown id may mean it, so this feed is no evidence for a lapse", cells={"policy_id": key}
            )
            by_id[key] = unknown[key]._replace(problem=f"the unknown id {unknown[key].policy_id} may mean it")
        rows |= meant
        in_doubt = {
            key: row
            for key, row in rows.items()
            if row.status in LIVE and by_id[key].may_pay_to > (row.paid_to or date.max)
        }
        self._withhold_evidence(row for key, row in rows.items() if key not in in_doubt)
        self._withhold_evidence(in_doubt.values(), at_most=self._through - DAY)
        standing, doubts = self._doubts_about(in_doubt), []
        for key in in_doubt:
            kind, said = ContradictionKind.BAD_PAYMENT.value, printable(by_id[key].problem)
            new = Contradiction(key, kind, said, self._file, self._through, holds)
            earlier = standing.get(key, new)
            doubts.append(max(new, earlier, key=attrgetter("as_of"))._replace(holds=holds or earlier.holds))
        contradictions.add(self._connection, doubts)
        self._doubted.update(in_doubt)

    def withhold_where_in_doubt(self) -> None:
        """Keeps the feed from vouching for the policies whose rows in earlier feeds have yet to be mended."""
        for ids in bulk.batches(contradictions.policies_with(self._connection, ContradictionKind.BAD_PAYMENT)):
            self._withhold_evidence(read_policies(self._connection, ids).values())

    def _withhold_evidence(self, rows: Iterable[PolicyRow], at_most: date = date.max) -> None:
        known = [(row.policy_id, min(self._evidence.payments_through(row), at_most), self._version) for row in rows]
        bulk.update(self._connection, policies, ("policy_id", "paid_known_through", "paid_known_at_version"), known)

    def mend(self, ids: Collection[str]) -> None:
        """A usable row answers those of feeds that are no newer, but not another row of its own feed."""
        doubts = self._doubts_about(set(ids) - self._doubted).values()
        contradictions.resolve(self._connection, [each for each in doubts if each.as_of <= self._through])

    def _doubts_about(self, ids: Collection[str]) -> dict[str, Contradiction]:
        theirs = (each for found in contradictions.read(self._connection, ids).values() for each in found)
        return {each.policy_id: each for each in theirs if each.kind == ContradictionKind.BAD_PAYMENT}
