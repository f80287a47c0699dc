"""Replies that the sandbox does not give."""

import json
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from engine.errors import Unavailable
from engine.invoicing.integrator import Document, Duplicate, Kind, Refused, Rejected, Verdict
from engine.invoicing.issuing.nilvera import Nilvera

DOCUMENT = Document(Kind.EFATURA, "EFT2025000000001", "a-uuid", "urn:mail:pk@example.com", b"<Invoice/>")


@pytest.fixture
def answering():
    reply = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers["Content-Length"] or 0))
            self.send_response_only(reply[0])
            self.end_headers()
            self.wfile.write(reply[1].encode() if isinstance(reply[1], str) else json.dumps(reply[1]).encode())

        do_POST = do_PUT = do_GET

    with (
        HTTPServer(("127.0.0.1", 0), Handler) as server,
        closing(Nilvera(f"http://127.0.0.1:{server.server_port}", "key", 5)) as client,
    ):
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()

        def answer(status, body):
            reply[:] = status, {"Errors": [{"Code": body}]} if isinstance(body, int) else body
            return client

        yield answer
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "body", "meaning"),
    [
        (409, 1001, Duplicate),
        (409, 1000, Unavailable),
        (422, 2015, Rejected),
        (422, 2075, Unavailable),
        (400, {"Message": "no code"}, Refused),
        (404, 3017, Refused),
        (404, 3030, Refused),
        (422, 2057, Refused),
        (422, 7777, Refused),
        (409, 1999, Refused),
        (422, {"Errors": [{"Code": 2015}, {"Code": 2000}]}, Unavailable),
        (413, "", Rejected),
        (404, 3002, Rejected),
        (404, 3010, Unavailable),
        (404, "<html>wrong gateway</html>", Unavailable),
        (429, 429, Unavailable),
        (401, "", Unavailable),
        (200, "<html>please log in</html>", Unavailable),
        (200, {"UUID": "a-uuid", "InvoiceNumber": "EFT2025000000009"}, Unavailable),
    ],
)
def test_what_a_reply_to_a_send_means(answering, status, body, meaning):
    with pytest.raises(meaning):
        answering(status, body).send(DOCUMENT)


def test_only_the_integrators_own_not_found_means_absent(answering):
    assert answering(404, 3006).find(Kind.EARSIV, "a-uuid") is None
    with pytest.raises(Unavailable):
        answering(404, "nginx").find(Kind.EARSIV, "a-uuid")


@pytest.mark.parametrize(
    ("state", "code", "verdict"),
    [
        ("succeed", 1300, Verdict.COMPLETE),
        ("succeed", 1200, Verdict.PENDING),
        ("error", 1210, Verdict.PENDING),
        ("waiting", 1150, Verdict.FAILED),
        ("error", 1163, Verdict.UNCLEAR),
        ("unknown", None, Verdict.PENDING),
    ],
)
def test_the_authoritys_codes(answering, state, code, verdict):
    body = {"InvoiceStatus": {"Code": state}, "EnvelopeInfo": code and {"GIBCode": code}}
    assert answering(200, body).status(Kind.EFATURA, "a-uuid").verdict is verdict


def test_the_newest_mailbox_is_the_alias(answering):
    users = [
        {"Name": name, "Type": kind, "CreationTime": year}
        for name, kind, year in (("old", "PK", "2019"), ("new", "PK", "2023"), ("sender", "GB", "2024"))
    ]
    assert answering(200, users).alias("2223334447") == "new"


def test_a_document_cancelled_at_the_integrator_is_cancelled(answering):
    body = {"StatusCode": "succeed", "ReportStatus": "Reported", "CancelStatus": True}
    assert answering(200, body).status(Kind.EARSIV, "a-uuid").verdict is Verdict.CANCELLED


def test_the_registry_may_refuse_a_buyer(answering):
    with pytest.raises(Refused):
        answering(400, 400).alias("2223334447")


def test_a_cancellation_counts_only_once_it_shows(answering):
    with pytest.raises(Refused, match="does not show as cancelled"):
        answering(200, {"StatusCode": "succeed", "CancelStatus": False}).cancel(Kind.EARSIV, "a-uuid")


def test_a_pdf_comes_as_a_file_or_as_base64_and_nothing_else_is_saved(answering):
    assert (
        answering(200, "%PDF-1").pdf(Kind.EARSIV, "a")
        == answering(200, '"JVBERi0x"').pdf(Kind.EARSIV, "a")
        == b"%PDF-1"
    )
    with pytest.raises(Unavailable):
        answering(200, "<html>please log in</html>").pdf(Kind.EARSIV, "a")
