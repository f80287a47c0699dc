"""Undoing anniversaries with compensating entries. Nothing is deleted, and a redo is a new revision."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from sqlalchemy import Connection, select

from engine import audit, jsontext
from engine.anniversary.book import Book, BookState, read_policies, read_policy, read_state, write_policy_states
from engine.anniversary.ledger import postings
from engine.anniversary.ledger.postings import AccountTotal, AccountTotals, JournalLine, Keys
from engine.anniversary.policy import PolicyRow, PolicyState, PolicyStatus
from engine.anniversary.rules.adoption import use_rules
from engine.anniversary.tables import AnniversaryState, anniversaries, journal
from engine.calendars.todays import posting_date
from engine.errors import Refusal
from engine.messaging import outbox
from engine.messaging.restores import tag_of
from engine.money import currency
from engine.progress import Progress, Watcher, unwatched
from engine.store import bulk
from engine.store.clock import now

TOPIC = "anniversary.reversed"


@dataclass(slots=True)
class Undo:
    """What reversing some policies' anniversaries will write."""

    first_numbers: dict[str, int] = field(default_factory=dict)
    dates: list[date] = field(default_factory=list)
    policy_states: list[tuple[str, int, PolicyState]] = field(default_factory=list)
    lines: list[JournalLine] = field(default_factory=list)
    messages: list[outbox.Message] = field(default_factory=list)
    cancelled_messages: list[str] = field(default_factory=list)
    contracts: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reversed:
    dry_run: bool
    policies: int
    anniversaries: int
    first_date: date
    last_date: date
    accounts: list[AccountTotal]
    left: list[str]
    """Policies that were terminated or given a new contract since, which rests on these anniversaries."""


def reverse(
    book: Book,
    day: date,
    actor: audit.Actor,
    *,
    policy_ids: Sequence[str] = (),
    product: str | None = None,
    dry_run: bool = False,
    watcher: Watcher = unwatched,
) -> Reversed:
    """Undoes the anniversaries of `day`, and those policies' later ones, in one transaction."""
    with book.db.reading() if dry_run else book.changing() as connection:
        if not dry_run:
            use_rules(book, connection, actor)
        targets = _targets(connection, day, policy_ids, product)
        totals, left, undone, count, last = AccountTotals(), list[str](), 0, 0, day
        for batch in bulk.batches(targets):
            rows = read_policies(connection, [target[0] for target in batch], lock=not dry_run)
            first_numbers = {}
            for policy_id, contract, number in batch:
                if rows[policy_id].status == PolicyStatus.TERMINATED or rows[policy_id].contract != contract:
                    left.append(policy_id)
                else:
                    first_numbers[policy_id] = number
            undo = plan_undo(book, connection, rows, first_numbers, actor.reason)
            if not dry_run:
                write_undo(connection, undo)
            totals.add(undo.lines)
            undone, count, last = undone + len(first_numbers), count + len(undo.dates), max([last, *undo.dates])
            watcher(Progress("Reversing", undone + len(left), len(targets)))
        if left and (policy_ids or not undone):
            raise Refusal(
                "not_reversible",
                f"{left[0]} has since been terminated or given a new contract, so its anniversary must stand.",
                policy_id=left[0],
            )
        if not dry_run:
            subject = " ".join([str(day), *filter(None, [product]), *policy_ids])
            audit.record(connection, actor, "reverse", subject, policies=undone, anniversaries=count, left=left)
    return Reversed(
        dry_run=dry_run,
        policies=undone,
        anniversaries=count,
        first_date=day,
        last_date=last,
        accounts=totals.by_account(),
        left=left,
    )


def _targets(
    connection: Connection, day: date, policy_ids: Sequence[str], product: str | None
) -> list[tuple[str, int, int]]:
    query = select(*anniversaries.c["policy_id", "contract", "number"]).order_by(anniversaries.c.policy_id)
    query = query.where(anniversaries.c.effective_date == day, anniversaries.c.state == AnniversaryState.DONE.value)
    if policy_ids:
        query = query.where(bulk.among(connection, anniversaries.c.policy_id, policy_ids))
    if product:
        query = query.where(anniversaries.c.product == product)
    targets = [(row.policy_id, row.contract, row.number) for row in connection.execute(query)]
    of_product = f" of product {product}" if product else ""
    for policy_id in sorted(set(policy_ids) - {target[0] for target in targets}):
        read_policy(connection, policy_id)
        raise Refusal(
            "nothing_to_reverse",
            f"{policy_id} has no anniversary{of_product} done on {day}. See `vade policy show {policy_id}`.",
            policy_id=policy_id,
            date=day,
        )
    if not targets:
        raise Refusal(
            "nothing_to_reverse",
            f"No anniversary{of_product} is done on {day}, so there is nothing to reverse. Check the date.",
            date=day,
        )
    return targets


def plan_undo(
    book: Book, connection: Connection, rows: Mapping[str, PolicyRow], first_numbers: dict[str, int], reason: str | None
) -> Undo:
    """Works out what undoing anniversaries will write, for up to a batch of policies, each from its given number on."""
    undo = Undo(first_numbers, contracts={policy_id: rows[policy_id].contract for policy_id in first_numbers})
    theirs = bulk.among(connection, anniversaries.c.policy_id, first_numbers)
    wanted = anniversaries.c["policy_id", "contract", "number", "revision", "effective_date", "inputs"]
    query = select(*wanted).where(theirs, anniversaries.c.state == AnniversaryState.DONE.value)
    query = query.where(anniversaries.c.number >= min(first_numbers.values(), default=0))
    done = [
        each
        for each in connection.execute(query.order_by(anniversaries.c.policy_id, anniversaries.c.number.desc()))
        if each.contract == undo.contracts[each.policy_id] and each.number >= first_numbers[each.policy_id]
    ]
    if not done:
        return undo
    lines, message_keys = _outputs(connection, first_numbers, min(each.effective_date for each in done))
    state = read_state(connection)
    for each in done:
        row, prefix = rows[each.policy_id], postings.key_prefix(each.policy_id, each.effective_date, each.revision)
        compensating = [_compensating(line, prefix, state) for line in lines[prefix]]
        data = {
            "number": each.number,
            "revision": each.revision,
            "reason": reason,
            "cancels": [*dict.fromkeys(line.key for line in lines[prefix]), *message_keys[prefix]],
            "currency": row.currency,
            "entries": postings.entries_for_message(compensating, currency(row.currency)),
        }
        key = Keys(each.policy_id, each.effective_date, each.revision, state.key_tag).next("reversal")
        undo.messages.append(outbox.message(key, TOPIC, each.policy_id, each.effective_date, data))
        undo.lines += compensating
        undo.cancelled_messages += message_keys[prefix]
        undo.dates.append(each.effective_date)
        if each.number == first_numbers[each.policy_id]:
            undo.policy_states.append((row.policy_id, row.version, _before(book, row, each.number, each.inputs)))
    return undo


def write_undo(connection: Connection, undo: Undo) -> None:
    starts = defaultdict(list)
    for policy_id, number in undo.first_numbers.items():
        starts[undo.contracts[policy_id], number].append(policy_id)
    for (contract, number), ids in starts.items():
        connection.execute(
            anniversaries.update()
            .where(
                bulk.among(connection, anniversaries.c.policy_id, ids),
                anniversaries.c.state == AnniversaryState.DONE.value,
            )
            .where(anniversaries.c.contract == contract, anniversaries.c.number >= number)
            .values(state=AnniversaryState.REVERSED.value, outstanding=True)
        )
    postings.post(connection, undo.lines)
    outbox.add(connection, undo.messages, now(connection))
    outbox.withdraw_mail(connection, undo.cancelled_messages)
    write_policy_states(connection, undo.policy_states)


def _outputs(
    connection: Connection, ids: Mapping[str, int], since: date
) -> tuple[dict[str, list[JournalLine]], dict[str, list[str]]]:
    """Reads these policies' journal lines and message keys, grouped by their anniversary's key prefix."""
    lines, message_keys = defaultdict(list), defaultdict(list)
    query = select(journal).where(bulk.among(connection, journal.c.policy_id, ids), journal.c.effective_date >= since)
    for line in sorted(map(JournalLine._make, connection.execute(query))):
        lines[postings.key_prefix(line.policy_id, line.effective_date, line.revision)].append(line)
    messages = outbox.outbox.c
    keys = select(messages.key).where(bulk.among(connection, messages.policy_id, ids), messages.effective_date >= since)
    for key in sorted(connection.scalars(keys)):
        message_keys[postings.prefix_of(key)].append(key)
    return lines, message_keys


def _compensating(line: JournalLine, prefix: str, state: BookState) -> JournalLine:
    return line._replace(
        key=prefix + postings.REVERSAL + line.key.removeprefix(prefix).removesuffix(tag_of(line.key)) + state.key_tag,
        kind=postings.REVERSAL + line.kind,
        # Never before the entry that it cancels, even if an earlier month has been reopened since.
        posting_date=posting_date(line.posting_date, state.closed_through),
        debit=line.credit,
        credit=line.debit,
    )


def _before(book: Book, row: PolicyRow, number: int, inputs_text: str) -> PolicyState:
    """Rebuilds the policy state that anniversary `number` started from."""
    inputs, money = jsontext.loads(inputs_text), currency(row.currency)

    def minor(name: str) -> int | None:
        return None if inputs[name] is None else money.to_minor(Decimal(inputs[name]))

    return PolicyState(
        status=inputs["status"],
        next_number=number,
        next_date=book.rules.schedule(row).effective_date(number),
        bonus=minor("bonus") or 0,
        paid_up_sum=row.paid_up_sum if inputs["status"] == PolicyStatus.PAID_UP else None,
        opening_reserve=None if inputs["reserve"] is None else row.opening_reserve,
        reserve=minor("reserve"),
        cost_basis=minor("cost_basis"),
        tax_band=inputs["tax_band"],
        premium_months=inputs["premium_months"],
    )
