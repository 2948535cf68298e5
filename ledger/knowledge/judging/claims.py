"""Parse a sentence into the tokens and quantities that the judges compare."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal

from long_term_task.ledger.knowledge.judging.openings import without_opening
from long_term_task.ledger.knowledge.judging.quantities import Quantity, split_quantities
from long_term_task.ledger.knowledge.judging.vocabulary import (
    BY_SPELLING,
    BY_STEM,
    MEASURE_WORDS,
    NUMBERED_NOUNS,
    Token,
    stem,
)

HAN = "\u3400-\u9fff"
_LETTER = rf"[^\W{HAN}]"
_HAN_WORDS = sorted((w for w in {*BY_STEM, *BY_SPELLING} if w >= "\u3400"), key=len, reverse=True)
_HAN_NUMBERED = tuple(noun for noun in NUMBERED_NOUNS if not noun.isascii())
_PIECE = re.compile(
    rf"#?{_LETTER}+(?:(?:[./@]|-(?=\d)|(?<=\d)-){_LETTER}+)*[+#]*"
    rf"|(?=[{HAN}])(?:{'|'.join(_HAN_WORDS)}|.)"
    r"|[^\w\s.;!?'\"()\[\]*`/。“”‘’《》「」【】—–-]"
)
_PHRASES = [
    (re.compile(pattern, re.IGNORECASE), plain)
    for pattern, plain in (
        (r"\b(?:can['’]t)", "can not"),
        (r"\bwon['’]t", "will not"),
        (r"n['’]t\b", " not"),
        (r"\b(?:yet to|ruled out|out of(?= stock| service| order))\b", "not"),
        (r"\bno longer\b", "not"),
        (r"\b(?:up to|at most)\b", "maximum"),
        (r"\bfree of charge\b", "free"),
        (r"\b(is|are|was|back) up\b(?! \d| by)", r"\1 online"),
        (r"\bover(?= [$€£¥]?\d)", "above"),
        (r"\bunder(?= [$€£¥]?\d)", "below"),
        (r"\b(more|less|fewer) than\b", r"\1"),
        (r"\bunder (?=review|construction|development|investigation)", "pending "),
        (r"\bun(?=[a-z]{3,}(?:ed|able)\b)(?!it|der|if)", "not "),
    )
]
_FUTURE = re.compile(
    r"\b(?:will|shall|(?:plans?|intends?|expects?|going|due|set) to|planned|scheduled|expected)\b"
    r"|将|计划|拟|打算|预计",
    re.IGNORECASE,
)
_PAST = re.compile(
    r"\b(?:was|were|had|been|bought|sold|began|won|took|made|built|went|left|paid|held)\b"
    r"|(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bbeing )\b[a-z]{2,}[^\We]ed\b|已|了"
)
_CONTENT = ("word", "name", "state")


def normalize(text: str) -> str:
    """The text with full-width forms, runs of space and its opening "Correction" removed."""
    return " ".join(unicodedata.normalize("NFKC", without_opening(text)).split())


def is_han(key: str) -> bool:
    return "\u3400" <= key[0] <= "\u9fff"


@dataclass(frozen=True)
class Claim:
    """A quantity's token holds its kind; its value is in `quantities`, in the same order."""

    text: str
    tokens: tuple[Token, ...]
    quantities: tuple[Quantity, ...]

    def keys(self, *roles: str) -> set[str]:
        return {token.key for token in self.tokens if token.role in roles}

    @cached_property
    def content(self) -> set[str]:
        return self.keys(*_CONTENT)

    @cached_property
    def denials(self) -> int:
        return sum(token.negative for token in self.tokens)

    @cached_property
    def tense(self) -> Literal["future", "past", "present"]:
        if _FUTURE.search(self.text):
            return "future"
        return "past" if _PAST.search(self.text) else "present"

    @cached_property
    def subject(self) -> set[str]:
        return {token.key for token in self.tokens[: self.subject_end]}

    @cached_property
    def subject_end(self) -> int:
        """The approximate index of the predicate's first token."""
        named = False
        for place, token in enumerate(self.tokens):
            if named and token.role in ("verb", "negation"):
                return place
            named = named or token.role in (*_CONTENT, "quantity")
        for place, token in enumerate(self.tokens[1:], 1):
            if token.role in ("quantity", "state", "change"):
                return place
        return (len(self.tokens) + 1) // 2

    @cached_property
    def terms(self) -> dict[str, float]:
        """Terms for scoring similarity, weighted so that Chinese and English words count alike."""
        terms = {f"<{quantity.kind}>": 0.5 for quantity in self.quantities}
        terms |= {f"<{quantity}>": 0.7 for quantity in self.quantities}
        for token in self.tokens:
            if token.role in _CONTENT:
                terms[token.key] = 0.35 if _is_character(token) else 1.0
        for first, second in pairwise(self.tokens):
            if _is_character(first) and _is_character(second):
                terms[first.key + second.key] = 0.3
        return terms


def _is_character(token: Token) -> bool:
    return token.role == "word" and len(token.key) == 1 and is_han(token.key)


def read(text: str) -> Claim:
    text = plain = normalize(text)
    for pattern, replacement in _PHRASES:
        plain = pattern.sub(replacement, plain)
    tokens: list[Token] = []
    quantities = []
    parts = list(split_quantities(plain))
    for place, part in enumerate(parts):
        if isinstance(part, str):
            tokens += _words(part, opens=place == 0)
        elif _is_label(part, str(parts[place - 1]), str(parts[place + 1])):
            tokens.append(Token("name", f"#{part.value}"))
        else:
            tokens.append(Token("quantity", part.kind))
            quantities.append(part)
    return Claim(text, tuple(tokens), tuple(quantities))


def _is_label(quantity: Quantity, before: str, after: str) -> bool:
    """Whether a number names a thing, as in "node 4" and 4 号线."""
    if quantity.kind != "number":
        return False
    noun = "".join(_PIECE.findall(before[-20:].lower())[-1:])
    if noun == "第":
        return after.strip()[:1].isalpha()  # but 排名第二 is a value
    if noun in NUMBERED_NOUNS or before.rstrip().endswith(_HAN_NUMBERED):
        return not after.lstrip().startswith(tuple(MEASURE_WORDS))
    return re.match(r"\s*[号区的:]|-[a-z]", after) is not None


def _words(text: str, opens: bool) -> Iterator[Token]:
    for place, piece in enumerate(_PIECE.findall(text)):
        word = piece.lower()
        known = BY_SPELLING.get(word) or BY_STEM.get(stem(word))
        capital = piece != word and not (opens and place == 0)
        if known and not (known.role == "filler" and capital and piece.isupper() and word != "i"):
            yield known
        else:
            # A capitalised singular that opens a sentence is more often a name than not.
            singular = piece != word and not word.endswith(("s", "ing", "ion"))
            is_name = capital or singular or piece[1:] != word[1:] or not word.isalpha()
            yield Token("name" if is_name else "word", stem(word))
