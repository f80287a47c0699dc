"""An event's inputs and results, as they are stored: JSON arrays, without the names that every event would repeat.

Vade 0.1.0 stored objects, and an operator's event still does. Stored events rely on the orders here and on those of the
results' own fields, so add to the end and change nothing.
"""

from collections.abc import Mapping
from decimal import Context, Decimal
from operator import attrgetter
from typing import Any

from engine import jsontext
from engine.anniversary.plans.plan import Bonus
from engine.anniversary.policy import Policy
from engine.anniversary.steps.results import Flags, Lapse, Letter, Posted, Tax, Valuation

IDENTITY = ("policy_id", "product", "jurisdiction", "currency")
"""The fields of a Policy that are columns of its event."""
INPUTS = (
    "issue_date", "issue_age", "term_years", "sum_assured", "premium", "premium_years", "premium_frequency",
    "net_premium", "holder_name", "email", "language", "extra", "paid_to", "paid_known_through", "status", "bonus",
    "reserve", "cost_basis", "tax_band", "premium_months", "given_months", "increases", "earlier_premiums",
)  # fmt: skip
"""The other fields of a Policy that an event stores."""
RESULTS = {
    "lapse": Lapse._fields,
    "valuation": Valuation._fields,
    "bonus": Bonus._fields,
    "tax": Tax._fields,
    "regulatory": Flags._fields,
    "journal": Posted._fields,
    "letter": Letter._fields,
}

_inputs_of = attrgetter(*INPUTS)
_EXTRA_AT = INPUTS.index("extra")
_FACTORS_AT = [Valuation._fields.index(name) for name in ("assurance", "net_premium")]
_shortened = Context(prec=13).plus
"""For the factors, which are kept only to show the sum."""


def pack_inputs(policy: Policy, notes: Mapping[str, object]) -> str:
    """`notes` has whatever else the event was given or lacked, such as the values that it read from tables."""
    values = list(_inputs_of(policy))
    values[_EXTRA_AT] = dict(policy.extra) if policy.extra else {}
    return jsontext.dumps_ours([notes, *values])


def unpack_inputs(stored: str, identity: Mapping[str, object]) -> dict[str, Any]:
    found = jsontext.loads(stored)
    return found if isinstance(found, dict) else {**identity, **dict(zip(INPUTS, found[1:], strict=False)), **found[0]}


def notes_in(stored: str) -> dict[str, Any]:
    """The `notes` of stored inputs."""
    found = jsontext.loads(stored)
    return found if isinstance(found, dict) else dict(found[0])


def pack_results(results: Mapping[str, Any], of_custom_steps: Mapping[str, object]) -> str:
    """The seven built-in steps by themselves need no names. Any other chain is an object, by step."""
    packed: dict[str, Any] = {name: each and [*each] for name, each in results.items() if name not in of_custom_steps}
    if valuation := packed.get("valuation"):
        for place in _FACTORS_AT:
            if type(valuation[place]) is Decimal:
                valuation[place] = _shortened(valuation[place])
    if of_custom_steps:
        return jsontext.dumps_ours({**results, **packed, **of_custom_steps})  # in the order of the chain
    return jsontext.dumps_ours([*packed.values()] if len(packed) == len(RESULTS) else packed)


def unpack_results(stored: str) -> dict[str, Any]:
    found = jsontext.loads(stored)
    return {
        name: dict(zip(RESULTS[name], each, strict=False)) if name in RESULTS and isinstance(each, list) else each
        for name, each in (zip(RESULTS, found, strict=True) if isinstance(found, list) else found.items())
    }
