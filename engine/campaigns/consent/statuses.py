"""The words with which registries and mailing tools say whether someone may be sent mail."""

import re

from engine.tabular.cells import Cell
from engine.text import folded

CONSENT = {"onay": True, "granted": True, "ret": False, "withdrawn": False}
"""Whether each word of a consent file grants consent. The Turkish ones are İYS's."""

CONSENT_COLUMNS = ("izin_durumu", "consent")
"""A list's columns that can only be about consent. Its `status` may be about anything, such as a policy."""
STATUS_COLUMNS = ("status", "durum", "durumu", *CONSENT_COLUMNS)

WILLING = frozenset({"onay", "granted", "subscribed", "enabled", "confirmed", "active", "aktif", "evet", "yes"})
_GONE = re.compile(
    r"ret|red|withdrawn|nonsubscribed|opt(ed)?out|suppressed|bl[ao]cklisted|blocked|cleaned|(hard)?bounced?"
    r"|unsubscribed?|complain\w+|aboneliktencik\w+"
    r"|no|hayir|refused|declined|denied|revoked|disabled|unconfirmed|inactive|pasif"
)
_TICKED, _UNTICKED = frozenset({"true", "1", "y", "e", "var"}), frozenset({"false", "0", "n", "h", "yok"})


def is_gone(column: str, cell: Cell) -> bool:
    word = status_word(cell)
    return bool(_GONE.fullmatch(word)) or (column in CONSENT_COLUMNS and word in _UNTICKED)


def is_unclear(column: str, cell: Cell) -> bool:
    """Whether a column about consent has a word that is neither a yes nor a no."""
    if column not in CONSENT_COLUMNS or cell == "":
        return False
    return not (status_word(cell) in WILLING | _TICKED or is_gone(column, cell))


def status_word(cell: Cell) -> str:
    """A cell without its case, accents, spaces and hyphens."""
    return "".join(filter(str.isalnum, folded(str(cell))))
