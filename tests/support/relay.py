"""A real SMTP server that answers as a test tells it to."""

import asyncio
import email
import email.policy
import threading
from collections import Counter

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP

from tests.support.servers import free_port


class _WithReports(SMTP):
    """aiosmtpd knows nothing of DSN, so its parameters are noted and taken off."""

    async def smtp_MAIL(self, argument):
        await super().smtp_MAIL(self._noted(argument))

    async def smtp_RCPT(self, argument):
        await super().smtp_RCPT(self._noted(argument))

    def _noted(self, argument):
        address, *parameters = argument.split(" ")
        self.event_handler.parameters.update(parameters)
        return address


class _Controller(Controller):
    def factory(self):
        return _WithReports(self.handler, **self.SMTP_kwargs)


class Relay:
    def __init__(self, **options):
        self.port, self._options, self._controller = free_port(), options, None
        self.received, self.parameters, self.sessions = [], set(), set()
        self.sender_reply, self.offers_reports = None, False
        self.recipient_replies, self.data_replies = {}, {}
        self.drop_after_data, self.seconds_a_message = set(), 0
        self.stall_after, self.stalled = None, threading.Event()
        self.start()

    def start(self):
        self._controller = _Controller(
            self, hostname="127.0.0.1", port=self.port, server_hostname="relay", **self._options
        )
        self._controller.start()

    def close(self):
        self.stall_after = None
        if self._controller:
            self._controller.stop()
            self._controller = None

    def count(self):
        return Counter(address for address, _ in self.received)

    def message_to(self, address):
        raw = [raw for to, raw in self.received if to == address][-1]
        return email.message_from_bytes(raw, policy=email.policy.default)

    async def handle_EHLO(self, server, session, envelope, hostname, responses):
        session.host_name = hostname
        return [responses[0], *["250-DSN"] * self.offers_reports, *responses[1:]]

    async def handle_MAIL(self, server, session, envelope, address, options):
        self.sessions.add(session.peer)
        envelope.mail_from = None if self.sender_reply else address
        return self.sender_reply or "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):
        if replies := self.recipient_replies.get(address):
            return replies.pop(0)
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        (address,) = envelope.rcpt_tos
        if replies := self.data_replies.get(address):
            return replies.pop(0)
        self.received.append((address, envelope.original_content))
        place = len(self.received)
        while self.stall_after is not None and place > self.stall_after:
            self.stalled.set()
            await asyncio.sleep(0.01)
        await asyncio.sleep(self.seconds_a_message)
        if address in self.drop_after_data:
            self.drop_after_data.remove(address)
            server.transport.abort()
        return "250 OK"
