"""Keeping users' text as text in Markdown.

Reports are read raw as often as rendered, so only what would really be markup is escaped:
`7*7` and `[red]` stay as they are. That holds as long as a paragraph or list item has one value.
"""

import re

from long_term_task.text import without_codes

_ALWAYS = r"\\(?=[!-/:-@\[-`{-~]|$)|<(?=[A-Za-z/!?]|[^\s<]+@)|&(?=#?\w+;)|(?<=\])[(\[:]"
_CODE = r"(?<!`)`[^`\s](?:[^`]{0,200}[^`\s])?`(?!`)"
_COMMAND = r"(`(?:ltt [^`]+|budget)`)"
_IN_PAIRS = (r"\*", "`", "~", r"(?<![^\W_])_|_(?![^\W_])")


class Source(str):
    """Markdown that is not to be escaped again."""


def after_label(text: str) -> Source:
    """What follows `Result:` in an item of a nested list. Several lines become a code block."""
    if "\n" not in text:
        return Source(escape(text))
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
    return Source("".join(f"\n    {line}" for line in (fence, *text.splitlines(), fence)))


def as_text(source: str) -> list[list[str]]:
    """The lines of each section, without markup. A heading is the first line of its section."""
    from markdown_it import MarkdownIt

    sections: list[list[str]] = [[]]
    depth, bullet = 0, ""
    for token in MarkdownIt("commonmark", {"html": False}).parse(source):
        if token.type == "heading_open":
            sections.append([])
        elif token.type.startswith("list_item"):
            depth += token.nesting
            bullet = "" if token.nesting < 0 else "• " if depth == 1 else "  ◦ "
        elif token.content:
            parts = token.children or [token]
            text = "".join("\n" if "break" in each.type else each.content for each in parts)
            sections[-1].append(bullet + text.rstrip())
            bullet = ""
    return sections


def with_code(text: str) -> Source:
    """As `escape`, but what is between single backticks is shown as code."""
    return Source(escape(text, kept=_CODE))


def code_parts(text: str) -> list[str]:
    """The text and ltt's own commands in it, by turns."""
    return [part[1:-1] if n % 2 else part for n, part in enumerate(re.split(_COMMAND, text))]


def escape(text: str, kept: str = "(?!)") -> str:
    """`text` on one line, so that it renders as itself. What matches `kept` stays markup."""
    line = " ".join(filter(None, map(str.strip, without_codes(text).splitlines())))
    paired = [mark for mark in _IN_PAIRS if len(re.findall(mark, line)) > 1]
    body = line.rstrip("#")  # A heading would lose its closing signs.
    closing = r"\#" * (len(line) - len(body))
    marks = "|".join([f"({kept})", _ALWAYS, *paired])
    line = re.sub(marks, lambda found: found[1] or f"\\{found[0]}", body) + closing
    line = re.sub(r"^(#+(?= )|>|[-+*](?= |$)|-(?=[- ]*$)|=(?==*$))", r"\\\1", line)
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)
