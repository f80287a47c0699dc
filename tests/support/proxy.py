"""A TCP proxy in front of one of the tests' own servers, which can go silent without closing anything."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class Proxy:
    def __init__(self, server_port):
        self.on_request = lambda data: None
        """It sees each piece that a client sends, before the server does."""
        self._server_port, self._silences, self._closed = server_port, 0, threading.Event()
        proxy = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self):
                with suppress(OSError):
                    proxy._carry(self.request)

        class Server(socketserver.ThreadingTCPServer):
            daemon_threads, request_queue_size = True, 128

        self._listener = Server(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._listener.serve_forever, args=(0.05,), daemon=True).start()

    def instead_of(self, url):
        return url.replace(f":{self._server_port}/", f":{self._listener.server_address[1]}/")

    def go_silent(self):
        """The connections that are open now carry nothing more, and stay open for two minutes. New ones work."""
        self._silences += 1

    def close(self):
        self._closed.set()
        self._listener.shutdown()
        self._listener.server_close()

    def _carry(self, client):
        silences = self._silences
        with socket.create_connection(("127.0.0.1", self._server_port)) as server:
            other_end = {client: server, server: client}
            for end in other_end:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            poll = select.poll()
            for end in other_end:
                poll.register(end, select.POLLIN)
            while ready := {number for number, _ in poll.poll()}:
                if silences != self._silences:
                    self._closed.wait(120)
                    return
                for end in (end for end in other_end if end.fileno() in ready):
                    if not (data := end.recv(1 << 16)):
                        return
                    if end is client:
                        self.on_request(data)
                    other_end[end].sendall(data)
