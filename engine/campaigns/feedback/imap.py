"""Feedback from an IMAP mailbox.

The mailbox is only read. Vade keeps its own place in it, so a person who opens a mail there hides nothing.
"""

import imaplib
import ssl
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from sqlalchemy import select

from engine.campaigns.context import MailContext
from engine.campaigns.feedback.applying import BYTES_READ, MAILS_AT_ONCE, apply_all, read_all
from engine.campaigns.tables import mail_state
from engine.config.mail import Imap, Tls
from engine.errors import Unavailable
from engine.store import bulk
from engine.text import printable


def read_imap(context: MailContext, goes_on: Callable[[], bool]) -> None:
    """Applies the mail that has come since the last time. The place moves in the same commit."""
    settings = context.settings.feedback_imap
    assert settings
    with _session(context, settings) as session:
        # A server that renumbers the folder changes its UIDVALIDITY, and then all of it is read again.
        numbering = session.response("UIDVALIDITY")[1][0]
        mailbox = f"{settings.username}@{settings.host}/{settings.folder} {int(numbering or 0)}"
        with context.db.reading() as connection:
            known = select(mail_state.c.imap_read_through).where(mail_state.c.imap_mailbox == mailbox)
            last = connection.scalar(known) or 0
        # "N:*" always takes in the newest mail, even if it is below N.
        listed = _answer(session.uid("SEARCH", f"UID {last + 1}:*"))
        new = sorted(uid for line in listed if isinstance(line, bytes) for uid in map(int, line.split()) if uid > last)
        for uids in bulk.batches(new, MAILS_AT_ONCE):
            if not goes_on():
                return
            fetched = _answer(session.uid("FETCH", ",".join(map(str, uids)), f"(BODY.PEEK[]<0.{BYTES_READ}>)"))
            batch = read_all(each[1] for each in fetched if isinstance(each, tuple))
            with context.db.writing() as connection:
                apply_all(connection, batch)
                connection.execute(mail_state.update().values(imap_mailbox=mailbox, imap_read_through=uids[-1]))


@contextmanager
def _session(context: MailContext, settings: Imap) -> Iterator[imaplib.IMAP4]:
    where = f"The mailbox of {settings.username} at {settings.host}:{settings.server_port}"
    if not (secret := context.config.secrets.imap_password):
        raise Unavailable(f"{where} cannot be read: VADE_IMAP_PASSWORD is not set.")
    password, timeout = secret.get_secret_value(), context.settings.timeout_seconds
    session: imaplib.IMAP4 | None = None
    try:
        trusted = ssl.create_default_context(cafile=settings.ca_file and context.config.folder / settings.ca_file)
        if settings.tls is Tls.TLS:
            session = imaplib.IMAP4_SSL(settings.host, settings.server_port, ssl_context=trusted, timeout=timeout)
        else:
            session = imaplib.IMAP4(settings.host, settings.server_port, timeout)
        if settings.tls is Tls.STARTTLS:
            session.starttls(trusted)
        if password.isascii():
            session.login(_quoted(settings.username), password)
        else:
            session.authenticate("PLAIN", lambda _: f"\0{settings.username}\0{password}".encode())
        _answer(session.select(_quoted(settings.folder), readonly=True))
        yield session
    except (OSError, imaplib.IMAP4.error) as error:
        said = error.args[0].decode(errors="replace") if error.args and isinstance(error.args[0], bytes) else str(error)
        raise Unavailable(f"{where} cannot be read: {printable(said.replace(password, '***'))[:300]}") from None
    finally:
        if session:
            try:
                session.logout()
            except (OSError, imaplib.IMAP4.error):
                with suppress(OSError):
                    session.shutdown()


def _answer(response: tuple[str, Sequence[object]]) -> Sequence[object]:
    status, lines = response
    if status != "OK":
        raise imaplib.IMAP4.error(*lines)
    return lines


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
