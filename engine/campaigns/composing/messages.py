"""The message for one delivery."""

import uuid
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from sqlalchemy import select

from engine import audit, jsontext
from engine.campaigns.composing import addresses
from engine.campaigns.composing.files import stored_enclosures
from engine.campaigns.composing.holders import specimen_fields
from engine.campaigns.composing.template import MessageTemplate, TemplateRenderer
from engine.campaigns.composing.tokens import Tokens
from engine.campaigns.context import MailContext, read_campaign
from engine.campaigns.delivery.claims import Turn
from engine.campaigns.records import Campaign, Delivery, campaign_from
from engine.campaigns.tables import LETTERS, campaigns, recipients, suppressions
from engine.errors import Refusal, option_flag
from engine.messaging.mail import Composer, Content, Stationery
from engine.messaging.outbox import LetterStage, outbox, with_key
from engine.messaging.payloads import data_in
from engine.messaging.smtp import SmtpConnection, SmtpOutcome, tls_context
from engine.store.clock import now


class _Design(NamedTuple):
    writer: TemplateRenderer
    stationery: Stationery


class Messages:
    def __init__(self, context: MailContext) -> None:
        self._context, self._composer = context, Composer(context.config)
        self._letterhead = Stationery(context.settings.sender)
        self._design = lru_cache(maxsize=16)(self._read_design)
        with context.db.reading() as connection:
            self._tokens = Tokens(connection)

    def name_of(self, delivery: Delivery) -> str:
        """Returns the token that names a delivery's message, which is the same on every attempt."""
        return self._tokens.of_message(delivery)

    def for_delivery(self, turn: Turn, delivery: Delivery) -> bytes | None:
        """Composes the message for a claimed delivery.

        Returns None for a letter whose anniversary has been reversed since. Raises ValueError with the cause.
        """
        assert delivery.changed_at  # its claim set it
        addresses.checked(delivery.email)  # a policy may hold anything
        name, instant = self.name_of(delivery), delivery.changed_at
        if turn.name != LETTERS:
            design = self._design(turn.campaign_id, turn.version)
            return self._marketing(design, delivery.email, delivery.fields, name, instant)
        letter, headers = self._letter(delivery.item), {"Auto-Submitted": "auto-generated"}
        if letter is None:
            return None
        return self._composer.compose(self._letterhead, delivery.email, letter, name=name, date=instant, more=headers)

    def sample(self, campaign: Campaign, to: str, fields: str, instant: datetime) -> bytes:
        """A message like any other of the campaign, whose link really unsubscribes `to`."""
        design = self._design(campaign.id, campaign.version)
        return self._marketing(design, to, fields, f"test.{uuid.uuid4().hex}", instant)

    def _marketing(self, design: _Design, to: str, fields: str, name: str, instant: datetime) -> bytes:
        settings, token = self._context.settings, self._tokens.to_unsubscribe(to.lower())
        if settings.unsubscribe_url:
            link = f"{settings.unsubscribe_url}/unsubscribe/{token}"
            headers = {"List-Unsubscribe": f"<{link}>", "List-Unsubscribe-Post": "List-Unsubscribe=One-Click"}
        else:
            link = f"mailto:{quote(settings.return_address, '@')}?subject=unsubscribe%20{token}"
            headers = {"List-Unsubscribe": f"<{link}>"}
        content = design.writer.write(jsontext.loads(fields), link)
        return self._composer.compose(design.stationery, to, content, name=name, date=instant, more=headers)

    def _read_design(self, campaign_id: int, version: int) -> _Design:
        with self._context.db.reading() as connection:
            found = campaign_from(connection.execute(select(campaigns).where(campaigns.c.id == campaign_id)).one())
            enclosures = stored_enclosures(connection, campaign_id)
        return _Design(
            TemplateRenderer(MessageTemplate(subject=found.subject, text=found.text, html=found.html)),
            Stationery(found.sender or self._context.settings.sender, found.reply_to, enclosures),
        )

    def _letter(self, key: str) -> Content | None:
        with self._context.db.reading() as connection:
            payload = connection.scalar(
                select(outbox.c.payload).where(with_key(key), outbox.c.mail != LetterStage.WITHDRAWN.value)
            )
        letter = payload and data_in(key, payload)
        return Content(letter["subject"], letter["body"]) if letter else None


def send_test(context: MailContext, name: str, to: str, actor: audit.Actor) -> str:
    """Sends a sample of a campaign to `to`, and returns the relay's reply.

    The sample is the message of `to` if the list has that address, or else the list's first.
    """
    email = addresses.given(to)
    with context.db.reading(dated=True) as connection:
        campaign, instant = read_campaign(connection, name), now(connection)
        if bar := connection.scalar(select(suppressions.c.bar).where(suppressions.c.address == email.lower())):
            raise Refusal("address_barred", f"{email} is barred ({bar}). Send the sample elsewhere.", email=email)
        rows = select(recipients.c.fields).where(recipients.c.campaign_id == campaign.id).limit(1)
        fields = connection.scalar(rows.where(recipients.c.address == email.lower())) or connection.scalar(rows)
    if fields is None and campaign.from_book:
        fields = jsontext.dumps(specimen_fields(context))
    if fields is None:
        preview = f"vade run {option_flag('dry_run')} {option_flag('out')} DIR"  # another job's, so not imported
        raise Refusal(
            "no_recipients",
            f"{name} has no list to take a sample from. Preview a letter with `{preview}`.",
            campaign=name,
        )
    try:
        message = Messages(context).sample(campaign, email, fields, instant)
    except ValueError as error:
        raise Refusal("bad_template", f"For the sample, {error}.", campaign=name) from None
    line = SmtpConnection(context.config, tls_context(context.config))
    try:
        reply = line.send(email, message, "test")
    finally:
        line.close()
    if reply.outcome is not SmtpOutcome.ACCEPTED:
        raise Refusal(
            "sample_not_accepted", f"The relay did not accept the sample: {reply.text}", outcome=reply.outcome
        )
    with context.db.writing() as connection:
        audit.record(connection, actor, "campaign test", name, to=email)
    return reply.text
