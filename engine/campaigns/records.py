"""Typed records for the rows of `campaigns`, `mailings` and `deliveries`. The tables explain the columns."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable, Row, select

from engine.campaigns.tables import DeliveryState, MailingStage, campaigns

AnyRow = Row[*tuple[Any, ...]]


@dataclass(frozen=True, slots=True, kw_only=True)
class CampaignHeading:
    """A campaign without its text and HTML bodies, which are too large to read for a list of campaigns."""

    id: int
    name: str
    version: int
    subject: str
    zone: str
    at: str | None
    cron: str | None
    gap: str
    fold: str
    recipient_local: bool
    paused: bool
    cancelled: bool
    sender: str | None
    reply_to: str | None
    from_book: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Campaign(CampaignHeading):
    """A message template with the schedule on which it goes to a list of recipients."""

    text: str | None
    html: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Mailing:
    """One occurrence of a campaign in one zone."""

    id: int
    campaign_id: int
    occurrence_id: int | None
    zone: str
    wall: str
    due_at: datetime
    stage: MailingStage
    total: int
    listed_through: str | None
    active_at: datetime
    trouble: str | None
    real_refusal: str | None
    outage_since: datetime | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Delivery:
    """One message of a mailing to one recipient, and what has become of it."""

    id: int
    mailing_id: int
    campaign_id: int
    item: str
    address: str
    email: str
    fields: str
    state: DeliveryState
    started: bool
    attempt: int
    claimed_by: str | None
    due_at: datetime
    changed_at: datetime | None
    reply: str | None
    doubt: str | None


class Sent(NamedTuple):
    """The delivery that a report is about. It may have been archived."""

    id: int
    mailing_id: int
    address: str


HEADINGS = select(*(campaigns.c[field.name] for field in fields(CampaignHeading)))
"""The query for the rows that `heading_from` takes."""


def heading_from(row: AnyRow) -> CampaignHeading:
    return CampaignHeading(**_values(row, CampaignHeading))


def campaign_from(row: AnyRow) -> Campaign:
    return Campaign(**_values(row, Campaign))


def mailing_from(row: AnyRow) -> Mailing:
    return Mailing(**_values(row, Mailing, stage=MailingStage(row.stage)))


def delivery_from(row: AnyRow) -> Delivery:
    return Delivery(**_values(row, Delivery, state=DeliveryState(row.state)))


def read_mailings(connection: Connection, query: Executable) -> list[Mailing]:
    """Runs a query that selects every column of `mailings`, and returns its rows as records."""
    return [mailing_from(row) for row in connection.execute(query)]


def _values(row: AnyRow, record: type, **converted: object) -> dict[str, Any]:
    """Takes a value from the row for each field of `record`, so that a partial row fails at once."""
    return {field.name: getattr(row, field.name) for field in fields(record)} | converted
