"""`formats.py FEEDS PAGES`: read public test files with right and with sloppy content types.

FEEDS is feedparser's tests/wellformed, whose files state what they hold. PAGES is Readability's
test/test-pages, where each saved page has the article that it must contain.
"""

from __future__ import annotations

import html
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

from long_term_task.handlers.sources.reading import read
from long_term_task.handlers.sources.request import FetchError, Request
from tests.site import Site

FEED_TYPES = ("application/xml", "text/xml", "text/html", "application/octet-stream")
PAGE_TYPES = (
    "text/html; charset=utf-8",
    "text/html",
    "text/html; charset=iso-8859-1",
    "application/octet-stream",
)
STATED = re.compile(r"entries\[(\d+)\]\['(title|summary|link|id)'\] == '([^'\\]*)'")


def served(site: Site, path: Path, kind: str) -> object:
    site.give(path.read_bytes(), kind)
    try:
        return read(Request(site.url))["value"]
    except FetchError as error:
        return error


def letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", text)


def as_text(markup: str) -> str:
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def feeds(site: Site, folder: Path) -> Iterator[tuple[str, Path, bool]]:
    """Right if it gives as many items as an XML parser finds, with the values that it states."""
    for path in sorted(folder.rglob("*.xml")):
        try:
            tags = [each.tag.rpartition("}")[2] for each in ElementTree.parse(path).iter()]
        except ElementTree.ParseError:
            continue
        # The http_ files need Apache's own address and headers, and sanitize is about attacks.
        is_for_others = "sanitize" in path.parts or path.name.startswith("http_")
        if is_for_others or tags[0] not in ("rss", "feed", "RDF"):
            continue
        if re.search(r"rel=.next", path.read_text(errors="replace")):  # It leads to a real host.
            continue
        stated = STATED.findall(path.read_text(errors="replace").partition("-->")[0])
        for kind in FEED_TYPES:
            items = served(site, path, kind)
            is_right = isinstance(items, list) and len(items) == sum(
                map(tags.count, ("item", "entry"))
            )
            is_right = is_right and all(
                letters(items[int(n)][key] or "") in (letters(value), letters(as_text(value)))
                for n, key, value in stated
            )
            yield f"feeds as {kind}", path, is_right


def pages(site: Site, folder: Path) -> Iterator[tuple[str, Path, bool]]:
    """Right if 95% of the article's runs of text are there, and as many of those beyond ASCII."""
    for path in sorted(folder.glob("*/source.html")):
        article = path.with_name("expected.html").read_text()
        article = re.sub(
            r"(?s)<(script|style|svg|noscript|iframe)\b.*?</\1>|<!--.*?-->", "", article
        )
        runs = [*filter(None, (letters(html.unescape(x)) for x in re.split(r"<[^>]*>", article)))]
        for kind in PAGE_TYPES:
            text = letters(value) if isinstance(value := served(site, path, kind), str) else ""
            groups = (runs, [each for each in runs if not each.isascii()])
            is_right = all(sum(x in text for x in each) >= 0.95 * len(each) for each in groups)
            yield f"pages as {kind}", path, is_right


if __name__ == "__main__":
    right, total = Counter[str](), Counter[str]()
    with closing(Site()) as site:
        for what, path, is_right in (
            *feeds(site, Path(sys.argv[1])),
            *pages(site, Path(sys.argv[2])),
        ):
            right[what] += is_right
            total[what] += 1
            if not is_right:
                print(f"wrong: {what}: {path}")
    for what, count in total.items():
        print(f"{what}: {right[what]} of {count}")
