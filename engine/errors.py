"""The errors that come from outside Vade. Its own bugs are assertions, not these."""


class VadeError(Exception):
    """An error whose message names the cause and the way out, and is fit to show as it is."""

    code = "error"
    """What kind of error it is, for code that must tell. No code reads the message."""


class Refusal(VadeError):
    """The request cannot be carried out as given. Nothing was changed."""

    code = "refused"


class Unavailable(VadeError):
    """A database or broker cannot be used just now. The same request may work later."""

    code = "unavailable"


class BrokerUnavailable(Unavailable):
    """The broker cannot be used just now, or will not take a message."""

    code = "broker"


class Interrupted(VadeError):
    """A run must stop early. What it has committed stands, and a rerun does the rest."""


def explain_os_error(error: OSError) -> str:
    """Describes a file that failed while it was being read or written, such as on a full disk."""
    return f"{error.filename or 'A file'} failed part-way: {error.strerror or error}. Any output is incomplete."
