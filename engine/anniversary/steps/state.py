"""What custom steps keep from one event to the next. It is JSON, and amounts and dates come back as they went in."""

import math
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from engine import jsontext
from engine.anniversary.plans.plan import StepFailure

MAX_STATE_BYTES = 64 * 2**10

# Such a value is stored as an object with one of these keys.
_AMOUNT, _DATE = "$decimal", "$date"


def stored_state(state: object) -> object:
    """The JSON to store for `work.state`, or None if it is empty."""
    if not isinstance(state, Mapping):
        raise StepFailure("work.state must be a mapping")
    stored = _stored(state)
    if len(jsontext.dumps(stored).encode()) > MAX_STATE_BYTES:
        raise StepFailure(f"work.state is larger than the limit of {MAX_STATE_BYTES:,} bytes")
    return stored or None


def restored_state(stored: Any) -> Any:
    """A fresh copy of what `stored_state` was given."""
    if isinstance(stored, list):
        return list(map(restored_state, stored))
    if not isinstance(stored, dict):
        return stored
    if _AMOUNT in stored:
        return Decimal(stored[_AMOUNT])
    if _DATE in stored:
        return date.fromisoformat(stored[_DATE])
    return {key: restored_state(each) for key, each in stored.items()}


def _stored(value: object) -> object:
    if isinstance(value, Mapping):
        for key in value:
            if not isinstance(key, str) or key in (_AMOUNT, _DATE):
                raise StepFailure(f"work.state cannot have the key {key!r}; its keys are text")
        return {key: _stored(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_stored, value))
    if isinstance(value, Decimal) and value.is_finite():
        return {_AMOUNT: str(value)}
    if type(value) is date:
        return {_DATE: value.isoformat()}
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise StepFailure(f"work.state cannot keep {value!r:.60}; it takes JSON's values, Decimals and dates")
