"""A Markdown text as a tree of headings and list items, each with the text that belongs to it."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.specs.spec import require_depth

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_DONE = r"[xXｘ✓✔✅√☑]\ufe0f?|(?i:done|completed?)"
# Most letters in brackets are tags, such as spec-kit's [P], and digits are citations.
_OPEN = r"[^\w\s\[\]]{1,2}|[_ov]|(?i:todo|wip|blocked|pending|in[ _-]progress|skip(?:ped)?|n/a)"
_MARK = (
    rf"[\[［【](?:[^\S\n]*[\]］】]|[^\S\n]*(?:(?P<done>{_DONE})|{_OPEN})[^\S\n]*[\]］】](?![(:]))"
)
# Kiro's star for an optional item. A star that a word follows begins emphasis.
_BOX = re.compile(rf"(?P<bold>\*\*)?{_MARK}(?P<optional>\\?\*(?=\s|\d)| \*(?= ))?\s*")
_BULLET = r"(?:[-*+•]|\d+[.)])"
# Markdown wants plain spaces around these marks, and editors and keyboards give other ones.
_LINE_START = re.compile(rf"(?m)^(?:[^\S\n]|>)*(?:#{{1,6}}[^\S\n]|{_BULLET}[^\S\n]+(?=\[))")
_LOOSE_ITEM = re.compile(r"(?m)^([ \t>]*)(?:[-+•*]|• +|)(?=\[[ xX]\] )")
_DRAWN_BOX = re.compile(
    rf"(?m)^(?P<start>(?P<indent>[ \t>]*)(?P<bullet>{_BULLET}[^\S\n]+)?)"
    r"(?:(?P<open>[☐⬜🔲])|[☑☒🗹]|(?P<tick>[✅✔✓]))[\ufe0e\ufe0f]?[^\S\n]*(?=\S)"
)
_LOOKS_LIKE_ITEM = re.compile(rf"[\s>]*(?:{_BULLET}\s*)+{_MARK}|.*\|\s*(?:- )?\[ \]")
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LABEL = re.compile(r"\*\*[^*\n]+\*\*[:：]?|[^\n]{1,80}[:：]")
_MOST_NESTING = 120
_HEADING_LEVELS = 6


@dataclass
class Block:
    text: str
    line: int
    kind: str
    """markdown-it's name for it, such as `paragraph` or `fence`."""
    items: list[Entry] = field(default_factory=list)
    """Those of a list that has no boxes."""


@dataclass
class Entry:
    title: str
    line: int
    level: int = 0
    """A heading's level. 0 for a list item, and for the whole text."""
    box: Literal["open", "done"] | None = None
    is_optional: bool = False
    label: str = ""
    """The line that introduces its list, such as "Acceptance criteria:"."""
    blocks: list[Block] = field(default_factory=list)
    children: list[Entry] = field(default_factory=list)

    @property
    def has_boxes(self) -> bool:
        return any(each.box for each in self.walk())

    def walk(self) -> Iterator[Entry]:
        yield self
        for child in self.children:
            yield from child.walk()


def read(text: str) -> tuple[Entry, list[int]]:
    """Also the lines whose drawn boxes stay text: beside typed ones, they are often a legend."""
    text = _COLOUR.sub("", text)  # A plan that was copied from a terminal.
    reader, typed = _Reader(text, text), _with_typed_boxes(text)
    if typed != text and not reader.top.has_boxes:
        return _Reader(text, typed).top, []
    pairs = enumerate(zip(text.split("\n"), typed.split("\n"), strict=True), start=1)
    return reader.top, [n for n, (old, new) in pairs if old != new and n not in reader.examples]


class _Reader:
    def __init__(self, written: str, text: str) -> None:
        from markdown_it import MarkdownIt, tree

        self._written = written.split("\n")
        self.examples: set[int] = set()  # The lines of fences and comments.
        text = _LINE_START.sub(lambda start: re.sub(r"[^\S\t]", " ", start[0]), text)
        text = _LOOSE_ITEM.sub(r"\1- ", text)
        parser = MarkdownIt("commonmark", {"maxNesting": _MOST_NESTING})
        root = tree.SyntaxTreeNode(parser.parse(text))
        self.top = Entry("", 1)
        sections, body = [self.top], list["SyntaxTreeNode"]()
        for node in root.children:
            if node.type != "heading":
                body.append(node)
                continue
            self._fill(sections[-1], body)
            heading, body = _entry(_text(node), _line(node)), []
            heading.level = int(node.tag[1])
            while sections[-1].level >= heading.level:
                sections.pop()
            sections[-1].children.append(heading)
            sections.append(heading)
        self._fill(sections[-1], body)
        require_depth(_depth(self.top) - _HEADING_LEVELS)
        self._require_all_read(root, text.split("\n"))

    def _fill(self, parent: Entry, nodes: list[SyntaxTreeNode]) -> None:
        """Text after an item is that item's, unless it closes a whole list or opens the next."""
        lists = [index for index, node in enumerate(nodes) if _has_box(node)]
        owner, label = parent, ""
        for index, node in enumerate(nodes):
            if index in lists:
                items = self._items(node, parent)
                for item in items:
                    item.label = label
                parent.children += items
                closes = index == lists[-1] and len(items) > 1
                owner, label = parent if closes or not items else items[-1], ""
            elif node.type == "hr":
                owner = parent
            elif (
                index + 1 in lists
                and node.type == "paragraph"
                and _LABEL.fullmatch(text := _text(node))
            ):
                label = text
            elif not _is_comment(node):
                owner.blocks.append(self._block(node))

    def _items(self, node: SyntaxTreeNode, parent: Entry) -> list[Entry]:
        """The entries in a block that has boxes. Its other text goes to `parent`."""
        items: list[Entry] = []
        for child in node.children:
            is_item = child.type == "list_item" and _opening(child) is not None
            # A numbered step is one, even if its box was forgotten.
            if is_item and (_has_box(child) or node.type == "ordered_list"):
                items.append(item := self._item(child))
                item.box = item.box or (None if item.has_boxes else "open")
            elif _has_box(child):
                items += self._items(child, parent)
            else:
                parent.blocks.append(self._block(child))
        return items

    def _item(self, node: SyntaxTreeNode) -> Entry:
        title, _, more = (_opening(node) or "").partition("\n")
        item = _entry(title, _line(node))
        if more:
            item.blocks.append(Block(more, item.line + 1, "paragraph"))
        self._fill(item, node.children[1:])
        return item

    def _block(self, node: SyntaxTreeNode) -> Block:
        start, end = node.map or (0, 0)
        text = textwrap.dedent("\n".join(self._written[start:end])).strip()
        listed = [node] if node.type == "list_item" else node.children
        items = [self._item(each) for each in listed if _opening(each)]
        return Block(text, start + 1, node.type, items)

    def _require_all_read(self, root: SyntaxTreeNode, lines: list[str]) -> None:
        """Markdown takes some items for code, HTML or the rest of a paragraph."""
        known = {each.line for each in self.top.walk() if each.box}
        for node in root.walk(include_self=False):
            if node.map and (node.type == "fence" or _is_comment(node)):
                inside = lines[node.map[0] + 1 : node.map[1]]
                if _is_unclosed(node, inside) and any(map(_LOOKS_LIKE_ITEM.match, inside)):
                    raise InvalidInputError(
                        f"line {_line(node)}: This is never closed, so it hides the items after "
                        f"it. End it with {node.markup or '-->'} on a line of its own."
                    )
                self.examples.update(range(node.map[0] + 1, node.map[1] + 1))
        known |= self.examples
        for number, line in enumerate(lines, start=1):
            if number not in known and _LOOKS_LIKE_ITEM.match(line):
                raise InvalidInputError(
                    f"line {number}: This looks like an item, but Markdown reads it as code, HTML "
                    "or a table. Write `- [ ] Title`, unindented and after a blank line; or put "
                    "it between ``` lines if it is an example."
                )


def _with_typed_boxes(text: str) -> str:
    """A ✅ also adorns plain bullets, so it is a box only at a depth that has open ones."""

    def depth(box: re.Match[str]) -> tuple[str, bool]:
        return box["indent"], bool(box["bullet"])

    def typed(box: re.Match[str]) -> str:
        if box["tick"] and depth(box) not in depths:
            return box[0]
        return box["start"] + ("[ ] " if box["open"] else "[x] ")

    depths = {depth(each) for each in _DRAWN_BOX.finditer(text) if each["open"]}
    return _DRAWN_BOX.sub(typed, text)


def _entry(text: str, line: int) -> Entry:
    if not (box := _BOX.match(text)):
        return Entry(text, line)
    title = (box["bold"] or "") + text[box.end() :]
    state: Literal["open", "done"] = "done" if box["done"] else "open"
    return Entry(title.removeprefix("****").strip(), line, 0, state, bool(box["optional"]))


def _depth(entry: Entry) -> int:
    return max((1 + _depth(child) for child in entry.children), default=0)


def _has_box(node: SyntaxTreeNode) -> bool:
    return any(_BOX.match(_opening(each) or "") for each in node.walk())


def _opening(node: SyntaxTreeNode) -> str | None:
    """A list item's first paragraph."""
    is_item = node.type == "list_item" and node.children and node.children[0].type == "paragraph"
    return _text(node.children[0]) if is_item else None


def _text(block: SyntaxTreeNode) -> str:
    """A heading's or paragraph's Markdown, since an agent is best given it as it was written."""
    return "\n".join(line.strip() for line in block.children[0].content.split("\n"))


def _line(node: SyntaxTreeNode) -> int:
    return (node.map or (0,))[0] + 1


def _is_unclosed(node: SyntaxTreeNode, after_opening: list[str]) -> bool:
    """For a fence or a comment."""
    if node.type == "fence":
        return len(node.content.removesuffix("\n").split("\n")) >= len(after_opening)
    return "-->" not in node.content


def _is_comment(node: SyntaxTreeNode) -> bool:
    return node.type == "html_block" and node.content.lstrip().startswith("<!--")
