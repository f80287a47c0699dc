"""Makes users' text safe to show and to compare, and words the counts and durations in our own messages."""

import re
import unicodedata
from itertools import filterfalse

# C0 and C1 controls, line and paragraph separators, bidirectional overrides and lone surrogates.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Returns the text as one line with its control characters replaced, so that a terminal only shows it."""
    if text.isprintable():
        return text
    return _CONTROLS.sub(lambda found: " " if found[0] in "\t\n\r" else "\ufffd", text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def spreadsheet_text(text: str) -> str:
    """Returns the text as a CSV cell that a spreadsheet will not take for a formula."""
    return "'" + text if text.startswith(_FORMULA_STARTS) or text.lstrip().startswith("=") else text


def folded(text: str) -> str:
    """Returns the text without case or accents, for comparing. Turkish İ, I, ı and i all become i."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold().replace("ı", "i")
    return "".join(filterfalse(unicodedata.combining, letters))


def quoted(value: object) -> str:
    """Returns a user's value in quotation marks, printable and cut to 60 characters, for one of our messages."""
    text = printable(str(value))
    return f'"{text}"' if len(text) <= 60 else f'"{text[:57]}..."'


def counted(count: int, noun: str) -> str:
    """Writes a count with its noun, such as `1 policy` or `47,000 policies`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun[:-1]}ies" if re.search("[^aeiou]y$", noun) else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    """Writes a length of time in short form, such as `45 s`, `12 min`, `3 h 02 min`, `15 h` or `6 d`."""
    minutes = int(seconds) // 60
    if minutes < 1:
        return f"{int(seconds)} s"
    if minutes < 60:
        return f"{minutes} min"
    if minutes < 10 * 60:
        return f"{minutes // 60} h {minutes % 60:02} min"
    return f"{minutes // 60} h" if minutes < 48 * 60 else f"{minutes // 1440} d"
