"""The header and the footer."""

from collections.abc import Sequence
from datetime import date

from textual.content import Content

from engine.clock.zones import zone
from engine.config import Config
from engine.errors import BrokerUnavailable
from engine.oversight.status import StatusReport
from screens.actions import Action
from screens.literal import BAD, GOOD, KEY, MUTED, WARN, fitted, joined, labelled, lines, plain

_WIDE = 100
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


def tabs(names: Sequence[str], current: int, width: int) -> Content:
    gap = " " if width >= _WIDE else ""
    return joined(
        *(
            plain(f" {number} {name} ", "bold $block-cursor-foreground on $block-cursor-background")
            if number == current + 1
            else joined(plain(f" {number}", KEY), f" {name} ")
            for number, name in enumerate(names, 1)
        ),
        between=gap,
    )


def footer(actions: Sequence[Action], always: Sequence[Action], width: int) -> Content:
    """The footer, with as many keys as fit. The help has them all."""

    def shown(action: Action) -> Content:
        if action.why_not:
            return plain(f" {key_name(action.key)} {action.label} ", "$foreground 40%")
        return joined(plain(f" {key_name(action.key)}", KEY), f" {action.label} ")

    tail = joined(*map(shown, always))
    line = Content()
    for part in (shown(action) for action in actions if action.in_footer):
        if line.cell_length + part.cell_length + tail.cell_length <= width:
            line += part
    return fitted(line, width - tail.cell_length) + tail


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
