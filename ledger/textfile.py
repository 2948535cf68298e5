"""Reading the text that people and their programs save, in whichever encoding."""

import json
import math
import os
import re
from collections.abc import Iterable
from typing import Any

from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError

# Output is often cut or has stray bytes, and almost any bytes pass for the further ones.
_OUTPUT_ENCODINGS = ["utf_8", "utf_16", "gb18030"]
_FILE_ENCODINGS = [*_OUTPUT_ENCODINGS, "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_CHAOS = 0.2  # the library's own default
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
    if (text := _decode(data, _FILE_ENCODINGS)) is None:
        raise InvalidInputError(f"{what} is not UTF-8, UTF-16 or GBK text. Save it as UTF-8.")
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
    text = _decode(data, _OUTPUT_ENCODINGS) or data.decode("utf-8-sig", errors="replace")
    return limits.storable(text.replace("\r\n", "\n"))


def _decode(data: bytes, encodings: list[str]) -> str | None:
    from charset_normalizer import from_bytes

    readings = from_bytes(
        data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    # Not `best()`: on a few words it takes `测试` in UTF-8, or `股票` in GBK, for cp1252.
    fitting = [
        each
        for each in readings
        if each.chaos < _MOST_CHAOS or each.bom or (each.encoding == "utf_8" and 0 not in data)
    ]
    fitting.sort(key=lambda each: (each.encoding != "utf_8", each.encoding != "gb18030"))
    return str(fitting[0]) if fitting else None
