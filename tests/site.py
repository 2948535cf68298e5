"""A web server on loopback whose pages a test sets."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}/", []
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def give(self, body, kind="application/json", status=200, **headers):
        if not isinstance(body, str | bytes):
            body = json.dumps(body)
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        self.answer = (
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
        status, headers, body = self.server.answer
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
