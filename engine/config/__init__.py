"""The settings in config.toml, as typed sections."""

import difflib
import os
import tomllib
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, ValidationError, model_validator
from pydantic_core import ErrorDetails

from engine.config.anniversary import Accounts, AnniversarySettings, Jurisdiction, Product, Regulatory
from engine.config.invoicing import TEST_COMPANY, Invoicing
from engine.config.mail import Mail
from engine.config.section import Name, Section, Zone
from engine.errors import Refusal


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

    @model_validator(mode="after")
    def _has_two_queues(self) -> Self:
        if self.invoice_queue == self.events_queue:
            raise ValueError("invoice_queue and events_queue must differ, or Vade would consume its own events")
        return self


class Http(Section):
    listen: Annotated[str, Field(pattern=r"^(\[[0-9a-fA-F:]+\]|[\w.-]*):\d{1,5}$")] = "127.0.0.1:8080"

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]") or "127.0.0.1", int(port)


class Alerts(Section):
    notify: tuple[SecretStr, ...] = ()


class Secrets(Section):
    """The passwords and keys, which come from the environment alone."""

    integrator_key: SecretStr | None = None
    smtp_password: SecretStr | None = None
    imap_password: SecretStr | None = None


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

    @classmethod
    def read(cls, path: Path, *, use_environment: bool = True) -> Self:
        """Reads and checks a file. `engine.config_file.load_config` is this, for the class that knows the plans."""
        try:
            document = tomllib.loads(path.read_text("utf-8-sig"), parse_float=Decimal)
        except FileNotFoundError:
            raise Refusal(
                "no_config",
                f"There is no {path}.",
                advice="Write one with `vade init`, or name one with $config.",
                path=path,
            ) from None
        except UnicodeDecodeError:
            raise Refusal("bad_config", f"{path} is not UTF-8. Save it as UTF-8.", path=path) from None
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise Refusal("bad_config", f"{path} cannot be read: {error}", path=path) from None
        for key in document.keys() & {"path", "secrets"}:
            raise Refusal("bad_config", f"{path}: {key}: unknown key", path=path, key=key)
        if use_environment:
            _add_environment(document)
        try:
            return cls.model_validate(document | {"path": path.absolute()})
        except ValidationError as error:
            raise Refusal(
                "bad_config", "\n".join(f"{path}: {describe_fault(detail)}" for detail in error.errors()), path=path
            ) from None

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

    @model_validator(mode="after")
    def _a_real_seller_in_production(self) -> Self:
        if self.business.production and self.invoicing and self.invoicing.seller.tax_id == TEST_COMPANY:
            raise ValueError(f"invoicing.seller.tax_id: {TEST_COMPANY} is a test company, and production is true")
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


def _add_environment(document: dict[str, Any]) -> None:
    found = {
        ("database", "url"): os.environ.get("VADE_DATABASE_URL"),
        ("broker", "url"): os.environ.get("VADE_BROKER_URL"),
        ("alerts", "notify"): os.environ.get("VADE_ALERT_URLS", "").split(),
        ("secrets", "integrator_key"): os.environ.get("VADE_INTEGRATOR_KEY", "").strip(),
        ("secrets", "smtp_password"): os.environ.get("VADE_SMTP_PASSWORD"),
        ("secrets", "imap_password"): os.environ.get("VADE_IMAP_PASSWORD"),
    }
    for (section, key), value in found.items():
        if value and isinstance(document.setdefault(section, {}), dict):
            document[section][key] = value
