"""A deadline for a call into code that has none of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


def within(seconds: float, call: Callable[[], T]) -> T:
    """Returns or raises what `call` does, or raises TimeoutError if it takes longer than `seconds`.

    A call that is given up is left to end by itself. It runs in a thread of its own, so it cannot change the caller's
    decimal context either.
    """
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except BaseException as error:  # noqa: BLE001 (it is raised in the caller's thread)
            answer.set_exception(error)

    thread = threading.Thread(target=run, name="vade-call", daemon=True)
    thread.start()
    thread.join(seconds)
    if not answer.done():
        raise TimeoutError(f"no answer in {seconds:g} s")
    return answer.result()
