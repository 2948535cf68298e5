"""Comparing two readings of a source, line by line and word by word."""

from __future__ import annotations

import json
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any, Literal, NotRequired, TypedDict

View = list["str | list[View]"]
"""Lines. An inner list holds entries whose order doesn't count, such as a table's rows."""
Line = tuple[str, str]
"""A line of a diff, after its sign: `+`, `-` or a space. `…` stands for lines that are left out."""
Run = tuple[str, str]
"""Text that is `same`, `removed` or `added`."""

_CONTEXT_LINES = 2
_CONTEXT_CHARS, _RUN_CHARS = 40, 300
_MOST_PAIRS = 10**9  # The table of a diff takes a bit for each.
_WORD = re.compile(r"\s+|[^\s\u2e80-\u9fff\uff00-\uffef]+|.", re.DOTALL)


class Reading(TypedDict):
    """What a `fetch` read."""

    value: Any
    form: Literal["page", "selection", "feed", "data"]
    view: NotRequired[View]
    """What is compared, where that is more than the value shows."""
    memory: dict[str, Any]
    """The reader's own notes for next time."""
    has_more: NotRequired[bool]


def view_of(value: Any) -> View:
    if not isinstance(value, str):
        value = json.dumps(value, ensure_ascii=False, indent=1, sort_keys=True)
    return list(value.split("\n"))


def lines_of(view: View) -> list[str]:
    lines = []
    for part in view:
        lines += [part] if isinstance(part, str) else [x for each in part for x in lines_of(each)]
    return lines


def diff(old: View, new: View) -> list[Line]:
    """The changed lines, with a little context. Empty if entries have at most changed places."""
    after = lines_of(new)
    if lines_of(old) == after or _sorted(old) == _sorted(new):
        return []
    lines = list(_compare(_arranged(old, _places(new)), after))
    if all(sign == " " for sign, _ in lines):  # Arranging has hidden a move to another list.
        lines = list(_compare(lines_of(old), after))
    changed = [n for n, (sign, _) in enumerate(lines) if sign != " "]
    near = {n + step for n in changed for step in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)}
    shown: list[Line] = []
    for is_near, numbers in groupby(range(len(lines)), near.__contains__):
        shown += [lines[n] for n in numbers] if is_near else [("…", "")]
    return shown


def by_word(lines: Sequence[Line]) -> Iterator[list[Run]]:
    """Each changed line of a diff. A short one follows the line above it, which says what it is."""
    above = ""
    for is_change, group in groupby(lines, lambda line: line[0] in "+-"):
        block = list(group)
        if not is_change:
            above = block[-1][1].strip()
            continue
        removed, added = ([text for sign, text in block if sign == each] for each in "-+")
        for old, new in zip_longest(removed, added, fillvalue=""):
            runs = _runs(old.strip(), new.strip())
            if runs and above and old and new and len(new) < _CONTEXT_CHARS:
                runs.insert(0, ("same", f"{_cut(above, _CONTEXT_CHARS)} · "))
            above = ""
            if runs:
                yield runs


def _runs(old: str, new: str) -> list[Run]:
    before, after = _WORD.findall(old), _WORD.findall(new)
    runs = [
        ({" ": "same", "-": "removed", "+": "added"}[sign], "".join(word for _, word in words))
        for sign, words in groupby(_compare(before, after), lambda each: each[0])
    ]
    if old and new and not any(kind == "same" and text.strip() for kind, text in runs):
        runs = [("removed", old), ("added", new)]
    return [(kind, _trimmed(kind, text, n, len(runs))) for n, (kind, text) in enumerate(runs)]


def _trimmed(kind: str, text: str, number: int, count: int) -> str:
    if kind != "same" or len(text) <= 2 * _CONTEXT_CHARS:
        return _cut(text, _RUN_CHARS)
    start, end = text[:_CONTEXT_CHARS], text[-_CONTEXT_CHARS:]
    return f"{start if number else ''}…{end if number < count - 1 else ''}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _compare(old: list[str], new: list[str]) -> Iterator[Line]:
    """In each changed stretch, what was removed comes first."""
    from rapidfuzz.distance import Indel

    if len(old) * len(new) > _MOST_PAIRS:
        half, other = len(old) // 2, len(new) // 2
        yield from _compare(old[:half], new[:other])
        yield from _compare(old[half:], new[other:])
        return
    i = j = 0
    for block in Indel.opcodes(old, new).as_matching_blocks():
        yield from (("-", each) for each in old[i : block.a])
        yield from (("+", each) for each in new[j : block.b])
        i, j = block.a + block.size, block.b + block.size
        yield from ((" ", each) for each in new[block.b : j])


def _sorted(view: View) -> list[str]:
    lines = []
    for part in view:
        entries = [[part]] if isinstance(part, str) else sorted(map(_sorted, part))
        lines += [line for entry in entries for line in entry]
    return lines


def _entries(view: View) -> Iterator[View]:
    for part in view:
        for entry in () if isinstance(part, str) else part:
            yield entry
            yield from _entries(entry)


def _names(entry: View) -> tuple[object, object]:
    """An entry is known by all that it says, or else by how it begins."""
    lines = lines_of(entry)
    return tuple(sorted(lines)), lines[0] if len(lines) > 1 else re.sub(r"\d+", "", lines[0])


def _places(view: View) -> dict[object, deque[int]]:
    places = defaultdict[object, deque[int]](deque)
    for place, entry in enumerate(_entries(view)):
        for name in _names(entry):
            places[name].append(place)
    return places


def _arranged(view: View, places: dict[object, deque[int]]) -> list[str]:
    """The lines, with each list's entries in the order that they have in the other view."""
    lines = []
    for part in view:
        if isinstance(part, str):
            lines.append(part)
            continue
        place, placed = -1, []
        for entry in part:
            whole, start = (places[name] for name in _names(entry))
            place = whole.popleft() if whole else start[0] if len(start) == 1 else place
            placed.append((place, _arranged(entry, places)))
        lines += [line for _, each in sorted(placed, key=lambda each: each[0]) for line in each]
    return lines
