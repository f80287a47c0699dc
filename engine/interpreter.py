"""Python's own settings, for a process that does Vade's work."""

import atexit
import gc
import sys


def tune_interpreter() -> None:
    # A chunk makes some 50,000 tuples and no cycles. By default the collector would look through them every 700.
    gc.set_threshold(100_000, 10, 10)
    # A thread that holds a series' lock gets the interpreter back this soon after each statement, not after 5 ms.
    sys.setswitchinterval(0.0005)
    # As the process ends, the collector would spend a tenth of a second on what is about to go anyway.
    atexit.register(gc.freeze)
