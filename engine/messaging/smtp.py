"""A connection to the mail relay that stays open between messages, and reports how far each one got."""

import re
import smtplib
import socket
import ssl
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from engine.config import Config
from engine.config.mail import Tls
from engine.errors import Refusal, Unavailable
from engine.text import printable

_AUTHENTICATION_REQUIRED, _CLOSING = 530, 421


class RelayDown(Unavailable):
    """The relay cannot be used, through its fault or ours. The recipient is not at fault, and nothing was sent."""


class SmtpOutcome(Enum):
    ACCEPTED = "accepted"
    DEFERRED = "deferred"
    REFUSED = "refused"
    UNKNOWN = "unknown"


class Reply(NamedTuple):
    outcome: SmtpOutcome
    text: str


def tls_context(config: Config) -> ssl.SSLContext | None:
    assert config.mail
    if config.mail.tls is Tls.NONE:
        return None
    try:
        return ssl.create_default_context(cafile=config.mail.ca_file and config.folder / config.mail.ca_file)
    except OSError as error:
        raise Refusal("bad_config", f"mail.ca_file cannot be used: {error}") from None


class SmtpConnection:
    def __init__(self, config: Config, context: ssl.SSLContext | None) -> None:
        assert config.mail
        self._settings, self._context = config.mail, context
        self._password = secret.get_secret_value() if (secret := config.secrets.smtp_password) else None
        self._smtp: smtplib.SMTP | None = None
        self._used = False

    @property
    def is_open(self) -> bool:
        return self._smtp is not None

    def open(self) -> None:
        settings, name = self._settings, self._settings.return_address.rpartition("@")[2]
        try:
            if settings.tls is Tls.TLS:
                self._smtp = smtplib.SMTP_SSL(
                    settings.host, settings.relay_port, name, timeout=settings.timeout_seconds, context=self._context
                )
            else:
                self._smtp = smtplib.SMTP(settings.host, settings.relay_port, name, settings.timeout_seconds)
            if settings.tls is Tls.STARTTLS:
                self._smtp.starttls(context=self._context)
            self._smtp.ehlo_or_helo_if_needed()
            if settings.username and not self._password:
                raise smtplib.SMTPException("VADE_SMTP_PASSWORD is not set")
            if self._password and (settings.username or settings.tls is not Tls.NONE):
                self._smtp.login(settings.username or settings.from_address, self._password)
            assert self._smtp.sock
            self._smtp.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except UnicodeError:
            raise self._down("the login must be ASCII") from None
        except OSError as error:  # which smtplib's errors are too
            raise self._down(error) from None
        self._used = False

    def send(self, to: str, message: bytes, envelope_id: str) -> Reply:
        smtp = self._begin(envelope_id)
        try:
            notify = "NOTIFY=SUCCESS,FAILURE" if self._settings.collects_feedback else "NOTIFY=FAILURE"
            code, text = smtp.rcpt(to, [notify] if smtp.has_extn("dsn") else [])
            if code == _AUTHENTICATION_REQUIRED:
                raise self._down(self._said(code, text))
            if code not in (250, 251):
                return self._declined(smtp, code, text)
            code, text = smtp.docmd("DATA")
            if code != 354:
                return self._declined(smtp, code, text)
            smtp.send(re.sub(rb"(?m)^\.", b"..", message))
        except OSError as error:
            self.close(politely=False)
            return Reply(
                SmtpOutcome.DEFERRED, f"the line dropped before the message was complete: {self._cause(error)}"
            )
        # From the final dot on, silence may mean that it has gone.
        try:
            smtp.send(b".\r\n")
            code, text = smtp.getreply()
        except OSError as error:
            self.close(politely=False)
            return Reply(SmtpOutcome.UNKNOWN, f"no reply to the end of the message: {self._cause(error)}")
        if 400 <= code < 600:
            return self._declined(smtp, code, text)
        if code // 100 != 2:
            self.close(politely=False)
        return Reply(SmtpOutcome.ACCEPTED if code // 100 == 2 else SmtpOutcome.UNKNOWN, self._said(code, text))

    def close(self, *, politely: bool = True) -> None:
        smtp, self._smtp = self._smtp, None
        if smtp:
            if politely:
                with suppress(OSError):
                    smtp.putcmd("quit")
            smtp.close()

    def _begin(self, envelope_id: str) -> smtplib.SMTP:
        while True:
            if self._smtp is None:
                self.open()
            assert self._smtp
            smtp, was_used, self._used = self._smtp, self._used, True
            try:
                options = ["RET=HDRS", f"ENVID={envelope_id}"] if smtp.has_extn("dsn") else []
                code, text = smtp.mail(self._settings.return_address, options)
                if code == 250:
                    return smtp
                down = self._down(self._said(code, text))
            except OSError as error:
                down = self._down(error)
            # Relays end a connection that has idled or carried its share. Only a fresh one's refusal counts.
            if not was_used:
                raise down

    def _declined(self, smtp: smtplib.SMTP, code: int, text: bytes) -> Reply:
        try:
            if code == _CLOSING or smtp.rset()[0] != 250:
                self.close()
        except OSError:
            self.close(politely=False)
        return Reply(SmtpOutcome.REFUSED if 500 <= code < 600 else SmtpOutcome.DEFERRED, self._said(code, text))

    def _down(self, cause: object) -> RelayDown:
        self.close(politely=False)
        return RelayDown(
            f"The relay at {self._settings.host}:{self._settings.relay_port} cannot be used: {self._cause(cause)}"
        )

    def _said(self, code: int, text: bytes | str) -> str:
        return self._cause(f"{code} {text.decode(errors='replace') if isinstance(text, bytes) else text}")

    def _cause(self, cause: object) -> str:
        if isinstance(cause, smtplib.SMTPResponseException):
            return self._said(cause.smtp_code, cause.smtp_error)
        text = str(cause).replace(self._password, "***") if self._password else str(cause)
        return printable(text)[:1000]
