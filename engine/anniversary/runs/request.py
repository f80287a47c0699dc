"""What to run."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta

from sqlalchemy import Connection

from engine.anniversary.book import Book, read_policies, unknown_policy
from engine.anniversary.loading.feeds import Evidence
from engine.errors import Refusal
from engine.progress import Progress, Watcher

MAX_DAYS = 3660


@dataclass(frozen=True, slots=True)
class Scope:
    """The policies and jurisdictions that a run is limited to. Either may be empty, for all."""

    policy_ids: tuple[str, ...] = ()
    jurisdictions: tuple[str, ...] = ()
    arrears_through: date | None = None
    """For a dry run of the future, today: it assumes that later premiums get paid."""


@dataclass(frozen=True, slots=True)
class RunRequest:
    first: date
    last: date
    policy_ids: tuple[str, ...] = ()
    allow_lapses: bool = False
    without_inputs: bool = False
    status_is_settled: bool = False
    """For a dry run, as in a ChunkTask."""

    def __post_init__(self) -> None:
        if self.last < self.first:
            raise Refusal("conflicting_options", advice=f"$to {self.last} is before $date {self.first}. Swap them.")
        if (self.last - self.first).days >= MAX_DAYS:
            raise Refusal(
                "limit_passed",
                f"{self.first} to {self.last} is more than the limit of {MAX_DAYS:,} days. Split it.",
                limit=MAX_DAYS,
            )

    def watched_by(self, watcher: Watcher) -> Watcher:
        """A watcher of one date after another, which tells `watcher` how far the whole range has come."""
        done: dict[date, int] = {}

        def watch(progress: Progress) -> None:
            day = progress.day or self.first
            done[day] = progress.done
            part, parts = (day - self.first).days + 1, (self.last - self.first).days + 1
            watcher(replace(progress, part=part, parts=parts, earlier=sum(done.values()) - progress.done))

        return watch

    def days(self) -> Iterator[date]:
        return (self.first + timedelta(days=offset) for offset in range((self.last - self.first).days + 1))


def todays_in_scope(book: Book, connection: Connection, request: RunRequest, now: datetime) -> dict[str, date]:
    """The date in each jurisdiction that the request touches."""
    if not book.config.products:
        raise Refusal(
            "bad_config",
            f"{book.config.path.name} has no products, so there are no anniversaries. Add one under [products].",
        )
    rows = read_policies(connection, request.policy_ids)
    for policy_id in request.policy_ids:
        if policy_id not in rows:
            raise unknown_policy(policy_id)
    names = {row.jurisdiction for row in rows.values()} or book.config.jurisdictions.keys()
    if not names:
        raise Refusal("bad_config", f"{book.config.path.name} has no jurisdictions. Add one under [jurisdictions].")
    return {name: book.today(now, name) for name in sorted(names)}


def not_begun_notes(request: RunRequest, todays: dict[str, date]) -> list[str]:
    return [
        f"It is still {today} in {name}, so later dates are left out there."
        for name, today in todays.items()
        if today < request.last
    ]


def awaited_inputs(book: Book, connection: Connection, request: RunRequest, todays: dict[str, date]) -> list[str]:
    """Says which inputs of `wait_for` the request's last date still lacks, in each jurisdiction."""
    evidence, lasts = Evidence(connection), {name: min(today, request.last) for name, today in todays.items()}
    return [
        f"{' and '.join(inputs)} through {last - timedelta(days=1)} in {name}"
        for name, last in lasts.items()
        if last >= request.first and (inputs := evidence.awaited(book, name, last))
    ]
