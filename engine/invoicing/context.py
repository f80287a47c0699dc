"""The invoicing context (a database, the seller's settings and the line to the integrator) and the invoice record."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, select

from engine.clock.walltime import local_date
from engine.clock.zones import zone
from engine.config import Config
from engine.deadline import within
from engine.errors import Refusal, Unavailable, VadeError
from engine.invoicing.documents.official import OfficialRules
from engine.invoicing.integrator import Duplicate, Integrator, Kind, Refused, Rejected
from engine.invoicing.tables import InvoiceState, invoice_documents, invoices
from engine.plugins import find_plugin
from engine.store.database import Database
from engine.text import printable, quoted

JOB = "invoicing"

T = TypeVar("T")

_MAX_REPLY_CHARACTERS = 500


@dataclass(frozen=True, slots=True)
class Seal:
    """The fields that every invoice has once it has taken its number."""

    series: str
    kind: Kind
    number: str
    uuid: str
    issued_at: datetime


@dataclass(frozen=True, slots=True)
class Invoice:
    """A whole row of `invoices`, as it was when it was read."""

    id: int
    request_id: str
    state: InvoiceState
    request: str
    first_checksum: str
    buyer_name: str
    buyer_tax_id: str
    search_name: str
    currency: str
    payable: int
    delivered_on: date | None
    received_at: datetime
    series: str | None
    kind: Kind | None
    alias: str | None
    number: str | None
    uuid: str | None
    issued_at: datetime | None
    issue_date: date | None
    corrections: int
    attempt: int
    claimed_by: str | None
    next_try_at: datetime | None
    failures: int
    duplicates: int
    error: str | None
    gib_status: str | None
    announced: int
    lock_wait_microseconds: int | None
    lock_hold_microseconds: int | None
    figures: str | None
    former_integrator: str | None
    profile: str | None
    wanted_date: date | None
    days_late: int | None
    sent_at: datetime | None
    refused_at: datetime | None
    checked: bool
    confirmed: bool

    def require_present_integrator(self) -> None:
        if self.former_integrator:
            message = (
                f"{self.number} went through {self.former_integrator}, so only that one's portal can answer for it."
            )
            raise Refusal("former_integrator", message, request_id=self.request_id, integrator=self.former_integrator)

    @property
    def seal(self) -> Seal:
        """The fields that come with a number, none of them optional. Use it only on a numbered invoice."""
        assert self.series
        assert self.kind
        assert self.number
        assert self.uuid
        assert self.issued_at
        return Seal(series=self.series, kind=self.kind, number=self.number, uuid=self.uuid, issued_at=self.issued_at)


def stored_invoice(row: Row[*tuple[Any, ...]]) -> Invoice:
    """Builds an Invoice from a row that has every column of `invoices`, and no other."""
    columns = row._asdict()
    columns.update(state=InvoiceState(row.state), kind=Kind(row.kind) if row.kind else None)
    return Invoice(**columns)


class IntegratorDown(Unavailable):
    """The integrator gave no answer, or a refusal that is about the account and not the document."""


class IntegratorRefuses(IntegratorDown):
    """The integrator said no, with a code that is not known to be the document's fault."""


class NotOffered(IntegratorDown):
    """The adapter, or the account, lacks one of the calls that are optional."""


class InvoicingContext:
    def __init__(self, db: Database, config: Config) -> None:
        if config.invoicing is None:
            raise Refusal("bad_config", f"{config.path.name} has no [invoicing] section, so invoicing is off. Add one.")
        self.db, self.config, self.settings = db, config, config.invoicing
        self._key = key.get_secret_value() if (key := config.secrets.integrator_key) else None
        self._integrator: Integrator | None = None
        self._connecting = threading.Lock()
        self.deadline_seconds = 2 * self.settings.timeout_seconds + 5
        """The limit on a call that outlasts the adapter's own timeout, as a reply that trickles in would."""
        self._official_rules: OfficialRules | None = None

    @property
    def official_rules(self) -> OfficialRules | None:
        """The tax authority's own rules, if the config names their folder."""
        if self.settings.official_rules and not self._official_rules:
            found = OfficialRules(self.config.folder / self.settings.official_rules.expanduser())
            self._official_rules = self._official_rules or found
        return self._official_rules

    def today(self) -> date:
        return self.day_of(self.db.now())

    def local_time(self, instant: datetime, day: date | None) -> datetime:
        """The date and time on a document that is issued at this instant. One that is dated back ends its day."""
        local = instant.astimezone(zone(self.config.business.zone))
        return local if day in (None, local.date()) else datetime.combine(day or local, time(23, 59, 59), local.tzinfo)

    def day_of(self, instant: datetime) -> date:
        return local_date(instant, self.config.business.zone)

    def ask(self, call: Callable[[Integrator], T]) -> T:
        """Makes one call to the integrator, within the deadline.

        Never call it with a transaction open. Whatever the adapter says is made safe to store and show.
        """
        integrator = self.connect()
        try:
            return within(self.deadline_seconds, lambda: call(integrator))
        except (Rejected, Duplicate) as answer:
            raise (Rejected if isinstance(answer, Rejected) else Duplicate)(self.safe(str(answer))) from None
        except Refused as answer:
            raise IntegratorRefuses(f"The integrator refuses: {self.safe(str(answer))}") from None
        except Exception as error:  # noqa: BLE001 (an adapter's every other failure is an outage)
            cause = str(error) if isinstance(error, VadeError) else f"{type(error).__name__}: {error}"
            kind = NotOffered if isinstance(error, NotImplementedError) else IntegratorDown
            raise kind(f"The integrator cannot be used: {self.safe(cause)}") from None

    def ask_if_offered(self, method: str, kind: Kind, uuid: str) -> Any:
        """Calls one of the adapter's optional methods on a document, or refuses if there is no such thing."""
        if hasattr(self.connect(), method):
            with suppress(NotOffered):
                return self.ask(lambda integrator: getattr(integrator, method)(kind, uuid))
        message = f"The integrator's adapter or account does not offer `{method}`. Use the integrator's portal."
        raise Refusal("not_offered", message, method=method)

    def safe(self, text: str) -> str:
        return printable(text.replace(self._key, "***") if self._key else text)[:_MAX_REPLY_CHARACTERS]

    def connect(self) -> Integrator:
        with self._connecting:
            if self._integrator is None:
                adapter: Callable[..., Integrator]
                if self.settings.integrator == "nilvera":
                    from engine.invoicing.issuing.nilvera import Nilvera

                    adapter = Nilvera
                else:
                    adapter = find_plugin(self.settings.integrator, self.config.folder).load()
                try:
                    start = partial(adapter, self.settings.url, self._key, self.settings.timeout_seconds)
                    self._integrator = within(self.deadline_seconds, start)
                except Exception as error:  # noqa: BLE001 (whatever their class raises)
                    raise Refusal(
                        "bad_config", f"{self.settings.integrator} cannot be started: {self.safe(repr(error))}"
                    ) from None
            return self._integrator

    def close(self) -> None:
        if self._official_rules:
            self._official_rules.close()
        with self._connecting:
            if self._integrator:
                self._integrator.close()
                self._integrator = None


def read_invoice(connection: Connection, name: str, *, lock: bool = False) -> Invoice:
    """Returns the invoice that has `name` as its request's id, or else as its number."""
    for column in (invoices.c.request_id, invoices.c.number):
        query = select(invoices).where(column == name)
        if found := connection.execute(query.with_for_update() if lock else query).first():
            return stored_invoice(found)
    raise Refusal(
        "unknown_invoice",
        f"There is no invoice {quoted(name)}. Give its request_id or its number; `vade export invoices` lists them.",
    )


def sent_uuids(connection: Connection, request_id: str) -> list[str]:
    """The UUID of each version of a request that may have been sent, the latest first."""
    versions = select(invoice_documents.c.uuid).where(invoice_documents.c.request_id == request_id)
    return list(connection.scalars(versions.order_by(invoice_documents.c.correction.desc())))
