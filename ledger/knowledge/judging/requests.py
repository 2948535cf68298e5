"""Tells whether two texts ask for the same thing.

Taking two requests for one loses work, so only words that never carry the meaning may differ.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import starmap, zip_longest

from rapidfuzz.distance import Postfix, Prefix

from long_term_task.ledger.knowledge.judging.quantities import Quantity, split_quantities
from long_term_task.ledger.knowledge.judging.vocabulary import stem

_CONTEXT = 200
_HAN = "\u3400-\u9fff"
_PADDING = re.compile(
    r"(?<![-/@$#\\=])(?<!\w\.)\b(?:please|pls|kindly|just|the|an|thanks|thank you"
    r"|(?:can|could|would) you"
    r"|i (?:need|want|would like) you to|(?:remember|be sure|make sure) to|go ahead and"
    r"|and|then|after that|afterwards|also|now|really|actually|basically|simply|is|are)\b"
    r"(?![-/@\\=(]|\.\w)"
    r"|(?<!申)请(?![求假])你?|麻烦你?|帮我|帮忙|一下|谢谢|的|然后再?|(?<![连链对])接着|并且",
    re.IGNORECASE,
)
_ALSO_NAMES = ("an", "now", "simply", "just")
_WORD = re.compile(
    rf"[^\W{_HAN}]+(?:[./@:][^\W{_HAN}]+)*|(?<!\S)-+(?=\w)|!=|[^\s.,;:!?'’\"“”`。、—–-]"
)
# After these "a" is an article; after "plan" or "option" it is a name.
_ARTICLE = re.compile(
    r"\b(write|send|make|create|add|open|run|draft|build|take|give|prepare|generate|file|book"
    r"|for|of|in|on|with|as) a (?=\w)(?!(?:and|or|to)\b)",
    re.IGNORECASE,
)


def same_request(a: str, b: str) -> bool:
    if a.casefold().split() == b.casefold().split():
        return True
    # Only what lies between the common start and end needs reading.
    start = Prefix.similarity(a, b)
    tail = max(0, Postfix.similarity(a[start:], b[start:]) - _CONTEXT)
    a, b = (text[max(0, start - _CONTEXT) : len(text) - tail] for text in (a, b))
    # Lazily, since most pairs differ within a few words.
    matches = starmap(_same_word, zip_longest(_words(a), _words(b), fillvalue=""))
    return next(matches, False) and all(matches)


def _words(text: str) -> Iterator[str | Quantity]:
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    text = re.sub(r"(?i)n['’]t\b", " not", _ARTICLE.sub(r"\1 ", text))
    # The capital that opens a sentence marks no name.
    for part in split_quantities(text[:1].lower() + text[1:]):
        yield from (
            _WORD.findall(_PADDING.sub(_unless_a_name, part)) if isinstance(part, str) else [part]
        )


def _unless_a_name(padding: re.Match[str]) -> str:
    """A capital within a sentence may mark one: "ask An", "the Now page"."""
    before = padding.string[max(0, padding.start() - 2) : padding.start()]
    return (
        padding[0]
        if padding[0].lower() in _ALSO_NAMES
        and padding[0].istitle()
        and re.fullmatch(r"\w ", before)
        else " "
    )


def _same_word(ours: str | Quantity, theirs: str | Quantity) -> bool:
    if not isinstance(ours, str) or not isinstance(theirs, str):
        return ours == theirs
    if ours.casefold() == theirs.casefold():
        return True
    # Names don't inflect, and short stems collide: "not" and "note".
    plain = ours.islower() and theirs.islower()
    return plain and min(len(ours), len(theirs)) > 3 and stem(ours) == stem(theirs)
