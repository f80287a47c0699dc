"""A local integrator that speaks Nilvera's API, with faults that can be switched on while it runs."""

import email
import json
import random
import re
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from math import ceil
from typing import Annotated, Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from lxml import etree
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from console.sandbox.pdf import one_page_pdf
from engine.config import describe_fault
from engine.config.invoicing import UNREGISTERED
from engine.errors import Refusal

REJECT_WORD, FAIL_LATE_WORD = b"SANDBOX-REJECT", b"SANDBOX-FAIL-LATE"
ODD_WORD, BUYER_REJECTS_WORD = b"SANDBOX-ODD", b"SANDBOX-BUYER-REJECTS"

_MAX_BODY_BYTES = 5 * 2**20
_ACCOUNT_FAULTS = {"key": (401, 401), "credits": (422, 2000), "series": (404, 3009), "throttle": (429, 429)}

Share = Annotated[float, Field(ge=0, le=1)]


class SandboxFaults(BaseModel):
    """A share is of the calls to send."""

    model_config = ConfigDict(extra="forbid")

    latency_ms: Annotated[float, Field(ge=0, le=600_000)] = 0
    down: Share = 0
    """A 503, with nothing stored."""
    lost_reply: Share = 0
    """Stored, and the line is dropped."""
    error_after_storing: Share = 0
    reject: Share = 0
    fail_late: Share = 0
    account: Annotated[str, Field(pattern="^(key|credits|series|throttle|)$")] = ""
    visible_after_seconds: float = 0
    strict_order: bool = False
    duplicate_code: int = 1004
    taken: list[str] = []
    """Numbers that another system holds."""
    stuck: list[str] = []
    """Numbers that get a 503."""
    gone_buyers: list[str] = []
    """Tax ids whose invoices are refused, their alias being no longer in use."""
    public_bodies: list[str] = []
    """Tax ids that the registry gives as KAMU."""
    refusal_code: int = 0
    """Every invoice gets a 422 with this code."""
    keeps_failed_numbers: bool = False
    cancelled: list[str] = []
    """Numbers that someone has cancelled at the portal."""
    rejected_by_buyer: list[str] = []
    """Numbers of commercial invoices."""
    forgotten: list[str] = []
    """Numbers that it has lost."""


def parse_faults(settings: dict[str, str]) -> SandboxFaults:
    fields = SandboxFaults.model_fields
    lists = {name: settings[name].split(",") for name in settings if name in fields and fields[name].default == []}
    try:
        return SandboxFaults.model_validate(settings | lists)
    except ValidationError as error:
        raise Refusal(
            "bad_value",
            f"--fault {describe_fault(error.errors()[0])}. The faults are {', '.join(SandboxFaults.model_fields)}.",
        ) from None


class Heading(NamedTuple):
    """What the sandbox reads of a document."""

    number: str
    uuid: str
    profile: str
    buyer: str
    issue_date: str
    currency: str
    payable: str


class Stored(NamedTuple):
    number: str
    xml: bytes
    at: float
    failed: bool
    service: str
    says: Heading


class _Refuse(Exception):
    def __init__(self, status: int, code: int, text: str) -> None:
        super().__init__(text)
        self.status, self.body = (
            status,
            {"Message": "sandbox", "Errors": [{"Code": code, "Description": text, "Detail": ""}]},
        )


class SandboxIntegrator:
    """An HTTP server on loopback that stands in for the e-invoice integrator.

    Companies are e-Fatura users and people are not. Any key is good. It keeps what it is sent in memory.
    """

    def __init__(self, port: int = 0, faults: SandboxFaults | None = None, seed: int = 0) -> None:
        self.faults = faults or SandboxFaults()
        self.stored: dict[str, Stored] = {}
        self.offered: list[tuple[str, bytes]] = []
        self._cancelled: set[str] = set()
        self._holders: dict[str, str] = {}
        self._chance, self._lock = random.Random(seed), threading.Lock()
        try:
            self._server = _Server(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise Refusal(
                "cannot_listen", f"The sandbox integrator cannot listen on port {port}: {error.strerror}", port=port
            ) from None
        self._server.sandbox = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def switch(self, **faults: object) -> None:
        self.faults = SandboxFaults.model_validate(self.faults.model_dump() | faults)

    def issued(self) -> dict[str, str]:
        """Returns the UUID of each invoice that is stored and has not failed, by its number."""
        with self._lock:
            return {number: uuid for number, uuid in self._holders.items() if not self.stored[uuid].failed}

    def send(self, service: str, alias: str | None, xml: bytes) -> object | None:
        """Stores or refuses an invoice, and returns the reply's body, or None to drop the connection unanswered."""
        faults, says = self.faults, _heading(xml)
        number, uuid, profile, buyer, *_ = says
        with self._lock:
            self.offered.append((number, xml))
            if number in faults.stuck or self._happens(faults.down):
                raise _Refuse(503, 503, "service unavailable")
            if faults.refusal_code or ODD_WORD in xml:
                raise _Refuse(422, faults.refusal_code or 9999, "the sandbox will not say why")
            if (profile == "EARSIVFATURA") != (service == "earchive") or _is_registered(buyer) != (
                service == "einvoice"
            ):
                raise _Refuse(422, 2024, "wrong profile for this endpoint or buyer")
            if service == "einvoice" and (not alias or buyer in faults.gone_buyers):
                raise _Refuse(422, 2052, "buyer alias no longer in use")
            if uuid in self.stored:
                raise _Refuse(409, 1001, "UUID already registered")
            holder = self.stored.get(self._holders.get(number, ""))
            if number in faults.taken or (holder and (faults.keeps_failed_numbers or not holder.failed)):
                raise _Refuse(409, faults.duplicate_code, "number already used")
            out_of_order = faults.strict_order and any(
                other[:7] == number[:7] and other > number for other in self._holders
            )
            if REJECT_WORD in xml or out_of_order or self._happens(faults.reject):
                raise _Refuse(422, 2015, "number out of order" if out_of_order else "the document fails a rule")
            self.stored[uuid] = Stored(
                number,
                xml,
                time.monotonic(),
                FAIL_LATE_WORD in xml or self._happens(faults.fail_late),
                service,
                says,
            )
            self._holders[number] = uuid
            if self._happens(faults.error_after_storing):
                raise _Refuse(500, 500, "failed after storing")
            return None if self._happens(faults.lost_reply) else {"UUID": uuid, "InvoiceNumber": number}

    def registered(self, tax_id: str) -> object:
        kind = "KAMU" if tax_id in self.faults.public_bodies else "OZEL"
        return (
            [{"TaxNumber": tax_id, "Name": "urn:mail:pk@example.com", "Type": kind}] if _is_registered(tax_id) else []
        )

    def about(self, service: str, uuid: str, what: str) -> object:
        """Answers a request for a stored invoice's status, details, XML or PDF."""
        found = self._visible(uuid)
        row = self._row(found)
        if what != "Status":
            return {"Details": row, "xml": found.xml.decode(), "pdf": one_page_pdf(["SANDBOX", *found.says])}[what]
        if service == "earchive":
            report = "NotReported" if found.failed else "Reported"
            return {"StatusCode": row["StatusCode"], "ReportStatus": report, "CancelStatus": row["IsCancel"]}
        return {
            "InvoiceStatus": {"Code": row["StatusCode"]},
            "Answer": {
                "AnswerCode": row["AnswerCode"],
                "AnswerNote": "Sipariş ile uyuşmuyor" if row["AnswerCode"] == "rejected" else "",
            },
            "EnvelopeInfo": {"GIBCode": 1215 if found.failed else 1300},
        }

    def cancel(self, uuid: str) -> object:
        self._cancelled.add(self._visible(uuid).says.uuid)
        return []

    def listing(self, service: str, query: dict[str, list[str]]) -> object:
        """One page of the documents that are dated within the range that was asked for."""
        first, last = query.get("StartDate", ["0"])[0][:10], query.get("EndDate", ["9"])[0][:10]
        page, size = int(query.get("Page", ["1"])[0]), min(int(query.get("PageSize", ["50"])[0]), 50)
        with self._lock:
            found = [each for each in self.stored.values() if each.service == service]
        found = [
            each for each in found if first <= each.says.issue_date <= last and each.number not in self.faults.forgotten
        ]
        counts = {"Page": page, "PageSize": size, "TotalCount": len(found), "TotalPages": ceil(len(found) / size)}
        return counts | {"Content": list(map(self._row, found[(page - 1) * size : page * size]))}

    def _visible(self, uuid: str) -> Stored:
        found, faults = self.stored.get(uuid.lower()), self.faults
        if not found or time.monotonic() - found.at < faults.visible_after_seconds or found.number in faults.forgotten:
            raise _Refuse(404, 3003, "document not found")
        return found

    def _row(self, stored: Stored) -> dict[str, object]:
        says, answer = stored.says, "unknown"
        if says.profile == "TICARIFATURA":
            is_rejected = BUYER_REJECTS_WORD in stored.xml or says.number in self.faults.rejected_by_buyer
            answer = "rejected" if is_rejected else "waitingForApproval"
        return {
            "UUID": says.uuid,
            "InvoiceNumber": says.number,
            "IssueDate": f"{says.issue_date}T00:00:00",
            "StatusCode": "error" if stored.failed else "succeed",
            "CurrencyCode": says.currency,
            "PayableAmount": float(says.payable or 0),
            "IsCancel": says.uuid in self._cancelled or says.number in self.faults.cancelled,
            "AnswerCode": answer,
        }

    def _happens(self, share: float) -> bool:
        return share > 0 and self._chance.random() < share


def _is_registered(tax_id: str) -> bool:
    return len(tax_id) == 10 and tax_id not in UNREGISTERED


def _heading(xml: bytes) -> Heading:
    try:
        invoice = etree.fromstring(xml, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        raise _Refuse(400, 400, "not XML") from None
    paths = "ID", "UUID", "ProfileID", "AccountingCustomerParty//{*}ID", "IssueDate", "DocumentCurrencyCode"
    says = Heading._make(
        invoice.findtext("{*}" + path) or "" for path in (*paths, "LegalMonetaryTotal/{*}PayableAmount")
    )
    return says._replace(uuid=says.uuid.lower())


class _Server(ThreadingHTTPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 128
    sandbox: SandboxIntegrator

    def handle_error(self, *_: Any) -> None:
        """Ignores a request's error, since a client that hangs up is part of the trial."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def log_message(self, *_: Any, **__: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._answer(self._get)

    def do_POST(self) -> None:
        self._answer(self._post)

    def do_PUT(self) -> None:
        self._answer(self._put)

    def _put(self, path: str, body: bytes) -> object:
        if found := re.fullmatch(r"/earchive/Invoices/([\w-]+)/Cancel", path):
            return self.server.sandbox.cancel(found[1])
        raise _Refuse(404, 404, "no such call")

    def _get(self, path: str, body: bytes) -> object:
        if path == "/sandbox":
            return {"faults": self.server.sandbox.faults.model_dump(), "issued": self.server.sandbox.issued()}
        if found := re.fullmatch(r"/general/GlobalCompany/Check/TaxNumber/(\d+)", path):
            return self.server.sandbox.registered(found[1])
        if path in ("/einvoice/Sale", "/earchive/Invoices"):
            return self.server.sandbox.listing(path.split("/")[1], parse_qs(urlsplit(self.path).query))
        if found := re.fullmatch(
            r"/(einvoice(?=/Sale)|earchive(?=/Invoices))/\w+/([\w-]+)/(Details|Status|xml|pdf)", path
        ):
            return self.server.sandbox.about(found[1], found[2], found[3])
        raise _Refuse(404, 404, "no such call")

    def _post(self, path: str, body: bytes) -> object | None:
        if path == "/sandbox":
            try:
                self.server.sandbox.switch(**json.loads(body))
            except (ValidationError, ValueError, TypeError) as error:
                raise _Refuse(400, 400, str(error)) from None
            return self.server.sandbox.faults.model_dump()
        if not (found := re.fullmatch("/(einvoice|earchive)/Send/Xml", path)):
            raise _Refuse(404, 404, "no such call")
        form = email.message_from_bytes(f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode() + body)
        files = [
            part.get_payload(decode=True)
            for part in form.walk()
            if part.get_param("name", header="content-disposition") == "file"
        ]
        if not files or not isinstance(files[0], bytes):
            raise _Refuse(400, 400, "no part named file")
        return self.server.sandbox.send(
            found[1], next(iter(parse_qs(urlsplit(self.path).query).get("Alias", [])), None), files[0]
        )

    def _answer(self, serve: Callable[[str, bytes], object | None]) -> None:
        faults, path, status = self.server.sandbox.faults, urlsplit(self.path).path, 200
        answer_at = time.monotonic() + (0 if path == "/sandbox" else faults.latency_ms / 1000)
        try:
            if (length := int(self.headers["Content-Length"] or 0)) > _MAX_BODY_BYTES:
                self.close_connection = True
                raise _Refuse(413, 413, "too large")
            body, account = self.rfile.read(length), faults.account
            if not self.headers.get("Authorization", "").startswith("Bearer "):
                account = "key"
            if path != "/sandbox" and account and (self.command == "POST" or account in ("key", "throttle")):
                raise _Refuse(*_ACCOUNT_FAULTS[account], f"account fault: {account}")
            answer = serve(path, body)
        except _Refuse as refusal:
            status, answer = refusal.status, refusal.body
        time.sleep(max(answer_at - time.monotonic(), 0))
        if answer is None:
            self.close_connection = True
            return
        data = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/pdf" if data is answer else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
