"""The items of an RSS, Atom or JSON feed, each with an id of its own."""

from __future__ import annotations

import calendar
import hashlib
import io
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from long_term_task.handlers.sources import pages
from long_term_task.handlers.sources.http import Body, decoded
from long_term_task.handlers.sources.request import FetchError
from long_term_task.ledger.execution.comparison import lines_of
from long_term_task.text import without_codes

Item = dict[str, Any]

_SUMMARY_CHARS = 2000
_ROOT = re.compile(
    r"(?:[^<]|<!--.*?-->|<\?.*?>|<!DOCTYPE[^>\[]*(?:\[.*?\]\s*)?>)*+"
    r"<((?:\w+:)?(?:rss|feed|RDF))[\s>/]",
    re.DOTALL | re.IGNORECASE,
)
_EBCDIC = "<?xm".encode("cp037")
_INLINE = (
    "a|abbr|b|big|body|cite|code|del|em|font|head|html|i|img|ins|kbd|mark|q|s|script|small|span|"
    "strike|strong|style|sub|sup|tbody|td|tfoot|th|thead|time|tt|u|var|wbr"
)
# Feeds call their text HTML, and then write `k<n` in it.
_NO_TAG = re.compile(
    rf"<(?![!/]|(?:{_INLINE}|{'|'.join(pages.BLOCKS)}|\w+[:-][\w-]+)\s*/?>"
    r"|[a-z][\w:-]*(?:\s+[\w:-]+)+\s*=)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Feed:
    items: list[Item]
    """Each `id` is as the feed gives it, until `identify`."""
    next_url: str | None


def is_xml_feed(data: bytes) -> bool:
    start = _markup(data[: 1 << 16])
    return bool(start.lstrip("\xef\xbb\xbf\xfe\xff \t\r\n")[:1] == "<" and _ROOT.match(start))


def is_json_feed(value: Any) -> bool:
    is_named = isinstance(value, dict) and "//jsonfeed.org/version/" in str(value.get("version"))
    return is_named and isinstance(value.get("items"), list)


def from_xml(body: Body) -> Feed:
    """A small flaw is passed over, as feed readers do. A feed that is cut off would lose items."""
    import feedparser

    # Given bytes or text, feedparser would open what looks like a path or an address.
    parsed = feedparser.parse(
        io.BytesIO(_as_utf8(body)),
        response_headers={"content-type": "application/xml"},
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    markup = _markup(body.data)
    if not (root := _ROOT.match(markup)):
        raise FetchError("The feed is broken (it is no feed).")
    if parsed.bozo and not re.search(rf"</{root[1]}\s*>", markup, re.IGNORECASE):
        raise FetchError("The feed is broken (it is cut off).")
    links = (each.get("href") for each in parsed.feed.get("links", ()) if each["rel"] == "next")
    return Feed([_from_entry(each, body.url) for each in parsed.entries], next(links, None))


def from_json(feed: dict[str, Any], url: str) -> Feed:
    def item(entry: dict[str, Any]) -> Item:
        def text(*names: str) -> str:
            return str(next(filter(None, map(entry.get, names)), "")).strip()

        published = None
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(text("date_published", "date_modified"))
            published = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat()
        summary = text("summary", "content_text") or _from_html(text("content_html"))
        link = pages.absolute(url, text("url", "external_url"))
        return _item(text("id"), text("title"), link, published, summary)

    entries = (each for each in feed["items"] if isinstance(each, dict))
    return Feed(list(map(item, entries)), str(feed.get("next_url") or "") or None)


def identify(items: list[Item], before: list[list[str]]) -> tuple[list[Item], list[list[str]]]:
    """The items with ids that tell them apart, and what the next call needs as `before`.

    An id that the feed gives to one item is kept. Other items are known by link, date and title,
    and keep the id that they had last time, also if only the title has changed.
    """
    marks = [
        (each["id"], each["link"] or "", each["published"] or "", _digest(_words(each)))
        for each in items
    ]
    had = {tuple(each[:4]): each[4] for each in before}
    guids = Counter(mark[0] for mark in set(marks))
    shared = {guid for guid, count in guids.items() if count > 1}
    shared |= {mark[0] for mark, given in had.items() if given != mark[0]}
    places = Counter(mark[:3] for mark in (*set(marks), *had))
    untitled = {mark[:3]: had[mark] for mark in had.keys() - set(marks)}

    def id_of(item: Item, mark: tuple[str, str, str, str]) -> str:
        guid, link, published, _ = mark
        if guid and guid not in shared:
            return guid
        is_retitled = mark[:3] in untitled and places[mark[:3]] == 2
        if mark in had or (is_retitled and (published or (guid and link))):
            return had.get(mark) or untitled[mark[:3]]
        own = _digest(f"{item['link']}\n{_words(item)}" + (published and f"\n{published}"))
        return f"{guid}#{own}" if guid else own

    ids = list(map(id_of, items, marks))
    return (
        [item | {"id": each} for item, each in zip(items, ids, strict=True)],
        [[*mark, each, _undated(item)] for mark, each, item in zip(marks, ids, items, strict=True)],
    )


def _undated(item: Item) -> str:
    """The id that a ledger of release 1.1 has for it."""
    return item["id"] or _digest(f"{item['link']}\n{_words(item)}")


def _words(item: Item) -> str:
    return str(item["title"] or item["summary"])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _markup(data: bytes) -> str:
    """Good enough to find tags in, whatever the encoding."""
    return data.decode("cp037" if data.startswith(_EBCDIC) else "latin-1").replace("\0", "")


def _as_utf8(body: Body) -> bytes:
    """feedparser takes one bad byte, or a blank first line, for another encoding."""
    if b"\0" in body.data[:4] or body.data.startswith(_EBCDIC):  # Only feedparser knows all these.
        return body.data
    declared = re.match(rb"\s*<\?xml[^>]*encoding=[\"']([\w.:-]+)", body.data)
    charset = declared[1].decode() if declared else body.charset
    text = decoded(body.data, charset)
    return without_codes(re.sub(r"^\s*(<\?xml\s[^>]*>)?", "", text)).encode()


def _from_entry(entry: Any, url: str) -> Item:
    def plain(name: str) -> str:
        details = (entry.get(f"{name}_detail"), *entry.get("content", ()))
        text = str(entry.get(name) or "")
        is_plain = next((each.type == "text/plain" for each in details if each), False)
        return " ".join(text.split("\xa0")).strip() if is_plain else _from_html(text)

    published = None
    if moment := entry.get("published_parsed") or dict(entry).get("updated_parsed"):
        with suppress(ValueError, OverflowError):
            published = datetime.fromtimestamp(calendar.timegm(moment), UTC).isoformat()
    link = entry.get("link") or ""
    is_only_an_id = entry.get("guidislink") and not link.startswith(("http", "/"))
    link = None if is_only_an_id else pages.absolute(url, link)
    return _item(entry.get("id") or "", plain("title"), link, published, plain("summary"))


def _item(guid: str, title: str, link: str | None, published: str | None, summary: str) -> Item:
    summary = summary[:_SUMMARY_CHARS]
    return {"id": guid, "title": title, "link": link, "published": published, "summary": summary}


def _from_html(text: str) -> str:
    return text and "\n".join(lines_of(pages.Page(_NO_TAG.sub("&lt;", text)).view()))
