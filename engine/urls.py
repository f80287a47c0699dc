"""Servers' URLs as people write them, with a password that is not always escaped."""

import re

_ESCAPES = str.maketrans({"@": "%40", "/": "%2F", "?": "%3F", "#": "%23"})
_OPTIONS = re.compile(r"[^/?#]*/[^@?#]*(\?\w+=.*)", re.DOTALL)


def with_password_escaped(url: str) -> str:
    """The URL with its password escaped, so that no parser takes a part of that for the host and shows it.

    The password ends at the last @ before the options.
    """
    scheme, _, rest = url.partition("://")
    if scheme.startswith("sqlite") or "@" not in rest:
        return url
    options = found[1] if (found := _OPTIONS.fullmatch(rest)) else ""
    login, at, place = rest.removesuffix(options).rpartition("@")
    return f"{scheme}://{login.translate(_ESCAPES)}{at}{place}{options.replace('@', '%40')}"
