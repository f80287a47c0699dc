"""The anniversary job's tables. None has a foreign key to `policies`: another job's row lock would block the insert."""

from enum import StrEnum

from sqlalchemy import BigInteger, Boolean, CheckConstraint, Column, Date, Index, Integer, Table, Text

from engine.store.columns import Identifier, Instant, MinorUnits, Serial, metadata, partial_index


class AnniversaryState(StrEnum):
    PENDING = "pending"
    DONE = "done"
    FAILED = "failed"
    WAITING = "waiting"
    HELD = "held"
    REVERSED = "reversed"


class Obstacle(StrEnum):
    """Why an anniversary is waiting or held."""

    EARLIER = "earlier"
    PAYMENTS = "payments"
    LOCK = "lock"
    MASS_LAPSE = "mass_lapse"
    CHANGED = "changed"


NOT_DONE = "state <> 'done'"
OUTSTANDING = "outstanding"

# One row. `version` rises when the feed or the rules change, which is when a waiting policy is worth another try.
book_state = Table(
    "book_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("rules", Identifier),
    Column("closed_through", Date),
)

rule_sets = Table(
    "rule_sets",
    metadata,
    Column("fingerprint", Identifier, primary_key=True),
    Column("adopted_at", Instant, nullable=False),
    Column("document", Text, nullable=False),
)

# A feed vouches only for the policies that were in the book when it came, which `book_version` tells.
feeds = Table(
    "feeds",
    metadata,
    Column("book_version", BigInteger, primary_key=True, autoincrement=False),
    Column("through", Date, nullable=False),
)

policies = Table(
    "policies",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("version", BigInteger, nullable=False),
    # The contract. These fix its dates, so they are corrected and never endorsed.
    Column("contract", Integer, nullable=False),
    Column("product", Identifier, nullable=False),
    Column("jurisdiction", Identifier, nullable=False),
    Column("currency", Identifier, nullable=False),
    Column("issue_date", Date, nullable=False),
    Column("day_key", Integer, nullable=False),
    # The terms, after every endorsement. `endorsed_from` is the effective date of the last.
    Column("issue_age", Integer, nullable=False),
    Column("term_years", Integer),
    Column("sum_assured", MinorUnits, nullable=False),
    Column("premium", MinorUnits),
    Column("premium_years", Integer),
    Column("holder_name", Text),
    Column("email", Text),
    Column("language", Text),
    Column("extra", Text),
    Column("endorsed_from", Date),
    Column("search_name", Identifier, nullable=False),
    # Payments. They are not dated, and nothing rewinds them.
    Column("paid_to", Date),
    Column("paid_known_through", Date, nullable=False),
    Column("paid_known_at_version", BigInteger, nullable=False),
    # As taken over. `last_file` is the day of the newest file that listed the policy.
    Column("cut_over", Date, nullable=False),
    Column("first_number", Integer, nullable=False),
    Column("opening_bonus", MinorUnits, nullable=False),
    Column("given_reserve", MinorUnits),
    Column("given_cost_basis", MinorUnits),
    Column("given_paid_to", Date),
    Column("given_months", Integer, nullable=False),
    Column("last_file", Date, nullable=False),
    # The state, which anniversaries move and reversals restore. `next_date` is null once the policy has ended.
    Column("status", Identifier, nullable=False),
    Column("next_number", Integer, nullable=False),
    Column("next_date", Date),
    Column("bonus", MinorUnits, nullable=False),
    Column("paid_up_sum", MinorUnits),
    Column("opening_reserve", MinorUnits),
    Column("reserve", MinorUnits),
    Column("cost_basis", MinorUnits),
    Column("tax_band", Text),
    Column("premium_months", Integer, nullable=False),
    Index("policies_by_day", "day_key"),
    Index("policies_owed", "next_date", "jurisdiction", "policy_id"),
)

# A holder's folded name, once starting from each of its words. It is apart from `policies` so that runs do not pay
# for it.
holder_names = Table(
    "holder_names",
    metadata,
    Column("name", Identifier, primary_key=True),
    Column("policy_id", Identifier, primary_key=True),
    sqlite_with_rowid=False,
)

# `changes` and `previous` are JSON objects by column. A file's changes are true from the day before they take effect.
endorsements = Table(
    "endorsements",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("policy_id", Identifier, nullable=False),
    Column("effective_date", Date, nullable=False),
    Column("true_from", Date, nullable=False),
    Column("changes", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Index("endorsements_by_policy", "policy_id"),
)

# Terminations and reinstatements.
policy_events = Table(
    "policy_events",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("policy_id", Identifier, nullable=False),
    Column("effective_date", Date, nullable=False),
    Column("kind", Text, nullable=False),
    Column("detail", Text, nullable=False),
    Index("policy_events_by_policy", "policy_id"),
)

# `outstanding` is true while someone has yet to act: failed, waiting, held, or reversed and not run again.
# `seen` is the policy's version plus the book's, so it differs once either has changed.
# `messages` is how many it put in the outbox.
anniversaries = Table(
    "anniversaries",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("contract", Integer, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("effective_date", Date, nullable=False),
    Column("product", Identifier, nullable=False),
    Column("jurisdiction", Identifier, nullable=False),
    Column("currency", Identifier, nullable=False),
    Column("state", Identifier, nullable=False),
    Column("outstanding", Boolean, nullable=False),
    Column("obstacle", Identifier),
    Column("step", Text),
    Column("error", Text),
    Column("policy_status", Identifier),
    Column("arrears", Identifier),
    Column("reserve", MinorUnits),
    Column("bonus_added", MinorUnits),
    Column("bonus_cost", MinorUnits),
    Column("released", MinorUnits),
    Column("benefit", MinorUnits),
    Column("withheld", MinorUnits),
    Column("rules", Identifier, nullable=False),
    Column("inputs", Text, nullable=False),
    Column("results", Text, nullable=False),
    Column("seen", BigInteger, nullable=False),
    Column("recorded_at", Instant, nullable=False),
    Column("messages", Integer, nullable=False),
    partial_index("anniversaries_once", "policy_id", "contract", "number", where="state <> 'reversed'", unique=True),
    Index("anniversaries_by_date", "effective_date", "policy_id"),
    partial_index("anniversaries_not_done", "policy_id", where=NOT_DONE),
    partial_index("anniversaries_outstanding", "effective_date", "policy_id", where=OUTSTANDING),
)

flags = Table(
    "flags",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("effective_date", Date, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("flag", Identifier, primary_key=True),
)

# A row per line. `on_reserve` marks the lines that `vade verify` ties to the policies, whatever the account is called.
journal = Table(
    "journal",
    metadata,
    Column("key", Identifier, primary_key=True),
    Column("line", Integer, primary_key=True),
    Column("policy_id", Identifier, nullable=False),
    Column("effective_date", Date, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("kind", Identifier, nullable=False),
    Column("posting_date", Date, nullable=False),
    Column("account", Identifier, nullable=False),
    Column("on_reserve", Boolean, nullable=False),
    Column("debit", MinorUnits, nullable=False),
    Column("credit", MinorUnits, nullable=False),
    Column("currency", Identifier, nullable=False),
    CheckConstraint("(debit > 0 AND credit = 0) OR (debit = 0 AND credit > 0)", name="journal_one_side"),
    Index("journal_by_policy", "policy_id"),
    Index("journal_by_posting_date", "posting_date"),
    sqlite_with_rowid=False,
)

# What each closed month held as it closed. A month that Vade 0.1.0 closed has no digest.
period_seals = Table(
    "period_seals",
    metadata,
    Column("month_end", Date, primary_key=True),
    Column("lines", BigInteger, nullable=False),
    Column("debits", MinorUnits, nullable=False),
    Column("closed_at", Instant, nullable=False),
    Column("closed_by", Text, nullable=False),
    Column("digest", Text),
)

# A run's progress, for those who watch. It is running while its lock is held.
runs = Table(
    "runs",
    metadata,
    Column("id", Identifier, primary_key=True),
    Column("effective_date", Date, nullable=False),
    Column("jurisdiction", Identifier),
    Column("actor", Text, nullable=False),
    Column("started_at", Instant, nullable=False),
    Column("updated_at", Instant, nullable=False),
    Column("total", BigInteger, nullable=False),
    Column("settled", BigInteger, nullable=False),
)

# Anniversaries that were announced after the backup from which this database was restored, with a checksum of their
# messages. One that comes out the same again gets the same keys, so that downstream systems skip it.
lost_anniversaries = Table(
    "lost_anniversaries",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("key_prefix", Identifier, primary_key=True),
    Column("key_tag", Identifier, nullable=False),
    Column("checksum", BigInteger, nullable=False),
)
