"""What the console says after an action, and the history of all that it has said."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from textual.content import Content

from screens.literal import BAD, GOOD, MUTED, WARN, both_clocks, joined, lines, plain

_LINES_SHOWN = 3


class Tone(Enum):
    GOOD = "✓", GOOD
    WARN = "!", WARN
    BAD = "✗", BAD


@dataclass(frozen=True, slots=True)
class ConsoleMessage:
    text: str
    tone: Tone = Tone.GOOD

    def shown(self, width: int) -> Content:
        """It in a few lines. A longer one says where the rest is."""
        glyph, style = self.tone.value
        text = f"{glyph} {' '.join(self.text.split())}"
        wrapped = textwrap.wrap(text, max(width, 30), max_lines=_LINES_SHOWN, placeholder=" … (0 has the rest)")
        return lines(plain(line, style) for line in wrapped)


def message_history(said: Sequence[tuple[datetime, ConsoleMessage]], zone: str) -> Content:
    text: list[Content] = []
    for instant, message in reversed(said):
        (glyph, style), (first, *rest) = message.tone.value, message.text.split("\n")
        text.append(joined(plain(both_clocks(instant, zone, seconds=True), MUTED)))
        text += [plain(f"{glyph} {first}", style), *(plain(f"  {line}", style) for line in rest)]
    return lines(text or [plain("Nothing yet. The outcome of each action will be here.", MUTED)])
