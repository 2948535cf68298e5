"""The worded inbox, and how it is fitted into one screen of a terminal."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from rich.cells import cell_len, chop_cells

LINES = 40
COLUMNS = 100


@dataclass
class Entry:
    name: str
    text: str
    kind: str = ""
    label: str = ""
    note: str = ""
    details: list[str] = field(default_factory=list)
    commands: list[tuple[str, str]] = field(default_factory=list)
    others: list[Entry] = field(default_factory=list)
    """Those of the same kind and task, which a short form only counts."""
    lines: list[str] = field(default_factory=list)
    """For a failure: `text`, with the error's own line breaks."""
    folded: int = 0
    read: str = ""
    """For an approval: the command that prints all of the work."""
    left_out: int = 0
    """How many characters of that work the details lack."""
    task_id: str | None = None


@dataclass
class Section:
    key: str
    title: str
    count: int
    entries: list[Entry]


@dataclass
class Page:
    span: str
    needs: list[Entry]
    need_count: int
    sections: list[Section]
    notes: list[str]


class _Detail(NamedTuple):
    """How much is shown. A section of no `rows` is one line of names."""

    others: int
    text_lines: int
    details: int
    rows: int
    items: int
    needs: int | None = None
    changes: int = 0
    """The rows for changes, which are worth more than the other sections'."""


# What needs the user is the last to lose detail.
_LEVELS = (
    _Detail(others=4, text_lines=6, details=6, rows=10, items=5),
    _Detail(others=2, text_lines=4, details=4, rows=5, items=2),
    _Detail(others=2, text_lines=4, details=4, rows=0, items=3, changes=6),
    _Detail(others=0, text_lines=3, details=3, rows=4, items=1),
    _Detail(others=0, text_lines=2, details=2, rows=2, items=1),
    _Detail(others=0, text_lines=2, details=2, rows=0, items=1, changes=3),
    _Detail(others=0, text_lines=2, details=2, rows=0, items=0, changes=3),
    _Detail(others=0, text_lines=2, details=2, rows=0, items=0),
    _Detail(others=0, text_lines=1, details=2, rows=0, items=0),
    _Detail(others=0, text_lines=0, details=1, rows=0, items=0),
    *(_Detail(0, 0, 0, 0, 0, needs) for needs in range(LINES // 2, 0, -1)),
)


def fit(page: Page, words: Mapping[str, str]) -> str:
    """With the most detail that fits. A command is never cut."""
    layouts = (list(islice(_lines(page, words, level), LINES + 1)) for level in _LEVELS)
    return "\n".join(next(lines for lines in layouts if len(lines) <= LINES)) + "\n"


def _lines(page: Page, words: Mapping[str, str], level: _Detail) -> Iterator[str]:
    colon = words["colon"]
    yield f"{words['title']}{colon}{page.span}"
    yield ""
    yield f"{words['needs_you']} ({page.need_count})" if page.needs else words["nothing"]
    left_out = page.need_count
    for first in page.needs[: level.needs]:
        *whole, last = first, *first.others[: level.others]
        hidden = sum(1 + each.folded for each in first.others[level.others :])
        for entry in whole:
            yield from _need(entry, entry.folded, words, level)
        yield from _need(last, last.folded + hidden, words, level)
        left_out -= sum(1 + each.folded for each in (first, *first.others))
    if left_out:
        yield "  " + words["see_all"].format(left_out)
    for number, section in enumerate(page.sections):
        if level.rows or not number:
            yield ""
        yield from _section(section, words, level)
    if level.rows or not page.sections:
        yield ""
    yield from map(_cut, page.notes)


def _need(entry: Entry, more: int, words: Mapping[str, str], level: _Detail) -> Iterator[str]:
    like_it = words["like_it"].format(more) if more else ""
    heading = "  " + " · ".join(
        filter(None, (entry.label, _cut(entry.name, 36), entry.note, like_it))
    )
    one_line = heading + words["colon"] + entry.text
    is_error = entry.kind == "failed"
    if not level.text_lines or cell_len(one_line) <= COLUMNS:
        yield _cut(one_line, keep_end=is_error)
    else:
        yield heading
        room = (COLUMNS - 12) * min(level.text_lines, 2 if is_error else LINES)
        for text in _ends(entry.lines, room) if is_error else [_cut(entry.text, room)]:
            wrap = textwrap.wrap if cell_len(text) == len(text) else chop_cells
            yield from (f"    {line}" for line in wrap(text, COLUMNS - 4))
    if level.details == 1 and len(entry.details) > 1:
        shown = [_cut(each, COLUMNS // 2 - 4) for each in entry.details[:2]]
        yield "    " + " · ".join(shown)
    else:
        shown = [_cut(each, COLUMNS - 4) for each in entry.details[: level.details]]
        yield from (f"    {each}" for each in shown)
    unread = sum(map(len, entry.details)) - sum(map(len, shown)) + entry.left_out
    if entry.read and (entry.left_out or shown != entry.details):
        yield "    " + words["unread"].format(count=max(unread, 1), command=entry.read)
    commands = [name + words["colon"] + command for name, command in entry.commands]
    if cell_len(joined := "    " + "   ".join(commands)) <= COLUMNS or not level.text_lines:
        yield joined if cell_len(joined) <= COLUMNS else f"    {commands[0]}"
    else:
        yield from (f"    {command}" for command in commands)


def _section(section: Section, words: Mapping[str, str], level: _Detail) -> Iterator[str]:
    heading, colon = f"{section.title} ({section.count})", words["colon"]
    if not (rows := level.rows or level.changes * section.key.endswith(("changes", "delivered"))):
        yield _cut(heading + colon + words["comma"].join(each.name for each in section.entries))
        return
    yield heading
    shown = section.entries[: rows + (section.count == rows + 1)]
    for entry in shown:
        commands = "".join(f" · {command}" for _, command in entry.commands)
        line = f"  {_cut(entry.name, 36)}{colon}{entry.text}"
        yield _cut(line, COLUMNS - len(commands)) + commands
        yield from (_cut(f"    {each}") for each in entry.details[: level.items])
    if more := section.count - len(shown):
        yield "  " + words["see_all"].format(more)


def _ends(lines: list[str], room: int) -> list[str]:
    """An error's first line, which names the goal, and its last, which has the cause."""
    if cell_len(whole := " ".join(lines)) <= room or len(lines) == 1:
        return [_cut(whole, room, keep_end=True)]
    first = _cut(lines[0], room, keep_end=True) + " …" * (len(lines) > 2)
    return [first, _cut(lines[-1], room, keep_end=True)]


def _cut(text: str, columns: int = COLUMNS, *, keep_end: bool = False) -> str:
    """By a terminal's columns, of which a Chinese character takes two. An error's cause is last."""
    if cell_len(text) <= columns:
        return text
    tail = columns // 2 if keep_end else 0
    end = chop_cells(text[: -tail - 1 : -1], tail)[0][::-1] if tail else ""
    return chop_cells(text[:columns], columns - tail - 1)[0] + "…" + end
