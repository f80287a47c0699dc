"""The invoicing desk: a database, the seller's settings and the line to the integrator."""

import threading
from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, select

from engine.clock.walltime import local_date
from engine.config import Config
from engine.deadline import within
from engine.errors import Refusal, Unavailable, VadeError
from engine.invoicing.integrator import Duplicate, Integrator, Rejected
from engine.invoicing.tables import invoices
from engine.plugins import find_plugin
from engine.store.database import Database
from engine.text import printable, quoted

JOB = "invoicing"

T = TypeVar("T")

Invoice = Row[*tuple[Any, ...]]
"""A row of `invoices`."""

_MAX_REPLY_CHARACTERS = 500


class IntegratorDown(Unavailable):
    """No answer, or a refusal that is about the account and not the document."""


class NotOffered(IntegratorDown):
    """The integrator does not let this account list its documents, or fetch one."""


class InvoicingContext:
    def __init__(self, db: Database, config: Config) -> None:
        if config.invoicing is None:
            raise Refusal(f"{config.path.name} has no [invoicing] section, so invoicing is off. Add one.")
        self.db, self.config, self.settings = db, config, config.invoicing
        self._key = key.get_secret_value() if (key := config.secrets.integrator_key) else None
        self._integrator: Integrator | None = None
        self._connecting = threading.Lock()
        self.deadline_seconds = 2 * self.settings.timeout_seconds + 5
        """For a call that outlasts the adapter's own timeout, as a reply that trickles in would."""

    def day_of(self, instant: datetime) -> date:
        return local_date(instant, self.config.business.zone)

    def ask(self, call: Callable[[Integrator], T]) -> T:
        """Never call it with a transaction open. Whatever the adapter says is made safe to store and show."""
        integrator = self.connect()
        try:
            return within(self.deadline_seconds, lambda: call(integrator))
        except (Rejected, Duplicate) as answer:
            raise (Rejected if isinstance(answer, Rejected) else Duplicate)(self.safe(str(answer))) from None
        except Exception as error:  # noqa: BLE001 (an adapter's every other failure is an outage)
            cause = str(error) if isinstance(error, VadeError) else f"{type(error).__name__}: {error}"
            kind = NotOffered if isinstance(error, NotImplementedError) else IntegratorDown
            raise kind(f"The integrator cannot be used: {self.safe(cause)}") from None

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
                    raise Refusal(f"{self.settings.integrator} cannot be started: {self.safe(repr(error))}") from None
            return self._integrator

    def close(self) -> None:
        with self._connecting:
            if self._integrator:
                self._integrator.close()
                self._integrator = None


def read_invoice(connection: Connection, name: str, *, lock: bool = False) -> Invoice:
    """By its request's id, or else by its number."""
    for column in (invoices.c.request_id, invoices.c.number):
        query = select(invoices).where(column == name)
        if found := connection.execute(query.with_for_update() if lock else query).first():
            return found
    raise Refusal(
        f"There is no invoice {quoted(name)}. Give its request_id or its number; `vade export invoices` lists them."
    )
