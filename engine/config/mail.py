"""The mail relay, and who the mail is from."""

from email.utils import parseaddr
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from engine.config.invoicing import is_loopback
from engine.config.section import Count, Name, Section


class Tls(StrEnum):
    STARTTLS = "starttls"
    TLS = "tls"
    NONE = "none"


def _mailbox(text: str) -> str:
    address = parseaddr(text)[1]
    if not (text.isprintable() and address.isascii() and all(address.partition("@")) and " " not in address):
        raise ValueError('write it like "Örnek Hayat <bilgi@example.com>", with an ASCII address')
    return text


def _public_url(url: str) -> str:
    parts = urlsplit(url)
    secure = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    if not (secure and parts.hostname and url.isascii() and url.isprintable()) or parts.query or " " in url:
        raise ValueError("it must be a plain https address, such as https://mail.example.com")
    return url.rstrip("/")


Mailbox = Annotated[str, AfterValidator(_mailbox)]
Domain = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]+$")]


class Imap(Section):
    """The mailbox that receives what is sent to the envelope address."""

    host: Annotated[str, Field(min_length=1)]
    port: Annotated[Count, Field(ge=1, le=65535)] | None = None
    tls: Tls = Tls.TLS
    ca_file: Path | None = None
    username: Annotated[str, Field(pattern=r"^[ -~]+$")]
    folder: Annotated[str, Field(pattern=r"^[ -~]+$")] = "INBOX"
    poll_seconds: Annotated[Count, Field(ge=1, le=3600)] = 15

    @property
    def server_port(self) -> int:
        return self.port or (993 if self.tls is Tls.TLS else 143)

    @model_validator(mode="after")
    def _keeps_the_password(self) -> Self:
        _refuse_plain_login(self.host, self.tls)
        return self


def _refuse_plain_login(host: str, tls: Tls) -> None:
    if tls is Tls.NONE and not is_loopback(host):
        raise ValueError('a password would cross the network in the clear: use tls = "starttls" or "tls"')


class Mail(Section):
    host: Annotated[str, Field(min_length=1)]
    port: Annotated[Count, Field(ge=1, le=65535)] | None = None
    tls: Tls = Tls.STARTTLS
    ca_file: Path | None = None
    username: Name | None = None
    sender: Mailbox = Field(alias="from")
    envelope_from: Mailbox | None = None
    connections: Annotated[Count, Field(ge=1, le=64)] = 4
    timeout_seconds: Annotated[float, Field(gt=0, le=600)] = 60
    late_after_minutes: Annotated[Count, Field(ge=1, le=525_600)] = 60
    max_per_minute: Annotated[Count, Field(ge=1)] | None = None
    dkim_domain: Domain | None = None
    dkim_selector: Domain | None = None
    dkim_key_file: Path | None = None
    relay_signs_as: Domain | None = None
    unsubscribe_url: Annotated[str, AfterValidator(_public_url)] | None = None
    feedback_maildir: Path | None = None
    feedback_imap: Imap | None = None
    send_letters: bool = False

    @property
    def collects_feedback(self) -> bool:
        return bool(self.feedback_maildir or self.feedback_imap)

    @property
    def relay_port(self) -> int:
        return self.port or {Tls.STARTTLS: 587, Tls.TLS: 465, Tls.NONE: 25}[self.tls]

    @property
    def from_address(self) -> str:
        return parseaddr(self.sender)[1]

    @property
    def return_address(self) -> str:
        return parseaddr(self.envelope_from or self.sender)[1]

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        dkim = self.dkim_domain, self.dkim_selector, self.dkim_key_file
        if any(dkim) and not all(dkim):
            raise ValueError("dkim_domain, dkim_selector and dkim_key_file go together")
        if self.username:
            _refuse_plain_login(self.host, self.tls)
        return self
