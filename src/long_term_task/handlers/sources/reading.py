"""Fetching an address under the rules, and reading what it gives as what it is."""

from __future__ import annotations

import json
import re
from typing import Any

from long_term_task.handlers.sources import data, feeds, http, pages, pdfs
from long_term_task.handlers.sources.http import Body
from long_term_task.handlers.sources.request import FetchError, Request
from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import identities
from long_term_task.ledger.execution.comparison import Reading, View, lines_of
from long_term_task.ledger.specs.fetching import Ignored

MOST_PAGES = 10
_UNSPECIFIC = ("", "application/octet-stream", "binary/octet-stream")
_JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{"])')
_HTML_START = re.compile(r"\s*<(!doctype html|html|head|body|!--)", re.IGNORECASE)


def read(asked: Request) -> Reading | None:
    """None if the server says that the last reading still holds. Raises `FetchError`."""
    if (body := http.get(asked)) is None:
        return None
    ignored = Ignored(asked.ignore)
    if (parsed := _structured(body)) is None:
        reading = _document(body, asked.select, ignored)
    else:
        reading = _paged(asked, body, *parsed)
        reading["value"] = _without(reading["value"], ignored)
    if body.validators:
        reading["memory"]["validators"] = body.validators
    return reading


def _structured(body: Body) -> tuple[Any] | None:
    """A feed, or JSON's value. Servers often mislabel these, so the body's start counts too."""
    if not body.data.strip():
        raise FetchError("The body is empty.")
    if body.kind.endswith(("rss+xml", "atom+xml")) or feeds.is_xml_feed(body.data):
        return (feeds.from_xml(body),)
    if body.kind.endswith("json") or _JSON_START.match(_start_of(body)):
        value = data.parse(http.decoded(body.data, body.charset or "utf-8"))
        return (feeds.from_json(value, body.url) if feeds.is_json_feed(value) else value,)
    return None


def _paged(asked: Request, body: Body, first: Any) -> Reading:
    """A list goes on over the next pages, until one has an item that was seen or adds none."""
    contents, visited = [first], {body.url}
    reading, count = _joined(asked, contents), 0
    is_filtered = "[?" in (asked.select or "")  # A page without a match is not the list's end.
    while isinstance(items := reading["value"], list) and (len(items) > count or is_filtered):
        last = contents[-1]
        link = body.next_url or (last.next_url if isinstance(last, feeds.Feed) else None)
        url = pages.absolute(body.url, link)
        if not url or url in visited or _has_seen(asked, items):
            break
        if len(contents) == MOST_PAGES:
            reading["has_more"] = True
            break
        visited.add(url)
        try:
            if not (following := http.get(asked, url)) or not (parsed := _structured(following)):
                raise FetchError(f"Page {len(contents) + 1} of the list is no feed and no JSON.")
        except FetchError:
            if asked.seen or not asked.only_new:
                raise
            reading["has_more"] = True  # A baseline loses nothing new without its old pages.
            break
        body, count = following, len(items)
        longer = _joined(asked, contents := [*contents, *parsed])
        size = len(json.dumps(longer["value"], ensure_ascii=False).encode(errors="replace"))
        if not asked.only_new and size > limits.RESULT_BYTES:
            reading["has_more"] = True
            break
        reading = longer
    return reading


def _joined(asked: Request, contents: list[Any]) -> Reading:
    """`select` sees all the pages as one list where it can, so that `[:5]` stays five."""
    memory = {}
    if all(isinstance(each, feeds.Feed) for each in contents):
        entries = [item for each in contents for item in each.items]
        items, memory["items"] = feeds.identify(entries, asked.memory.get("items", []))
        return {"value": data.pick(items, asked.select), "form": "feed", "memory": memory}
    if all(isinstance(each, list) for each in contents):
        contents = [[item for each in contents for item in each]]
    if any(isinstance(each, feeds.Feed) for each in contents):
        raise FetchError("Only some pages of the list are feeds.")
    value, *rest = (data.pick(each, asked.select) for each in contents)
    if not all(isinstance(each, list) for each in rest):
        raise FetchError("A later page of the list has another form than the first.")
    value = [item for each in (value, *rest) for item in each] if rest else value
    return {"value": value, "form": "data", "memory": memory}


def _has_seen(asked: Request, items: list[Any]) -> bool:
    ignored, seen = Ignored(asked.ignore), set(asked.seen)
    try:
        return bool(seen) and any(
            identities.of_item(asked.only_new, _without(each, ignored)) in seen for each in items
        )
    except InvalidInputError as error:
        raise FetchError(str(error)) from None


def _document(body: Body, select: str | None, ignored: Ignored) -> Reading:
    is_pdf = body.kind == "application/pdf" or body.data.lstrip().startswith(b"%PDF-")
    is_html = _HTML_START.match(_start_of(body)) and body.kind in (*_UNSPECIFIC, "text/plain")
    is_text = body.kind.startswith("text/") or body.kind.endswith("xml") or not body.kind
    if is_pdf and select:
        raise FetchError("This is a PDF, which gives all of its text. Remove `select`.")
    if not (is_pdf or is_html or is_text):
        raise FetchError(
            f"It is {body.kind}, and not a feed, JSON, a page or a PDF. Use `run` to download it."
        )
    text = pdfs.text_of(body.data) if is_pdf else http.decoded(body.data, body.charset)
    if is_pdf or (body.kind == "text/plain" and not (select or is_html)):
        return {"value": _without(text.strip(), ignored), "form": "data", "memory": {}}
    page = pages.Page(text, body.url, ignored)
    if select and (found := page.select(select)):
        texts = [each for each, _ in found]
        entries: list[View] = [[compared] for _, compared in found]
        return {"value": texts, "form": "selection", "view": [entries], "memory": {}}
    if not select and (whole := page.view()):
        return {"value": "\n".join(lines_of(whole)), "form": "page", "view": whole, "memory": {}}
    what = f"`select: {select}` matches no text" if select else "The page has no text"
    raise FetchError(f"{what}. It may have changed, or need JavaScript or a login.")


def _without(value: Any, ignored: Ignored) -> Any:
    if not ignored.patterns:
        return value
    if isinstance(value, dict):
        return {k: v if k == "id" else _without(v, ignored) for k, v in value.items()}
    if isinstance(value, list):
        return [_without(each, ignored) for each in value]
    if not isinstance(value, str):
        return value
    lines = ((line, ignored.without(line)) for line in value.splitlines())
    return "\n".join(left for line, left in lines if left or not line)


def _start_of(body: Body) -> str:
    return body.data[:4096].decode("utf-8-sig", errors="replace")
