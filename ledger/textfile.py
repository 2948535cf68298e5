"""Reading the text that people and their programs save, in whichever encoding."""

import codecs
import os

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
