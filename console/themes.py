"""A dark and a light theme for each kind of terminal. In all of them, a failure is what stands out most."""

from dataclasses import replace

from textual.theme import BUILTIN_THEMES, Theme

DARK, LIGHT = "vade-dark", "vade-light"

_BLACK, _WHITE, _GREY, _DARK_GREY = "#000000", "#ffffff", "#aaaaaa", "#555555"


def themes(*, colours: int) -> list[Theme]:
    """The two themes for a terminal with so many colours: 0, 16, or more."""
    return [_theme(name, colours) for name in (DARK, LIGHT)]


def _theme(name: str, colours: int) -> Theme:
    dark = name == DARK
    usual = BUILTIN_THEMES["textual-dark" if dark else "textual-light"]
    if colours > 16:
        own = {
            "bad": f"bold {'#ff7b86' if dark else '#b3121f'}",
            "muted": "#a0a0a0" if dark else "#585858",
            "faint": "#666666" if dark else "#909090",
            "cell": "#1e1e1e" if dark else "#d4d4d4",
        }
        own |= {} if dark else dict.fromkeys(("text-warning", "text-accent"), "#854d00")
        return replace(usual, name=name, variables=usual.variables | own)
    # Exactly the terminal's own colours, since any blend would be rounded to a grey.
    ink, paper, muted = (_WHITE, _BLACK, _GREY) if dark else (_BLACK, _WHITE, _DARK_GREY)
    bright = "#55ffff", "#ffff55", "#55ff55"
    busy, warn, good = (ink,) * 3 if not colours else bright if dark else ("#0000aa", "#aa5500", "#00aa00")
    own = {
        "bad": f"bold {_WHITE} on #aa0000" if colours else f"bold {paper} on {ink}",
        "muted": muted,
        "faint": _DARK_GREY if dark else _GREY,
        "cell": paper,
        "text-primary": busy,
        "text-accent": warn,
        "text-warning": warn,
        "text-success": good,
        "text-error": "#ff5555" if colours else ink,
        "block-cursor-background": "#0000aa" if colours else _DARK_GREY,
        "block-cursor-foreground": _WHITE,
    }
    grounds = dict.fromkeys(("background", "surface", "panel"), paper)
    error = "#aa0000" if colours else ink
    return replace(usual, name=name, foreground=ink, primary=busy, error=error, variables=own, **grounds)  # type: ignore[arg-type]
