"""The keys that every list has."""

from textual.app import App
from textual.widget import Widget

from screens.actions import Action
from screens.host import host_of
from screens.messages import ConsoleMessage
from screens.widgets.rows import Rows


def list_actions(app: App[None], focused: Widget | None) -> list[Action]:
    if not isinstance(focused, Rows):
        return []
    rows = focused

    def copy() -> None:
        app.copy_to_clipboard(rows.as_text())
        host_of(app).say(ConsoleMessage("Sent to the terminal's clipboard."))

    return [
        Action(">", "sort", "Sort by the next column, and after the last as it was", rows.sort_by_next).unlisted(),
        Action("<", "reverse the order", "Reverse the order", rows.reverse).unlisted(),
        Action("C", "copy", "Copy the row, or the marked ones", copy).unlisted().unless(not rows.rows, "it is empty"),
    ]
