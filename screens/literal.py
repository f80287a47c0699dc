"""All data reaches the screen through here. A plain str would be read as markup, and escape codes would be obeyed."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal

from textual.content import Content

from engine.clock.zones import zone
from engine.text import printable
from screens.alignment import paddings

BAD, WARN, GOOD, BUSY, MUTED, FAINT, KEY = (
    "$bad",
    "$text-warning",
    "$text-success",
    "$text-primary",
    "$muted",
    "$faint",
    "bold $text-accent",
)

# A state is a glyph as well as a colour.
_LOOKS = {
    ("✓", GOOD): "done in_force accepted delivered finished whole ok approved reviewed",
    ("✗", BAD): "failed rejected buyer_rejected conflict bounced stopped died emergency objected",
    ("!", WARN): "held unknown lapsed notice owed notice_unserved",
    ("◷", WARN): "waiting reserved awaiting_payments notice_served",
    ("↩", WARN): "reversed",
    ("▸", BUSY): "running sending",
    ("‖", WARN): "paused",
    ("◐", WARN): "paid_up",
    ("·", MUTED): "pending queued scheduled grace",
    ("–", MUTED): "matured expired terminated cancelled void annulled trial suppressed withdrawn",
}
_STATES = {state: look for look, states in _LOOKS.items() for state in states.split()}


def plain(value: object, style: str = "") -> Content:
    if isinstance(value, Content):
        return value
    if value is None:
        return Content()
    is_number = isinstance(value, int | Decimal) and not isinstance(value, bool)
    text = printable(f"{value:,}" if is_number else str(value))
    return Content.styled(text, style) if style else Content(text)


def joined(*parts: object, between: str = "") -> Content:
    return Content(between).join(content for part in parts if (content := plain(part)).plain)


def lines(parts: Iterable[object]) -> Content:
    return Content("\n").join(plain(part) for part in parts)


def state(name: str, label: str | None = None) -> Content:
    glyph, style = _STATES.get(name, ("·", ""))
    return plain(f"{glyph} {name.replace('_', ' ') if label is None else label}".rstrip(), style)


def both_clocks(instant: datetime, zone_name: str, *, seconds: bool = False) -> str:
    """An instant on a zone's clock and in UTC, such as `03-21 09:00 Istanbul (06:00 UTC)`."""
    clock, place = "%H:%M:%S" if seconds else "%H:%M", zone_name.rpartition("/")[2]
    return f"{instant.astimezone(zone(zone_name)):%m-%d {clock}} {place} ({instant:{clock}} UTC)"


def heading(text: str) -> Content:
    return plain(text, "bold $text-primary")


def labelled(label: str, value: object) -> Content:
    return Content() if value in (None, "") else joined(plain(f"{label} ", MUTED), value)


def fitted(content: Content, width: int, *, right: bool = False) -> Content:
    """The content, cut or padded to exactly `width` cells."""
    if content.cell_length > width:
        content = content.truncate(width, ellipsis=True)
    gap = Content(" " * (width - content.cell_length))
    return gap + content if right else content + gap


def columns(rows: Sequence[Sequence[object]], headings: Sequence[str] = ()) -> list[Content]:
    """A small table. Numbers go to the right."""
    if not rows:
        return []
    cells = [[plain(cell) for cell in row] for row in rows]
    if headings:
        cells.insert(0, [plain(name, MUTED) for name in headings])
    spaces = paddings(rows, [[cell.plain for cell in row] for row in cells])
    return [
        Content("  ")
        .join(joined(before, cell, after) for cell, (before, after) in zip(row, gaps, strict=True))
        .rstrip()
        for row, gaps in zip(cells, spaces, strict=True)
    ]


def bar(fraction: float, width: int) -> Content:
    filled = round(max(0.0, min(fraction, 1.0)) * width)
    return joined(plain("█" * filled, BUSY), plain("░" * (width - filled), MUTED))
