"""What a cell holds, whichever kind of file it came from."""

import unicodedata
from collections.abc import Generator
from datetime import date
from decimal import Decimal

UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula that was saved without its value, as scripts write them."""

_BLANKS = " \t\r\n\x00"

Cell = str | Decimal | date
Rows = Generator[tuple[int, list[Cell]], None, None]


def tidy(text: str) -> str:
    # Fixed-width exports pad with NULs, and text pasted from the web has no-break and zero-width spaces.
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u00a0", " ").strip().strip("\ufeff\u200b")
    return text.strip(_BLANKS)


def tidy_all(texts: list[str]) -> list[Cell]:
    return [text.strip(_BLANKS) if text.isascii() else tidy(text) for text in texts]
