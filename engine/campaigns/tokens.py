"""Signed names for a delivery: its Message-ID, and its unsubscribe link. Neither shows the address."""

import hmac
import re
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Row, select

from engine.campaigns.tables import deliveries, mail_state

TOKEN = re.compile(r"\b([mu])(\d{1,18})\.([0-9a-f]{24})\b")


class Purpose(StrEnum):
    MESSAGE = "m"
    UNSUBSCRIBE = "u"


class Tokens:
    def __init__(self, connection: Connection) -> None:
        self._key: bytes = connection.execute(select(mail_state.c.signing_key)).scalar_one().encode()

    def of(self, purpose: Purpose, delivery_id: int, item: str) -> str:
        signature = hmac.digest(self._key, f"{purpose}{delivery_id}:{item}".encode(), "sha256").hex()[:24]
        return f"{purpose}{delivery_id}.{signature}"

    def delivery(self, connection: Connection, purpose: Purpose, text: str) -> Row[*tuple[Any, ...]] | None:
        """The first that `text` names with a good signature."""
        for found in TOKEN.finditer(text):
            row = connection.execute(select(deliveries).where(deliveries.c.id == int(found[2]))).first()
            if row and hmac.compare_digest(self.of(purpose, row.id, row.item), found[0]):
                return row
        return None
