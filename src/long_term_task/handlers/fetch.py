"""The child process of a `fetch` goal. It is run as a script."""

import calendar
import hashlib
import io
import json
import os
import re
import sys
import zlib
from contextlib import closing
from datetime import UTC, datetime
from string import Template
from typing import Any

import httpx

from long_term_task import network

_MOST_BYTES = 10 << 20
_SUMMARY_CHARS = 2000
_SILENCE_SECONDS = 60
_DEFAULT_WAIT = "10m"
_LONGEST_WAIT_SECONDS = 7 * 86_400
_FEED_START = re.compile(r"\s*(<[?!][^>]*>\s*)*<(rss|feed|rdf:RDF)[\s>]")
_BLOCKS = (
    "title,p,div,br,li,tr,dt,dd,h1,h2,h3,h4,h5,h6,pre,blockquote,section,article,header,footer"
)


class FetchError(Exception):
    pass


def fetch(url: str, select: str | None, written_headers: dict[str, str]) -> dict[str, Any]:
    """The handler's output."""
    try:
        own = {
            name: Template(text).substitute(os.environ) for name, text in written_headers.items()
        }
    except KeyError as error:
        raise FetchError(
            f"A header needs the variable {error.args[0]}. Set it where ltt runs, and for the "
            "service before `ltt up`."
        ) from None
    home = httpx.URL(url)

    def add_headers(request: httpx.Request) -> None:
        """A redirect must not take them to another server."""
        to = request.url
        is_home = (to.host, to.port) == (home.host, home.port) and to.scheme in (
            home.scheme,
            "https",
        )
        for name, value in own.items():
            request.headers.pop(name, None)
            if is_home:
                request.headers[name] = value

    client = network.client(
        headers={"User-Agent": "ltt", "Accept-Encoding": "gzip"},
        timeout=_SILENCE_SECONDS,
        event_hooks={"request": [add_headers]},
    )
    with client:
        request = client.build_request("GET", url)
        for _ in range(client.max_redirects):  # httpx would read each redirect's whole body.
            with closing(client.send(request, stream=True)) as response:
                if not response.next_request:
                    return _output(response, select)
                request = response.next_request
    raise FetchError("It redirects without end. Check the address.")


def _output(response: httpx.Response, select: str | None) -> dict[str, Any]:
    wait = response.headers.get("Retry-After", "")
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS or (wait and response.is_error):
        return {"retry_after": _retry_after(wait)}
    if not response.is_success:
        raise FetchError(f"The server answered {response.status_code} {response.reason_phrase}.")
    return {"result": _read(_body(response), response, select)}


def _body(response: httpx.Response) -> bytes:
    """httpx decompresses with no limit, and takes half of a stream for the whole."""
    is_gzip = "gzip" in response.headers.get("Content-Encoding", "").lower()
    body, inflater = bytearray(), zlib.decompressobj(zlib.MAX_WBITS | 16)
    for chunk in response.iter_raw():
        body += inflater.decompress(chunk, _MOST_BYTES + 1) if is_gzip else chunk
        if len(body) + len(inflater.unused_data) > _MOST_BYTES:
            raise FetchError("The body is over the limit of 10 MiB. Fetch a smaller page.")
    if is_gzip and not inflater.eof:
        raise FetchError("The compressed body is cut short.")
    return bytes(body)


def _retry_after(header: str) -> str | float:
    seconds = network.retry_after(header)
    return _DEFAULT_WAIT if seconds is None else min(max(seconds, 1), _LONGEST_WAIT_SECONDS)


def _read(body: bytes, response: httpx.Response, select: str | None) -> Any:
    """Servers often label a feed or JSON as text or HTML, so the body's start counts too."""
    kind = response.headers.get("Content-Type", "").partition(";")[0].lower()
    start = body[:4096].decode("utf-8-sig", errors="replace")
    if not body.strip():
        raise FetchError("The body is empty.")
    if kind.endswith(("rss+xml", "atom+xml")) or _FEED_START.match(start):
        return _pick(_feed(body, response), select)
    if kind.endswith("json") or re.match(r'\s*(\{\s*"|\[\s*[{"])', start):
        try:
            return _pick(json.loads(_decoded(body, response.charset_encoding or "utf-8")), select)
        except (ValueError, RecursionError) as error:
            raise FetchError(f"The body is not valid JSON ({error}).") from None
    if kind and not kind.startswith("text/") and not kind.endswith("xml"):
        raise FetchError(f"It is {kind}, and not a feed, JSON or a page. Use `run` to download it.")
    return _page(_decoded(body, response.charset_encoding), select, is_plain=kind == "text/plain")


def _decoded(body: bytes, charset: str | None) -> str:
    """As a browser decodes it."""
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(charset and f"charset={charset}", body)[1]


def _pick(value: Any, select: str | None) -> Any:
    import jmespath

    try:
        picked = jmespath.search(select, value) if select else value
    except jmespath.exceptions.JMESPathError as error:
        raise FetchError(f"`select` is not a JMESPath that fits this data: {error}") from None
    if select and (_is_only_nulls(picked) or (picked == [] and not _has_empty_list(value, select))):
        raise FetchError(f"`select: {select}` matches nothing. The data may have changed its form.")
    return picked


def _is_only_nulls(picked: Any) -> bool:
    """What `[].{id: tag}` gives once `tag` has gone."""
    if picked and isinstance(picked, list | dict):
        return all(map(_is_only_nulls, picked.values() if isinstance(picked, dict) else picked))
    return picked is None


def _has_empty_list(value: Any, select: str) -> bool:
    """Whether `[]` is the source's own, or a filter's, and not that of a key which has gone."""
    import jmespath

    listed, *projection = re.split(r"\[\*?\]", select, maxsplit=1)
    return not projection or "[?" in select or not jmespath.search(listed or "@", value)


def _feed(body: bytes, response: httpx.Response) -> list[dict[str, Any]]:
    import feedparser

    # Given bytes or text, feedparser would open what looks like a path or an address.
    parsed = feedparser.parse(io.BytesIO(body), response_headers=dict(response.headers))
    if not parsed.version or (
        parsed.bozo
        and not isinstance(parsed.bozo_exception, feedparser.ThingsNobodyCaresAboutButMe)
    ):
        raise FetchError(f"The feed is broken ({parsed.get('bozo_exception', 'it is no feed')}).")
    return [_entry(each, response.url) for each in parsed.entries]


def _entry(entry: Any, base: httpx.URL) -> dict[str, Any]:
    title, summary = (
        _plain(entry.get(f"{name}_detail"), entry.get(name, "")) for name in ("title", "summary")
    )
    link = str(base.join(entry["link"])) if entry.get("link") else None
    moment = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    # Without an id, the link alone won't do: some feeds give all their items the same one.
    made_up = hashlib.sha256(f"{link}\n{title or summary}".encode()).hexdigest()[:16]
    return {
        "id": entry.get("id") or made_up,
        "title": title,
        "link": link,
        "published": moment and datetime.fromtimestamp(calendar.timegm(moment), UTC).isoformat(),
        "summary": summary[:_SUMMARY_CHARS],
    }


def _plain(detail: Any, text: str) -> str:
    from bs4 import BeautifulSoup

    if detail and detail.type == "text/plain":
        return text.strip()
    return _text(_tidied(BeautifulSoup(f"<p>{text}", "html.parser")))


def _page(text: str, select: str | None, *, is_plain: bool) -> Any:
    from bs4 import BeautifulSoup
    from soupsieve import SelectorSyntaxError

    if is_plain and not select:
        return text.strip()
    page = _tidied(BeautifulSoup(text, "html.parser"))
    try:
        found = list(filter(None, map(_text, page.select(select)))) if select else _text(page)
    except SelectorSyntaxError as error:
        raise FetchError(f"This is a page, and `select` is not a CSS selector: {error}") from None
    if not found:
        what = f"`select: {select}` matches no text" if select else "The page has no text"
        raise FetchError(f"{what}. It may have changed, or need JavaScript or a login.")
    return found


def _tidied(page: Any) -> Any:
    """Without what a reader doesn't see, and with NUL wherever a line ends."""
    for hidden in page.select("script, style, noscript, template, svg"):
        hidden.extract()
    for block in page.find_all(_BLOCKS.split(",")):
        block.insert(0, "\0")
        block.append("\0")
    for cell in page.find_all(["td", "th"]):
        cell.append(" ")
    return page


def _text(node: Any) -> str:
    lines = (" ".join(line.split()) for line in node.get_text().split("\0"))
    return "\n".join(filter(None, lines))


def main(request: dict[str, Any]) -> None:
    try:
        output = fetch(request["url"], request["select"], request["headers"])
    except FetchError as error:
        sys.exit(str(error))
    except (httpx.LocalProtocolError, UnicodeEncodeError):  # Its text would show the header.
        sys.exit("A header has a line break or a character that is not ASCII. Correct its value.")
    except (httpx.HTTPError, httpx.InvalidURL, zlib.error) as error:
        sys.exit(
            f"The request failed ({type(error).__name__}: {error}). Check the address and network."
        )
    with open(os.environ["LTT_OUTPUT"], "w", encoding="utf-8", errors="replace") as file:
        json.dump(output, file, ensure_ascii=False)


if __name__ == "__main__":
    main(json.loads(os.environ["LTT_FETCH"]))
