"""JSON as Vade stores and prints it: amounts are strings, and instants end in Z."""

from decimal import Decimal
from pathlib import Path
from types import MappingProxyType

import orjson

loads = orjson.loads
Verbatim = orjson.Fragment

_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_OMIT_MICROSECONDS | orjson.OPT_NON_STR_KEYS


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, MappingProxyType):
        return dict(value)
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return value._asdict()
    raise TypeError(f"{type(value).__name__} cannot be stored as JSON")


def dumps(value: object) -> str:
    return orjson.dumps(value, _plain, _OPTIONS).decode()


def dumps_ours(value: object) -> str:
    """Returns JSON for a value that we built ourselves and in which only Decimals are foreign to JSON.

    It is twice as quick as `dumps`.
    """
    return orjson.dumps(value, str).decode()


def canonical(value: object) -> str:
    """Returns JSON with sorted keys, so that the same content always gives the same text."""
    return orjson.dumps(value, _plain, _OPTIONS | orjson.OPT_SORT_KEYS).decode()


def indented(value: object) -> str:
    return orjson.dumps(value, _plain, _OPTIONS | orjson.OPT_INDENT_2).decode()
