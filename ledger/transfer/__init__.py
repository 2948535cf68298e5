"""Moving data in and out: ltt's own export, and the formats of older tools.

Every import is idempotent, and never changes its source.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from long_term_task.ledger.errors import InvalidInputError

MARKER = "ltt_export"


@dataclass
class ImportResult:
    """What an import added, skipped and paused."""

    format: str
    tasks: list[str] = field(default_factory=list)
    queue_items: int = 0
    already_here: int = 0
    paused: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def require_task_id(task_id: str) -> str:
    """An id names the task's folder, so one from outside must not be a path."""
    if not re.fullmatch(r"[\w-]{1,64}", task_id):
        raise InvalidInputError(f"{task_id!r} can't be a task's id. Use letters and digits.")
    return task_id


def damaged(how: str) -> InvalidInputError:
    return InvalidInputError(
        f"The export is damaged: {how}. Nothing was imported; export it again."
    )
