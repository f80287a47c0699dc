"""What new rules would do to the coming days, from a dry run under them and one under the rules in force."""

from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from sqlalchemy import func, select

from engine.anniversary.book import Book, read_state
from engine.anniversary.ledger.postings import AccountTotal
from engine.anniversary.rules.adoption import read_document, redated_policies
from engine.anniversary.rules.in_force import rebuild
from engine.anniversary.runs.previews.preview import preview
from engine.anniversary.runs.request import RunRequest
from engine.anniversary.runs.tally import RunSummary
from engine.anniversary.tables import policies
from engine.errors import Refusal
from engine.progress import RunControl
from engine.store.clock import now

DAYS = 30
_COUNTS = ("done", "failed", "waiting", "held", "notices", "lapsed", "paid_up", "matured", "expired")


@dataclass(frozen=True, slots=True, kw_only=True)
class Forecast:
    first: date
    last: date
    before: RunSummary | None
    """None if the rules in force can no longer be run here."""
    after: RunSummary
    not_compared: list[str]
    """Files that have changed. Both sides ran them as they now are, so their part of the change does not show."""

    def lines(self) -> list[str]:
        said = [f"From {self.first} to {self.last}:"]
        if self.before is None:
            said.append("  The rules in force can no longer be run here, so this is the new ones alone.")
        before = self.before or self.after
        for name in _COUNTS:
            if (old := getattr(before, name)) != (new := getattr(self.after, name)):
                said.append(f"  {name.replace('_', '-')}: {old:,} -> {new:,}")
            elif new and name in ("done", "failed"):
                said.append(f"  {name}: {new:,}")
        olds, news = _net(before.accounts), _net(self.after.accounts)
        for account, code in sorted(olds.keys() | news.keys()):
            old, new = olds.get((account, code), 0), news.get((account, code), 0)
            change = f"{old:,} -> {new:,} ({new - old:+,})" if old != new else f"{new:,}"
            said.append(f"  {account} {code}, net debit: {change}")
        said += (
            f"  {each.policies:,} would fail: {each.error}" for each in self.after.causes if each.state == "failed"
        )
        if not said[1:]:
            said.append("  Nothing falls due.")
        if self.not_compared:
            said.append(
                f"  Both sides use the new {', '.join(self.not_compared)}, so that change is not in the difference."
            )
        return said

    def differences(self) -> list[str]:
        """Just what the new rules change. With no old ones to compare, it is all that they would post."""
        olds, news = _net(self.before.accounts) if self.before else {}, _net(self.after.accounts)
        changes: dict[str, Decimal | int] = {
            f"{account} {code}, net debit": news.get((account, code), 0) - olds.get((account, code), 0)
            for account, code in sorted(olds.keys() | news.keys())
        }
        changes |= {name: getattr(self.after, name) - getattr(self.before, name, 0) for name in _COUNTS}
        return [f"{name.replace('paid_up', 'paid-up')} {change:+,}" for name, change in changes.items() if change]


def forecast(book: Book, control: RunControl | None = None) -> Forecast | None:
    """Returns None if there are no other rules in force, or nothing to run."""
    with book.db.reading(dated=True) as connection:
        in_force, today = read_state(connection).rules, book.latest_today(now(connection))
        document = read_document(connection, in_force)
        oldest = connection.scalar(select(func.min(policies.c.next_date)))
        if in_force in (None, book.rules.fingerprint) or oldest is None:
            return None
        in_arrears = connection.scalar(select(func.min(policies.c.arrears_date)))
        redated = (row.arrears_date or today for row in redated_policies(book, connection, through=today))
        oldest = min(oldest, in_arrears or today, min(redated, default=today))
    days = timedelta(days=DAYS)
    request, old = (
        RunRequest(max(min(oldest, today), today - days), today + days),
        rebuild(book, str(in_force), document or {}),
    )
    after = preview(book, request, control)
    try:
        before = preview(old.book, request, control) if old else None
    except Refusal:
        before = None
    changed = [name for name in old.changed if not name.startswith("letters.")] if old and before else []
    return Forecast(first=request.first, last=request.last, before=before, after=after, not_compared=changed)


def _net(accounts: list[AccountTotal]) -> dict[tuple[str, str], Decimal]:
    return {(each.account, each.currency): each.debit - each.credit for each in accounts}
