"""Lets only the owner's browser reach the page, and only from the page itself."""

from __future__ import annotations

import re

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from long_term_task.deployments.service import sign_in
from long_term_task.operations import configuring
from long_term_task.operations.workspace import Workspace

_COOKIE_SECONDS = 90 * 24 * 3600
# With any port, since `ssh -L` may give it another.
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
_HEADERS = {
    "content-security-policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",  # With `no-referrer`, a form's Origin would be null.
    "x-content-type-options": "nosniff",
}
_REFUSALS = {
    400: (
        "The page is not served under this name. Open the address from <code>ltt up</code>.",
        "此页面不能通过这个域名访问。请打开 <code>ltt up</code> 打印的地址。",
    ),
    401: (
        "You are not signed in, or the link has expired. Run <code>ltt inbox --open</code>.",
        "你尚未登录，或登录链接已过期。请运行 <code>ltt inbox --open</code>。",
    ),
    403: (
        "That request came from another site, so nothing was changed.",
        "该请求来自其他网站，因此没有做任何更改。",
    ),
}
_REFUSAL_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1"><title>ltt</title>
<link rel="stylesheet" href="/static/page.css">
<link rel="icon" href="/static/icon.svg">
<main><section class="empty"><h1>ltt</h1><p>{}</p><p lang="zh">{}</p></section></main></html>"""


class Guard:
    def __init__(self, app: ASGIApp, ws: Workspace) -> None:
        self._app, self._ws = app, ws
        # A browser sends a cookie to every port, so each ledger's needs a name of its own.
        self._cookie = f"ltt-{ws.store.id}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("cache-control", "no-store")
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """None for a request that the page may answer."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        own_origin = f"http://{host}" if _OWN_HOST.fullmatch(host) else None
        # A tunnel may pass its own name on as the Host, or put loopback's in its place.
        is_direct = own_origin and origin in (None, own_origin)
        public = None if is_direct else configuring.public_url(self._ws)
        if not (own_origin or (public and host.lower() == public.partition("//")[2])):
            return _refusal(400)
        only_reads = request.method in ("GET", "HEAD")
        if not (origin in (own_origin, public) if origin else only_reads):
            return _refusal(403)
        work_dir, cookie = self._ws.work_dir, request.cookies.get(self._cookie, "")
        is_signed_in = sign_in.is_valid(work_dir, "cookie", cookie)
        if only_reads and (token := request.query_params.get(sign_in.PARAMETER)) is not None:
            if is_signed_in or sign_in.is_valid(work_dir, "link", token):
                return self._welcome(is_secure=not own_origin and str(public).startswith("https:"))
        elif is_signed_in or (only_reads and request.scope["path"].startswith("/static/")):
            return None
        return _refusal(401)

    def _welcome(self, *, is_secure: bool) -> Response:
        """The redirect takes the link out of the address bar."""
        response = RedirectResponse("/", 303)
        cookie = sign_in.issue(self._ws.work_dir, "cookie", _COOKIE_SECONDS)
        # Lax, or a link from a chat would find the owner signed out.
        response.set_cookie(
            self._cookie, cookie, _COOKIE_SECONDS, secure=is_secure, httponly=True, samesite="lax"
        )
        return response


def _refusal(status: int) -> Response:
    return HTMLResponse(_REFUSAL_PAGE.format(*_REFUSALS[status]), status)
