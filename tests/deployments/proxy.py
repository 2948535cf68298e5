"""A loopback proxy in front of a real Prefect server, which can fake some of its answers."""

import json
import select
import socket
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Exchange:
    line: str
    """Such as `POST /deployments/`."""
    body: object
    status: int = 0
    answer: bytes = b""


class Proxy(ThreadingHTTPServer):
    """`fake(exchange)` gives (status, detail, headers), or None to let the server answer."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream, self.seen, self.fake = ("127.0.0.1", port), [], lambda _: None
        self.refused_socket = None
        self.url = f"http://127.0.0.1:{self.server_port}/api"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        if self.headers["Upgrade"]:
            self.tunnel()
            return
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        line = f"{self.command} {self.path.removeprefix('/api')}"
        exchange = Exchange(line, json.loads(body or "null"))
        if faked := self.server.fake(exchange):
            exchange.status, detail, headers = faked
            exchange.answer = json.dumps({"detail": detail}).encode()
        else:
            upstream = HTTPConnection(*self.server.upstream)
            del self.headers["Accept-Encoding"]
            upstream.request(self.command, self.path, body, dict(self.headers))
            response, headers = upstream.getresponse(), {}
            exchange.status, exchange.answer = response.status, response.read()
            upstream.close()
        self.server.seen.append(exchange)
        self.send_response(exchange.status)
        for name, value in (headers | {"Content-Length": len(exchange.answer)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(exchange.answer)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815

    def tunnel(self):
        """Events go over a websocket."""
        if self.path.removeprefix("/api") == self.server.refused_socket:
            self.send_error(403)
            return
        head = [self.requestline, *(f"{k}: {v}" for k, v in self.headers.items()), "", ""]
        with socket.create_connection(self.server.upstream) as upstream:
            upstream.sendall("\r\n".join(head).encode())
            other = {upstream: self.connection, self.connection: upstream}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass
