"""The campaign job's tables. A mailing is one occurrence of a campaign in one zone."""

from enum import StrEnum

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Index,
    Integer,
    LargeBinary,
    Subquery,
    Table,
    Text,
    select,
    union_all,
)

from engine.store.columns import Identifier, Instant, Serial, metadata, partial_index


class MailingStage(StrEnum):
    """How far a mailing, or a campaign as a whole, has got."""

    SCHEDULED = "scheduled"
    HELD = "held"
    SENDING = "sending"
    PAUSED = "paused"
    FINISHED = "finished"
    CANCELLED = "cancelled"


class DeliveryState(StrEnum):
    """What has become of one message to one recipient."""

    PENDING = "pending"
    SENDING = "sending"
    ACCEPTED = "accepted"
    DELIVERED = "delivered"
    BOUNCED = "bounced"
    FAILED = "failed"
    UNKNOWN = "unknown"
    SUPPRESSED = "suppressed"


class SuppressionReason(StrEnum):
    """Why an address gets no mail."""

    UNSUBSCRIBED = "unsubscribed"
    """The reader's own latest word. Only a later consent lifts it."""
    OPERATOR = "operator"
    BOUNCED = "bounced"
    REFUSED = "refused"
    """The relay said that there is no such address."""


DEAD_ADDRESS = frozenset({SuppressionReason.BOUNCED, SuppressionReason.REFUSED})
"""The reasons that say that no mail can arrive. Only these keep back a letter."""

LETTERS = "letters"
"""The campaign that carries anniversary letters."""

READDRESSED = '{"readdressed":true}'
"""The `fields` of a letter that has been given a new address."""

UNLISTED = "null"
"""The `fields` of a delivery whose recipient has been taken off the list."""

MAY_HAVE_GONE = "it may have gone after the backup that was restored"
"""The `reply` of a delivery that a restore has made unknown."""

PENDING = "state = 'pending'"
SENDING = "state = 'sending'"
TROUBLED = "state IN ('failed', 'unknown')"
IN_DOUBT = "doubt IS NOT NULL"
UNMATCHED = "unmatched IS NOT NULL"
OPEN = "stage IN ('held', 'sending')"

# `version` rises with each change of text, so that a sender holding the old one claims nothing more.
# With `from_book`, a filter, its recipients are taken afresh from the policies for each occurrence.
campaigns = Table(
    "campaigns",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("name", Identifier, nullable=False),
    Column("version", Integer, nullable=False),
    Column("subject", Text, nullable=False),
    Column("text", Text),
    Column("html", Text),
    Column("zone", Identifier, nullable=False),
    Column("at", Text),
    Column("cron", Text),
    Column("gap", Text, nullable=False),
    Column("fold", Text, nullable=False),
    Column("recipient_local", Boolean, nullable=False),
    Column("paused", Boolean, nullable=False),
    Column("cancelled", Boolean, nullable=False),
    Column("sender", Text),
    Column("reply_to", Text),
    Column("from_book", Text),
    Index("campaigns_name_once", "name", unique=True),
)

# A campaign's pictures, which have a `content_id`, and its attachments.
campaign_files = Table(
    "campaign_files",
    metadata,
    Column("campaign_id", BigInteger, primary_key=True, autoincrement=False),
    Column("place", Integer, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False),
    Column("content_type", Text, nullable=False),
    Column("content_id", Text),
    Column("content", LargeBinary, nullable=False),
)

# The next firing in each zone: its wall time, its instant, and the zone rules that gave the one from the other.
campaign_zones = Table(
    "campaign_zones",
    metadata,
    Column("campaign_id", BigInteger, primary_key=True),
    Column("zone", Identifier, primary_key=True),
    Column("recipients", Integer, nullable=False),
    Column("next_wall", Text),
    Column("next_fold", Integer),
    Column("next_due_at", Instant),
    Column("zone_rules", Text, nullable=False),
    Index("campaign_zones_due", "next_due_at"),
)

# `address` is the e-mail address in lower case.
recipients = Table(
    "recipients",
    metadata,
    Column("campaign_id", BigInteger, primary_key=True),
    Column("zone", Identifier, primary_key=True),
    Column("address", Identifier, primary_key=True),
    Column("email", Text, nullable=False),
    Column("fields", Text, nullable=False),
    sqlite_with_rowid=False,
)

# Deliveries are made a batch at a time, so that the first goes at once. `listed_through` is null when all are made.
# `active_at` is when it fell due, was released, or last offered a message to a relay that was working.
# `progress_at` is when it began or went on, or was last done with a recipient.
# During an outage, `trouble` is the relay's reply, and nobody is tried before `probe_at`. Without one, `trouble` is
# why the mailing could not be listed, and `probe_at` is when the last outage ended.
# `real_refusal` is the likeness of the refusals that an operator has said are real.
mailings = Table(
    "mailings",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("campaign_id", BigInteger, nullable=False),
    Column("occurrence_id", BigInteger),
    Column("zone", Identifier, nullable=False),
    Column("wall", Identifier, nullable=False),
    Column("due_at", Instant, nullable=False),
    Column("stage", Identifier, nullable=False),
    Column("total", Integer, nullable=False),
    Column("listed_through", Identifier),
    Column("active_at", Instant, nullable=False),
    Column("trouble", Text),
    Column("real_refusal", Text),
    Column("progress_at", Instant),
    Column("outage_since", Instant),
    Column("probe_at", Instant),
    Index("mailings_occurrence_once", "occurrence_id", unique=True),
    Index("mailings_by_campaign", "campaign_id", "due_at"),
    partial_index("mailings_open", "campaign_id", where=OPEN),
)

# `item` is the address, or for a letter its key in the outbox: one holder may be owed several.
# `doubt` is the likeness of a pending one's refusal, until it is known whether the relay was working at the time.
deliveries = Table(
    "deliveries",
    metadata,
    Column("id", Serial, primary_key=True),
    Column("mailing_id", BigInteger, nullable=False),
    Column("campaign_id", BigInteger, nullable=False),
    Column("item", Identifier, nullable=False),
    Column("address", Identifier, nullable=False),
    Column("email", Text, nullable=False),
    Column("fields", Text, nullable=False),
    Column("state", Identifier, nullable=False),
    Column("started", Boolean, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("claimed_by", Identifier),
    Column("due_at", Instant, nullable=False),
    Column("changed_at", Instant),
    Column("reply", Text),
    Column("doubt", Identifier),
    partial_index("deliveries_in_doubt", "mailing_id", "doubt", where=IN_DOUBT),
    Index("deliveries_once", "mailing_id", "item", unique=True),
    Index("deliveries_by_address", "address"),
    Index("deliveries_by_state", "mailing_id", "state", "started"),
    partial_index("deliveries_pending", "mailing_id", "due_at", "id", where=PENDING),
    partial_index("deliveries_sending", "claimed_by", where=SENDING),
    partial_index("deliveries_troubled", "campaign_id", "changed_at", where=TROUBLED),
    sqlite_autoincrement=True,
)

# What is kept of an archived delivery: enough to count it, to know a report on it, and not to make it again.
# `reply` is set by a report that came after it was archived. These columns then count in place of its file's.
archived_deliveries = Table(
    "archived_deliveries",
    metadata,
    Column("mailing_id", BigInteger, primary_key=True, autoincrement=False),
    Column("item", Identifier, primary_key=True),
    Column("id", BigInteger, nullable=False),
    Column("address", Identifier, nullable=False),
    Column("state", Identifier, nullable=False),
    Column("started", Boolean, nullable=False),
    Column("changed_at", Instant),
    Column("reply", Text),
    Index("archived_deliveries_by_id", "id", unique=True),
    Index("archived_deliveries_by_address", "address"),
    partial_index("archived_deliveries_reported", "mailing_id", where="reply IS NOT NULL"),
)

EVERY_DELIVERY = (deliveries, archived_deliveries)


def every_delivery(*columns: str) -> Subquery:
    """These columns of the stored and the archived deliveries together."""
    return union_all(*(select(*table.c[columns]) for table in EVERY_DELIVERY)).subquery()


suppressions = Table(
    "suppressions",
    metadata,
    Column("address", Identifier, primary_key=True),
    Column("bar", Identifier, primary_key=True),
    Column("since", Instant, nullable=False),
    Column("detail", Text),
)

# Everything that an address has said. Without `has_time`, only the day is known, and `said_at` is its start.
consents = Table(
    "consents",
    metadata,
    Column("address", Identifier, primary_key=True),
    Column("said_at", Instant, primary_key=True),
    Column("granted", Boolean, primary_key=True),
    Column("has_time", Boolean, nullable=False),
    Column("source", Text, nullable=False),
)

# The reports that barred an address, so that reading one again does not undo a later lifting, and those that named no
# message of ours. For the latter, `unmatched` is the subject.
feedback_read = Table(
    "feedback_read",
    metadata,
    Column("digest", Identifier, primary_key=True),
    Column("read_at", Instant, nullable=False),
    Column("unmatched", Text),
    partial_index("feedback_unmatched", "read_at", where=UNMATCHED),
)

# One row, shared by all engines. The key signs message ids and unsubscribe links.
# `imap_read_through` is the last UID that has been read, in the mailbox and numbering that `imap_mailbox` names.
mail_state = Table(
    "mail_state",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("signing_key", Text, nullable=False),
    Column("relay_trouble", Text),
    Column("next_slot_at", Instant),
    Column("imap_mailbox", Text),
    Column("imap_read_through", BigInteger),
)
