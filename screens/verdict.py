"""The Overview's answer to "is anything wrong?". It is green only for what is known to be well."""

from collections.abc import Sequence
from typing import NamedTuple

from engine.oversight.status import StatusReport
from engine.progress import PREVIEW
from engine.text import counted
from screens.activity import Activity
from screens.literal import BAD, BUSY, GOOD, MUTED, WARN


class Verdict(NamedTuple):
    title: str
    style: str
    explanation: str = ""
    """It stands in place of the items, when there are none."""


def verdict(
    status: StatusReport | None, activities: Sequence[Activity], *, is_stale: bool, is_empty: bool | None
) -> Verdict:
    """`is_empty` is whether the config has products and the book no policy, or None while that is not known."""
    if is_stale:
        return Verdict("✗ Not known: the database does not answer", BAD, "Nothing was wrong when it last did.")
    if status and status.attention:
        return Verdict(f"Needs attention ({len(status.attention)})", BAD)
    if status is None or is_empty is None:
        return Verdict("Looking…", MUTED)
    if is_empty:
        return Verdict("The book is empty", WARN, "I tries a file of policies, and loads nothing until you say so.")
    if not status.engines:
        return Verdict("! No engine is running", WARN, "Nothing has failed, and nothing will run. Start `vade serve`.")
    if busy := next((each for each in activities if each.doing.kind != PREVIEW), None):
        return Verdict(f"▸ Not finished: {busy.doing}", BUSY, "Nothing has failed so far.")
    if sending := next((job for job in status.jobs if job.progress is not None), None):
        return Verdict(f"▸ Not finished: {sending.job}", BUSY, "Nothing has failed so far.")
    if status.acknowledged:
        return Verdict(f"Nothing new, and {counted(len(status.acknowledged), 'item')} quieted", WARN)
    return Verdict("✓ All is well", GOOD, "Nothing needs attention.")
