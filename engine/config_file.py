"""Reading config.toml. It is checked completely as it is read, each product against its own plan's settings."""

import os
import tomllib
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, SerializeAsAny, ValidationError, field_validator

from engine.anniversary.plans import PLANS
from engine.config import Config, describe_fault
from engine.config.anniversary import Product
from engine.config.section import Name
from engine.errors import Refusal
from engine.text import quoted


class _PlanChoice(BaseModel, defer_build=True):
    plan: str

    @field_validator("plan")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in PLANS:
            raise ValueError(f"there is no plan {quoted(name)}; choose from {', '.join(PLANS)}")
        return name


def _as_its_plan_reads_it(keys: object) -> object:
    return (
        PLANS[_PlanChoice.model_validate(keys).plan].settings_type.model_validate(keys)
        if isinstance(keys, dict)
        else keys
    )


class _ConfigFile(Config):
    products: Mapping[Name, Annotated[SerializeAsAny[Product], BeforeValidator(_as_its_plan_reads_it)]] = {}


def load_config(path: Path, *, use_environment: bool = True) -> Config:
    try:
        document = tomllib.loads(path.read_text("utf-8-sig"), parse_float=Decimal)
    except FileNotFoundError:
        raise Refusal(f"There is no {path}. Write one with `vade init`, or name one with --config.") from None
    except UnicodeDecodeError:
        raise Refusal(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise Refusal(f"{path} cannot be read: {error}") from None
    for key in document.keys() & {"path", "secrets"}:
        raise Refusal(f"{path}: {key}: unknown key")
    if use_environment:
        _add_environment(document)
    try:
        return _ConfigFile.model_validate(document | {"path": path.absolute()})
    except ValidationError as error:
        raise Refusal("\n".join(f"{path}: {describe_fault(detail)}" for detail in error.errors())) from None


def _add_environment(document: dict[str, Any]) -> None:
    found = {
        ("database", "url"): os.environ.get("VADE_DATABASE_URL"),
        ("broker", "url"): os.environ.get("VADE_BROKER_URL"),
        ("alerts", "notify"): os.environ.get("VADE_ALERT_URLS", "").split(),
        ("secrets", "integrator_key"): os.environ.get("VADE_INTEGRATOR_KEY", "").strip(),
        ("secrets", "smtp_password"): os.environ.get("VADE_SMTP_PASSWORD"),
    }
    for (section, key), value in found.items():
        if value and isinstance(document.setdefault(section, {}), dict):
            document[section][key] = value
