"""The page behind a one-click unsubscribe link."""

from http import HTTPStatus

from engine.campaigns.consent import bars
from engine.campaigns.context import MailContext
from engine.job import HttpReply

_PAGE = '<!doctype html><meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>✉</title>{}'
_ASK = (
    '<form method="post"><input type="hidden" name="List-Unsubscribe" value="One-Click">'
    "<p><button>Abonelikten çık / Unsubscribe</button></form>"
)
_DONE = "<p>Abonelikten çıktınız. / You are unsubscribed."
_UNKNOWN = "<p>Bu bağlantı geçerli değil. / This link is not valid."


def unsubscribe_page(context: MailContext, method: str, path: str) -> HttpReply | None:
    """Answers a request for an unsubscribe link, and gives None for any other."""
    _, is_link, token = path.rpartition("/unsubscribe/")
    if not is_link or method not in ("GET", "HEAD", "POST"):
        return None
    if not bars.is_ours(context, token):
        return HttpReply(HTTPStatus.NOT_FOUND, _PAGE.format(_UNKNOWN))
    if method != "POST":  # a GET changes nothing, since link scanners follow every link
        return HttpReply(HTTPStatus.OK, _PAGE.format(_ASK))
    with context.db.writing() as connection:
        bars.unsubscribe(connection, token, "one click")
    return HttpReply(HTTPStatus.OK, _PAGE.format(_DONE))
