"""A mail sink: it takes anything and writes it to a folder, and can answer with delivery reports."""

import asyncio
import email
import mailbox
import threading
import time
from itertools import count
from pathlib import Path
from typing import Any

from aiosmtpd.smtp import SMTP, Envelope

from engine.errors import Refusal

_REPORT = """\
From: sandbox@localhost
Subject: Delivery report
Content-Type: multipart/report; report-type=delivery-status; boundary=report

--report
Content-Type: message/delivery-status

Reporting-MTA: dns; localhost

Final-Recipient: rfc822; {address}
Action: {action}
Status: {status}

--report
Content-Type: text/rfc822-headers

Message-ID: {message_id}

--report--
"""


class MailSink:
    """An SMTP server on loopback that writes each message to a folder.

    An address that starts with "refuse" gets a 550, and one that starts with "bounce" is reported as bounced.
    """

    def __init__(self, folder: Path, port: int = 0, *, latency_ms: float = 0, reports: Path | None = None) -> None:
        self._folder, self._latency_seconds = folder, latency_ms / 1000
        self._numbers, self._loop = count(1), asyncio.new_event_loop()
        self._prefix = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._reports = mailbox.Maildir(reports) if reports else None
            listening = self._loop.create_server(
                lambda: SMTP(self, hostname="localhost", loop=self._loop), "127.0.0.1", port
            )
            self._server = self._loop.run_until_complete(listening)
        except OSError as error:
            self._loop.close()
            raise Refusal(
                "cannot_listen",
                f"The mail sink cannot start on port {port} with {folder}: {error.strerror}",
                port=port,
                path=folder,
            ) from None
        self.port: int = self._server.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self._wind_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def handle_RCPT(
        self, server: SMTP, session: Any, envelope: Envelope, address: str, options: list[str]
    ) -> str:
        if address.startswith("refuse"):
            return "550 5.1.1 no such mailbox"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server: SMTP, session: Any, envelope: Envelope) -> str:
        raw = envelope.original_content or b""
        (self._folder / f"{self._prefix}-{next(self._numbers):07}.eml").write_bytes(raw)
        if self._reports is not None:
            address = envelope.rcpt_tos[0]
            action, status = ("failed", "5.1.1") if address.startswith("bounce") else ("delivered", "2.0.0")
            message_id = email.message_from_bytes(raw).get("Message-ID", "")
            self._reports.add(
                _REPORT.format(address=address, action=action, status=status, message_id=message_id).encode()
            )
        await asyncio.sleep(self._latency_seconds)
        return "250 OK"

    async def _wind_up(self) -> None:
        self._server.close()
        sessions = asyncio.all_tasks() - {asyncio.current_task()}
        for session in sessions:
            session.cancel()
        await asyncio.gather(*sessions, return_exceptions=True)
