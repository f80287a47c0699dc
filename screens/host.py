"""What a screen may ask of the app around it."""

from collections.abc import Callable
from datetime import datetime
from typing import Protocol, TypeVar, cast

from textual.app import App
from textual.dom import DOMNode
from textual.widget import Widget

from engine.anniversary.commands.runs import Run
from engine.errors import VadeError
from engine.installation import Installation
from engine.oversight.status import StatusReport
from engine.progress import Doing, Progress, RunControl
from screens.actions import Form
from screens.activity import Activity
from screens.messages import ConsoleMessage

T = TypeVar("T")


class Host(Protocol):
    @property
    def installation(self) -> Installation: ...

    @property
    def status(self) -> StatusReport | None:
        """The latest, refreshed every second."""

    @property
    def is_stale(self) -> bool:
        """Whether the database has stopped answering, so that `status` may no longer be true."""

    @property
    def activities(self) -> list[Activity]:
        """The runs, reversals, loads and previews that are going on."""

    @property
    def last_looked(self) -> datetime | None:
        """When this person last closed a console on this database."""

    def open(self, view: Widget, *, under: str | None = None) -> None:
        """Shows a `View` in place of the present one, which Escape brings back. `under` names another tab for it."""

    def back(self) -> None: ...

    def ask(self, form: Form) -> None: ...

    def once_found(self, query: Callable[[], T], use: Callable[[T], object]) -> None:
        """Runs a query that a form needs. What is typed meanwhile waits for that form."""

    def refuse_typed_ahead(self) -> None:
        """Forgets the keys that are waiting, since what they were typed for has been refused."""

    def preview(self, run: Run) -> None: ...

    def say(self, message: ConsoleMessage) -> None: ...

    def start(
        self,
        doing: Doing,
        work: Callable[[RunControl], ConsoleMessage | str | None],
        on_progress: Callable[[Progress], object],
        on_end: Callable[[VadeError | None], object],
    ) -> Callable[[], None]:
        """Does `work` in a thread and announces what it returns. Returns the way to stop it."""

    def redraw_frame(self) -> None:
        """Draws the header and the footer again."""


def host_of(node: DOMNode) -> Host:
    return cast(Host, node if isinstance(node, App) else node.app)
