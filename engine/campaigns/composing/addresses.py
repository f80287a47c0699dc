"""E-mail addresses, and whether ours line up for DMARC."""

import re
from dataclasses import dataclass
from email.utils import parseaddr
from functools import cache, lru_cache

from engine.config.mail import Mail
from engine.errors import Refusal
from engine.text import quoted

_NAMED = re.compile(r"[^<>@\n]*<([^<>]+)>")
_PLAIN_LOCAL_PART = re.compile(r"[\w+-]{1,40}(\.[\w+-]{1,20})?", re.ASCII)


@dataclass(frozen=True, slots=True)
class Alignment:
    aligned: bool
    explanation: str


def checked(text: str) -> str:
    """Returns an e-mail address in the ASCII form that any relay takes, or raises ValueError with the cause."""
    if named := _NAMED.fullmatch(text):
        text = named[1]
    local, at, domain = text.strip().rpartition("@")
    if not domain.isascii():
        domain = _untangled(domain)
    # Lists repeat a few domains many times over, and the domain is the slow part to check.
    if _PLAIN_LOCAL_PART.fullmatch(local) and len(domain) < 100:
        return local + _validated(f"x@{domain}")[1:]
    return _validated(local + at + domain)


def given(text: str) -> str:
    """As `checked`, for an address that an operator has typed. It raises a Refusal."""
    try:
        return checked(text)
    except ValueError as error:
        raise Refusal("bad_value", f"{quoted(text)} is not an e-mail address: {error}") from None


def mailbox(text: str) -> str:
    """Checks a sender that an operator has typed, such as `Örnek Hayat <bilgi@example.com>`."""
    name, _, _ = text.partition("<") if "<" in text else ("", "", "")
    if not text.isprintable() or len(text) > 200:
        raise Refusal("bad_value", f"{quoted(text)} is not one line of up to 200 characters.")
    name = name.strip().strip('"').replace("\\", "").replace('"', "")
    return f'"{name}" <{given(text.strip())}>' if name else given(text.strip())


def _untangled(domain: str) -> str:
    """Undoes what a Turkish keyboard or locale does to an i, which would make it another domain."""
    if "\u0131" in domain:
        raise ValueError("its domain has a dotless ı. Write i or, if that really is its name, the form with xn--")
    return domain.replace("\u0130", "i").replace("i\u0307", "i").replace("I\u0307", "i")


@lru_cache(maxsize=10_000)
def _validated(text: str) -> str:
    from email_validator import validate_email

    found = validate_email(text, check_deliverability=False, test_environment=True, allow_smtputf8=False)
    return str(found.ascii_email)


def alignment(settings: Mail, sender: str | None = None) -> Alignment:
    """Whether mail from `sender`, or else from the configured one, would pass DMARC."""
    ours = parseaddr(sender or settings.sender)[1].rpartition("@")[2]
    vouching = {
        "DKIM": settings.dkim_domain,
        "the relay's DKIM": settings.relay_signs_as,
        "the envelope": settings.return_address.rpartition("@")[2],
    }
    for how, domain in vouching.items():
        if domain and (domain.lower() == ours.lower() or _organisation(domain) == _organisation(ours)):
            return Alignment(True, f"From {ours} aligns with {how} ({domain})")
    others = " nor ".join(f"{how} ({domain})" for how, domain in vouching.items() if domain)
    return Alignment(False, f"From {ours} does not align with {others}, so DMARC would fail")


@cache
def _organisation(domain: str) -> str:
    from publicsuffixlist import PublicSuffixList

    return str(PublicSuffixList().privatesuffix(domain) or domain).lower()
