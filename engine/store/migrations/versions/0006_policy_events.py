"""One history of events for every policy; notices, receipts and contradictions; feeds by part of the book."""

import json
from datetime import date, timedelta
from typing import Any

import sqlalchemy as sa
from alembic import op

from engine.clock.walltime import local_date
from engine.store.clock import now
from engine.store.migrations.ddl import IDENTIFIER, INSTANT, SERIAL, execute, index, on_sqlite

revision = "0006"
down_revision = "0005"

_FIGURES = ("reserve", "bonus_added", "bonus_cost", "released", "benefit", "withheld")
_COPIED = (
    "policy_id, effective_date, revision, contract, number, product, jurisdiction, currency, state, outstanding, "
    f"obstacle, step, error, policy_status, arrears, {', '.join(_FIGURES)}, rules, inputs, results, seen, recorded_at, "
    "messages"
)


def upgrade() -> None:
    _new_tables()
    _policies()
    _events()
    _copy_anniversaries()
    _copy_terminations_and_reinstatements()
    op.drop_table("anniversaries")
    op.drop_table("policy_events")
    _index_events()
    _flags()
    _feeds(_note_the_upgrade())


def _new_tables() -> None:
    op.create_table(
        "policy_notes",
        sa.Column("id", SERIAL, primary_key=True),
        sa.Column("policy_id", IDENTIFIER, nullable=False),
        sa.Column("day", sa.Date, nullable=False),
        sa.Column("kind", IDENTIFIER, nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
    )
    index("policy_notes_by_policy", "policy_notes", "policy_id")
    op.create_table(
        "receipts",
        sa.Column("receipt_id", IDENTIFIER, primary_key=True),
        sa.Column("policy_id", IDENTIFIER, nullable=False),
        sa.Column("received_on", sa.Date, nullable=False),
        sa.Column("amount", sa.BigInteger, nullable=False),
        sa.Column("kind", IDENTIFIER, nullable=False),
        sa.Column("taken_on", sa.Date),
    )
    index("receipts_by_policy", "receipts", "policy_id")
    index("receipts_not_taken", "receipts", "policy_id", where="taken_on IS NULL")
    op.create_table(
        "contradictions",
        *(sa.Column(name, IDENTIFIER, primary_key=True) for name in ("policy_id", "kind", "subject")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("said", "source")),
        sa.Column("as_of", sa.Date, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("holds", "dismissed")),
    )


def _policies() -> None:
    dates = "served_on given_notice_on paid_up_from upgraded_on last_anniversary notice_on arrears_date unserved_since"
    columns: list[sa.Column[Any]] = [
        *(sa.Column(name, sa.Date) for name in (*dates.split(), "basis_needed_on", "advanced_on")),
        *(sa.Column(name, sa.Text) for name in ("own_calendar", "earlier_premium_years", "carried")),
        *(
            sa.Column(name, sa.Integer, nullable=False, server_default="0")
            for name in ("paid_to_advances", "opening_months")
        ),
        sa.Column("entered_at_version", sa.BigInteger, nullable=False, server_default="0"),
        sa.Column("entered_on", sa.Date, nullable=False, server_default="0001-01-01"),
        sa.Column("premium_frequency", IDENTIFIER),
        sa.Column("net_premium", sa.BigInteger),
        sa.Column("notice_advances", sa.Integer),
    ]
    for column in columns:
        op.add_column("policies", column)
    for name, column_name in (
        ("policies_by_arrears", "arrears_date"),
        ("policies_unserved", "unserved_since"),
        ("policies_needing_basis", "basis_needed_on"),
    ):
        index(name, "policies", column_name, where=f"{column_name} IS NOT NULL")
    index("policies_with_own_calendar", "policies", "policy_id", where="own_calendar IS NOT NULL")
    op.add_column("endorsements", sa.Column("correction", sa.Boolean, nullable=False, server_default=sa.false()))
    # A change that was true from the cut-over on used to take the policy over again, as a correction now does.
    execute(
        """UPDATE endorsements SET correction = true WHERE true_from <= (
            SELECT cut_over FROM policies WHERE policies.policy_id = endorsements.policy_id
        )"""
    )


def _events() -> None:
    op.create_table(
        "events",
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sa.Column("effective_date", sa.Date, primary_key=True),
        sa.Column("kind", IDENTIFIER, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("contract", "number", "messages")),
        *(
            sa.Column(name, IDENTIFIER, nullable=False)
            for name in ("product", "jurisdiction", "currency", "state", "rules")
        ),
        sa.Column("outstanding", sa.Boolean, nullable=False),
        *(sa.Column(name, IDENTIFIER) for name in ("obstacle", "policy_status", "arrears")),
        *(sa.Column(name, sa.BigInteger) for name in _FIGURES),
        sa.Column("seen", sa.BigInteger, nullable=False),
        sa.Column("recorded_at", INSTANT, nullable=False),
        *(sa.Column(name, sa.Date) for name in ("posting_date", "reversed_on")),
        *(sa.Column(name, sa.Text) for name in ("step", "error", "state_before", "state_after")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("inputs", "results")),
    )


def _index_events() -> None:
    once = "kind = 'anniversary' AND state <> 'reversed'"
    index("anniversaries_once", "events", "policy_id", "contract", "number", where=once, unique=True)
    index("events_by_date", "events", "effective_date", "policy_id")
    index("events_between_anniversaries", "events", "effective_date", where="kind <> 'anniversary'")
    index("events_not_done", "events", "policy_id", where="state <> 'done'")
    index("events_outstanding", "events", "effective_date", "policy_id", where="outstanding")
    if not on_sqlite():
        execute("ANALYZE events")


def _text(column: str, *path: str) -> str:
    """SQL for a value inside a column of JSON."""
    if on_sqlite():
        return f"json_extract({column}, '$.{'.'.join(path)}')"
    # PostgreSQL refuses to look into JSON that has an escaped NUL anywhere, as a custom step's result may.
    without_nul = f"replace({column}, chr(92) || 'u0000', chr(92) || 'u0020')"
    return f"(CAST({without_nul} AS json) #>> '{{{','.join(path)}}}')"


def _minor(column: str, *path: str) -> str:
    """SQL for an amount inside a column of JSON, where it has all of its currency's decimal places."""
    return f"CAST(replace({_text(column, *path)}, '.', '') AS bigint)"


def _whole(column: str, *path: str) -> str:
    return f"CAST({_text(column, *path)} AS integer)"


def _state(**fields: str) -> str:
    """SQL for a policy's state as an event stores it."""
    pairs = ", ".join(f"'{name}', {value}" for name, value in fields.items())
    return f"json_object({pairs})" if on_sqlite() else f"CAST(json_build_object({pairs}) AS text)"


def _posted(condition: str) -> str:
    """SQL for the posting date of the anniversary `a`, or of its reversal."""
    return f"""(SELECT min(posting_date) FROM journal WHERE journal.policy_id = a.policy_id
        AND journal.effective_date = a.effective_date AND journal.revision = a.revision AND {condition})"""


def _copy_anniversaries() -> None:
    """An anniversary's inputs held the state that it started from, and its results the one that it left."""
    status, reserve = _text("a.inputs", "status"), _minor("a.inputs", "reserve")
    paid_up_sum = f"CASE WHEN {status} = 'paid_up' AND p.paid_up_sum IS NOT NULL THEN p.paid_up_sum END"
    before = _state(
        status=status,
        next_number="a.number",
        next_date="a.effective_date",
        bonus=_minor("a.inputs", "bonus"),
        paid_up_sum=paid_up_sum,
        opening_reserve=f"CASE WHEN {reserve} IS NOT NULL THEN p.opening_reserve END",
        reserve=reserve,
        cost_basis=_minor("a.inputs", "cost_basis"),
        tax_band=_text("a.inputs", "tax_band"),
        premium_months=_whole("a.inputs", "premium_months"),
    )
    after = _state(
        status="a.policy_status",
        next_number="a.number + 1",
        bonus=f"{_minor('a.inputs', 'bonus')} + a.bonus_added",
        paid_up_sum=f"CASE WHEN a.policy_status = 'paid_up' THEN {_minor('a.results', 'lapse', 'sum_assured')} END",
        cost_basis=_minor("a.results", "tax", "cost_basis"),
        tax_band=_text("a.results", "tax", "band"),
    )
    posted = f"coalesce({_posted('true')}, a.effective_date)"
    reversed_on = f"""coalesce({_posted("journal.kind LIKE 'reverse-%'")}, {posted})"""
    had_effect, is_reversed = "CASE WHEN a.state IN ('done', 'reversed') THEN", "CASE WHEN a.state = 'reversed' THEN"
    _run(
        f"""INSERT INTO events ({_COPIED}, kind, posting_date, state_before, state_after, reversed_on)
        SELECT {", ".join(f"a.{name}" for name in _COPIED.split(", "))}, 'anniversary', {had_effect} {posted} END,
            {had_effect} {before} END, {is_reversed} {after} END, {is_reversed} {reversed_on} END
        FROM anniversaries AS a JOIN policies AS p ON p.policy_id = a.policy_id"""
    )


def _copy_terminations_and_reinstatements() -> None:
    """Their keys have revision 0, which an empty `rules` stands for.

    A termination changed only the status, the next date and the reserve. The status was not kept, so it is the one
    that the policy's anniversaries show, or else in force.
    """
    of_policy = "FROM anniversaries AS a WHERE a.policy_id = p.policy_id AND a.contract = p.contract"
    status = f"""coalesce(
        (SELECT a.policy_status {of_policy} AND a.state = 'done' ORDER BY a.number DESC LIMIT 1),
        (SELECT {_text("a.inputs", "status")} {of_policy} ORDER BY a.number LIMIT 1), 'in_force')"""
    same = ("next_number", "bonus", "paid_up_sum", "opening_reserve", "cost_basis", "tax_band", "premium_months")
    released = _minor("e.detail", "released")
    before = _state(status=status, reserve=released, **{name: f"p.{name}" for name in same})
    posted = """(SELECT min(posting_date) FROM journal WHERE journal.policy_id = e.policy_id
        AND journal.effective_date = e.effective_date AND journal.revision = 0)"""
    announced = """(SELECT min(created_at) FROM outbox WHERE outbox.policy_id = e.policy_id
        AND outbox.effective_date = e.effective_date AND outbox.topic = 'policy.' || e.kind)"""
    ended = "CASE WHEN e.kind = 'terminated' THEN"
    _run(
        f"""INSERT INTO events (
            policy_id, effective_date, kind, revision, contract, number, product, jurisdiction, currency, state,
            outstanding, rules, inputs, results, seen, recorded_at, messages, policy_status, released, posting_date,
            state_before
        ) SELECT e.policy_id, e.effective_date, e.kind,
            row_number() OVER (PARTITION BY e.policy_id, e.effective_date, e.kind ORDER BY e.id),
            coalesce({_whole("e.detail", "contract")}, p.contract), p.next_number, p.product, p.jurisdiction,
            p.currency, 'done', false, '', '{{}}', e.detail, 0, coalesce({announced}, (SELECT max(at) FROM audit)), 1,
            {ended} 'terminated' ELSE 'in_force' END, {released}, coalesce({posted}, e.effective_date),
            {ended} {before} END
        FROM policy_events AS e JOIN policies AS p ON p.policy_id = e.policy_id"""
    )
    _recall_what_was_reinstated()


def _recall_what_was_reinstated() -> None:
    """A reinstatement that undid no anniversary kept nothing of the lapsed policy, but its audit entry has some."""
    bind = op.get_bind()
    entries = bind.exec_driver_sql(
        "SELECT subject, detail FROM audit WHERE action = 'policy reinstate' ORDER BY id DESC"
    )
    formers = {(key, found["contract"]): found["before"] for key, detail in entries if (found := json.loads(detail))}
    undid_none = """NOT EXISTS (SELECT 1 FROM anniversaries AS a WHERE a.policy_id = e.policy_id
        AND a.state = 'reversed' AND a.arrears IS NOT NULL AND a.effective_date <= e.effective_date)"""
    cost_basis = f"""coalesce((SELECT {_minor("a.results", "tax", "cost_basis")} FROM anniversaries AS a
        WHERE a.policy_id = e.policy_id AND a.contract = e.contract - 1 AND a.state = 'done'
        ORDER BY a.number DESC LIMIT 1), p.given_cost_basis)"""
    found_rows = bind.execute(
        sa.text(
            f"""SELECT e.policy_id, e.effective_date, e.revision, e.contract, e.results, {undid_none}, {cost_basis}
            FROM events AS e JOIN policies AS p ON p.policy_id = e.policy_id WHERE e.kind = 'reinstated'"""
        )
    ).all()
    recall = sa.text(
        """UPDATE events SET state_before = :state, results = :results
        WHERE policy_id = :key AND effective_date = :day AND kind = 'reinstated' AND revision = :revision"""
    )
    for key, day, number, contract, results, has_undone_none, basis in found_rows:
        said, former = json.loads(results), formers.get((key, contract))
        if former and (not said["continuous"] or (contract == 1 and has_undone_none)):
            state = {"status": "lapsed", "bonus": int(former["bonus"].replace(".", "")), "cost_basis": basis}
            said |= {} if said["continuous"] else {"former": former}
            row = {"key": key, "day": day, "revision": number}
            bind.execute(recall, row | {"state": json.dumps(state), "results": json.dumps(said)})


def _flags() -> None:
    op.rename_table("flags", "old_flags")
    if not on_sqlite():
        execute("ALTER TABLE old_flags DROP CONSTRAINT flags_pkey")
    op.create_table(
        "flags",
        sa.Column("policy_id", IDENTIFIER, primary_key=True),
        sa.Column("effective_date", sa.Date, primary_key=True),
        sa.Column("kind", IDENTIFIER, primary_key=True),
        sa.Column("revision", sa.Integer, primary_key=True),
        sa.Column("flag", IDENTIFIER, primary_key=True),
    )
    execute("INSERT INTO flags SELECT policy_id, effective_date, 'anniversary', revision, flag FROM old_flags")
    op.drop_table("old_flags")


def _note_the_upgrade() -> date | None:
    """Fills in the policies' new columns. Returns the earliest date that it is in any of their jurisdictions."""
    op.add_column("book_state", sa.Column("upgraded_at", INSTANT))
    bind = op.get_bind()
    places = bind.exec_driver_sql("SELECT DISTINCT jurisdiction FROM policies").scalars().all()
    if not places:
        return None
    instant = now(bind)
    bind.execute(sa.table("book_state", sa.column("upgraded_at", INSTANT)).update().values(upgraded_at=instant))
    rules = bind.exec_driver_sql("SELECT document FROM rule_sets JOIN book_state ON rules = fingerprint").scalar_one()
    zones = {name: place["zone"] for name, place in json.loads(rules)["jurisdictions"].items()}
    todays = {place: local_date(instant, zones.get(place, "UTC")) for place in places}
    # A death could be dated, and posted, before the cut-over.
    first_posting = """(SELECT min(posting_date) FROM events WHERE events.policy_id = policies.policy_id
        AND kind = 'terminated' AND posting_date < cut_over)"""
    first_months = f"""(SELECT min({_whole("state_before", "premium_months")}) FROM events
        WHERE events.policy_id = policies.policy_id AND events.contract = policies.contract)"""
    frequency = f"""lower(replace(replace({_text("extra", "premium_frequency")}, '-', '_'), ' ', '_'))"""
    fill_in = sa.text(
        f"""UPDATE policies SET version = version + 1, upgraded_on = :today,
            opening_months = coalesce({first_months}, premium_months),
            entered_on = coalesce({first_posting}, cut_over),
            premium_frequency = CASE WHEN {frequency} IN ('annual', 'half_yearly', 'quarterly', 'monthly')
                THEN {frequency} END
        WHERE jurisdiction = :place"""
    ).bindparams(sa.bindparam("today", type_=sa.Date))
    bind.execute(fill_in, [{"today": today, "place": place} for place, today in todays.items()])
    return min(todays.values())


def _feeds(today: date | None) -> None:
    """A feed used to vouch for the whole book. It still does, but in a book of several jurisdictions not for today."""
    bind = op.get_bind()
    old = sa.table("feeds", sa.column("book_version", sa.BigInteger), sa.column("through", sa.Date))
    payments = bind.execute(sa.select(old)).all()
    op.drop_table("feeds")
    table = op.create_table(
        "feeds",
        *(sa.Column(name, IDENTIFIER, primary_key=True) for name in ("kind", "jurisdiction", "product")),
        sa.Column("book_version", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("through", sa.Date, nullable=False),
    )
    execute(
        """INSERT INTO feeds SELECT 'book', jurisdiction, product, 0, max(last_file) FROM policies
        GROUP BY jurisdiction, product"""
    )
    places = bind.exec_driver_sql("SELECT count(DISTINCT jurisdiction) FROM feeds").scalar_one()
    latest = today - timedelta(days=1) if today and places > 1 else date.max
    everywhere = {"kind": "payments", "jurisdiction": "", "product": ""}
    op.bulk_insert(
        table,
        [everywhere | {"book_version": version, "through": min(through, latest)} for version, through in payments],
    )


def _run(statement: str) -> None:
    op.get_bind().exec_driver_sql(statement, execution_options={"no_parameters": True})
