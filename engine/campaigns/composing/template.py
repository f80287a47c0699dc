"""A campaign's subject and bodies, filled in for one recipient."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.campaigns.composing.html import as_template, as_text
from engine.messaging.mail import Content, one_line


@dataclass(frozen=True, slots=True)
class MessageTemplate:
    subject: str
    text: str | None
    html: str | None


class TemplateRenderer:
    def __init__(self, template: MessageTemplate) -> None:
        from engine.templates import compile_template, render

        self._render = render
        self._subject = compile_template(template.subject, "The subject")
        self._text = None if template.text is None else compile_template(template.text, "The body")
        self._html = None
        if template.html is not None:
            self._html = compile_template(as_template(template.html), "The HTML body", html=True)

    def write(self, fields: Mapping[str, object], unsubscribe_url: str, *, just_check: bool = False) -> Content:
        """Fills in the template for one recipient, or raises ValueError with the cause."""
        values = {**fields, "unsubscribe_url": unsubscribe_url}
        try:
            subject = one_line(self._render(self._subject, values))
            html = self._render(self._html, values) if self._html else None
            text = self._render(self._text, values) if self._text else "" if just_check else as_text(html or "")
        except Exception as error:  # noqa: BLE001 (a template's expressions can raise anything)
            raise ValueError(f"the template cannot be filled in: {error}") from None
        if not subject:
            raise ValueError("the subject comes out blank")
        return Content(subject, text, html)
