"""Names for a delivery that only Vade can make: its Message-ID, and its unsubscribe link. Neither shows the address."""

import base64
import hashlib
import hmac
import re
from contextlib import suppress

from sqlalchemy import Connection, select

from engine.campaigns.records import Delivery, Sent
from engine.campaigns.tables import EVERY_DELIVERY, READDRESSED, mail_state

# "m" names a message. "u" is an unsubscribe link that Vade 0.1.0 sent, which readers still hold.
_BY_DELIVERY = re.compile(r"\b([mu])(\d{1,18})\.([0-9a-f]{24})\b")
_BY_ADDRESS = re.compile(r"a\.([a-z2-7]{26,440})\b")


class Tokens:
    def __init__(self, connection: Connection) -> None:
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        self._key: bytes = connection.execute(select(mail_state.c.signing_key)).scalar_one().encode()
        self._cipher = AESSIV(hashlib.sha256(b"unsubscribe:" + self._key).digest())

    def of_message(self, delivery: Delivery) -> str:
        """A letter's name changes with its address, so that no report about the old one is taken for the new."""
        return self._signed("m", delivery.id, _signed_for(delivery.item, delivery.address, delivery.fields))

    def to_unsubscribe(self, address: str) -> str:
        """Returns the token for an address's unsubscribe link.

        It carries the address, encrypted, so it works even if a restore has lost the delivery.
        """
        return "a." + base64.b32encode(self._cipher.encrypt(address.encode(), None)).decode().rstrip("=").lower()

    def delivery(self, connection: Connection, text: str) -> Sent | None:
        """The first delivery whose message `text` names."""
        return self._named(connection, "m", text)

    def unsubscriber(self, connection: Connection, text: str) -> str | None:
        """The address of the first unsubscribe token in `text`."""
        from cryptography.exceptions import InvalidTag

        for found in _BY_ADDRESS.finditer(text):
            with suppress(InvalidTag, ValueError):
                sealed = base64.b32decode(found[1] + "=" * (-len(found[1]) % 8), casefold=True)
                return self._cipher.decrypt(sealed, None).decode()
        delivery = self._named(connection, "u", text)
        return delivery.address if delivery else None

    def _signed(self, purpose: str, delivery_id: int, item: str) -> str:
        signature = hmac.digest(self._key, f"{purpose}{delivery_id}:{item}".encode(), "sha256").hex()[:24]
        return f"{purpose}{delivery_id}.{signature}"

    def _named(self, connection: Connection, purpose: str, text: str) -> Sent | None:
        for found in _BY_DELIVERY.finditer(text):
            for table in EVERY_DELIVERY:
                row = connection.execute(select(table).where(table.c.id == int(found[2]))).first()
                if row is None:
                    continue
                # The archive keeps no fields, so an archived letter answers to either name.
                for fields in [row.fields] if "fields" in table.c else ["", READDRESSED]:
                    ours = self._signed(purpose, row.id, _signed_for(row.item, row.address, fields))
                    if hmac.compare_digest(ours, found[0]):
                        return Sent(row.id, row.mailing_id, row.address)
        return None


def _signed_for(item: str, address: str, fields: str) -> str:
    return f"{item} {address}" if fields == READDRESSED else item
