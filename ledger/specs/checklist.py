"""A Markdown plan, read as a task file."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Sequence
from typing import Any

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import outline, spec, steps
from long_term_task.ledger.specs.outline import Block, Entry
from long_term_task.ledger.specs.spec import ChecklistGoal, GoalSpec, Path, TaskSpec
from long_term_task.ledger.specs.yamlfile import Document
from long_term_task.ledger.textfile import plain_key
from long_term_task.text import shorten

_FRONT_MATTER = re.compile(r"---[ \t]*\n(?P<keys>(?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_GENERIC = re.compile(
    r"(?i)(?:[\W_]|implementation|development|project|ralph|fix|plan|tasks?|list|to-?dos?|checklist"
    r"|实[现施]|开发|计划|任务|清单|列表|待办)+"
)
_KEY_LINE = re.compile(r"\s*(?P<key>\w+)(?::(?:\s+|$)|：\s*)(?P<value>.*)")
# The same with emphasis or backticks, or without the space.
_LOOSE_KEY_LINE = re.compile(r"[\s*_`]*(?P<key>[A-Za-z]+)[\s*_`]*[:：](?P<value>.*)")
_GATE_IS_ON = re.compile(
    r"(?i)[\s*_`]*(?P<key>approval|verify)[\s*_`]*[:：][\s*_`]*(?:true|yes|required|needed)[\s*_`.]*"
)
_FIELD = re.compile(r"[*_]*`\w+`[\s*_]*[:：]")
_NO = ("false", "no", "none", "n/a", "not required", "not needed")
_ITEM_KEYS = [key for key in spec.keys_of(GoalSpec) if key not in ("title", "goals")]
_GATE_KEYS = ("check", "approval", "protect")
_TEXT_KEYS = ("check", "run", "acceptance")
_IF_PROSE = "If this line is prose, begin it with a capital."
_TO_INCLUDE = "To have one done, remove its `*` or `~~`, or move it under another heading."
_NEAR_MISS = 0.8
_SHORT_TITLE_CHARS = 200
_OPTIONAL_SHOWN = 20


class Checklist:
    """`data` has a task file's keys, and `notes` say what in the text was left out."""

    def __init__(self, text: str, path: str) -> None:
        self.notes: list[str] = []
        self._front = None
        if found := _FRONT_MATTER.match(text):
            self._front = Document("\n" + found["keys"])
            text = "\n" * found[0].count("\n") + text[found.end() :]
        keys = self._task_keys((self._front and self._front.data) or {})
        self._top, drawn = outline.read(text)
        self.first_heading = next((each.title for each in self._top.walk() if each.level), "")
        title = steps.take_title(self._top)
        steps.mark(self._top)
        self._skip_optional()
        if drawn:
            self.notes.append(
                f"The drawn box at line {', '.join(map(str, drawn[:_OPTIONAL_SHOWN]))} is read as "
                "text, since the file has typed ones. If it is work, write `- [ ] Title`."
            )
        if lines := [each for each in steps.left_as_text(self._top) if each not in drawn]:
            self.notes.append(
                f"The list or bullet at line {', '.join(map(str, lines[:_OPTIONAL_SHOWN]))} has no "
                "box, so it is read as text. If it is work, write `- [ ] Title`."
            )
        self._key_lines: dict[tuple[int, str], int] = {}
        prose = _prose(self._top)
        self.has_name = "name" in map(plain_key, keys)
        for key in [key for key in keys if plain_key(key) == "description"]:
            if isinstance(keys[key], str | None):
                prose.insert(0, keys.pop(key) or "")
        self.data: dict[str, Any] = {
            **({} if self.has_name else {"name": self._name(title, path)}),
            **({"description": "\n\n".join(filter(None, prose))} if any(prose) else {}),
            **keys,
            "goals": self._goals(self._top, 1),
        }

    def with_boxes(self, goals: list[GoalSpec], parent: Entry | None = None) -> list[GoalSpec]:
        """The goals that were parsed from `data`, with their ticks."""
        boxed: list[GoalSpec] = []
        for goal, entry in zip(goals, _goal_entries(parent or self._top), strict=True):
            goal.goals = self.with_boxes(goal.goals, entry)
            boxed.append(ChecklistGoal(**vars(goal), is_ticked=entry.box == "done"))
        return boxed

    def line_of(self, path: Path) -> int:
        if path[:1] != ("goals",):
            return self._front.line_of(path) if self._front else 1
        entry = self._top
        while len(path) > 1 and path[0] == "goals" and isinstance(index := path[1], int):
            if index >= len(below := _goal_entries(entry)):
                break
            entry, path = below[index], path[2:]
        return self._key_lines.get((entry.line, str(path[0]) if path else ""), entry.line)

    def _task_keys(self, written: Any) -> dict[str, Any]:
        """Other tools' keys are left out. A near miss of ltt's stays, to be refused."""
        if not isinstance(written, dict) or "goals" in map(plain_key, written):
            raise InvalidInputError(
                "line 1: The front matter takes the task's keys other than `goals`, such as "
                "`agent: claude`."
            )
        own = [key for key in (*spec.keys_of(TaskSpec), *_GATE_KEYS) if key != "goals"]
        foreign = [key for key in written if not _nearest(plain_key(key), own)]
        if foreign:
            self.notes.append(f"Ignored these keys of the front matter: {', '.join(foreign)}.")
        return {key: value for key, value in written.items() if key not in foreign}

    def _name(self, title: str, path: str) -> str:
        """Where the text doesn't tell this plan from the next, its file or its folder does."""
        if title and not _GENERIC.fullmatch(title):
            return shorten(title, limits.TITLE_CHARS)
        folder, file = os.path.split(path)
        stem = os.path.splitext(file)[0]
        return (
            self.first_heading and _GENERIC.fullmatch(stem) and os.path.basename(folder)
        ) or stem

    def _skip_optional(self) -> None:
        skipped = []
        for entry in self._top.walk():
            optional = (
                each for child in entry.children if child.is_optional for each in child.walk()
            )
            skipped += [each for each in optional if each.box == "open"]
            entry.children = [each for each in entry.children if not each.is_optional]
        if not self._top.has_boxes:
            raise InvalidInputError(f"All its items are optional. {_TO_INCLUDE}")
        if skipped:
            listed = sorted(skipped, key=lambda each: each.line)[:_OPTIONAL_SHOWN]
            lines = [f"  line {each.line}: {shorten(each.title, 80)}" for each in listed]
            more = [f"  and {len(skipped) - len(listed)} more"] * (len(skipped) > len(listed))
            opening = f"Skipped as optional. {_TO_INCLUDE}"
            self.notes.append("\n".join([opening, *lines, *more]))

    def _goals(self, parent: Entry, level: int) -> list[dict[str, Any]]:
        entries = _goal_entries(parent)
        spec.require_depth(level if entries else 0)
        return [self._goal(each, level) for each in entries]

    def _goal(self, entry: Entry, level: int) -> dict[str, Any]:
        keys: dict[str, Any] = {}
        for block in entry.blocks:
            self._take_keys(entry, block, keys)
        _split_off_own_work(entry)
        title, prose = entry.title, [entry.label, *_prose(entry), keys.pop("acceptance", "")]
        if len(title) > limits.TITLE_CHARS:
            title, prose = shorten(title, _SHORT_TITLE_CHARS), [title, *prose]
        return {
            "title": title,
            "acceptance": "\n\n".join(filter(None, prose)) or None,
            **keys,
            "goals": self._goals(entry, level + 1),
        }

    def _take_keys(self, entry: Entry, block: Block, keys: dict[str, Any]) -> None:
        """Move a block's `key: value` lines into `keys`."""
        lines: dict[int, str | None] = dict(enumerate(block.text.split("\n"), start=block.line))
        if block.kind == "paragraph":
            candidates, known = {number: text or "" for number, text in lines.items()}, _ITEM_KEYS
        else:
            candidates = {item.line: item.title for item in block.items}
            # Among other bullets, `id: text` describes a field of what is to be built.
            others = {number for number, text in candidates.items() if not _is_key(text)}
            known = [*_GATE_KEYS] if others else _ITEM_KEYS
            for number, text in list(candidates.items()):
                if _FIELD.match(text) and others - {number}:  # So does "`check`: text".
                    del candidates[number]
        for number, text in candidates.items():
            if pair := self._key_in(text, number, known):
                if pair[0] in keys:
                    raise InvalidInputError(f"line {number}: `{pair[0]}` is given twice. Keep one.")
                keys[pair[0]], lines[number] = pair[1], None
                self._key_lines[entry.line, pair[0]] = number
        block.text = "\n".join(text for text in lines.values() if text is not None).strip()

    def _key_in(self, text: str, line: int, known: Sequence[str]) -> tuple[str, Any] | None:
        """Plans say "Run: …" and "Verify: …" to their reader, so only a lower-case key is one."""
        if gate := _GATE_IS_ON.fullmatch(text):
            return gate["key"].lower(), "true"
        exact = _KEY_LINE.fullmatch(text)
        if not (found := _LOOSE_KEY_LINE.fullmatch(text) or exact):
            return None
        key, value = found["key"], found["value"].strip().replace("\xa0", " ")
        if exact and exact["key"] in known:
            return key, _value(key, value, line)
        if key.lower() == "approval" and value.strip("*_`. ").lower() in _NO:
            return None
        # Not read as a key, since "`check`: tests the input" would then be run by a shell.
        is_meant = key in _GATE_KEYS or (key in known and key != "verify" and "`" not in text)
        if is_meant:
            form = "approval: true" if key == "approval" else f"{key}: VALUE"
            raise InvalidInputError(
                f"line {line}: This looks like a key. Write it as `{form}`, with that space and "
                f"no marks around it. {_IF_PROSE}"
            )
        is_unknown = exact and key.islower() and key not in _ITEM_KEYS
        if is_unknown and (meant := _nearest(key, _GATE_KEYS)):
            raise InvalidInputError(
                f"line {line}: Unknown key `{key}`. Did you mean `{meant}`? {_IF_PROSE}"
            )
        if key.lower() == "check":
            self.notes.append(f"Line {line} is read as prose. To have it run, write `check:`.")
        elif key.lower() == "approval":
            self.notes.append(f"Line {line} is read as prose. To be asked, write `approval: true`.")
        return None


def _is_key(text: str) -> bool:
    found = _KEY_LINE.fullmatch(text)
    return bool(_GATE_IS_ON.fullmatch(text) or (found and found["key"] in _ITEM_KEYS))


def _value(key: str, text: str, line: int) -> Any:
    """A shell would run what is between backticks, and then run its output."""
    if code := re.fullmatch(r"(`+)((?:(?!\1).)+)\1\.?", text):
        return code[2].strip()
    if text in ("", "|", ">", "|-", ">-") or (key in ("check", "run") and text.startswith("`")):
        raise InvalidInputError(
            f"line {line}: Write the value of `{key}` on this line, and nothing else. {_IF_PROSE}"
        )
    is_text = key in _TEXT_KEYS or (key == "protect" and not text.startswith("["))
    if is_text and not re.fullmatch(r"\"[^\"]*\"|'[^']*'", text):
        return text
    return (Document("\n" * (line - 1) + f"{key}: {text}").data or {})[key]


def _nearest(key: str, known: Sequence[str]) -> str | None:
    if key == "project":  # A common word, and no slip for `protect`.
        return None
    return next(iter(difflib.get_close_matches(key, known, n=1, cutoff=_NEAR_MISS)), None)


def _goal_entries(parent: Entry) -> list[Entry]:
    return [each for each in parent.children if each.has_boxes]


def _prose(entry: Entry) -> list[str]:
    others = [each for each in entry.children if not each.has_boxes]
    return [block.text for block in entry.blocks] + [t for o in others for t in steps.as_text(o)]


def _split_off_own_work(item: Entry) -> None:
    """A parent is done when its children are, so one that lists work of its own gets a child."""
    below = _goal_entries(item)
    if item.box and below:
        before = [block for block in item.blocks if block.line < below[0].line and block.text]
        if sum(len(block.items) for block in before) > 1:
            own = [Block(block.text, block.line, "prose") for block in before]
            item.blocks = [block for block in item.blocks if block not in before]
            item.children.insert(0, Entry(item.title, item.line, box=item.box, blocks=own))
