"""Making a product's plan, which may be the user's own class."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from engine.anniversary.plans import PLANS
from engine.anniversary.plans.life_table import LifeTables, MortalityFile
from engine.anniversary.plans.plan import Plan
from engine.anniversary.plans.traditional import mortality_rules
from engine.config import describe_fault
from engine.config.anniversary import OwnProduct, Product
from engine.errors import Refusal
from engine.plugins import Plugin


def make_plan(name: str, product: Product, plugins: Mapping[str, Plugin], mortality: LifeTables) -> Plan[Any]:
    kind, settings = _class_and_settings(name, product, plugins)
    try:
        return kind(settings, mortality)
    except Exception as error:  # noqa: BLE001 (whatever their class raises)
        raise _bad_plan(product.plan, f"{type(error).__name__}: {error}") from None


def mortality_files(name: str, product: Product, plugins: Mapping[str, Plugin]) -> set[MortalityFile]:
    """The tables that a product is valued on."""
    _, settings = _class_and_settings(name, product, plugins)
    return {rule.table for rule in mortality_rules(settings)}


def _class_and_settings(name: str, product: Product, plugins: Mapping[str, Plugin]) -> tuple[type[Plan[Any]], Product]:
    if not isinstance(product, OwnProduct):
        return PLANS[product.plan], product
    kind = plugins[product.plan].load()
    if not (isinstance(kind, type) and issubclass(kind, Plan)):
        raise _bad_plan(product.plan, "it must be a class that extends engine.anniversary.plans.Plan")
    if lacks := sorted({*kind.__abstractmethods__, *([] if hasattr(kind, "settings_type") else ["settings_type"])}):
        raise _bad_plan(product.plan, f"it does not define {', '.join(lacks)}")
    if not (isinstance(kind.settings_type, type) and issubclass(kind.settings_type, Product)):
        raise _bad_plan(product.plan, "its settings_type must extend engine.anniversary.plans.Product")
    try:
        settings = kind.settings_type.model_validate(
            {key: each for key, each in product if key in product.model_fields_set}
        )
    except ValidationError as error:
        faults = (describe_fault(each | {"loc": ("products", name, *each["loc"])}) for each in error.errors())
        raise Refusal("bad_config", "\n".join(faults), product=name) from None
    if (settings.currency, settings.cycle, settings.steps) != (product.currency, product.cycle, product.steps):
        raise _bad_plan(product.plan, "its settings change the default of cycle or steps; give those in the config")
    return kind, settings


def _bad_plan(reference: str, cause: str) -> Refusal:
    return Refusal("bad_plugin", f"{reference} is not a plan: {cause}.", plugin=reference)
