"""A Markdown checklist, read as a task file."""

from __future__ import annotations

import re
import textwrap
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import ChecklistGoal, GoalSpec, Path
from long_term_task.ledger.specs.yamlfile import Document
from long_term_task.ledger.textfile import plain_key

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_FRONT_MATTER = re.compile(r"---[ \t]*\n(?P<keys>(?:.*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_BOX = re.compile(r"\[([ xX\u3000\xa0]?)\](?![(\[:])\s*")
# Markdown wants plain spaces around these marks, and editors and keyboards give other ones.
_LINE_START = re.compile(
    r"^(?:[^\S\n]|>)*(?:#{1,6}[^\S\n]|(?:[-*+]|\d+[.)])[^\S\n]+(?=\[))", re.MULTILINE
)
_MOST_NESTING = 120


@dataclass
class _Entry:
    """A checklist item, or a heading or plain bullet that may have some below it."""

    title: str
    line: int
    is_done: bool | None = None
    """None if it has no box."""
    prose: list[str] = field(default_factory=list)
    children: list[_Entry] = field(default_factory=list)

    @property
    def is_goal(self) -> bool:
        return self.is_done is not None or any(child.is_goal for child in self.children)


class Checklist:
    """`data` has the task's keys, with no goals. `name` serves if nothing in the text gives one."""

    def __init__(self, text: str, name: str) -> None:
        from markdown_it import MarkdownIt, tree

        self._front = None
        if found := _FRONT_MATTER.match(text):
            self._front = Document("\n" + found["keys"])
            text = "\n" * found[0].count("\n") + text[found.end() :]
        keys = (self._front and self._front.data) or {}
        if not isinstance(keys, dict) or "goals" in map(plain_key, keys):
            raise InvalidInputError(
                "line 1: The front matter takes the task's keys other than `goals`, such as "
                "`agent: claude`."
            )
        self._lines = text.split("\n")
        self._description: list[str] = []
        self._top = _Entry("", 1)
        parser = MarkdownIt("commonmark", {"maxNesting": _MOST_NESTING})
        text = _LINE_START.sub(lambda start: re.sub(r"[^\S\t]", " ", start[0]), text)
        self._read(tree.SyntaxTreeNode(parser.parse(text)))
        if not self._top.is_goal:
            raise InvalidInputError("It has no checklist. Write each goal as a line `- [ ] Title`.")
        own = {"name": self._top.title or name, "description": "\n\n".join(self._description)}
        given = set(map(plain_key, keys))
        self.data: dict[str, Any] = {k: v for k, v in own.items() if k not in given} | keys

    def goals(self) -> list[GoalSpec]:
        return _goals(self._top, 1)

    def line_of(self, path: Path) -> int:
        if path[:1] != ("goals",):
            return self._front.line_of(path) if self._front else 1
        entry = self._top
        for index in (part for part in path if isinstance(part, int)):
            entry = [child for child in entry.children if child.is_goal][index]
        return entry.line

    def _read(self, root: SyntaxTreeNode) -> None:
        sections = [(0, self._top)]
        other: list[tuple[_Entry, str]] = []
        for node in root.children:
            if node.type != "heading":
                other += [(sections[-1][1], text) for text in self._take(node, sections[-1][1])]
            elif not (self._top.title or self._top.children):
                self._top.title = _text(node)
            else:
                while sections[-1][0] >= (level := int(node.tag[1])):
                    sections.pop()
                sections[-1][1].children.append(heading := _Entry(_text(node), _line(node)))
                sections.append((level, heading))
                other.append((heading, ""))
        for section, text in other:
            if text or not section.is_goal:
                self._description.append(text or f"{section.title}:")

    def _take(self, node: SyntaxTreeNode, parent: _Entry) -> list[str]:
        """Adds the block's checklist items to `parent`, and returns its other text."""
        if not any(_box(each) for each in node.walk()):
            return [] if node.type == "hr" or _is_comment(node) else [self._source(node)]
        if node.type != "list_item":
            return [text for child in node.children for text in self._take(child, parent)]
        first, *rest = node.children
        if first.type != "paragraph":
            return [text for child in node.children for text in self._take(child, parent)]
        box = _box(node)
        title, _, more = _text(first)[box.end() if box else 0 :].partition("\n")
        entry = _Entry(title, _line(node), box[1] in ("x", "X") if box else None)
        entry.prose = [more, *(text for child in rest for text in self._take(child, entry))]
        parent.children.append(entry)
        return []

    def _source(self, node: SyntaxTreeNode) -> str:
        start, end = node.map or (0, 0)
        return textwrap.dedent("\n".join(self._lines[start:end])).strip()


def chooses_name(text: str) -> bool:
    """Whether the front matter of a valid checklist has a `name`."""
    found = _FRONT_MATTER.match(text)
    return "name" in map(plain_key, (found and Document(found["keys"]).data) or ())


def _goals(parent: _Entry, level: int) -> list[GoalSpec]:
    entries = [each for each in parent.children if each.is_goal]
    spec.require_depth(level if entries else 0)
    return [
        ChecklistGoal(
            each.title,
            acceptance="\n\n".join(filter(None, each.prose)) or None,
            goals=_goals(each, level + 1),
            is_ticked=bool(each.is_done),
        )
        for each in entries
    ]


def _box(node: SyntaxTreeNode) -> re.Match[str] | None:
    is_item = node.type == "list_item" and node.children and node.children[0].type == "paragraph"
    return _BOX.match(_text(node.children[0])) if is_item else None


def _text(block: SyntaxTreeNode) -> str:
    """A heading's or paragraph's Markdown, since an agent is best given it as it was written."""
    return "\n".join(line.strip() for line in block.children[0].content.split("\n"))


def _line(node: SyntaxTreeNode) -> int:
    return (node.map or (0,))[0] + 1


def _is_comment(node: SyntaxTreeNode) -> bool:
    return node.type == "html_block" and node.content.lstrip().startswith("<!--")
