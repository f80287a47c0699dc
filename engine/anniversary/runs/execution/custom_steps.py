"""Calling a custom step so that whatever it does fails only its own policy.

What a step raises is caught here. A step that hangs or ends its process cannot be caught, so it leaves its name in
shared memory first, where the parent process finds it.
"""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import localcontext
from typing import NamedTuple

from engine import jsontext
from engine.anniversary.event import MissingFact
from engine.anniversary.plans.plan import StepFailure
from engine.anniversary.rules.rulebook import Step
from engine.anniversary.steps.work import MAX_OUTPUT_BYTES, Work
from engine.money import SUMS


class StepWatch(ctypes.Structure):
    """Which custom step a worker is in. `calls` rises with each one, and `step` is empty between them."""

    _fields_ = (("calls", ctypes.c_uint64), ("policy_id", ctypes.c_char * 128), ("step", ctypes.c_char * 1024))
    calls: int
    policy_id: bytes
    step: bytes


class Breakdown(NamedTuple):
    """A step that hung or took its worker down for some policy, and is not to be called for it again in this run."""

    step: str
    cause: str


def call_custom_step(step: Step, work: Work, watch: StepWatch) -> tuple[object, str]:
    """Calls a custom step, and returns its result both as it is and as JSON.

    Anything that goes wrong is a StepFailure.
    """
    with as_users_code(step, work, watch):
        result = step.perform(work)
        stored = jsontext.dumps(result)
        work.keep_state()
    if len(stored.encode()) > MAX_OUTPUT_BYTES:
        raise StepFailure(f"its result is larger than the limit of {MAX_OUTPUT_BYTES:,} bytes")
    return result, stored


@contextmanager
def as_users_code(step: Step, work: Work, watch: StepWatch) -> Iterator[None]:
    """Watches a step that is the user's own, or that asks their plan."""
    watch.calls += 1
    watch.policy_id, watch.step = work.policy.policy_id.encode(), step.name.encode()
    try:
        with localcontext(SUMS):  # a copy, which the step may change as it likes
            yield
    except MissingFact:
        raise
    except BaseException as error:  # noqa: BLE001 (a cancellation or an exit too)
        raise StepFailure(cause_of(error)) from None
    finally:
        watch.step = b""


def cause_of(error: BaseException) -> str:
    """Puts an error into words for an operator."""
    try:
        words = str(error)
    except BaseException:  # noqa: BLE001 (a step's own exception class can do anything too)
        words = ""
    if isinstance(error, StepFailure | ValueError) and words:
        return words
    return f"{type(error).__name__}: {words}".removesuffix(": ")
