"""Parse a sentence into the tokens and quantities that the judges compare."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

from Stemmer import Stemmer  # type: ignore[import-not-found]

from long_term_task.ledger.knowledge.judging import vocabulary
from long_term_task.ledger.knowledge.judging.openings import without_opening
from long_term_task.ledger.knowledge.judging.quantities import Quantity, split_quantities
from long_term_task.ledger.knowledge.judging.vocabulary import BY_SPELLING, BY_STEM, Token, stem

HAN = "\u3400-\u9fff"
_LETTER = rf"[^\W{HAN}]"
_HAN_WORDS = sorted((w for w in {*BY_STEM, *BY_SPELLING} if w >= "\u3400"), key=len, reverse=True)
_HAN_NUMBERED = tuple(noun for noun in vocabulary.NUMBERED if not noun.isascii())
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
        (r"\bdown (?=to|from|by)", "fell "),
        (r"(?-i:(?<=[a-z])):(?=\d[\w.]*+(?![ ]?%))", " #"),  # a tag, as in tiny:9b
        (r"\bfree of charge\b", "free"),
        (r"\b(is|are|was|back) up\b(?! \d| by)", r"\1 online"),
        (r"\bover(?= [$€£¥]?\d)", "above"),
        (r"\bunder(?= [$€£¥]?\d)", "below"),
        (r"\b(more|less|fewer) than\b", r"\1"),
        (r"\bunder (?=review|construction|development|investigation)", "pending "),
        (r"\bun(?=[a-z]{3,}(?:ed|able)\b)(?!it|der|if)", "not "),
    )
]
# What a writer says of the time of a claim, and of how it stands to an earlier one.
_CUES = {
    "future": r"\b(?:will|shall|(?:plans?|intends?|expects?|going|due|set) to|planned|scheduled"
    r"|expected)\b|将|计划|拟|打算|预计",
    "past": r"\b(?:was|were|had|been|bought|sold|began|won|took|made|built|went|left|paid|held)\b"
    r"|(?<!\bis )(?<!\bare )(?<!\bbe )(?<!\bbeing )\b[a-z]{2,}[^\We]ed\b(?! out)|已|了",
    "same": r"\b(?:unchanged|no(?: \w+)? changes?|did(?: not|n['’]t) (?:change|move)"
    r"|(?:not|nothing|\w+n['’]t)(?: (?!be )\w+)? (?:changed|moved))\b"
    r"|[没未不无]有?(?:发生|任何)?(?:变[化动更]?|改[变动]|调整|动|[涨降]价)(?![产量力])",
    "still": r"\b(?:still|remain(?:s|ed)?|stay(?:s|ed)?|continues?|keeps|(?:left|kept|held) at"
    r"|(?:is|are) the same|(?:same )?as before)\b|仍|依[然旧]|照[旧例常]|还是|维持|保持|继续",
    "news": r"\b(?:now|no (?:longer|more)|finally|new|(?:has|have) been|but|except)\b"
    r"|现在|如今|不再|终于|已|[^除]了|但|[日月] ?起|[改换变][成用为]",
    "latest": r"\b(?:latest|newest|current|most recent|as of)\b|最新|当前|截至",
}
_CUE = {name: re.compile(pattern, re.IGNORECASE) for name, pattern in _CUES.items()}
_CODE = re.compile(r"\b[A-Za-z\d]+(?:[./_][A-Za-z\d]+)+|(?<=`)[\w-]+(?=`)", re.ASCII)
_CONTENT = ("word", "name", "state")
HOLDS = frozenset({"same", "still"})


def normalize(text: str) -> str:
    """The text with full-width forms, runs of space and its opening "Correction" removed."""
    return " ".join(unicodedata.normalize("NFKC", without_opening(text)).split())


def is_han(key: str) -> bool:
    return "\u3400" <= key[0] <= "\u9fff"


class Claim:
    """A quantity's token holds its kind; its value is in `quantities`, in the same order."""

    def __init__(self, text: str, tokens: list[Token], quantities: list[Quantity]) -> None:
        self.text, self.tokens, self.quantities = text, tokens, quantities
        self.content = self.keys(*_CONTENT)
        self.denials = sum(token.negative for token in tokens)
        self.states = {token for token in tokens if token.role == "state"}
        self.subject = {token.key for token in tokens[: self.subject_end]}
        # What is said of the subject: the names, if there are any, or else the words.
        self.predicate = self.keys("name") - self.subject or self.content - self.subject
        values = (Token("quantity", quantity.value) for quantity in quantities)
        kept = (token for token in tokens if token.key not in ("the", "a", "an", "now", "still"))
        self.with_values = [next(values) if token.role == "quantity" else token for token in kept]
        # File names and identifiers, in which case matters.
        self.code = set(_CODE.findall(text))

    def keys(self, *roles: str) -> set[str]:
        return {token.key for token in self.tokens if token.role in roles}

    @cached_property
    def denied(self) -> set[str]:
        """The opposites that it uses, and the word after each "not"."""
        tokens = [token for token in self.tokens if token.role in (*_CONTENT, "negation", "joiner")]
        after = {second.key for first, second in pairwise(tokens) if first.role == "negation"}
        return after ^ {token.key for token in self.states if token.negative}

    @cached_property
    def cues(self) -> set[str]:
        return {cue for cue in (*HOLDS, "news", "latest") if _CUE[cue].search(self.text)}

    @cached_property
    def tense(self) -> str:
        return next((cue for cue in ("future", "past") if _CUE[cue].search(self.text)), "present")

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
        terms = {f"<{each.kind}>": 0.5 for each in self.quantities if not each.is_when}
        terms |= {f"#{each.value}": 1.0 for each in self.quantities}
        for token in self.tokens:
            if token.role in _CONTENT:
                terms[token.key] = 0.3 if _is_character(token) else 1 + 0.3 * (token.role == "name")
        for first, second in pairwise(self.tokens):
            if _is_character(first) and _is_character(second):
                terms[first.key + second.key] = 0.25
        return terms


def _is_character(token: Token) -> bool:
    return token.role == "word" and len(token.key) == 1 and is_han(token.key)


def read(text: str) -> Claim:
    text = normalize(text)
    # The "not" of "has not changed" denies nothing, and "left at" reports no event.
    plain = _CUE["still"].sub(lambda cue: "is" if " " in cue[0] else cue[0], text)
    plain = _CUE["same"].sub(" ", plain)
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
    return Claim(text, tokens, quantities)


def _is_label(quantity: Quantity, before: str, after: str) -> bool:
    """Whether a number names a thing, as in "node 4" and 4 号线."""
    if quantity.kind != "number":
        return False
    noun = "".join(_PIECE.findall(before[-20:].lower())[-1:])
    if noun == "第":
        return after.strip()[:1].isalpha()  # but 排名第二 is a value
    if noun in vocabulary.NUMBERED or before.rstrip().endswith(_HAN_NUMBERED):
        return not after.lstrip().startswith(tuple(vocabulary.MEASURE_WORDS))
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
            # A stemmer can't be shared between threads, and is quick to make.
            root = Stemmer("english", 0).stemWord(word) if word.isascii() else word
            yield Token("name" if is_name else "word", root)
