"""A campaign's subject and bodies, filled in for one recipient."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from engine.errors import Refusal
from engine.messaging.mail import Content, one_line

_MAX_FILE_BYTES = 2**20
_BLOCKS = ("p", "div", "br", "li", "tr", "table", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote")


@dataclass(frozen=True, slots=True)
class MessageTemplate:
    subject: str
    text: str | None
    html: str | None


def read_bodies(body: Path, html: Path | None = None) -> tuple[str | None, str | None]:
    """Reads a campaign's text and HTML bodies from their files. A body whose name ends in .html is the latter."""
    if body.suffix.lower() not in (".html", ".htm"):
        return _read(body), _read(html) if html else None
    if html:
        raise Refusal("conflicting_options", f"{body} is HTML already.", advice="Give the text version as $body.")
    return None, _read(body)


class TemplateRenderer:
    def __init__(self, template: MessageTemplate) -> None:
        from engine.templates import compile_template, render

        self._render = render
        self._subject = compile_template(template.subject, "The subject")
        self._text = None if template.text is None else compile_template(template.text, "The body")
        self._html = None if template.html is None else compile_template(template.html, "The HTML body", html=True)

    def write(self, fields: Mapping[str, str], unsubscribe_url: str, *, just_check: bool = False) -> Content:
        """Fills in the template for one recipient, or raises ValueError with the cause."""
        values = {**fields, "unsubscribe_url": unsubscribe_url}
        try:
            subject = one_line(self._render(self._subject, values))
            html = self._render(self._html, values) if self._html else None
            text = self._render(self._text, values) if self._text else "" if just_check else _as_text(html or "")
        except Exception as error:  # noqa: BLE001 (a template's expressions can raise anything)
            raise ValueError(f"the template cannot be filled in: {error}") from None
        if not subject:
            raise ValueError("the subject comes out blank")
        return Content(subject, text, html)


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise Refusal(
                "limit_passed",
                f"{path} is larger than the limit of {_MAX_FILE_BYTES:,} bytes.",
                path=path,
                limit=_MAX_FILE_BYTES,
            )
        text = path.read_text("utf-8-sig")
    except UnicodeError:
        raise Refusal("unreadable_file", f"{path} is not UTF-8. Save it as UTF-8.", path=path) from None
    except OSError as error:
        raise Refusal("unreadable_file", f"{path} cannot be read: {error.strerror}", path=path) from None
    if not text.strip() or "\x00" in text:
        raise Refusal("unreadable_file", f"{path} is empty, or is not text.", path=path)
    return text


def _as_text(html: str) -> str:
    from lxml import etree

    page = etree.fromstring(html.encode(errors="replace"), etree.HTMLParser(encoding="utf-8", remove_comments=True))
    if page is None:
        return ""
    parts = []
    for event, element in etree.iterwalk(page, ("start", "end")):  # type: ignore[attr-defined,unused-ignore]
        hidden = element.tag in ("script", "style", "title")
        if element.tag in _BLOCKS and (event == "end" or element.tag != "br"):
            edge = "\n"
        else:
            edge = " " if element.tag == "td" else ""
        link = f" ({element.get('href')})" if event == "end" and element.tag == "a" and element.get("href") else ""
        parts += [
            link,
            edge,
            re.sub(r"\s+", " ", (element.tail if event == "end" else "" if hidden else element.text) or ""),
        ]
    return re.sub(r"\n{3,}", "\n\n", re.sub(r" *\n *", "\n", "".join(parts))).strip()
