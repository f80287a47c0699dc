"""What a mail server's refusal is about: the recipient's address, the relay, or neither.

Servers choose their status codes loosely, so every code and word is weighed. To give up on a live address is the worse
mistake, and any sign of another cause outweighs all the signs of a dead address.
"""

import re

_STATUS = re.compile(r"(?<![\d.])([45])\.(\d\.\d{1,3})\b(?!\.\d)")
_LINE_PREFIX = re.compile(r"\b[45]\d\d[- ]+[45]\.\d\.\d{1,3}\b")
_NAMES = re.compile(r"https?://\S+|\S*@\S+|\b[\w-]+(?:\.[\w-]+)+")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# No such mailbox or domain, a malformed address, one that has moved, and a domain that takes no mail.
_DEAD_STATUSES = frozenset({"1.1", "1.2", "1.3", "1.6", "1.10"})
# The sender's address or limit, a full mailbox, a large message, too many recipients, the content, and security.
_OTHER_STATUS = re.compile(r"1\.(7|8|90)|2\.[23]|3\.[14]|5\.3|[67]\.\d+")

_WHOM = r"(?:user(?: ?name| ?id)?|mailbox|recipients?(?: name| address)?|account|alias|e?-?mail address|addressee)"
_DEAD_WORDS = _any_of(
    rf"\b(?:no such|unknown|invalid|illegal|non-?existent|not a valid) (?:\w+ ){{0,2}}{_WHOM}\b",
    rf"\b{_WHOM}\b(?: is| was)? (?:unknown|not (?:known|found|recogni[sz]ed|valid|exist)|invalid|no longer exists)",
    rf"\b{_WHOM}\b[^.;]{{0,40}}(?:does ?n.?o?t exist|(?:could|can) ?n.?o?t be found|wasn.t found)",
    r"\baddress not found|no mailbox (?:here|by that name)|recip(?:ient)?notfound|not our (?:user|customer)",
    r"doesn.t have an? (?:\w+ )?account|not listed in (?:\w+ ){0,3}(?:directory|address book)",
    r"recipient address rejected: access denied",  # Microsoft's way to say that its directory has no such name
    r"\bno such (?:domain|host)|host unknown|unknown host(?! ?\[)|host or domain name not found|domain name not found",
    r"\bno mx\b|null mx|find (?:any host named|a mail exchanger)|illegal host|unroute?able address|no smtp service",
    r"kullan[ıi]c[ıi] bulunamad|böyle bir (?:kullanıcı|adres|alıcı)|adres bulunamad",
)
_OTHER_WORDS = _any_of(
    r"\bfull\b(?! (?:details|headers|message))|quota|storage|disk space|too (?:big|large|many)|exceed|\blimit|kota",
    r"mailboxfull|\bdolu\b|suspend|password|(?:from|to) header|sending (?:domain|ip|host|server)|listed (?:at|on|by)\b",
    r"spam|virus|\bblock|black.?list|deny.?list|\bbanned|\b(?:r|dns)bl\b|reputation|policy|policies|abuse",
    r"\bspf\b|dkim|dmarc|authenticat|reverse dns|\brdns\b|\bptr\b|\bhelo\b|client host|\byour ip\b|\btls\b",
    r"(?<!to )\bsender|mail ?from\b[:<]?(?! \w)|mail from command|from address|return.path",
    r"relay(?:ing)? (?:access )?(?:denied|not)|\bto relay|no relay|\bloop|try (?:again )?later|temporar|greylist",
)
_TEMPORARY = re.compile(r"(?:^|smtp; ?)\s*4\d\d\b", re.I)
_YANDEX = re.compile(r"5\.7\.1 No such user!")
_BLOCKLIST_LINK = re.compile(r"spamhaus|spamcop|sorbs|barracudacentral|uribl|abuseat")

_SENDER_STATUSES = frozenset({"1.7", "1.8", "1.90", "7.8"})
_RELAY_WORDS = _any_of(
    r"sender (?:address|domain|verif|rejected|denied|not|is )|(?:invalid|unknown|bad|unauthenticated) sender",
    r"verification failed for|from address",
    r"client (?:host|was not)|helo command|(?:address|domain|identity) is not verified|send ?as ?denied",
    r"relay(?:ing)? (?:access )?(?:is )?(?:denied|not|prohibited)|\bto relay|no relay|open relay|rcpthosts",
    r"authenticat\w+ (?:is )?required|not authenticated|must (?:authenticate|issue a starttls)",
    r"(?:sending|submission|daily|hourly|relay) ?(?:\w+ )?(?:limit|quota|rate)|configuration (?:error|problem)",
)


def is_dead_address(said: str) -> bool:
    """Whether a refusal, or the text of a report, shows that the recipient's address does not exist."""
    statuses, words = _STATUS.findall(said), _words(said)
    if _YANDEX.search(said):  # it gives a dead address the status of a policy
        return True
    if (
        any(kind == "4" or _OTHER_STATUS.fullmatch(status) for kind, status in statuses)
        or _TEMPORARY.search(said)
        or _OTHER_WORDS.search(words)
        or blames_relay(said)
        or _BLOCKLIST_LINK.search(said.lower())
    ):
        return False
    found = {status for _, status in statuses}
    is_gateways = "1.0" in found and "address rejected" in words  # how mail gateways refuse an unknown name
    return bool(found & _DEAD_STATUSES or _DEAD_WORDS.search(words) or is_gateways)


def blames_relay(reply: str) -> bool:
    """Whether a refusal names the sender, the relay or their limits, so that it says nothing of the recipient."""
    return any(status in _SENDER_STATUSES for _, status in _STATUS.findall(reply)) or bool(
        _RELAY_WORDS.search(_words(reply))
    )


def likeness(reply: str) -> str:
    """What refusals with one cause share: their codes and first words, without names, ids and numbers."""
    status = _STATUS.search(reply)
    words = re.findall(r"(?<![\w-])[^\W\d_]+(?![\w-])", _words(reply))
    # A dead address may be named in any form, so those words are not compared.
    return " ".join([reply[:3], *([status[0]] if status else []), *(["dead"] if is_dead_address(reply) else words[:4])])


def _words(said: str) -> str:
    """The text on one line in lower case, without the addresses, hosts and links, which could be called anything."""
    return " ".join(_NAMES.sub(" ", _LINE_PREFIX.sub(" ", said.lower())).split())
