"""Finding a quote in a text. Spacing, width, case and punctuation's forms don't count."""

from __future__ import annotations

import json
import re
import unicodedata
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

_AROUND_CHARS = 200
# Scripts that are written without spaces, so that each character is a word.
_UNSPACED = r"\u0e00-\u0e7f\u2e80-\u9fff\uf900-\ufaff"
_LETTER = rf"[^\W\d_{_UNSPACED}]"
_NUMERAL = "[〇零一二两兩三四五六七八九十百千万萬亿億]"
_TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|{_LETTER}+|-+|\S")
_NUMBER = re.compile(r"((?<![a-z\d])-(?=[$€£¥]?\d)[$€£¥]?)?(\d+(?:,\d{3}(?!\d))*(?:[.,^]\d+)*)")
# A plain space may also part two cells of a table, unless a zero follows it.
_GROUPED = re.compile(r"(?<![\d.,])\d{1,3}(?:(?:[\xa0\u2009\u202f'\u2019]| (?=0))\d{3}(?!\d))+")
_SPACED = re.compile(r"(?<![\d.,])\d{1,3}(?:(?:[^\S\n]|['\u2019])\d{3}(?!\d))+")
# These three are how ltt writes a page's raised cents, struck text and images.
_CENTS = re.compile(r"([$€£¥] ?\d[\d,]*)\^(?=\d\d(?!\d))|(?<=\d)\^(?=\d\d ?[$€£¥元])")
_STRUCK = re.compile(r"(?<!~)~~(?!~)(?:.|\n(?=[a-z]))+?(?<!~)~~(?!~)")
_IMAGE = r"!\[[^\[\]]*\]"
_ONE_FORM = {
    other: plain
    for plain, others in {
        "'": '"`\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb\u2032\u02bc「」『』',
        "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212\u2500",
        ".": "。",
        ",": "、",
        "[": "【\u3014",
        "]": "】\u3015",
        "·": "•・\u2027",
        "~": "〜",
    }.items()
    for other in others
}
# A match that has these on its two sides, where \0 is, begins or ends inside a word or a number.
_CUT = re.compile(
    rf"(?:{_LETTER}|\d)\0(?:{_LETTER}|\d)|\d[.,/:^-]\0\d|\d\0[.,/:^-]\d|\s\.\0\d|n\0't"
    rf"|{_NUMERAL}(?:\0[点點]?|[点點]\0){_NUMERAL}|(?:[负負]|零下)\0(?:\d|{_NUMERAL})"
    rf"|\d\s?\0\s?(?:[%百千万萬亿億]|(?:[mb]|tr)illion|thousand)"
    r"|(?<![a-z\d])-(?:\0[$€£¥]?|[$€£¥]\0)\d"
)
# Negations of a verb. A bare 不, 无 or 非 also stands in many nouns, such as 无人机 and 南非.
_VERBAL_NO = (
    "不(?:[能会會再需要用必是予应應该該]|得(?!不)|可(?![思抗避或])|允[许許]|支持|提供|包[含括])"
    "|[无無][法需须須]|[没沒][有能]|未[能曾]|[并並]非|[尚并並从從暂暫]未(?![来來])"
    "|[并並暂暫绝絕]不(?![断斷])|勿|禁止|[严嚴]禁|拒[绝絕]"
)
# A negation, and the small words that can stand between it and what it negates.
_NO_BEFORE = re.compile(
    r"(?:(?:\b(?:not|no|never|cannot|unable|without|neither|nor)|n't)[ *_]+"
    r"(?:(?:yet|be|been|being|longer|even|ever|always|to|an?|any|the|(?!only)\w+ly"
    r"|able|allowed|going|have|need|required) +){0,3}"
    r"|\b(?:non|un)-|[不未没沒无無非](?:[再是会會能有法可以予曾被太得]|正式|完全|一定){0,3} *"
    # Too many Chinese words can stand there to list, so the next few characters all count.
    rf"|(?:{_VERBAL_NO})[\u4e00-\u9fff]{{0,6}})"
    rf"(?: *{_IMAGE} *)*['*_]*\Z"
)
_NO_AFTER = re.compile(rf"(?<=[a-z]) +(?:{_IMAGE} +)*(?:not|no longer|never)\b")
# Unlike a line that was wrapped, this begins another sentence, heading or cell.
_NEW_LINE = re.compile(r"(?<![不未没沒非])\n(?=[^\sa-z]|\s+[^\sa-z])")
_NEAR_CHARS = 60


class Found(NamedTuple):
    """The quote as the source writes it, between its surroundings."""

    before: str
    quote: str
    after: str


def find(quote: str, text: str) -> Found | None:
    """A match that cuts a word or a number short, or leaves out a "not" or a `~~`, is none."""
    wanted = _folded(_spelt_out(quote))
    if not (tokens := _TOKEN.findall(re.sub(r"^(?:[\s']|\.{3})+|[\s'.,;]+$", "", wanted))):
        return None
    shown, folded = _prepared(text)
    pattern, start = re.compile(_pattern(tokens, has_images="![" in folded)), 0
    while match := pattern.search(folded, start):
        start, end = match.span()
        if _is_whole(shown, folded, start, end) and not _is_struck(shown, start, end):
            before = shown[max(start - _AROUND_CHARS, 0) : start]
            return Found(before, shown[start:end], shown[end : end + _AROUND_CHARS])
        start += 1
    return None


def is_trivial(found: Found, *, has_value: bool) -> bool:
    """A word or two can be found in any page, unless they are a figure or a line of their own."""
    words = [each for each in _TOKEN.findall(_folded(found.quote)) if each[0].isalnum()]
    count = sum(0.5 if re.match(f"[{_UNSPACED}]", each) else 1 for each in words)
    starts, ends = (
        re.search(r"(?:\A|\n)\W*\Z", found.before),
        re.match(r"\W*(?:\n|\Z)", found.after),
    )
    is_figure = has_value or any(each[0].isdigit() for each in words)
    return not (count >= 3 - is_figure or (words and starts and ends))


def has_value(quote: str, value: Any) -> bool:
    """The number 1500 is in "$1,500.00". Of a list or a mapping, each entry must be there."""
    if isinstance(value, dict | list):
        entries = value.values() if isinstance(value, dict) else value
        return all(has_value(quote, each) for each in entries)
    if isinstance(value, bool | None):  # No source spells these out.
        return True
    text = value if isinstance(value, str) else json.dumps(value)
    if not re.fullmatch(r"-?\d+(\.\d+)?", text):
        return find(text.replace("~~", " "), quote.replace("~~", " ")) is not None
    both_ways = ";".join(each.sub(_digits, quote) for each in (_GROUPED, _SPACED))
    for sign, digits in _NUMBER.findall(_prepared(both_ways)[1]):
        written = "-" * bool(sign) + re.sub(r",(?=\d{3}(?!\d))", "", digits)
        # As text, 2.1 and 2.10 are two versions.
        is_number = not isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?", written)
        if written == text or (is_number and Decimal(written) == Decimal(text)):
            return True
    return False


def _digits(number: re.Match[str]) -> str:
    return re.sub(r"\D", "", number[0])


def _pattern(tokens: list[str], *, has_images: bool) -> str:
    """Two words or two numbers stay apart, since "not able" isn't "notable"."""
    parts, gap = [], rf"(?:\s|{_IMAGE})" if has_images else r"\s"
    for token, following in pairwise([*tokens, ""]):
        parts.append("-+" if token[0] == "-" else re.escape(token))
        if following:
            is_alike = re.fullmatch(rf"\d\d|{_LETTER}{{2}}", token[-1] + following[0])
            parts.append(gap + ("+" if is_alike else "*"))
    return "".join(parts)


def _is_whole(shown: str, text: str, start: int, end: int) -> bool:
    first, last = max(start - _NEAR_CHARS, 0), end + _NEAR_CHARS
    first = max((each.end() for each in _NEW_LINE.finditer(shown, first, start + 1)), default=first)
    if following := _NEW_LINE.search(shown, end, last):
        last = following.start()
    for at in (start, end):
        if any(each.start() < at < each.end() for each in _GROUPED.finditer(shown, first, last)):
            return False
        if _CUT.search(f"{text[max(at - 3, first) : at]}\0{text[at : min(at + 9, last)]}"):
            return False
    return not (_NO_BEFORE.search(text, first, start) or _NO_AFTER.match(text, end, last))


def _is_struck(shown: str, start: int, end: int) -> bool:
    """A quote may hold a struck part, but not begin or end inside one."""
    spans = (each.span() for each in _STRUCK.finditer(shown)) if "~~" in shown else ()
    return any(first < at < last for first, last in spans for at in (start, end))


@lru_cache(maxsize=4)
def _prepared(text: str) -> tuple[str, str]:
    """The text to show and the text to search, which are equally long."""
    shown = _spelt_out(text)
    return shown, _folded(shown)


def _spelt_out(text: str) -> str:
    """Without invisible characters, and with those that stand for several written as several."""
    text = unicodedata.normalize("NFC", text)
    forms = {ord(char): _plain(char) for char in set(text)}
    return text.translate({code: form for code, form in forms.items() if len(form) != 1})


def _folded(text: str) -> str:
    forms = {ord(char): _plain(char) for char in set(text)}
    text = text.translate({code: form for code, form in forms.items() if len(form) == 1})
    return _CENTS.sub(r"\1.", text) if "^" in text else text


def _plain(char: str) -> str:
    category = unicodedata.category(char)
    if category == "Cf" or char in "\0\ufe0e\ufe0f":
        return ""
    if category == "No":  # 10² is not 102.
        return char
    plain = _ONE_FORM.get(char) or unicodedata.normalize("NFKC", char).casefold()
    return " " if char.isspace() else _ONE_FORM.get(plain, plain)
