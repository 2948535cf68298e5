"""YAML as plain data with line numbers.

Every scalar stays text, so `yes`, `1.10` and `09:00` mean what the author wrote; the model that
receives the data converts only where it wants a number or a flag.
"""

from __future__ import annotations

import re
from typing import Any

import yaml

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError, LimitError
from long_term_task.ledger.specs.spec import Path, require_depth
from long_term_task.ledger.textfile import plain_key

_Loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_DEEPEST = 2 * limits.LEVELS + 10
_NUMBER_SIGN = re.compile(r" #\d")  # as in "Fix bug #12"


class Document:
    def __init__(self, text: str) -> None:
        try:
            _check_limits(text)
            self._root = yaml.compose(text, _Loader)
        except yaml.MarkedYAMLError as error:
            if "nesting depth" in str(error.problem):  # libyaml's own limit, which is far deeper
                require_depth(_DEEPEST)
            raise _syntax_error(text, error) from None
        except yaml.YAMLError as error:
            raise InvalidInputError(f"This is not YAML text: {error}") from None
        self.data = _plain(self._root) if self._root else None

    def line_of(self, path: Path) -> int:
        """The line of the deepest part of `path` that the file has."""
        node, line = self._root, 0
        for part in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                key = node = node.value[part]
            elif isinstance(part, int):  # One entry was written in place of a list.
                continue
            elif isinstance(node, yaml.MappingNode):
                pairs = [pair for pair in node.value if plain_key(pair[0].value) == plain_key(part)]
                if not pairs:
                    break
                key, node = pairs[0]
            else:
                break
            line = key.start_mark.line
        return line + 1


def _check_limits(text: str) -> None:
    """Refuse tags, deep nesting and alias bombs from the event stream, before anything is built."""
    size = values = 0
    # Sizes and counts of values: at the start of each open node, and within each anchored one.
    open_nodes, anchored = list[tuple[str | None, int, int]](), dict[str | None, tuple[int, int]]()
    for count, event in enumerate(yaml.parse(text, _Loader)):
        # YAML would read `check: ! grep x` as `grep x`, which means the opposite.
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str") and event.start_mark:
            line = event.start_mark.line + 1
            raise InvalidInputError(f"line {line}: Put text that begins with ! in quotes.")
        if isinstance(event, yaml.ScalarEvent):
            end = event.end_mark
            if end and event.value and not event.style and _NUMBER_SIGN.match(text, end.index):
                raise InvalidInputError(
                    f"line {end.line + 1}: YAML would drop the text from '#' on. Put the whole "
                    "text in quotes, or a space after the '#' of a comment."
                )
            anchored[event.anchor] = len(event.value) + 1, 1
            size, values = size + len(event.value) + 1, values + 1
        elif isinstance(event, yaml.AliasEvent):
            more_size, more_values = anchored.get(event.anchor, (0, 0))
            if any(anchor == event.anchor for anchor, _, _ in open_nodes):
                more_size = limits.TASK_FILE_BYTES
            size, values = size + more_size, values + more_values
        elif isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append((event.anchor, size, values))
            size, values = size + 4, values + 1
            if len(open_nodes) > _DEEPEST:
                require_depth(len(open_nodes))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size_before, values_before = open_nodes.pop()
            anchored[anchor] = size - size_before, values - values_before
        if min(count, values) > limits.TASK_FILE_VALUES:
            break
        if size > limits.TASK_FILE_BYTES:
            raise LimitError(
                "With its aliases written out, the file is over the limit of 5 MiB. "
                "Use fewer aliases."
            )
    # Each value costs hundreds of bytes once it is built, however short it is in the file.
    what = "With any aliases written out, the file"
    limits.require_within(values, limits.TASK_FILE_VALUES, what, "keys and values", "Split it.")


def _plain(node: yaml.Node, depth: int = 0) -> Any:
    if depth > _DEEPEST:  # Aliases can nest deeper than the text does.
        require_depth(depth)
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, depth + 1) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        return None if not node.style and node.value in ("", "~", "null") else node.value
    merged: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise InvalidInputError(f"line {line}: Put text that begins with {{ or [ in quotes.")
        if key.value in own:
            raise InvalidInputError(f"line {line}: `{key.value}` is given twice. Keep one.")
        item = _plain(value, depth + 1)
        sources = item if isinstance(item, list) else [item]
        if key.value == "<<" and all(isinstance(source, dict) for source in sources):
            for source in sources:
                merged = source | merged
        else:
            own[key.value] = item
    return merged | own


def _syntax_error(text: str, error: yaml.MarkedYAMLError) -> InvalidInputError:
    lines = text.split("\n")
    marks = [mark.line for mark in (error.problem_mark, error.context_mark) if mark]
    marks = [min(line, len(lines) - 1) for line in marks] or [0]
    remedy = "Check the indentation, and put text with ': ', '#', '*' or brackets in quotes."
    line = marks[0]
    for suspect in [*marks, max(marks[0] - 1, 0)]:
        indent = lines[suspect][: -len(lines[suspect].lstrip()) or None]
        if indent.strip(" "):
            line, remedy = suspect, "Indent with plain spaces, not tabs or full-width spaces."
            break
        if lines[suspect].startswith("```"):
            line, remedy = suspect, "Remove the ``` lines around the task."
            break
        if re.match(r"[ -]*\w+:[^\S \t]", lines[suspect]):
            line, remedy = suspect, "Write a plain space after the colon, not a no-break one."
            break
        if "：" in lines[suspect] and ":" not in lines[suspect]:
            line, remedy = suspect, "Write ':' and a space after a key, not a full-width '：'."
            break
    return InvalidInputError(f"line {line + 1}: This is not valid YAML ({error.problem}). {remedy}")
