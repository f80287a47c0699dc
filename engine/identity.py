"""Who is running this process, as the kernel has it. No environment variable is believed."""

import os
import pwd
from contextlib import suppress
from pathlib import Path

_NO_LOGIN = 2**32 - 1


def account() -> str:
    """The operating system's account that this process runs as."""
    return _name_of(os.geteuid())


def login() -> str:
    """The account that logged in, which Linux remembers through sudo and su. Elsewhere it is `account`."""
    with suppress(OSError, ValueError):
        if (number := int(Path("/proc/self/loginuid").read_text())) != _NO_LOGIN:
            return _name_of(number)
    return account()


def _name_of(number: int) -> str:
    try:
        return pwd.getpwuid(number).pw_name
    except KeyError:  # a container's user may have no name
        return f"uid{number}"
