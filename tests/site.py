"""A web server on loopback whose pages a test sets."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/", []
        self.answers, self.paths, self.statuses = {}, [], []
        self.before_answer = lambda: None
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def give(self, body, kind="application/json", status=200, at=None, **headers):
        """For the path `at`, or else for all others. A request that has its ETag gets a 304."""
        if not isinstance(body, str | bytes):
            body = json.dumps(body)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.answers[at and f"/{at}"] = (
            status,
            named | {"Content-Type": kind},
            body.encode() if isinstance(body, str) else body,
        )

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up on a body that is too large."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.headers)
        self.server.paths.append(self.path)
        self.server.before_answer()
        status, headers, body = self.server.answers.get(self.path) or self.server.answers[None]
        if headers.get("ETag", "") == self.headers["If-None-Match"]:
            status, body = 304, b""
        self.server.statuses.append(status)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def rss(*titles):
    """Its items have no ids, and all have one link."""
    items = "".join(f"<item><title>{each}</title><link>/news</link></item>" for each in titles)
    return f'<?xml version="1.0"?><rss version="2.0"><channel>{items}</channel></rss>'


def pdf(*lines):
    """One page, with these lines in Helvetica."""
    text = "BT /F1 12 Tf 72 720 Td 14 TL " + " ".join(f"({each}) '" for each in lines) + " ET"
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        "<< /Type /Page /Parent 2 0 R /Contents 4 0 R /Resources << /Font << /F1 5 0 R >> >> >>",
        f"<< /Length {len(text)} >>\nstream\n{text}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 6\n0000000000 65535 f \n"
    for number, each in enumerate(objects, start=1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer << /Size 6 /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF".encode()
