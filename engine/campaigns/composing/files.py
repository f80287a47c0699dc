"""The files that a campaign is made from: its bodies, their pictures, and its attachments."""

import hashlib
import mimetypes
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sqlalchemy import Connection, select

from engine.campaigns.composing.html import with_pictures
from engine.campaigns.tables import campaign_files
from engine.errors import Refusal
from engine.messaging.mail import Enclosure
from engine.text import printable, quoted

MAX_BODY_BYTES = 2**20
# Encoded for mail, this comes to just under the 10 MB that relays commonly allow.
MAX_ENCLOSED_BYTES = 7 * 10**6


@dataclass(frozen=True, slots=True, kw_only=True)
class Bodies:
    """A campaign's text and HTML. The HTML refers to its `pictures` by their content ids."""

    text: str | None
    html: str | None = None
    pictures: tuple[Enclosure, ...] = ()


def read_bodies(body: Path, html: Path | None = None) -> Bodies:
    """Reads a campaign's bodies from their files. A body whose name ends in .html is the HTML one."""
    is_html = body.suffix.lower() in (".html", ".htm")
    if is_html and html:
        raise Refusal("conflicting_options", f"{body} is HTML already.", advice="Give the text version as $body.")
    text, page = (None, body) if is_html else (_read_text(body), html)
    if page is None:
        return Bodies(text=text)
    pictures: dict[str, Enclosure] = {}

    def link_for(source: str) -> str:
        picture = _read_picture(page, source)
        pictures.setdefault(str(picture.content_id), picture)
        check_size(pictures.values())
        return f"cid:{picture.content_id}"

    relinked = with_pictures(_read_text(page), link_for)
    return Bodies(text=text, html=relinked, pictures=tuple(pictures.values()))


def read_attachments(paths: Sequence[Path]) -> tuple[Enclosure, ...]:
    found: list[Enclosure] = []
    for path in paths:
        content = _read(path, MAX_ENCLOSED_BYTES)
        found.append(Enclosure(name=printable(path.name), content_type=_type_of(path), content=content))
        check_size(found)
    return tuple(found)


def check_size(enclosures: Iterable[Enclosure]) -> None:
    if (size := sum(len(each.content) for each in enclosures)) > MAX_ENCLOSED_BYTES:
        raise Refusal(
            "limit_passed",
            f"The pictures and attachments come to {size:,} bytes, and the limit is {MAX_ENCLOSED_BYTES:,}. "
            "Link to the large ones instead.",
            limit=MAX_ENCLOSED_BYTES,
        )


def store_enclosures(connection: Connection, campaign_id: int, enclosures: Sequence[Enclosure]) -> None:
    connection.execute(campaign_files.delete().where(campaign_files.c.campaign_id == campaign_id))
    for place, each in enumerate(enclosures):
        row = {"name": each.name, "content_type": each.content_type, "content_id": each.content_id}
        connection.execute(
            campaign_files.insert().values(campaign_id=campaign_id, place=place, content=each.content, **row)
        )


def stored_enclosures(connection: Connection, campaign_id: int) -> tuple[Enclosure, ...]:
    query = select(campaign_files).where(campaign_files.c.campaign_id == campaign_id).order_by(campaign_files.c.place)
    return tuple(
        Enclosure(name=row.name, content_type=row.content_type, content=row.content, content_id=row.content_id)
        for row in connection.execute(query)
    )


def _read_picture(page: Path, source: str) -> Enclosure:
    path = page.parent / printable(unquote(urlsplit(source.replace("\\", "/")).path))
    # Only a picture, so that a stray reference cannot mail out some other file of this host.
    if not (content_type := _type_of(path)).startswith("image/") or not path.is_file():
        raise Refusal(
            "missing_picture",
            f"{page} shows {quoted(source)}, and there is no such picture at {path}. "
            "Put it there, or give its https address.",
            path=path,
        )
    content = _read(path, MAX_ENCLOSED_BYTES)
    content_id = f"{hashlib.sha256(content).hexdigest()[:20]}@vade"
    return Enclosure(name=path.name, content_type=content_type, content=content, content_id=content_id)


def _type_of(path: Path) -> str:
    guessed, compression = mimetypes.guess_type(path.name)
    guessed = "image/webp" if path.suffix.lower() == ".webp" else guessed  # which Python 3.11 does not know
    # MIME allows no base64 for a message or a multipart.
    is_plain = guessed and not compression and not guessed.startswith(("message/", "multipart/"))
    return guessed if guessed and is_plain else "application/octet-stream"


def _read_text(path: Path) -> str:
    try:
        text = _read(path, MAX_BODY_BYTES).decode("utf-8-sig")
    except UnicodeError:
        raise Refusal("unreadable_file", f"{path} is not UTF-8. Save it as UTF-8.", path=path) from None
    if not text.strip() or "\x00" in text:
        raise Refusal("unreadable_file", f"{path} is empty, or is not text.", path=path)
    return text


def _read(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise Refusal("unreadable_file", f"{path} cannot be read: {error.strerror}", path=path) from None
    if len(content) > limit:
        raise Refusal("limit_passed", f"{path} is larger than the limit of {limit:,} bytes.", path=path, limit=limit)
    if not content:
        raise Refusal("unreadable_file", f"{path} is empty.", path=path)
    return content
