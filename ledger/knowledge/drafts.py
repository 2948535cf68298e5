"""Findings, retractions and settlements as users write them."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.types import Evidence, Mark

_MARKS = ("new", "corrects", "confirms")


@dataclass(frozen=True)
class Proof:
    """What came of looking for a quote. The fields are those of a stored finding."""

    evidence: Evidence = "none"
    read_at: float | None = None
    passage: tuple[str, ...] | None = None
    page: str | None = None
    lacks_value: bool = False
    """The quote is there, and the value is not in it."""


@dataclass(frozen=True)
class Draft:
    """A finding to be stored. `of` is the number of the conclusion that `mark` is about."""

    text: str
    key: str | None = None
    source: str | None = None
    mark: Mark | None = None
    of: int | None = None
    certain: bool = True
    is_explicit: bool = False
    value_json: str | None = None
    quote: str | None = None
    proof: Proof = field(default_factory=Proof)

    @property
    def digest(self) -> str:
        """With a value, the wording doesn't count. The number 12 is the same as the text 12."""
        if self.value_json is None:
            return digest_of(self.text)
        value = json.loads(self.value_json)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        plain = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        return digest_of(f"{self.key}\0{plain}")


@dataclass(frozen=True)
class Retraction:
    number: int
    reason: str | None


@dataclass(frozen=True)
class Settlement:
    """What a stored finding really is."""

    number: int
    mark: Mark
    of: int | None


@dataclass
class Revisions:
    """A goal's changes to the findings that are stored already."""

    retract: list[Retraction] = field(default_factory=list)
    settle: list[Settlement] = field(default_factory=list)


def draft(written: object) -> Draft:
    """From text, or a mapping with `text` and any of key, value, source, quote and one mark."""
    fields = _fields(written, "A finding", "text", "key", "value", "source", "quote", *_MARKS)
    text = limits.require_title(fields.get("text", ""), "The finding", limits.FINDING_CHARS)
    key, source, quote = (
        None
        if fields.get(name) in (None, "")
        else limits.require_title(str(fields[name]), f"The {name}", limit)
        for name, limit in (
            ("key", limits.KEY_CHARS),
            ("source", limits.FINDING_CHARS),
            ("quote", limits.QUOTE_CHARS),
        )
    )
    value = None
    if fields.get("value") not in (None, ""):
        if not key:
            raise InvalidInputError("A value needs a key, which says what it is the value of.")
        value = limits.require_json(fields["value"], "The value")
        limits.require_title(value, "The value", limits.FINDING_CHARS)
    mark, of = _mark(fields)
    return Draft(
        text, key, source, mark, of, is_explicit=mark is not None, value_json=value, quote=quote
    )


def parse(written: object) -> list[Draft]:
    return [draft(each) for each in _listed(written)]


def retractions(written: object) -> list[Retraction]:
    """Each is an id, or {id, reason}."""
    entries = [_fields(each, "A retraction", "id", "reason") for each in _listed(written)]
    return [
        Retraction(
            number_of(each.get("id")),
            limits.require_title(each["reason"], "The reason") if each.get("reason") else None,
        )
        for each in entries
    ]


def settlement(written: object) -> Settlement:
    fields = _fields(written, "A settlement", "id", *_MARKS)
    mark, of = _mark(fields)
    if mark is None:
        raise InvalidInputError("Say what the finding is, with one of new, corrects and confirms.")
    return Settlement(number_of(fields.get("id")), mark, of)


def revisions(retract: object, settle: object) -> Revisions:
    return Revisions(retractions(retract), [settlement(each) for each in _listed(settle)])


def number_of(finding_id: object) -> int:
    if match := re.fullmatch(r"[fF]?([0-9]{1,9})", str(finding_id).strip()):
        return int(match[1])
    raise InvalidInputError(f"{finding_id!r} is not a finding's id. Write one such as f3.")


def digest_of(text: str) -> str:
    """The same for texts that differ only in spacing, width or a closing full stop.

    Letter case counts, as it does in 5 MB and 5 Mb, or in a file's name.
    """
    widened = re.sub(r"[\uff01-\uff5e]", lambda m: unicodedata.normalize("NFKC", m[0]), text)
    return hashlib.sha256(" ".join(widened.split()).rstrip(".。").encode()).hexdigest()[:24]


def _listed(written: object) -> Sequence[object]:
    listed = written if isinstance(written, list | tuple) else [written] if written else []
    limits.require_within(len(listed), limits.FINDINGS_AT_ONCE, "The list", "findings", "Split it.")
    return listed


def _fields(written: object, what: str, *known: str) -> dict[str, Any]:
    """Bare text stands for the first of the known keys."""
    given = {known[0]: written} if isinstance(written, str) else written
    fields = {str(k).lower(): v for k, v in given.items()} if isinstance(given, Mapping) else {}
    if not fields or fields.keys() - known:
        raise InvalidInputError(f"{what} is text, or a mapping with: {', '.join(known)}.")
    return fields


def _mark(fields: dict[str, Any]) -> tuple[Mark | None, int | None]:
    if fields.get("new") not in (None, True, False):
        raise InvalidInputError(f"`new` is {fields['new']!r}. Write true or false, unquoted.")
    match [name for name in _MARKS if fields.get(name) not in (None, False)]:
        case []:
            return None, None
        case ["new"]:
            return "new", None
        case [name]:
            return "corrected" if name == "corrects" else "unchanged", number_of(fields[name])
    raise InvalidInputError("A finding takes one of new, corrects and confirms. Keep one.")
