"""The Overview's answer to "is anything wrong?". It is green only for what is known to be well."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.oversight.status import StatusReport
from engine.progress import PREVIEW
from engine.text import counted
from screens.activity import Activity
from screens.literal import BAD, BUSY, GOOD, MUTED, WARN


class Headline(NamedTuple):
    title: str
    style: str
    explanation: str = ""
    """It stands in place of the items, when there are none."""


def verdict(
    status: StatusReport | None, activities: Sequence[Activity], *, is_stale: bool, is_empty: bool | None
) -> Headline:
    """`is_empty` is whether the config has products and the book no policy, or None while that is not known."""
    if is_stale:
        return Headline("✗ Not known: the database does not answer", BAD, "Nothing was wrong when it last did.")
    if status and status.attention:
        return Headline(f"Needs attention ({len(status.attention)})", BAD)
    if status is None or is_empty is None:
        return Headline("Looking…", MUTED)
    if is_empty:
        return Headline("The book is empty", WARN, "I tries a file of policies, and loads nothing until you say so.")
    if not status.engines:
        return Headline("! No engine is running", WARN, "Nothing has failed, and nothing will run. Start `vade serve`.")
    if busy := next((each for each in activities if each.doing.kind != PREVIEW), None):
        return Headline(f"▸ Not finished: {busy.doing}", BUSY, "Nothing has failed so far.")
    if sending := next((job for job in status.jobs if job.progress is not None), None):
        return Headline(f"▸ Not finished: {sending.job}", BUSY, "Nothing has failed so far.")
    if status.acknowledged:
        return Headline(f"Nothing new, and {counted(len(status.acknowledged), 'item')} quieted", WARN)
    return Headline("✓ All is well", GOOD, "Nothing needs attention.")
