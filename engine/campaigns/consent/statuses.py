"""The words with which registries and mailing tools say whether someone may be sent mail."""

from engine.tabular.cells import Cell
from engine.text import folded

CONSENT = {"onay": True, "granted": True, "ret": False, "withdrawn": False}
"""Whether each word of a consent file grants consent. The Turkish ones are İYS's."""

WILLING = frozenset({"onay", "granted", "subscribed", "enabled", "confirmed", "active"})
GONE = frozenset(
    {"ret", "withdrawn", "unsubscribed", "nonsubscribed", "optedout", "optout", "suppressed"}
    | {"blocklisted", "blacklisted", "blocked", "cleaned", "bounced", "complained"}
)


def status_word(cell: Cell) -> str:
    """A cell without its case, accents, spaces and hyphens."""
    return "".join(filter(str.isalnum, folded(str(cell))))
