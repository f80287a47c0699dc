"""Reading config.toml. It is checked completely as it is read, each product against its own plan's settings."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import BaseModel, BeforeValidator, SerializeAsAny, field_validator

from engine.anniversary.plans import PLANS
from engine.config import Config
from engine.config.anniversary import OwnProduct, Product
from engine.config.section import Name
from engine.text import quoted


class _PlanChoice(BaseModel, defer_build=True):
    plan: str

    @field_validator("plan")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in PLANS and not re.fullmatch(r"[\w.]+:\w+", name):
            raise ValueError(f'there is no plan {quoted(name)}; choose from {", ".join(PLANS)}, or give "module:Class"')
        return name


def _as_its_plan_reads_it(keys: object) -> object:
    if not isinstance(keys, dict):
        return keys
    plan = PLANS.get(_PlanChoice.model_validate(keys).plan)
    return (plan.settings_type if plan else OwnProduct).model_validate(keys)


class _ConfigFile(Config):
    products: Mapping[Name, Annotated[SerializeAsAny[Product], BeforeValidator(_as_its_plan_reads_it)]] = {}


load_config = _ConfigFile.read
