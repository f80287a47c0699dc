"""What the world can do to us. Our own bugs are assertions, not these."""


class VadeError(Exception):
    """Its message names the cause and the way out, and is fit to show as it is."""


class Refusal(VadeError):
    """The request cannot be carried out as given. Nothing was changed."""


class Unavailable(VadeError):
    """A database or broker cannot be used just now. The same request may work later."""


class Interrupted(VadeError):
    """A run must stop early. What it has committed stands, and a rerun does the rest."""


def explain_os_error(error: OSError) -> str:
    """For a file that failed while it was being read or written, such as on a full disk."""
    return f"{error.filename or 'A file'} failed part-way: {error.strerror or error}. Any output is incomplete."
