"""Nilvera's REST API. It is written and tested against the published specification, not a live account."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import httpx

from engine.config.invoicing import is_loopback
from engine.errors import Unavailable
from engine.invoicing.integrator import Document, Duplicate, Issued, Kind, Mailbox, Refused, Rejected, Standing, Verdict

_SERVICES = {Kind.EFATURA: ("einvoice", "Sale"), Kind.EARSIV: ("earchive", "Invoices")}

# These are about the account: its tax number, sender alias, series, template, credits or registration.
_ACCOUNT_FAULTS = {1000, 2000, 2051, 2075, 2078, 3001, 3009, 3010, 3011, 3012}
# These are known to be about the document or its buyer. Any other code may be anybody's fault.
_DOCUMENT_FAULTS = {2015, 2024, 2025, 2052, 2053, 2054, 2059, 2060, 2061, 2063, 2100, 3000, 3002}
_DUPLICATES = {1001, 1004, 1005, 1012, 1015}
_PAGE_SIZE = 100
_NOT_OFFERED = (httpx.codes.FORBIDDEN, httpx.codes.NOT_FOUND)
_NOT_FOUND = {3003, 3004, 3006}

# The tax authority's envelope codes.
_COMPLETE, _ALREADY_HELD = 1300, 1163
_STILL_TRYING = {1210, 1220}
_GIVEN_UP = {*range(1110, 1196), 1215, 1230}


class Nilvera:
    def __init__(self, url: str, key: str | None, timeout_seconds: float) -> None:
        self._key = key
        self._client = httpx.Client(
            base_url=url,
            timeout=timeout_seconds,
            trust_env=not is_loopback(urlsplit(url).hostname or ""),  # a proxy must not see a plain-http key
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=80),
        )

    def alias(self, tax_id: str) -> Mailbox | None:
        path = f"/general/GlobalCompany/Check/TaxNumber/{tax_id}"
        response = self._call("GET", path, params={"globalUserType": "Invoice"})
        _raise_if_refused(response)
        users = _body(response)
        if not isinstance(users, list):
            raise Unavailable("the registry's answer is not a list")
        # A sender's unit (GB) cannot receive. Of several mailboxes, the newest.
        mailboxes = [user for user in users if str(user.get("Type")).upper() != "GB"] or users
        if not mailboxes:
            return None
        return Mailbox(
            str(max(mailboxes, key=lambda user: user.get("CreationTime") or "")["Name"]),
            is_public=any(str(user.get("Type")).upper() == "KAMU" for user in users),
            others=(str(user["Name"]) for user in mailboxes),
        )

    def send(self, document: Document) -> None:
        response = self._call(
            "POST",
            f"/{_SERVICES[document.kind][0]}/Send/Xml",
            params={"Alias": document.alias} if document.kind is Kind.EFATURA else None,
            files={"file": (f"{document.number}.xml", document.xml, "application/xml")},
        )
        if response.status_code == httpx.codes.CONFLICT and _has_only(response, _DUPLICATES):
            raise Duplicate(_complaint(response))
        _raise_if_refused(response)
        stored = _body(response)
        if (str(stored["UUID"]).lower(), stored["InvoiceNumber"]) != (document.uuid, document.number):
            raise Unavailable(f"the reply names {stored['InvoiceNumber']}, not {document.number}")

    def find(self, kind: Kind, uuid: str) -> str | None:
        response = self._about(kind, uuid, "Details")
        # A bare 404 may be a gateway's, and says nothing of the document.
        return None if _is_absent(response) else str(_body(response)["InvoiceNumber"])

    def status(self, kind: Kind, uuid: str) -> Standing:
        response = self._about(kind, uuid, "Status")
        if _is_absent(response):
            return Standing(Verdict.PENDING, "not visible yet")
        return (_efatura_standing if kind is Kind.EFATURA else _earsiv_standing)(_body(response))

    def issued(self, kind: Kind, first: date, last: date) -> Iterator[Issued]:
        dates = {"StartDate": f"{first}T00:00:00", "EndDate": f"{last}T23:59:59", "PageSize": _PAGE_SIZE}
        seen = set[str]()
        for number in count(1):
            response = self._call("GET", "/{}/{}".format(*_SERVICES[kind]), params=dates | {"Page": number})
            if response.status_code in _NOT_OFFERED:
                raise NotImplementedError
            page = _body(response)
            for row in page["Content"] or ():
                seen.add(row["UUID"])
                issue_date = date.fromisoformat(row["IssueDate"][:10])
                yield Issued(
                    number=row["InvoiceNumber"] or "",
                    uuid=row["UUID"],
                    issue_date=issue_date,
                    failed=row.get("StatusCode") == "error",
                    payable=None if row.get("PayableAmount") is None else Decimal(row["PayableAmount"]),
                    currency=row.get("CurrencyCode"),
                    cancelled=bool(row.get("IsCancel")),
                    rejected_by_buyer=row.get("AnswerCode") == "rejected",
                )
            if number >= page["TotalPages"]:
                break
        if len(seen) < page["TotalCount"]:
            raise Unavailable("its list of invoices changed while it was being read")

    def document(self, kind: Kind, uuid: str) -> bytes:
        response = self._about(kind, uuid, "xml")
        if response.status_code in _NOT_OFFERED:
            raise NotImplementedError
        # The specification does not say whether it comes as a file or as a JSON string.
        is_file = response.is_success and not response.content.startswith(b'"')
        return response.content if is_file else str(_body(response)).encode()

    def pdf(self, kind: Kind, uuid: str) -> bytes:
        response = self._about(kind, uuid, "pdf")
        if response.content.startswith(b"%PDF") and response.is_success:
            return response.content
        with suppress(ValueError):  # like the XML, it may come as a JSON string
            if (decoded := base64.b64decode(str(_body(response)))).startswith(b"%PDF"):
                return decoded
        raise Unavailable("the answer is not a PDF")

    def cancel(self, kind: Kind, uuid: str) -> None:
        response = self._call("PUT", "/{}/{}/{}/Cancel".format(*_SERVICES[kind], uuid))
        if _is_a_refusal(response):
            raise Refused(_complaint(response))
        # Its reply is a list of remarks, which may be all that says that it did nothing.
        remarks = _body(response) if response.content or not response.is_success else None
        if self.status(kind, uuid).verdict is not Verdict.CANCELLED:
            raise Refused(f"it does not show as cancelled{f': {remarks}' if remarks else ''}")

    def close(self) -> None:
        self._client.close()

    def _about(self, kind: Kind, uuid: str, what: str) -> httpx.Response:
        return self._call("GET", "/{}/{}/{}/{}".format(*_SERVICES[kind], uuid, what))

    def _call(self, method: str, path: str, **options: Any) -> httpx.Response:
        if not (self._key and self._key.isascii() and self._key.isprintable()):
            raise Unavailable("VADE_INTEGRATOR_KEY is not set, or is not a key")
        try:
            return self._client.request(method, path, headers={"Authorization": f"Bearer {self._key}"}, **options)
        except httpx.HTTPError as error:
            raise Unavailable(f"no answer ({type(error).__name__}: {error})") from None


def _efatura_standing(status: Any) -> Standing:
    envelope, invoice = status.get("EnvelopeInfo") or {}, status.get("InvoiceStatus") or {}
    code, state = envelope.get("GIBCode"), invoice.get("Code")
    words = state, code, envelope.get("GIBDescription"), invoice.get("DetailDescription") or invoice.get("Description")
    text = " ".join(str(word) for word in words if word)
    answer = status.get("Answer") or {}
    if answer.get("AnswerCode") == "rejected":
        return Standing(Verdict.REJECTED_BY_BUYER, answer.get("AnswerNote") or answer.get("Description") or "")
    if code == _ALREADY_HELD or (code == _COMPLETE and state == "error"):
        return Standing(Verdict.UNCLEAR, text)
    if code in _GIVEN_UP or (state == "error" and code not in _STILL_TRYING):
        return Standing(Verdict.FAILED, text)
    is_approved = answer.get("AnswerCode") in ("approved", "documentAnsweredAutomatically")
    return Standing(Verdict.COMPLETE if code == _COMPLETE else Verdict.PENDING, text, is_approved)


def _earsiv_standing(status: Any) -> Standing:
    state, report = status.get("StatusCode"), status.get("ReportStatus")
    words = state, report, status.get("StatusDetail"), "cancelled" if status.get("CancelStatus") else None
    text = " ".join(filter(None, words))
    if state == "error":
        return Standing(Verdict.FAILED, text)
    if status.get("CancelStatus"):
        return Standing(Verdict.CANCELLED, text)
    return Standing(Verdict.COMPLETE if (state, report) == ("succeed", "Reported") else Verdict.PENDING, text)


def _errors(response: httpx.Response) -> list[dict[str, Any]]:
    try:
        return [] if response.is_success else [dict(error) for error in response.json()["Errors"]]
    except (ValueError, LookupError, TypeError):
        return []


def _codes(response: httpx.Response) -> set[int]:
    return {int(error["Code"]) for error in _errors(response) if str(error.get("Code")).isdecimal()}


def _has_only(response: httpx.Response, known: set[int]) -> bool:
    """Whether a refusal has one of these codes, and none that is about the account."""
    return bool(_codes(response) & known) and not _codes(response) & _ACCOUNT_FAULTS


def _is_a_refusal(response: httpx.Response) -> bool:
    """A bare 404 may be a gateway's."""
    is_bare_404 = response.status_code == httpx.codes.NOT_FOUND and not _codes(response)
    return response.status_code in (400, 404, 409, 413, 422) and not (is_bare_404 or _codes(response) & _ACCOUNT_FAULTS)


def _raise_if_refused(response: httpx.Response) -> None:
    if _is_a_refusal(response):
        is_the_documents = (
            _has_only(response, _DOCUMENT_FAULTS) or response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE
        )
        raise (Rejected if is_the_documents else Refused)(_complaint(response))


def _is_absent(response: httpx.Response) -> bool:
    return response.status_code == httpx.codes.NOT_FOUND and bool(_codes(response) & _NOT_FOUND)


def _complaint(response: httpx.Response) -> str:
    details = (
        " ".join(str(error[key]) for key in ("Code", "Description", "Detail") if error.get(key))
        for error in _errors(response)
    )
    return "; ".join(details) or f"HTTP {response.status_code} {response.reason_phrase}"


def _body(response: httpx.Response) -> Any:
    if not response.is_success:
        raise Unavailable(_complaint(response))
    try:
        return response.json(parse_float=Decimal)
    except ValueError:
        raise Unavailable("the answer is not JSON") from None
