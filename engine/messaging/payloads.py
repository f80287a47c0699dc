"""A message's payload, as it is stored.

Its envelope repeats the row's own columns, and its names repeat those of millions of others, so neither is kept.
What is kept is a JSON array: the number of a shape and that shape's values, or 0 and the data as it is. Vade 0.1.0
stored the whole payload, which is an object.
"""

from datetime import date
from operator import itemgetter
from typing import Any

from engine import jsontext

VERSION = 1

_FIGURES = ("number", "revision", "product", "previous_status", "status", "currency", "sum_assured", "reserve")
_OUTCOME = ("bonus_added", "benefit", "withheld", "flags", "entries")
# Stored messages rely on these, so add to the end and change nothing.
_SHAPES = (
    (),
    (*_FIGURES, *_OUTCOME),
    (*_FIGURES, "vested", *_OUTCOME),
    ("kind", "language", "name", "email", "subject", "body", "replaces"),
    ("kind", "number", "revision", "reason", "cancels", "currency", "entries"),
)
_ENTRY = ("key", "posting_date", "debit", "credit", "amount")
_after_the_key = itemgetter(*_ENTRY[1:])
_NUMBERS = {names: number for number, names in enumerate(_SHAPES) if names}
_AS_IT_IS = "[0,"


def pack(key: str, data: object) -> str:
    if type(data) is not dict or (shape := _NUMBERS.get(tuple(data))) is None:
        return jsontext.dumps_ours([0, data])
    values = [shape, *data.values()]
    if "entries" in data:
        start = _start_of(key)
        values[-1] = [(each["key"].removeprefix(start), *_after_the_key(each)) for each in data["entries"]]
    return jsontext.dumps_ours(values)


def is_packed(stored: str) -> bool:
    return stored.startswith("[")


def data_in(key: str, stored: str) -> Any:
    """The `data` of a stored payload."""
    if not is_packed(stored):
        return jsontext.loads(stored)["data"]
    shape, *values = jsontext.loads(stored)
    if not shape:
        return values[0]
    data = dict(zip(_SHAPES[shape], values, strict=True))
    if "entries" in data:
        data["entries"] = [
            dict(zip(_ENTRY, (_start_of(key) + rest, *others), strict=True)) for rest, *others in data["entries"]
        ]
    return data


def whole(key: str, topic: str, policy_id: str | None, effective_date: date, stored: str) -> str:
    """The payload that consumers get."""
    if not is_packed(stored):
        return stored
    data = jsontext.Verbatim(stored[len(_AS_IT_IS) : -1]) if stored.startswith(_AS_IT_IS) else data_in(key, stored)
    envelope = {
        "version": VERSION,
        "key": key,
        "topic": topic,
        "policy_id": policy_id,
        "effective_date": effective_date,
    }
    return jsontext.dumps_ours(envelope | {"data": data})


def _start_of(key: str) -> str:
    """What a message's key has in common with the keys of its entries."""
    return key.rsplit(":", 2)[0] + ":"
