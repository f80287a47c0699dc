"""The settings in config.toml, as typed sections."""

import difflib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, SecretStr, model_validator
from pydantic_core import ErrorDetails

from engine.config.anniversary import Accounts, AnniversarySettings, Jurisdiction, Product, Regulatory
from engine.config.invoicing import Invoicing
from engine.config.mail import Mail
from engine.config.section import Name, Section, Zone


class Business(Section):
    name: Name
    zone: Zone
    production: bool = False


class DatabaseSettings(Section):
    url: SecretStr = SecretStr("sqlite:///data/vade.db")


class Broker(Section):
    url: SecretStr
    invoice_queue: Name = "vade.invoices"
    events_queue: Name = "vade.events"


class Http(Section):
    listen: Annotated[str, Field(pattern=r"^(\[[0-9a-fA-F:]+\]|[\w.-]*):\d{1,5}$")] = "127.0.0.1:8080"

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]") or "127.0.0.1", int(port)


class Alerts(Section):
    notify: tuple[SecretStr, ...] = ()


class Secrets(Section):
    """From the environment alone."""

    integrator_key: SecretStr | None = None
    smtp_password: SecretStr | None = None


class Config(Section):
    path: Path
    secrets: Secrets = Field(default_factory=Secrets)
    business: Business
    database: DatabaseSettings = Field(default_factory=DatabaseSettings)
    broker: Broker | None = None
    anniversary: AnniversarySettings = Field(default_factory=AnniversarySettings)
    jurisdictions: dict[Name, Jurisdiction] = {}
    products: Mapping[Name, Product] = {}
    regulatory: Regulatory = Field(default_factory=Regulatory)
    accounts: Accounts = Field(default_factory=Accounts)
    invoicing: Invoicing | None = None
    mail: Mail | None = None
    http: Http | None = None
    alerts: Alerts | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def zones(self) -> list[str]:
        """The business's zone, and each jurisdiction's."""
        return [self.business.zone, *(place.zone for place in self.jurisdictions.values())]

    @model_validator(mode="after")
    def _rules_name_known_jurisdictions(self) -> Self:
        for name, product in self.products.items():
            for rule in product.calendar:
                if rule.jurisdiction is not None and rule.jurisdiction not in self.jurisdictions:
                    raise ValueError(f"products.{name}.calendar: there is no [jurisdictions.{rule.jurisdiction}]")
        return self


def describe_fault(detail: ErrorDetails) -> str:
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in detail["loc"]).lstrip(".")
    if detail["type"] == "extra_forbidden":
        known = {name for section in _sections(Section) for name in section.model_fields} - {detail["loc"][-1]}
        similar = difflib.get_close_matches(str(detail["loc"][-1]), sorted(known), n=1, cutoff=0.75)
        return f"{key}: unknown key" + (f"; the nearest is {similar[0]}" if similar else "")
    cause = "missing" if detail["type"] == "missing" else detail["msg"].removeprefix("Value error, ")
    return f"{key}: {cause}" if key else cause


def _sections(parent: type[Section]) -> Iterator[type[Section]]:
    for section in parent.__subclasses__():
        yield section
        yield from _sections(section)
