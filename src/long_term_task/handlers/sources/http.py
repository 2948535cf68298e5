"""Getting one body: redirects, who is sent the headers, conditional requests and the size limit."""

from __future__ import annotations

import hashlib
import time
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache

import httpx
from w3lib.encoding import html_to_unicode

from long_term_task import network
from long_term_task.handlers.sources import guard
from long_term_task.handlers.sources.request import FetchError, Request, Unavailable
from long_term_task.ledger.specs.fetching import origin_of

_MOST_MIB, _MOST_PDF_MIB = 10, 50
_SILENCE_SECONDS = 60
_MOST_REDIRECTS = 20
_GZIP = zlib.MAX_WBITS | 16
_NOT_NOW = (202, 408, 425, 429, 502, 503, 504)
# These say who is asking and for what form, and give no access.
_FOR_ANY_SERVER = ("user-agent", "accept", "accept-language")
_tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class Body:
    data: bytes
    url: str
    """After redirects, and without a login."""
    kind: str
    charset: str | None
    next_url: str | None
    validators: dict[str, str]


def get(asked: Request, next_url: str | None = None) -> Body | None:
    """The first page, or a later one. None if the server says that nothing has changed."""
    try:
        with network.client(verify=_tls(), timeout=_SILENCE_SECONDS) as client:
            url = httpx.URL(next_url or asked.url)
            for _ in range(_MOST_REDIRECTS):  # httpx would read each redirect's whole body.
                request = _request(client, asked, url, is_first_page=not next_url)
                with closing(client.send(request, stream=True)) as response:
                    if not response.next_request:
                        return _body(response)
                    url = response.next_request.url
    except (httpx.LocalProtocolError, UnicodeEncodeError):  # Its text would show the header.
        raise FetchError(
            "A header has a line break or a character that is not ASCII. Correct its value."
        ) from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError, zlib.error) as error:
        is_outage = isinstance(error, httpx.NetworkError | httpx.TimeoutException)
        is_outage |= "Server disconnected" in str(error)
        raise (Unavailable if is_outage and "CERTIFICATE" not in str(error) else FetchError)(
            f"The request failed ({type(error).__name__}: {error}). Check the address and network."
        ) from None
    raise FetchError("It redirects without end. Check the address.")


def decoded(data: bytes, charset: str | None) -> str:
    """As a browser decodes it. But text that is valid UTF-8 is that, whatever its label says."""
    if not data.isascii():
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    return html_to_unicode(charset and f"charset={charset}", data)[1]


def _request(
    client: httpx.Client, asked: Request, url: httpx.URL, *, is_first_page: bool
) -> httpx.Request:
    if url.scheme not in ("http", "https") or not url.host:
        raise FetchError("The address does not begin with http:// or https://.")
    home = httpx.URL(asked.url)
    is_home = (url.host, url.port) == (home.host, home.port) and url.scheme in (
        home.scheme,
        "https",
    )
    headers = httpx.Headers({"User-Agent": "ltt", "Accept-Encoding": "gzip"})
    headers.update(
        {k: v for k, v in asked.headers.items() if is_home or k.lower() in _FOR_ANY_SERVER}
    )
    if is_home and home.userinfo:
        url = url.copy_with(userinfo=home.userinfo)
    validators = dict(asked.memory.get("validators", {}))
    if is_first_page and validators.pop("of", None) == _fingerprint(url):
        headers.update(validators)
    request = client.build_request("GET", url, headers=headers)
    named = asked.named_origins
    if named is None and not (is_first_page or is_home):  # A link to the next page is data too.
        named = []
    if named is not None and origin_of(str(url)) not in named:
        guard.require_public(request)
    return request


def _body(response: httpx.Response) -> Body | None:
    status, headers = response.status_code, response.headers
    is_conditional = {"if-none-match", "if-modified-since"} & response.request.headers.keys()
    if status == httpx.codes.NOT_MODIFIED and is_conditional:
        return None
    answered = f"The server answered {status} {response.reason_phrase}".strip() + "."
    wait = _wait_in(headers)
    if status in _NOT_NOW or (response.is_error and wait is not None):
        raise Unavailable(answered, wait)
    if not response.is_success:
        raise FetchError(answered)
    data = bytearray()
    for chunk in _decompressed(response):
        data += chunk
        limit = _MOST_PDF_MIB if data.startswith(b"%PDF-") else _MOST_MIB
        if len(data) > limit << 20:
            raise FetchError(f"The body is over the limit of {limit} MiB. Fetch a smaller one.")
    return Body(
        bytes(data),
        str(response.url.copy_with(userinfo=b"")),
        headers.get("Content-Type", "").partition(";")[0].strip().lower(),
        response.charset_encoding,
        next(
            (v["url"] for v in response.links.values() if "next" in v.get("rel", "").split()), None
        ),
        _validators(response),
    )


def _wait_in(headers: httpx.Headers) -> float | None:
    """GitHub sends its reset time with every answer, so that counts only once nothing is left."""
    if "Retry-After" in headers:
        return network.retry_after(headers["Retry-After"])
    reset = headers.get("X-RateLimit-Reset", "")
    if reset.isdecimal() and headers.get("X-RateLimit-Remaining", "0") == "0":
        return max(float(reset) - time.time(), 0)
    return None


def _decompressed(response: httpx.Response) -> Iterator[bytes]:
    """httpx decompresses with no limit, and takes half of a stream for the whole."""
    if "gzip" not in response.headers.get("Content-Encoding", "").lower():
        yield from response.iter_raw()
        return
    member = zlib.decompressobj(_GZIP)
    for chunk in response.iter_raw():
        rest = chunk
        while rest := rest.lstrip(b"\0") if member.eof else rest:
            member = zlib.decompressobj(_GZIP) if member.eof else member
            yield member.decompress(rest, 1 << 20)
            rest = member.unused_data if member.eof else member.unconsumed_tail
    yield member.flush()
    if not member.eof:
        raise FetchError("The compressed body is cut short.")


def _validators(response: httpx.Response) -> dict[str, str]:
    headers, found = response.headers, {}
    if (tag := headers.get("ETag")) and tag.isascii():
        found["If-None-Match"] = tag
    with suppress(KeyError, ValueError, TypeError):
        # A page that was written in this very second can change again under the same date.
        modified = headers["Last-Modified"]
        if modified.isascii() and parsedate_to_datetime(modified) != parsedate_to_datetime(
            headers.get("Date", "Thu, 01 Jan 1970 00:00:00 GMT")
        ):
            found["If-Modified-Since"] = modified
    return found and found | {"of": _fingerprint(response.url)}


def _fingerprint(url: httpx.URL) -> str:
    """Validators hold for one address, which may have a secret in it."""
    return hashlib.sha256(str(url).encode()).hexdigest()[:16]
