"""The words with which registries and mailing tools say whether someone may be sent mail."""

import re

from engine.tabular.cells import Cell
from engine.text import folded

CONSENT = {"onay": True, "granted": True, "ret": False, "withdrawn": False}
"""Whether each word of a consent file grants consent. The Turkish ones are İYS's."""

STATUS_COLUMNS = ("status", "durum", "durumu", "izin_durumu", "consent")

WILLING = frozenset({"onay", "granted", "subscribed", "enabled", "confirmed", "active", "aktif", "evet", "yes"})
_GONE = re.compile(
    r"ret|withdrawn|nonsubscribed|opt(ed)?out|suppressed|bl[ao]cklisted|blocked|cleaned|(hard)?bounced?"
    r"|unsubscribed?|complain\w+|aboneliktencik\w+"
)


def is_gone(cell: Cell) -> bool:
    return bool(_GONE.fullmatch(status_word(cell)))


def status_word(cell: Cell) -> str:
    """A cell without its case, accents, spaces and hyphens."""
    return "".join(filter(str.isalnum, folded(str(cell))))
