"""How new values change a policy that is already in the book, whether a file or an operator brings them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from engine.anniversary.arrears import standing_notice
from engine.anniversary.book import Book, read_policies, read_state, write_policies
from engine.anniversary.event import EventKind, Obstacle
from engine.anniversary.history import unfinished
from engine.anniversary.history.records import IS_DONE
from engine.anniversary.policies import corrections, takeover, terms
from engine.anniversary.policies.columns import CALENDAR, CONTACT, CONTRACT, OPENING, BadValue, opening_columns
from engine.anniversary.policies.cover import with_earlier_premium_years
from engine.anniversary.policies.paid_to import Payment
from engine.anniversary.policies.search import index_names
from engine.anniversary.policies.terms import Endorsement
from engine.anniversary.policies.uncredited import judge_receipts_again
from engine.anniversary.policy import PolicyRow, PolicyStatus
from engine.anniversary.rules.rulebook import RuleBook
from engine.anniversary.tables import endorsements, events, policies
from engine.calendars.anniversaries import Override, with_override
from engine.calendars.business_days import DAY
from engine.errors import Refusal
from engine.store import bulk

_IN_A_NOTICE = {"holder_name", "email", "premium", "premium_frequency"}


@dataclass(frozen=True, slots=True)
class StoredPolicy:
    row: PolicyRow
    history: list[Endorsement]
    last_events: dict[str, date]
    """The date of its last done event of each kind."""

    @property
    def last_valued(self) -> date | None:
        """The date of its last done event whose figures rest on its terms."""
        kinds = EventKind.ANNIVERSARY, EventKind.LAPSE, EventKind.PAID_UP
        return max((self.last_events[kind] for kind in kinds if kind in self.last_events), default=None)

    @property
    def untouched(self) -> bool:
        """Whether nothing that Vade did rests on how the policy was taken over, so that this can still be corrected."""
        return self.row.contract == 1 and not self.last_events.keys() - {EventKind.REINSTATED, EventKind.CORRECTED}


class Amendment(NamedTuple):
    row: PolicyRow
    endorsement: Endorsement | None = None
    rescheduled: bool = False
    name_before: str | None = None
    reserves_before: corrections.Reserves | None = None
    """What the policy held, if it has been taken over again."""
    opened_before: date | None = None
    """With that, the date as at which its opening reserve had been given. It is None if one is given anew."""
    has_new_cost_basis: bool = False
    payment: Payment | None = None


def read_known(connection: Connection, ids: Collection[str], *, lock: bool = False) -> dict[str, StoredPolicy]:
    """Reads what the book holds about up to a batch of policies, leaving out the ids that it does not have."""
    rows = read_policies(connection, ids, lock=lock)
    if not rows:
        return {}
    history = terms.read_endorsements(connection, [row.policy_id for row in rows.values() if row.endorsed_from])
    known = {key: StoredPolicy(row, history[key], {}) for key, row in rows.items()}
    latest = select(events.c.policy_id, events.c.kind, func.max(events.c.effective_date))
    latest = latest.where(bulk.among(connection, events.c.policy_id, rows), IS_DONE)
    for policy_id, kind, day in connection.execute(latest.group_by(events.c.policy_id, events.c.kind)):
        known[policy_id].last_events[kind] = day
    return known


def amend(
    rules: RuleBook,
    known: StoredPolicy,
    changes: dict[str, Any],
    effective: date,
    true_from: date,
    *,
    correction: bool = False,
) -> Amendment:
    """Works out a policy after `changes`, with its terms changing from `effective`.

    The contract and the opening figures are corrected as if they had always been so. With `correction`, all is.
    """
    row, history, endorsement = known.row, known.history, None
    for column in () if correction else opening_columns(rules.plans[changes.get("product", row.product)]):
        if column in changes:
            raise BadValue(column, "it is an opening figure, which changes only by a correction")
    dated = {column: value for column, value in changes.items() if column not in (*CONTRACT, *OPENING)}
    fixed = {column: value for column, value in changes.items() if column not in dated and column != "cost_basis"}
    always_so = [*fixed, *(column for column in dated if correction and column not in CONTACT)]
    if correction and _was_valued_so(known, changes, true_from):
        always_so = []
    _check_correctable(known, always_so, None if correction else effective)
    if dated:
        before = terms.terms_of(terms.true_on(row, history, true_from))
        if "premium_frequency" in dated and _has_yet_to_say_its_frequency(row):
            before["premium_frequency"] = dated["premium_frequency"]
        endorsement = Endorsement(
            policy_id=row.policy_id,
            effective_date=effective,
            true_from=true_from,
            changes=dated,
            previous={key: before.get(key) for key in dated},
            correction=correction,
        )
        row, history = terms.endorsed(row, history, endorsement), terms.with_endorsement(history, endorsement)
        if dated.keys() & {"premium_years", "term_years"}:
            row = with_earlier_premium_years(row, history)
    if calendar := {column: dated[column] for column in CALENDAR if column in dated}:
        since = row.issue_date if correction else effective
        row = row._replace(own_calendar=with_override(row.own_calendar, Override(since, calendar)))
        row = row._replace(next_date=row.next_date and rules.schedule(row).effective_date(row.next_number))
    if changes.keys() & _IN_A_NOTICE and (correction or not standing_notice(row)):
        row = _unserved(row)
    if "product" in changes:
        takeover.check_kept_columns(row, rules.plans[changes["product"]])
    if always_so:
        ended = corrections.ended_by_term(rules, known.row, known.history)
        row = corrections.taken_over_again(rules, row, history, fixed, was_ended_by_term=ended)
    if "cost_basis" in changes:
        if row.contract > 1 or (row.status == PolicyStatus.MATURED and known.last_valued):
            way_out = "its new contract began in Vade" if row.contract > 1 else "reverse its maturity first"
            raise BadValue("cost_basis", f"it cannot be changed now; {way_out}")
        row = corrections.with_cost_basis(rules, row, history, changes["cost_basis"])
    _check_terms(rules, row, history, {} if correction else dated, effective, true_from)
    moved = (row.next_date, row.next_number) != (known.row.next_date, known.row.next_number)
    return Amendment(
        row=row,
        endorsement=endorsement,
        rescheduled=moved or bool(calendar) or any(column in CONTRACT for column in fixed),
        name_before=known.row.search_name,
        reserves_before=corrections.Reserves(known.row.product, known.row.opening_reserve, known.row.reserve)
        if always_so
        else None,
        opened_before=_opening_date(rules, known.row) if always_so and "opening_reserve" not in changes else None,
        has_new_cost_basis="cost_basis" in changes,
    )


def _opening_date(rules: RuleBook, row: PolicyRow) -> date | None:
    """It is not known for an ended policy whose product, jurisdiction or calendar rule has left the config."""
    try:
        return rules.opening_date(row)
    except Refusal:
        return None


def _unserved(row: PolicyRow) -> PolicyRow:
    """What was served was a notice to someone else, or for another sum. The former system's is not ours to judge."""
    return row if row.served_on == row.given_notice_on else row._replace(served_on=None)


def _has_yet_to_say_its_frequency(row: PolicyRow) -> bool:
    """Vade 0.1.0 had no such column, so the first one that its policy is given is no change. It was always so."""
    is_from_first_release = row.upgraded_on is not None and row.cut_over <= row.upgraded_on
    return is_from_first_release and row.premium_frequency is None and row.last_anniversary is None


def _was_valued_so(known: StoredPolicy, changes: dict[str, Any], true_from: date) -> bool:
    """Whether a correction only confirms how Vade 0.1.0 valued a rise in cover: as if it had always been so."""
    row = known.row
    only_released_events = row.upgraded_on and known.last_valued and row.last_anniversary is None
    return (
        bool(only_released_events)
        and row.status == PolicyStatus.IN_FORCE
        and changes == {"sum_assured": terms.true_on(row, known.history, true_from).sum_assured}
    )


def _check_correctable(known: StoredPolicy, columns: Sequence[str], effective: date | None) -> None:
    """`effective` is the date from which the change was meant to apply, unless it was given as a correction."""
    row = known.row
    if columns and not known.untouched:
        way_out = "reverse its anniversaries, and any notice or lapse, first"
        if row.contract > 1 or row.status == PolicyStatus.TERMINATED:
            way_out = "terminate it and import a new one" if row.contract > 1 else "reinstate it first"
        raise BadValue(columns[0], f"Vade has already worked from the present value; {way_out}")
    undated = set(columns) - {"issue_date"}
    if undated and effective and row.next_date and row.next_date < effective:
        way_out = f"date it {row.next_date} or earlier, or give it as a correction"
        raise BadValue(min(undated), f"it would change the anniversary of {row.next_date} too; {way_out}")


def _check_terms(
    rules: RuleBook,
    row: PolicyRow,
    history: Sequence[Endorsement],
    dated: dict[str, Any],
    effective: date,
    true_from: date,
) -> None:
    for day in {true_from, *(each.true_from for each in history if each.true_from > true_from)}:
        takeover.check_terms(then := terms.true_on(row, history, day), rules.plans[row.product])
        takeover.check_with_plan(then, rules.plans[row.product])
    if row.next_date and (term := dated.get("term_years")):
        schedule = rules.schedule(row)
        if term * 12 < max(row.next_number, schedule.first_after(effective - DAY)) * schedule.cycle_months:
            raise BadValue("term_years", "that term ends before this change takes effect; terminate the policy instead")


def write_amendments(book: Book, connection: Connection, amendments: Sequence[Amendment]) -> None:
    """Stores up to a batch of amendments, whose policies are locked. The caller records their payments."""
    state = read_state(connection)
    rows = [
        corrections.book_new_reserve(book, connection, state, each.row, each.reserves_before)
        if each.reserves_before
        else each.row
        for each in amendments
    ]
    write_policies(book, connection, rows)
    judge_receipts_again(
        book.rules, connection, [(each.row, each.opened_before) for each in amendments if each.reserves_before]
    )
    renamed = (each for each in amendments if each.name_before is not None)
    index_names(connection, ((each.row.policy_id, each.name_before or "", each.row.search_name) for each in renamed))
    terms.add_endorsements(connection, [each.endorsement for each in amendments if each.endorsement])
    unfinished.clear_all(connection, [each.row.policy_id for each in amendments if each.rescheduled])
    if settled := [each.row for each in amendments if each.has_new_cost_basis]:
        corrections.restate_history(book.rules, connection, settled)
        unfinished.release(connection, [row.policy_id for row in settled], Obstacle.COST_BASIS)


def note_earlier_premium_years(connection: Connection) -> None:
    """Fills that column in for the policies whose term or premium years Vade 0.1.0 endorsed."""
    changes = endorsements.c.changes
    of_years = changes.contains('"premium_years"', autoescape=True) | changes.contains('"term_years"', autoescape=True)
    for batch in bulk.batches(connection.scalars(select(endorsements.c.policy_id).where(of_years).distinct()).all()):
        found = (with_earlier_premium_years(each.row, each.history) for each in read_known(connection, batch).values())
        bulk.update(
            connection,
            policies,
            ("policy_id", "earlier_premium_years"),
            [(row.policy_id, row.earlier_premium_years) for row in found],
        )
