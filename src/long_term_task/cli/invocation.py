"""One call of `ltt`: who made it, where its output goes, and its global options."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TextIO

from long_term_task.deployments import workspaces
from long_term_task.ledger.errors import NotFoundError
from long_term_task.operations import inspecting
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Users' text can't move the cursor or recolour the terminal. The escapes suit JSON too."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


@dataclass
class Invocation:
    starter: Starter
    stdin: TextIO
    stdout: TextIO
    stderr: TextIO
    served: Workspace | None = None
    """The service's open ledger, if the command runs there."""
    work_dir: str | None = None
    as_json: bool = False

    def __post_init__(self) -> None:
        self.starter = replace(self.starter, warn=lambda text: self.warn(f"Warning: {text}"))

    @cached_property
    def workspace(self) -> Workspace:
        return workspaces.open_dir(self.work_dir, self.starter, self.served)

    def task(self, reference: str, *, deleted: bool = False) -> tuple[Workspace, str]:
        """The first two arguments of an operation on that task."""
        try:
            return self.workspace, inspecting.find(self.workspace, reference, deleted=deleted)
        except NotFoundError as error:
            if not reference.endswith((".yaml", ".yml")):
                raise
            raise NotFoundError(
                f"{error} A task file goes to `ltt run` or `ltt apply`; other commands take the "
                "`name` in it."
            ) from None

    def answer(self, data: Any, text: str | Callable[[], Iterable[str]]) -> None:
        """`data` with --json, and otherwise `text`, or the lines that it makes."""
        if self.as_json:
            self.say(json.dumps(data, ensure_ascii=False))
        else:
            self.say(text if isinstance(text, str) else "\n".join(text()))

    def say(self, text: str) -> None:
        self._write(self.stdout, text.removesuffix("\n"))

    def warn(self, text: str) -> None:
        self._write(self.stderr, text)

    def _write(self, stream: TextIO, text: str) -> None:
        # The service outlives a killed client, whose terminal is at the next prompt by now.
        if self.starter.stop.reason != "lost":
            stream.write(printable(text) + "\n")
            stream.flush()
