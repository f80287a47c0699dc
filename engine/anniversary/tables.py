"""The anniversary job's tables. None has a foreign key to `policies`: another job's row lock would block the insert."""

from sqlalchemy import BigInteger, Boolean, CheckConstraint, Column, Date, Index, Integer, Table, Text, false, text

from engine.store.columns import Identifier, Instant, MinorUnits, Serial, metadata, partial_index

NOT_DONE = "state <> 'done'"
OUTSTANDING = "outstanding"
NOT_ANNIVERSARY = "kind <> 'anniversary'"
OWN_CALENDAR = "own_calendar IS NOT NULL"
_STANDING_NUMBER = "(CASE WHEN kind = 'anniversary' AND state <> 'reversed' THEN number END)"
NOT_TAKEN = "taken_on IS NULL"

# One row. `version` rises with each load and each change of rules, when a waiting policy is worth another try.
# `upgraded_at` is when a database of Vade 0.1.0 was upgraded: nothing lapses until after that day.
# `table_load` is the last load of a dated table. `rules_are_live` says that a config with `production` has used the
# rules in force, so that a draft without that key cannot replace them in passing.
# `reopened_through` is the end of the latest month that has ever been reopened.
book_state = Table(
    "book_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("version", BigInteger, nullable=False),
    Column("rules", Identifier),
    Column("closed_through", Date),
    Column("upgraded_at", Instant),
    Column("table_load", Integer, nullable=False),
    Column("rules_are_live", Boolean, nullable=False, server_default=false()),
    Column("reopened_through", Date),
)

rule_sets = Table(
    "rule_sets",
    metadata,
    Column("fingerprint", Identifier, primary_key=True),
    Column("adopted_at", Instant, nullable=False),
    Column("document", Text, nullable=False),
)

# How far each daily input is known, for a jurisdiction and a product. An empty name stands for all of them.
# A feed vouches only for the policies that were in the book when it came, which `book_version` tells.
feeds = Table(
    "feeds",
    metadata,
    Column("kind", Identifier, primary_key=True),
    Column("jurisdiction", Identifier, primary_key=True),
    Column("product", Identifier, primary_key=True),
    Column("book_version", BigInteger, primary_key=True, autoincrement=False),
    Column("through", Date, nullable=False),
)

# The day of the newest policy file that had each column, in each jurisdiction. The blank name stands for every column.
file_columns = Table(
    "file_columns",
    metadata,
    Column("jurisdiction", Identifier, primary_key=True),
    Column("name", Identifier, primary_key=True),
    Column("as_of", Date, nullable=False),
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
    Column("premium_frequency", Identifier),
    Column("holder_name", Text),
    Column("email", Text),
    Column("language", Text),
    Column("extra", Text),
    Column("own_calendar", Text),
    # JSON: each date on which the number of years with premiums changes, with the number before it.
    Column("earlier_premium_years", Text),
    Column("endorsed_from", Date),
    Column("search_name", Identifier, nullable=False),
    # Facts from outside, which no reversal rewinds. Each advance of `paid_to` is counted, and voids any notice.
    # `advanced_on` is the day as of which the last was reported. `served_days` is the days that the served notice
    # gave, `given_notice_on` the last service date that a file gave, and `paid_up_from` the holder's own request.
    Column("paid_to", Date),
    Column("paid_known_through", Date, nullable=False),
    Column("paid_known_at_version", BigInteger, nullable=False),
    Column("paid_to_advances", Integer, nullable=False),
    Column("advanced_on", Date),
    Column("served_on", Date),
    Column("served_days", Integer),
    Column("given_notice_on", Date),
    Column("paid_up_from", Date),
    # As taken over. It entered the ledger on `entered_on`: its cut-over, or the first day then open.
    # `last_file` is the day of the newest file that listed the policy.
    Column("cut_over", Date, nullable=False),
    Column("entered_on", Date, nullable=False),
    Column("entered_at_version", BigInteger, nullable=False),
    Column("upgraded_on", Date),
    Column("first_number", Integer, nullable=False),
    Column("opening_bonus", MinorUnits, nullable=False),
    Column("opening_months", Integer, nullable=False),
    Column("net_premium", MinorUnits),
    Column("given_reserve", MinorUnits),
    Column("given_cost_basis", MinorUnits),
    Column("given_paid_to", Date),
    Column("given_months", Integer, nullable=False),
    Column("last_file", Date, nullable=False),
    # The state, which events move and reversals restore. `next_date` is null once the policy has ended.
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
    Column("last_anniversary", Date),
    # Its last notice, which stands while `notice_advances` equals `paid_to_advances`.
    Column("notice_on", Date),
    Column("notice_advances", Integer),
    Column("carried", Text),
    # These follow from the rest: when its next notice, lapse or conversion falls, since when its notice has been
    # waiting to be served, and the end of its term if tax on that payout lacks a cost basis.
    Column("arrears_date", Date),
    Column("unserved_since", Date),
    Column("basis_needed_on", Date),
    partial_index("policies_by_arrears", "arrears_date", where="arrears_date IS NOT NULL"),
    partial_index("policies_unserved", "unserved_since", where="unserved_since IS NOT NULL"),
    partial_index("policies_needing_basis", "basis_needed_on", where="basis_needed_on IS NOT NULL"),
    partial_index("policies_with_own_calendar", "policy_id", where=OWN_CALENDAR),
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
# A correction says that its columns were always so.
endorsements = Table(
    "endorsements",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("policy_id", Identifier, nullable=False),
    Column("effective_date", Date, nullable=False),
    Column("true_from", Date, nullable=False),
    Column("changes", Text, nullable=False),
    Column("previous", Text, nullable=False),
    Column("correction", Boolean, nullable=False),
    Index("endorsements_by_policy", "policy_id"),
)

# What was learnt of a policy and when, for its timeline: each change of `paid_to`, and each service of a notice.
policy_notes = Table(
    "policy_notes",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("policy_id", Identifier, nullable=False),
    Column("day", Date, nullable=False),
    Column("kind", Identifier, nullable=False),
    Column("detail", Text, nullable=False),
    Index("policy_notes_by_policy", "policy_id"),
)

# `taken_on` is the date of the done anniversary that took it.
receipts = Table(
    "receipts",
    metadata,
    Column("receipt_id", Identifier, primary_key=True),
    Column("policy_id", Identifier, nullable=False),
    Column("received_on", Date, nullable=False),
    Column("amount", MinorUnits, nullable=False),
    Column("kind", Identifier, nullable=False),
    Column("taken_on", Date),
    Index("receipts_by_policy", "policy_id"),
    partial_index("receipts_not_taken", "policy_id", where=NOT_TAKEN),
)

# Each load that changed a dated table. `dated_tables.queries.Version` has the columns.
table_loads = Table(
    "table_loads",
    metadata,
    Column("load", Integer, primary_key=True, autoincrement=False),
    Column("table_name", Identifier, nullable=False),
    Column("version", Integer, nullable=False),
    Column("loaded_at", Instant, nullable=False),
    Column("loaded_by", Text, nullable=False),
    Column("file", Text, nullable=False),
    Column("added", Integer, nullable=False),
    Column("corrected", Integer, nullable=False),
    Column("first_day", Date, nullable=False),
    Column("last_day", Date, nullable=False),
)

# Append-only: a correction is a row from a later load. `value` is a decimal number, exactly as it was given.
table_values = Table(
    "table_values",
    metadata,
    Column("table_name", Identifier, primary_key=True),
    Column("name", Identifier, primary_key=True),
    Column("day", Date, primary_key=True),
    Column("load", Integer, primary_key=True, autoincrement=False),
    Column("value", Text, nullable=False),
    Index("table_values_by_day", "table_name", "day"),
)

# The dates on which to look for the events that read a table's values of one day. It has no key, so that chunks
# that commit side by side never wait for each other; a row may be there twice.
table_uses = Table(
    "table_uses",
    metadata,
    Column("table_name", Identifier, nullable=False),
    Column("day", Date, nullable=False),
    Column("effective_date", Date, nullable=False),
    Index("table_uses_by_date", "effective_date"),
)

# A fact that came in and does not fit what Vade has done. `policies.contradictions.Contradiction` has the columns.
contradictions = Table(
    "contradictions",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("kind", Identifier, primary_key=True),
    Column("subject", Identifier, primary_key=True),
    Column("said", Text, nullable=False),
    Column("source", Text, nullable=False),
    Column("as_of", Date, nullable=False),
    Column("holds", Boolean, nullable=False),
    Column("dismissed", Boolean, nullable=False),
)

# Every policy's history. `history.records.EventRow` has the columns. `anniversaries_once` is also the one index
# by which a policy's past is found: its entries and messages are found from its events' dates.
events = Table(
    "events",
    metadata,
    Column("effective_date", Date, primary_key=True),
    Column("policy_id", Identifier, primary_key=True),
    Column("kind", Identifier, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("contract", Integer, nullable=False),
    Column("number", Integer, nullable=False),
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
    Column("posting_date", Date),
    Column("state_before", Text),
    Column("state_after", Text),
    Column("reversed_on", Date),
    Index("anniversaries_once", "policy_id", "contract", text(_STANDING_NUMBER), unique=True),
    partial_index("events_between_anniversaries", "effective_date", where=NOT_ANNIVERSARY),
    partial_index("events_not_done", "policy_id", where=NOT_DONE),
    partial_index("events_outstanding", "effective_date", "policy_id", where=OUTSTANDING),
)

flags = Table(
    "flags",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("effective_date", Date, primary_key=True),
    Column("kind", Identifier, primary_key=True),
    Column("revision", Integer, primary_key=True),
    Column("flag", Identifier, primary_key=True),
)

# A row per entry, which is two lines. `ledger.postings.JournalEntry` has the columns. A key holds its policy's id
# and its date, so it is unique if the three are. With the date first, a day's entries go to one place in the index.
journal = Table(
    "journal",
    metadata,
    Column("effective_date", Date, primary_key=True),
    Column("policy_id", Identifier, primary_key=True),
    Column("key", Identifier, primary_key=True),
    Column("posting_date", Date, nullable=False),
    Column("account", Identifier, nullable=False),
    Column("other_account", Identifier, nullable=False),
    Column("amount", MinorUnits, nullable=False),
    Column("to_reserve", MinorUnits, nullable=False),
    Column("currency", Identifier, nullable=False),
    CheckConstraint("amount <> 0 AND to_reserve IN (0, amount, -amount)", name="journal_has_amount"),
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

# Events that were announced after the backup from which this database was restored, with a checksum of their
# messages. One that comes out the same again gets the same keys, so that downstream systems skip it.
lost_anniversaries = Table(
    "lost_anniversaries",
    metadata,
    Column("policy_id", Identifier, primary_key=True),
    Column("key_prefix", Identifier, primary_key=True),
    Column("key_tag", Identifier, nullable=False),
    Column("checksum", BigInteger, nullable=False),
)
