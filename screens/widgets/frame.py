"""The header and the footer."""

from collections.abc import Callable, Sequence
from datetime import date
from functools import partial

from textual.content import Content

from engine.clock.zones import zone
from engine.config import Config
from engine.errors import BrokerUnavailable
from engine.oversight.status import StatusReport
from engine.scheduler.attention import Severity
from screens.actions import Action
from screens.literal import BAD, FAINT, GOOD, KEY, MUTED, WARN, fitted, joined, labelled, lines, plain
from screens.widgets.view import Link

_WIDE = 100
_ONE_LINE_OF_KEYS_FROM = 140
_KEY_NAMES = {"enter": "⏎", "escape": "esc", "ctrl+p": "^p"}


def key_name(key: str) -> str:
    return _KEY_NAMES.get(key, key)


def header(
    config: Config, status: StatusReport | None, effective: date | None, badge: str, *, stale: bool, width: int
) -> Content:
    badges = [plain(f" {badge} ", "bold reverse")] if badge else []
    if config.business.production:
        badges = [plain(" PRODUCTION " if width >= _WIDE or not badge else " PROD ", "bold $text on $error"), *badges]
    right = _clocks_and_lights(config, status, stale, width) if status else plain("connecting… ", MUTED)
    tail = joined(*badges, between=" ")
    room = width - right.cell_length - tail.cell_length - 8
    name = plain(config.business.name, "bold")
    left = joined(plain(" VADE", KEY), fitted(name, min(name.cell_length, room)) if room > 3 else "", tail, between=" ")
    return lines([fitted(left, width - right.cell_length) + right, _todays(status, effective, width) if status else ""])


def tabs(
    names: Sequence[str], current: int, status: StatusReport | None, go: Callable[[int], object], width: int
) -> list[list[Link]]:
    """The tabs, and after them how many things need attention."""
    gap, links = " " if width >= _WIDE else "", list[Link]()
    for place, name in enumerate(names):
        text = joined(plain(f" {place + 1}", KEY), f" {name} ")
        if place == current:
            text = plain(text.plain, "bold $block-cursor-foreground on $block-cursor-background")
        links.append(Link(joined(text, gap), partial(go, place)))
    if status and (items := status.attention):
        glyph, style = ("✗", BAD) if any(item.severity is Severity.FAILED for item in items) else ("!", WARN)
        links.append(Link(plain(f"{glyph}{min(len(items), 99)}", style), partial(go, 0)))
    return [links]


def footer(
    actions: Sequence[Action], always: Sequence[Action], run: Callable[[Action], object], width: int
) -> list[list[Link]]:
    """As many keys as fit, with those that work ahead of those that are dimmed. The help has them all."""

    def link(action: Action) -> Link:
        text = joined(plain(f" {key_name(action.key)}", KEY), f" {action.label} ")
        return Link(plain(text.plain, FAINT) if action.why_not else text, partial(run, action))

    def length(links: Sequence[Link]) -> int:
        return sum(each.text.cell_length for each in links)

    tail = list(map(link, always))
    rooms = [*[width] * (width < _ONE_LINE_OF_KEYS_FROM), width - length(tail)]
    rows: list[list[Link]] = [[] for _ in rooms]
    for action in sorted((each for each in actions if each.in_footer), key=lambda each: bool(each.why_not)):
        new = link(action)
        if (
            row := next((row for row, room in zip(rows, rooms, strict=True) if length([*row, new]) <= room), None)
        ) is not None:
            row.append(new)
    rows[-1] += [Link(Content(" " * (rooms[-1] - length(rows[-1])))), *tail]
    return rows


def _clocks_and_lights(config: Config, status: StatusReport, stale: bool, width: int) -> Content:
    place = config.business.zone
    local = f"{status.now.astimezone(zone(place)):%H:%M:%S} {place.rpartition('/')[2].replace('_', ' ')}"
    clocks = plain(f"{local} │ {status.now:%H:%M:%S} UTC", f"strike {MUTED}" if stale else "")
    awake = [engine for engine in status.engines if not engine.silent]
    troubled = any(engine.troubles for engine in awake)
    lights = {"engine": ("!", WARN) if troubled else ("●", GOOD) if awake else ("○", BAD), "db": ("●", GOOD)}
    if config.broker:
        down = any(BrokerUnavailable.code in engine.trouble_codes for engine in awake)
        lights["mq"] = ("✗", BAD) if down else ("●", GOOD) if awake else ("?", MUTED)
    if stale:  # never a green light on old news
        lights = dict.fromkeys(lights, ("?", MUTED)) | {"db": ("✗", BAD)}
    shown = joined(*(labelled(name, plain(*look)) for name, look in lights.items()), between=" ")
    return joined(clocks, shown, between="   " if width >= _WIDE else " ") + Content(" ")


def _todays(status: StatusReport, effective: date | None, width: int) -> Content:
    todays, wide = status.todays.running(effective) if effective else status.todays, width >= _WIDE
    parts = (
        labelled("calendar", todays.calendar),
        labelled(
            "accounting" if wide else "acct",
            plain(todays.accounting, WARN if todays.accounting != todays.calendar else ""),
        ),
        labelled("effective", todays.effective),
        labelled("recovery", plain(todays.recovery, WARN) if todays.recovery else "–"),
    )
    return Content(" ") + joined(*parts, between="   " if wide else "  ")
