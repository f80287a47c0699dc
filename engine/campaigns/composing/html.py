"""HTML as editors save it: mending what they do to a template, finding its pictures, and making text of it."""

import html as entities
import re
from collections.abc import Callable
from urllib.parse import unquote

_BLOCKS = ("p", "div", "br", "li", "tr", "table", "h1", "h2", "h3", "h4", "h5", "h6", "blockquote")

_STYLE_SHEET = re.compile(r"<style\b.*?</style", re.I | re.S)
# In `@media print{#box{...}}`, a selector and its block follow. A Jinja comment closes first.
_RULE_FOR_AN_ID = re.compile(r"\{#(?=[\w-][^{}]*\{(?!\{))")
_LINK = re.compile(r"""\b(?:href|src|background|action)\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+)""", re.I)
_PLACEHOLDER_IN_LINK = re.compile(r"(?P<query>[?&;][\w.-]+=)?(?P<placeholder>(?:\{|%7B){2}.*?(?:\}|%7D){2})", re.I)
# Editors put a scheme or a folder before any link that has none.
_BEFORE_UNSUBSCRIBE_LINK = re.compile(r"""(?<=href=["'])[^"'?{}]*/(?=\{\{\s*unsubscribe_url\s*\}\})""", re.I)
_PICTURE = re.compile(
    r"""<!--(?!\[if|<!).*?-->"""  # a comment shows nothing, unless it is one of Outlook's conditions
    r"""|(?P<before><(?:img|v:fill|v:image(?:data)?)\b(?:[^>"']|"[^"]*"|'[^']*')*?\ssrc\s*=\s*"""
    r"""|<\w+\b[^<>]*?\sbackground\s*=\s*|\b(?:background|list-style)(?:-image)?\s*:[^;{}<>]*?url\(\s*)"""
    r"""(?P<source>"[^"]*"|'[^']*'|&quot;.*?&quot;|[^\s"'>)]+)""",
    re.I | re.S,
)
# It would be preferred to the inline picture, and cannot be found.
_LOCAL_SRCSET = re.compile(r'\ssrcset\s*=\s*"(?!https?:|//|data:)[^"{]*"', re.I)
_ELSEWHERE = re.compile(r"https?:|data:|//|#|.*(?:\{[{%]|%7B%7B)", re.I | re.S)


def as_template(html: str) -> str:
    """Returns the Jinja source that the author of this HTML meant."""
    html = _STYLE_SHEET.sub(lambda sheet: _RULE_FOR_AN_ID.sub("{{ '{' }}#", sheet[0]), html)
    html = _LINK.sub(lambda link: _PLACEHOLDER_IN_LINK.sub(_decoded, link[0]), html)
    return _BEFORE_UNSUBSCRIBE_LINK.sub("", html)


def _decoded(found: re.Match[str]) -> str:
    """Undoes a placeholder's percent-encoding. Its value is then encoded instead, where it is part of a query."""
    placeholder = unquote(found["placeholder"])
    if found["query"] and placeholder != found["placeholder"] and "|" not in placeholder:
        placeholder = f"{{{{ ({placeholder[2:-2]})|urlencode }}}}"
    return (found["query"] or "") + placeholder


def with_pictures(html: str, link_for: Callable[[str], str]) -> str:
    """Replaces the source of each picture that is not on the web with what `link_for` gives for it."""

    def relinked(found: re.Match[str]) -> str:
        written = (found["source"] or "").removeprefix("&quot;").removesuffix("&quot;").strip("\"'")
        source = entities.unescape(written).strip()
        if not source or _ELSEWHERE.match(source):
            return found[0]
        return found["before"] + found["source"].replace(written, link_for(source))

    return _PICTURE.sub(relinked, _LOCAL_SRCSET.sub("", html))


def as_text(html: str) -> str:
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
