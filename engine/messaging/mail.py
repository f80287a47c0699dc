"""An e-mail as bytes for the wire. Nothing that goes into it can become a header of its own.

The standard EmailMessage takes about 0.8 ms for each, some twenty times as long, and all senders share one interpreter.
"""

import binascii
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from email.header import Header
from email.utils import format_datetime, formataddr, parseaddr

from engine.config import Config
from engine.errors import Refusal
from engine.text import printable

MAX_SUBJECT_CHARACTERS = 500

# "=_" cannot occur in quoted-printable text, so no body can contain the boundary.
_BOUNDARY = "=_vade_alternative"
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True, slots=True)
class Content:
    subject: str
    text: str
    html: str | None = None


def one_line(subject: str) -> str:
    return " ".join(printable(subject).split())[:MAX_SUBJECT_CHARACTERS]


class Composer:
    def __init__(self, config: Config) -> None:
        assert config.mail
        self._settings = settings = config.mail
        self._from = formataddr(parseaddr(settings.sender))
        self._key = None
        if settings.dkim_key_file:
            try:
                self._key = (config.folder / settings.dkim_key_file).read_bytes()
            except OSError as error:
                raise Refusal("bad_config", f"mail.dkim_key_file cannot be read: {error.strerror}") from None
            self._signature(b"From: a@b\r\n\r\n", ["From"])

    def compose(self, to: str, content: Content, message_id: str, date: datetime, more: Mapping[str, str]) -> bytes:
        """Builds an e-mail as bytes, signed if there is a DKIM key.

        `to`, `message_id` and the headers in `more` must be our own values, in plain ASCII.
        """
        subject = one_line(content.subject)
        if not subject.isascii() or "=?" in subject:
            subject = Header(subject, "utf-8", header_name="Subject").encode(linesep="\r\n")
        headers = {"From": self._from, "To": to, "Subject": subject, "Date": format_datetime(date)}
        headers |= {"Message-ID": f"<{message_id}>", **more, "MIME-Version": "1.0"}
        message = "".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode("ascii") + _body(content)
        return self._signature(message, [*headers, "Content-Type"]) + message if self._key else message

    def _signature(self, message: bytes, headers: list[str]) -> bytes:
        import dkim

        try:
            # The headers are named, since dkimpy would leave out List-Unsubscribe-Post, which must be signed.
            signature: bytes = dkim.sign(
                message,
                str(self._settings.dkim_selector).encode(),
                str(self._settings.dkim_domain).encode(),
                self._key,
                canonicalize=(b"relaxed", b"relaxed"),
                include_headers=headers,
            )
        except (dkim.DKIMException, ValueError, IndexError):
            raise Refusal(
                "bad_config", "mail.dkim_key_file is not an RSA private key in PEM form, without a passphrase."
            ) from None
        return signature


def _body(content: Content) -> bytes:
    if content.html is None:
        return _part("plain", content.text)
    opening = f'Content-Type: multipart/alternative; boundary="{_BOUNDARY}"\r\n\r\n'.encode()
    line = f"--{_BOUNDARY}".encode()
    parts = (line + b"\r\n" + _part(*part) + b"\r\n" for part in (("plain", content.text), ("html", content.html)))
    return opening + b"".join(parts) + line + b"--\r\n"


def _part(subtype: str, text: str) -> bytes:
    lines = _LINE_END.sub("\n", text).removesuffix("\n") + "\n"
    head = f"Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
    return head.encode() + binascii.b2a_qp(lines.encode(errors="replace")).replace(b"\n", b"\r\n")
