"""Reading the text that people and their programs save, in whichever encoding."""

import codecs
import json
import os
import re
from collections.abc import Iterable
from typing import Any

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError

# UTF-32's little-endian mark begins with UTF-16's, so it goes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
# Keys that people write with a capital inside, as in `TimeZone`.
_ONE_WORD = ("metadata", "milestones", "openclaw", "timeout", "timestamp", "timezone", "webhook")


def read(path: str | os.PathLike[str], limit: int, what: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInputError(
            f"Can't read {os.fspath(path)}: {error.strerror}. Check the path."
        ) from None
    limits.require_within(len(data), limit, what, f"bytes ({limit >> 20} MiB)", "Make it smaller.")
    encoding = encoding_of(data)
    try:
        return _with_plain_line_ends(data.decode(encoding or "utf-8"))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(
            f"{what} is not UTF-8, UTF-16 or GBK text (see line {line}). Save it as UTF-8."
        ) from None


def parse_json(text: str, what: str, remedy: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        if not (found := text[error.pos : error.pos + 1]).isascii():
            remedy = f"Write plain ASCII punctuation and spaces in place of {found!r}."
        raise InvalidInputError(f"{what} is not JSON ({error}). {remedy}") from None
    except (ValueError, RecursionError) as error:
        raise InvalidInputError(f"{what} is not JSON ({error}). {remedy}") from None


def fields_of(entry: Any) -> dict[str, Any]:
    """A JSON object whose keys are ltt's, not the user's, so that their spelling may be loose."""
    if not isinstance(entry, dict):
        raise InvalidInputError(f"Expected a JSON object, not {str(entry)[:40]!r}. Fix it.")
    return _without_repeats((plain_key(key), value) for key, value in entry.items())


def plain_key(key: object) -> str:
    """`Retry-Delay`, `retryDelay` and `retry delay` all mean `retry_delay`."""
    words = str(key).strip()
    if words.lower() not in _ONE_WORD:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", words)
    return words.lower().replace("-", "_").replace(" ", "_")


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) is not value and fields[key] != value:
            raise InvalidInputError(f"The key {key!r} is given twice, with different values.")
    return fields


def decode_output(data: bytes) -> str:
    """A program's output is kept whatever it holds."""
    text = data.decode(encoding_of(data) or "utf-8", errors="replace")
    return limits.storable(text.replace("\r\n", "\n"))


def encoding_of(data: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    head = data[:400]
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if head[zeros::2].count(0) > len(head) // 4 > 4 * head[others::2].count(0):
            return encoding
    try:
        data.decode()
    except UnicodeDecodeError:
        return "gb18030" if _reads_as_chinese(data) else None
    return "utf-8"


def _reads_as_chinese(data: bytes) -> bool:
    """Western code pages often pass for GBK too, but then they give only rare characters."""
    try:
        foreign = "".join(char for char in data.decode("gb18030") if not char.isascii())
    except UnicodeDecodeError:
        return False
    common = len(foreign.encode("gb2312", errors="ignore")) // 2
    return common >= 0.7 * len(foreign)


def _with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
