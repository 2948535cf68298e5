"""Finding the JSON objects in a message, and whether one says that the work failed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from long_term_task.ledger import textfile

_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\\n]|\\.)*+"?|[][{}]')
_OPENERS = {"}": "{", "]": "["}
# Almost JSON, such as a printed Python dict. Taking that for success would hide a failure.
_SAYS_FAILED = re.compile(
    r"""[{｛,，]\s*+["'“]?success["'”]?\s*+[:：]\s*+["'“]?false\b""", re.IGNORECASE
)
_AROUND_CHARS = 500


@dataclass(frozen=True)
class Statement:
    """A JSON object or list that is inside no other."""

    value: Any
    start: int
    end: int

    @property
    def fields(self) -> dict[str, Any]:
        pairs = self.value.items() if isinstance(self.value, dict) else ()
        return {textfile.plain_key(key): value for key, value in pairs}


def find(text: str) -> Iterator[Statement]:
    opened: list[int] = []
    spans: list[tuple[int, int]] = []
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in _OPENERS.values():
            opened.append(token.start())
        elif opened and text[opened[-1]] == _OPENERS.get(token[0]):
            start = opened.pop()
            while spans and spans[-1][0] > start:
                spans.pop()
            spans.append((start, token.end()))
    for start, end in spans:
        if (value := json_or_none(text[start:end], strict=False)) is not None:
            yield Statement(value, start, end)


def success_in(data: dict[str, Any]) -> bool | None:
    """None if it says neither yes nor no."""
    said = str(Statement(data, 0, 0).fields.get("success")).strip().lower()
    return {"true": True, "false": False, "0": False, "no": False}.get(said)


def failure_in(text: str) -> str | None:
    """The reason, which may be empty, if `"success": false` stands anywhere but inside data."""
    text = text.replace("\ufffd", "")  # Bytes that could not be decoded must not hide it.
    prose, position = [], 0
    for each in find(text):
        if success_in(fields := each.fields) is False:
            return str(fields.get("error") or "")
        prose.append(text[position : each.start])
        position = each.end
    rest = "\n".join([*prose, text[position:]])
    if not (found := _SAYS_FAILED.search(rest)):
        return None
    start = max(rest.rfind("\n", 0, found.start()) + 1, found.start() - _AROUND_CHARS)
    return rest[start : found.end() + _AROUND_CHARS].strip()


def amid_prose(text: str) -> dict[str, Any] | None:
    """The last yes, no or `continue`. A yes needs its own lines, or it may be a quotation."""
    for each in reversed([*find(text)]):
        if isinstance(notes := each.fields.get("continue"), str) and notes:
            return dict(each.value)
        if (said := success_in(each.fields)) is None:
            continue
        before = text[max(each.start - _AROUND_CHARS, 0) : each.start].rpartition("\n")[2]
        after = text[each.end : each.end + _AROUND_CHARS].partition("\n")[0]
        if not (said and re.search(r"\w", before + after)):
            return dict(each.value)
    return None


def last_object(text: str) -> dict[str, Any] | None:
    """The JSON object that is all of the text, or all of its last lines."""
    return object_or_none(text) or object_or_none(text[text.rfind("\n{") + 1 :])


def object_or_none(text: str) -> dict[str, Any] | None:
    return data if isinstance(data := json_or_none(text, strict=False), dict) else None


def json_or_none(text: str, *, strict: bool = True) -> Any:
    """For output that may as well be plain text."""
    try:
        return json.loads(text, strict=strict)
    except (ValueError, RecursionError):
        return None
