"""The [http] listener: health, metrics, and the pages that jobs serve."""

import logging
import socket
import threading
from collections.abc import Iterable
from http import HTTPStatus
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from prometheus_client import CONTENT_TYPE_LATEST
from waitress import wasyncore
from waitress.server import create_server

from engine import jsontext
from engine.deadline import within
from engine.errors import Unavailable, VadeError
from engine.job import BaseInstallation
from engine.oversight.metrics import exposition
from engine.scheduler import presence
from engine.scheduler.engine import Worker, WorkerContext
from engine.store.clock import now

MAX_BODY_BYTES = 16_384
_HEALTH_SECONDS = 3

_HTML, _JSON = "text/html; charset=utf-8", "application/json"

Response = tuple[HTTPStatus, str, str | bytes]

logging.getLogger("waitress").setLevel(logging.ERROR)


class HttpListener(Worker):
    name, dated = "http", False

    def __init__(self, installation: BaseInstallation) -> None:
        self._installation = installation
        self._worker_context: WorkerContext | None = None
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None

    def perform(self, worker_context: WorkerContext) -> None:
        self._worker_context = worker_context
        if self._thread is None:
            self._listen()

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()

    def _listen(self) -> None:
        assert self._installation.config.http
        host, port = self._installation.config.http.address
        try:
            # Engines on one host share the port. Any of them can answer, since all read the same database.
            listening = socket.create_server(
                (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, reuse_port=True
            )
        except (OSError, OverflowError) as error:
            raise Unavailable(f"http.listen {host}:{port} cannot be used: {error}") from None
        channels: dict[int, Any] = {}
        limits: dict[str, Any] = {
            "max_request_body_size": MAX_BODY_BYTES,
            "max_request_header_size": MAX_BODY_BYTES,
            "channel_timeout": 20,
        }
        server: Any = create_server(self._application, channels, sockets=[listening], ident="vade", **limits)

        def serve() -> None:
            while not self._closing.is_set():
                wasyncore.loop(0.5, True, channels, 1)
            server.task_dispatcher.shutdown()
            wasyncore.close_all(channels)

        self._thread = threading.Thread(target=serve, name="vade-http")
        self._thread.start()

    def _application(self, request: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        try:
            status, kind, body = self._route(request["REQUEST_METHOD"], request["PATH_INFO"])
        except VadeError:  # its text names the database, and this page may be public
            status, kind, body = HTTPStatus.SERVICE_UNAVAILABLE, _JSON, '{"status":"the database cannot be used"}'
        data = body.encode() if isinstance(body, str) else body
        headers = {
            "Content-Type": kind,
            "Content-Length": str(len(data)),
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
        }
        start(f"{status.value} {status.phrase}", list(headers.items()))
        return [] if request["REQUEST_METHOD"] == "HEAD" else [data]

    def _route(self, method: str, path: str) -> Response:
        reads = method in ("GET", "HEAD")
        for job in self._installation.jobs:
            if page := job.page(method, path):
                return page.status, _HTML, page.html
        if path in ("/healthz", "/metrics") and not reads:
            return HTTPStatus.METHOD_NOT_ALLOWED, _JSON, '{"status":"GET only"}'
        if path == "/healthz":
            return self._health()
        if path == "/metrics":
            return HTTPStatus.OK, CONTENT_TYPE_LATEST, exposition(self._installation)
        return HTTPStatus.NOT_FOUND, _JSON, '{"status":"not found"}'

    def _health(self) -> Response:
        """Answers `/healthz` by whether work gets done. A failed policy is no reason to restart anything."""
        assert self._worker_context
        try:
            fault = self._worker_context.health.fault() or within(_HEALTH_SECONDS, self._fault_in_database)
        except TimeoutError:
            fault = "the database does not answer"
        return (
            HTTPStatus.SERVICE_UNAVAILABLE if fault else HTTPStatus.OK,
            _JSON,
            jsontext.dumps({"status": fault or "ok"}),
        )

    def _fault_in_database(self) -> str | None:
        assert self._worker_context
        db = self._installation.db
        with db.reading() as connection:
            instant = now(connection)
            faults = [job.health_fault(connection, instant) for job in self._installation.jobs]
        if not presence.is_alive(db, self._worker_context.presence.id):
            return "not sweeping"
        return next(filter(None, faults), None)
