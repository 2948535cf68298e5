"""A real HTTP server on loopback, in the place of a webhook, a chat service or a gateway."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET = "whsec_b25seS1mb3ItdGhlLXRlc3RzLW9mLWx0dC0wMDAx"
HANG = None


@dataclass
class Request:
    path: str
    headers: dict
    body: bytes
    status: int | None

    @property
    def json(self):
        return json.loads(self.body)


class Receiver(ThreadingHTTPServer):
    """Answers with `status`. On HANG it says nothing, and drops the connection on `release`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.requests, self.release = 200, [], threading.Event()
        self.headers, self.answer = {}, b""
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.apprise_url = f"json://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    @property
    def accepted(self):
        return [each.json for each in self.requests if each.status == 200]

    @property
    def subjects(self):
        return [each["title"] for each in self.accepted]

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(self.path, headers, body, status))
        if status is HANG:
            self.server.release.wait()
            return
        self.send_response(status)
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(self.server.answer)))
        self.end_headers()
        self.wfile.write(self.server.answer)

    def log_message(self, *_):
        pass
