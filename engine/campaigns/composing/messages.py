"""The message for one delivery."""

import uuid
from datetime import datetime
from functools import lru_cache
from urllib.parse import quote

from sqlalchemy import select

from engine import audit, jsontext
from engine.campaigns.composing import addresses
from engine.campaigns.composing.lists import SAMPLE_LINK
from engine.campaigns.composing.template import MessageTemplate, TemplateRenderer
from engine.campaigns.composing.tokens import Tokens
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.delivery.claims import Turn
from engine.campaigns.records import Delivery
from engine.campaigns.tables import LETTERS, campaigns, recipients
from engine.errors import Refusal, option_flag
from engine.messaging.mail import Composer, Content
from engine.messaging.outbox import LetterStage, outbox
from engine.messaging.smtp import SmtpConnection, SmtpOutcome, tls_context
from engine.store.clock import now
from engine.text import quoted


class Messages:
    def __init__(self, context: MailContext) -> None:
        self._context, self._composer = context, Composer(context.config)
        self._domain = context.settings.from_address.rpartition("@")[2]
        self.writer = lru_cache(maxsize=64)(self._writer)
        with context.db.reading() as connection:
            self._tokens = Tokens(connection)

    def name_of(self, delivery: Delivery) -> str:
        """Returns the token that names a delivery's message, which is the same on every attempt."""
        return self._tokens.of_message(delivery.id, delivery.item)

    def for_delivery(self, turn: Turn, delivery: Delivery) -> bytes | None:
        """Composes the message for a claimed delivery.

        Returns None for a letter whose anniversary has been reversed since. Raises ValueError with the cause.
        """
        assert delivery.changed_at  # its claim set it
        settings = self._context.settings
        if turn.name == LETTERS:
            addresses.checked(delivery.email)  # a policy may hold anything, and a retry comes this way too
            content, headers = self._letter(delivery.item), {"Auto-Submitted": "auto-generated"}
        else:
            token = self._tokens.to_unsubscribe(delivery.address)
            if settings.unsubscribe_url:
                link = f"{settings.unsubscribe_url}/unsubscribe/{token}"
                headers = {"List-Unsubscribe": f"<{link}>", "List-Unsubscribe-Post": "List-Unsubscribe=One-Click"}
            else:
                link = f"mailto:{quote(settings.return_address, '@')}?subject=unsubscribe%20{token}"
                headers = {"List-Unsubscribe": f"<{link}>"}
            content = self.writer(turn.campaign_id, turn.version).write(jsontext.loads(delivery.fields), link)
        message_id = f"{self.name_of(delivery)}@{self._domain}"
        return (
            self._composer.compose(delivery.email, content, message_id, delivery.changed_at, headers)
            if content
            else None
        )

    def sample(self, to: str, content: Content, instant: datetime) -> bytes:
        return self._composer.compose(to, content, f"test.{uuid.uuid4().hex}@{self._domain}", instant, {})

    def _writer(self, campaign_id: int, version: int) -> TemplateRenderer:
        with self._context.db.reading() as connection:
            found = connection.execute(
                select(*campaigns.c["subject", "text", "html"]).where(campaigns.c.id == campaign_id)
            ).one()
        return TemplateRenderer(MessageTemplate(subject=found.subject, text=found.text, html=found.html))

    def _letter(self, key: str) -> Content | None:
        with self._context.db.reading() as connection:
            payload = connection.scalar(
                select(outbox.c.payload).where(outbox.c.key == key, outbox.c.mail != LetterStage.WITHDRAWN.value)
            )
        letter = payload and jsontext.loads(payload)["data"]
        return Content(letter["subject"], letter["body"]) if letter else None


def send_test(context: MailContext, name: str, to: str, actor: audit.Actor) -> str:
    """Sends a sample of a campaign to `to`, and returns the relay's reply.

    The sample is the message of `to` if the list has that address, or else the list's first.
    """
    try:
        email = addresses.checked(to)
    except ValueError as error:
        raise Refusal("bad_value", f"{quoted(to)} is not an e-mail address: {error}") from None
    with context.db.reading(dated=True) as connection:
        campaign, instant = read_campaign(connection, name), now(connection)
        rows = select(recipients.c.fields).where(recipients.c.campaign_id == campaign.id).limit(1)
        fields = connection.scalar(rows.where(recipients.c.address == email.lower())) or connection.scalar(rows)
    if fields is None:
        preview = f"vade run {option_flag('dry_run')} {option_flag('out')} DIR"  # another job's, so not imported
        raise Refusal(
            "no_recipients",
            f"{name} has no list to take a sample from. Preview a letter with `{preview}`.",
            campaign=name,
        )
    messages, line = Messages(context), SmtpConnection(context.config, tls_context(context.config))
    content = messages.writer(campaign.id, campaign.version).write(jsontext.loads(fields), SAMPLE_LINK)
    try:
        reply = line.send(email, messages.sample(email, content, instant), "test")
    finally:
        line.close()
    if reply.outcome is not SmtpOutcome.ACCEPTED:
        raise Refusal(
            "sample_not_accepted", f"The relay did not accept the sample: {reply.text}", outcome=reply.outcome
        )
    with context.db.writing() as connection:
        audit.record(connection, actor, "campaign test", name, to=email)
    return reply.text
