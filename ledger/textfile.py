"""Bytes into text: a file that a person saved, in its own encoding, and a program's output."""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError

_ENCODINGS = (
    "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gb18030", "cp1252",
)  # fmt: skip
# Keys that people write with a capital inside, as in `TimeZone`.
_ONE_WORD = ("metadata", "milestones", "openclaw", "timeout", "timestamp", "timezone", "webhook")


def read(path: str | os.PathLike[str], limit: int, what: str) -> str:
    data = read_bytes(path, limit, what)
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(
            f"{what} is not UTF-8, UTF-16, GBK or Windows-1252 text (see line {line}). Save it as "
            "UTF-8."
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: str | os.PathLike[str], limit: int, what: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InvalidInputError(
            f"Can't read {os.fspath(path)}: {error.strerror}. Check the path."
        ) from None
    limits.require_within(len(data), limit, what, f"bytes ({limit >> 20} MiB)", "Make it smaller.")
    return data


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
    """A program's output is UTF-8. It may be cut anywhere, so a guess would often be wrong."""
    return limits.storable(data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n"))


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(
        data, include_encodings=_ENCODINGS, no_match_encoding="utf-8", max_bytes=len(data) + 1
    )
    return found["encoding"] or "utf-8"  # None for what looks binary
