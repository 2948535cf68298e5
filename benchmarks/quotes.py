"""`quotes.py PAGES`: how many true quotes ltt finds in real pages, and how many altered ones.

PAGES is Readability's test/test-pages. ltt fetches each saved page. The quotes are sentences of the
article that was extracted from it, read with another parser. Rules alter and label them.
"""

from __future__ import annotations

import random
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from html.parser import HTMLParser
from pathlib import Path

from long_term_task.handlers.sources.reading import read
from long_term_task.handlers.sources.request import Request
from long_term_task.ledger.knowledge import quotes
from tests.site import Site

PAGES = {
    "en": (
        "ars-1", "bbc-1", "cnet", "cnn", "dropbox-blog", "engadget", "gitlab-blog", "guardian-1",
        "lwn-1", "medium-1", "mozilla-1", "nytimes-1", "seattletimes-1", "telegraph", "theverge",
        "v8-blog", "wapo-1", "webmd-1", "wikipedia", "yahoo-1",
    ),
    "zh": ("gmw", "youth", "qq", "pixnet"),
}  # fmt: skip
TRUE_QUOTES = 150
RETYPED = str.maketrans("“”\u2018\u2019\u2014\u2013\xa0，。：（）", "\"\"''-- ,.:()")
NEGATIONS = (
    (r" not\b|n['\u2019]t\b|\bnever |[不未没]", ""),
    (r"\b(is|are|was|were|will|has|can)\b", r"\1 not"),
    ("(是|会|能|可以|在)", r"不\1"),
)
NAME = r"(?<=[a-z,] )[A-Z][a-z]{2,}|中国|美国|俄罗斯|地球|谷歌|海南|习近平|台灣|新竹|DeepMind"


class Paragraphs(HTMLParser):
    def __init__(self, markup: str) -> None:
        super().__init__()
        self.texts, self._is_inside = list[str](), False
        self.feed(markup)

    def handle_starttag(self, tag: str, _: object) -> None:
        if tag in ("p", "br"):
            self.texts.append("")
            self._is_inside |= tag == "p"

    def handle_endtag(self, tag: str) -> None:
        self._is_inside &= tag != "p"

    def handle_data(self, data: str) -> None:
        if self._is_inside:
            self.texts[-1] += data


def sentences(article: Path, lang: str) -> list[str]:
    texts = (" ".join(each.split()) for each in Paragraphs(article.read_text()).texts)
    parts = (s.strip() for t in texts for s in re.split(r"(?<=[a-z][.?!]) |(?<=[。！？；])", t))
    return [s for s in dict.fromkeys(parts) if (40 if lang == "en" else 12) <= len(s) <= 400]


def alterations(sentence: str, lang: str, foreign: str) -> Iterator[tuple[str, str]]:
    yield "digit", re.sub(r"\d(?!\d)", lambda d: str((int(d[0]) + 1) % 10), sentence, count=1)
    negated = (re.sub(old, new, sentence, count=1) for old, new in NEGATIONS)
    yield "negation", next((each for each in negated if each != sentence), sentence)
    yield "name", re.sub(NAME, "Borealis" if lang == "en" else "挪威", sentence, count=1)
    yield "invented", sentence[: len(sentence) // 2] + foreign[len(foreign) // 2 :]


def score(site: Site, folder: Path, lang: str) -> None:
    texts, pool, rng = {}, [], random.Random(1)
    for name in PAGES[lang]:
        site.give((folder / name / "source.html").read_bytes(), "text/html; charset=utf-8")
        texts[name] = read(Request(site.url))["value"]
        pool += [(name, each) for each in sentences(folder / name / "expected.html", lang)]
    tried, found = Counter[str](), Counter[str]()
    for number, (name, sentence) in enumerate(rng.sample(pool, min(TRUE_QUOTES, len(pool)))):
        foreign = rng.choice([each for page, each in pool if page != name])
        altered = [each for each in alterations(sentence, lang, foreign) if each[1] != sentence]
        for kind, quote in (("true", sentence), min(altered, key=lambda each: tried[each[0]])):
            typed = quote.translate(RETYPED).lower() if number % 2 else quote
            is_found = quotes.find(typed, texts[name]) is not None
            tried[kind] += 1
            found[kind] += is_found
            if is_found != (kind == "true"):
                print(f"    wrong, {kind}, {name}: {typed}")
    print(f"  {lang}, found: " + ", ".join(f"{k} {found[k]}/{n}" for k, n in sorted(tried.items())))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with closing(Site()) as server:
        for language in PAGES:
            score(server, Path(sys.argv[1]), language)
