"""E-mail addresses, and whether ours line up for DMARC."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from engine.config.mail import Mail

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
    local, _, domain = text.strip().rpartition("@")
    # Lists repeat a few domains many times over, and the domain is the slow part to check.
    if _PLAIN_LOCAL_PART.fullmatch(local) and len(domain) < 100:
        return local + _validated(f"x@{domain}")[1:]
    return _validated(text.strip())


@lru_cache(maxsize=10_000)
def _validated(text: str) -> str:
    from email_validator import validate_email

    found = validate_email(text, check_deliverability=False, test_environment=True, allow_smtputf8=False)
    return str(found.ascii_email)


def alignment(settings: Mail) -> Alignment:
    ours = settings.from_address.rpartition("@")[2]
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
