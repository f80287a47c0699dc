"""What a screen may ask of the app around it."""

from collections.abc import Callable
from typing import Protocol, cast

from textual.dom import DOMNode
from textual.widget import Widget

from engine.errors import VadeError
from engine.installation import Installation
from engine.oversight.status import StatusReport
from engine.progress import Progress, RunControl
from screens.actions import Form


class Host(Protocol):
    @property
    def installation(self) -> Installation: ...

    @property
    def status(self) -> StatusReport | None:
        """The latest, refreshed every second."""

    def open(self, view: Widget) -> None:
        """Shows a `View` in place of the present one, which Escape brings back."""

    def back(self) -> None: ...

    def ask(self, form: Form) -> None: ...

    def start(
        self,
        label: str,
        work: Callable[[RunControl], str | None],
        on_progress: Callable[[Progress], object],
        on_end: Callable[[VadeError | None], object],
    ) -> Callable[[], None]:
        """Does `work` in a thread and announces what it returns. Returns the way to stop it."""

    def redraw_frame(self) -> None:
        """Draws the header and the footer again."""


def host_of(node: DOMNode) -> Host:
    return cast(Host, node.app)
