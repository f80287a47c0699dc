"""An e-mail as bytes for the wire. Nothing that goes into it can become a header of its own.

The standard EmailMessage takes about 0.8 ms for each, some twenty times as long, and all senders share one interpreter.
"""

import binascii
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from email.header import Header
from email.message import MIMEPart
from email.policy import SMTP
from email.utils import format_datetime, formataddr, parseaddr

from engine.config import Config
from engine.errors import Refusal
from engine.text import printable

MAX_SUBJECT_CHARACTERS = 500

MARK_HEADER = "X-Vade-Message"
"""It repeats the name in Message-ID, which relays such as Amazon SES replace."""

# Those relays replace Date too, and a signature over either would break.
_UNSIGNED = ("Date", "Message-ID")
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True, slots=True)
class Content:
    subject: str
    text: str
    html: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Enclosure:
    """A file in a message: a picture that its HTML shows by `content_id`, or else an attachment."""

    name: str
    content_type: str
    content: bytes
    content_id: str | None = None


class Stationery:
    """What is the same in every message of a campaign, encoded once."""

    def __init__(self, sender: str, reply_to: str | None = None, enclosures: Sequence[Enclosure] = ()) -> None:
        mailboxes = {"From": sender, "Reply-To": reply_to}
        self.headers = {name: formataddr(parseaddr(text)) for name, text in mailboxes.items() if text}
        self.pictures = [_enclosed(each) for each in enclosures if each.content_id]
        self.attachments = [_enclosed(each) for each in enclosures if not each.content_id]


def one_line(subject: str) -> str:
    return " ".join(printable(subject).split())[:MAX_SUBJECT_CHARACTERS]


class Composer:
    def __init__(self, config: Config) -> None:
        assert config.mail
        self._settings = settings = config.mail
        self._domain = settings.from_address.rpartition("@")[2]
        self._key = None
        if settings.dkim_key_file:
            try:
                self._key = (config.folder / settings.dkim_key_file).read_bytes()
            except OSError as error:
                raise Refusal("bad_config", f"mail.dkim_key_file cannot be read: {error.strerror}") from None
            self._signature(b"From: a@b\r\n\r\n", ["From"])

    def compose(
        self, stationery: Stationery, to: str, content: Content, *, name: str, date: datetime, more: Mapping[str, str]
    ) -> bytes:
        """Builds an e-mail as bytes, signed if there is a DKIM key. Reports about it will quote its `name`.

        `to`, `name` and the headers in `more` must be our own values, in plain ASCII.
        """
        subject = one_line(content.subject)
        if not subject.isascii() or "=?" in subject:
            subject = Header(subject, "utf-8", header_name="Subject").encode(linesep="\r\n")
        headers = {**stationery.headers, "To": to, "Subject": subject, "Date": format_datetime(date)}
        headers |= {"Message-ID": f"<{name}@{self._domain}>", MARK_HEADER: name, **more, "MIME-Version": "1.0"}
        head = "".join(f"{header}: {value}\r\n" for header, value in headers.items()).encode("ascii")
        message = head + _body(content, stationery)
        if self._key:
            signed = [header for header in headers if header not in _UNSIGNED]
            return self._signature(message, [*signed, "Content-Type"]) + message
        return message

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


def _body(content: Content, stationery: Stationery) -> bytes:
    body = _part("plain", content.text)
    if content.html is not None:
        html = _multipart("related", [_part("html", content.html), *stationery.pictures], '; type="text/html"')
        body = _multipart("alternative", [body, html])
    return _multipart("mixed", [body, *stationery.attachments])


def _multipart(subtype: str, parts: Sequence[bytes], parameters: str = "") -> bytes:
    """Joins parts under one Content-Type. A single part needs no such wrapping."""
    if len(parts) == 1:
        return parts[0]
    boundary = f"=_vade_{subtype}"  # "=_" can occur in neither quoted-printable text nor base64
    opening = f'Content-Type: multipart/{subtype}; boundary="{boundary}"{parameters}\r\n\r\n'.encode()
    line = f"--{boundary}".encode()
    return opening + b"".join(line + b"\r\n" + part + b"\r\n" for part in parts) + line + b"--\r\n"


def _enclosed(file: Enclosure) -> bytes:
    part, (kind, _, subtype) = MIMEPart(SMTP), file.content_type.partition("/")
    disposition, content_id = ("inline", f"<{file.content_id}>") if file.content_id else ("attachment", None)
    part.set_content(file.content, kind, subtype, disposition=disposition, filename=file.name, cid=content_id)
    return part.as_bytes()


def _part(subtype: str, text: str) -> bytes:
    lines = _LINE_END.sub("\n", text).removesuffix("\n") + "\n"
    head = f"Content-Type: text/{subtype}; charset=utf-8\r\nContent-Transfer-Encoding: quoted-printable\r\n\r\n"
    return head.encode() + binascii.b2a_qp(lines.encode(errors="replace")).replace(b"\n", b"\r\n")
