"""Keeping users' text as text in Markdown.

Reports are read raw as often as rendered, so only what would really be markup is escaped:
`7*7` and `[red]` stay as they are. That holds as long as a paragraph or list item has one value.
"""

import re

_ALWAYS = r"\\(?=[!-/:-@\[-`{-~]|$)|<(?=[A-Za-z/!?]|[^\s<]+@)|&(?=#?\w+;)|(?<=\])[(\[:]"
_IN_PAIRS = (r"\*", "`", "~", r"(?<![^\W_])_|_(?![^\W_])")


def escape(text: str) -> str:
    """`text` on one line, so that it renders as itself."""
    line = " ".join(filter(None, map(str.strip, text.splitlines())))
    paired = [mark for mark in _IN_PAIRS if len(re.findall(mark, line)) > 1]
    body = line.rstrip("#")  # A heading would lose its closing signs.
    closing = r"\#" * (len(line) - len(body))
    line = re.sub("|".join([_ALWAYS, *paired]), r"\\\g<0>", body) + closing
    line = re.sub(r"^(#+(?= )|>|[-+*](?= |$)|-(?=[- ]*$))", r"\\\1", line)
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", line)
