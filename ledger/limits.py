"""The limits on what users store, and the checks that all stored text passes."""

import json
from collections.abc import Iterator, Sequence
from typing import TypeVar

from long_term_task.ledger.errors import InvalidInputError, LimitError

GOALS = 10_000
LEVELS = 50
TITLE_CHARS = 1_000
FINDING_CHARS = 10_000
FINDINGS_AT_ONCE = 10_000
KEY_CHARS = 500
QUOTE_CHARS = 2_000
LATER_GOALS = 20
RESULT_BYTES = 1024 * 1024
TASK_FILE_BYTES = 5 * 1024 * 1024
TASK_FILE_VALUES = 300_000
SUBTASKS = 1_000
SUBTASK_LEVELS = 10
ENTRY_BYTES = 64 * 1024
QUEUED_ITEMS = 10_000
ERROR_CHARS = 4_000
CHECKPOINT_FILES = 200_000
CHECKPOINT_BYTES = 1 << 30
CHECKPOINT_DAYS = 90
FLOW_RUN_DAYS = 30
PATCH_CHARS = 1_000_000
# Well below Python's recursion limit, so that what is stored can be read from any call depth.
JSON_LEVELS = 500
IDS_IN_A_QUERY = 500

_T = TypeVar("_T")


def in_portions(ids: Sequence[_T]) -> Iterator[Sequence[_T]]:
    """A statement takes only so many parameters."""
    for start in range(0, len(ids), IDS_IN_A_QUERY):
        yield ids[start : start + IDS_IN_A_QUERY]


def require_within(size: int, limit: int, what: str, unit: str, remedy: str) -> None:
    if size > limit:
        raise LimitError(f"{what} is over the limit of {limit:,} {unit}. {remedy}")


def require_text(text: str, what: str) -> str:
    """Refuse what neither database, nor a process's arguments, can carry."""
    if not isinstance(text, str):
        raise InvalidInputError(f"{what} must be text, not {type(text).__name__}.")
    if storable(text) != text:
        raise InvalidInputError(
            f"{what} has a NUL character or bytes that are not UTF-8. Remove them."
        )
    return text


def require_title(text: str, what: str, limit: int = TITLE_CHARS) -> str:
    title = require_text(text, what).strip()
    if not title:
        raise InvalidInputError(f"{what} is empty. Give it some text.")
    require_within(len(title), limit, what, "characters", "Shorten it.")
    return title


def require_json(value: object, what: str) -> str:
    """The value as JSON text that can be stored and read back."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInputError(
            f"{what} is not JSON data ({error}). Use text, numbers, lists and mappings."
        ) from None
    level, depth = [value], 0
    while containers := [each for each in level if isinstance(each, dict | list | tuple)]:
        depth += 1
        require_within(depth, JSON_LEVELS, what, "levels of nesting", "Flatten it.")
        level = [
            v for each in containers for v in (each.values() if isinstance(each, dict) else each)
        ]
    return storable(text)


def storable(text: str) -> str:
    """For text that must be kept whatever it holds, such as a program's output."""
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()
