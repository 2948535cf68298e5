"""Parsing a handler's output into the way that its attempt ends."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from long_term_task.handlers import statements
from long_term_task.handlers.call import OUTPUT_KEYS, USAGE_KEYS
from long_term_task.handlers.meter import Used
from long_term_task.ledger import limits, textfile
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import questions
from long_term_task.ledger.execution.agents import Session
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.endings import DEFAULT_RETRY_AFTER, Deferred, Failed
from long_term_task.ledger.knowledge import drafts
from long_term_task.ledger.plans import later
from long_term_task.ledger.types import Usage

_OUTPUT_FILE_BYTES = 16 << 20
_PIECE_BYTES = 8 << 20
_UNINDENTED = re.compile(rb"\n[^\s\]}]")
_SAID_IT_FAILED = "The handler said it failed."
_COUNTS = ("tokens", "cached_tokens")


class Recorder(Protocol):
    """Stores what must outlast a kill, as the attempt goes. Each call is a commit."""

    @property
    def write(self) -> Callable[[Callable[[Transaction, Task], Any]], Any]:
        """Runs a change in a transaction."""

    def session(self, session: Session) -> None: ...

    def wrote(self, paths: list[str]) -> None: ...

    def usage(self, used: Usage) -> bool:
        """`used` is all of this attempt's so far. False if the work must stop for a budget."""

    def has_budget(self) -> bool:
        """Like `may_start_agent`, for a run that can be done without. It pauses nothing."""

    def may_start_agent(self) -> bool:
        """False if the budget allows no further run, such as the verifier's."""


def read_output(
    path: Path, stdout: str, on_usage: Callable[[Used], None] = lambda _: None
) -> Output | Deferred | Failed:
    """The output file, with the end of stdout as the result if the file gives none."""
    written = (
        textfile.read_bytes(path, _OUTPUT_FILE_BYTES, "The output file") if path.exists() else b""
    )
    text = textfile.decode_output(written)
    if not text.strip():
        return Output(stdout)
    data = textfile.parse_json(text, "The output file", 'Write an object such as {"result": 1}.')
    if isinstance(data, dict):
        data = textfile.fields_of(data)
        if (usage := data.pop("usage", None)) is not None:
            on_usage(parse_usage(usage))  # First, since it is spent even if the rest is refused.
        if statements.success_in(data) is False and not data.keys() & {"ask", "retry_after"}:
            reason = data.get("error") or f"{_SAID_IT_FAILED} {text}"
            return Failed(limits.storable(str(reason)))
    return parse_output(data, stdout)


def parse_usage(usage: Any) -> Used:
    if not (
        isinstance(usage, dict)
        and usage.keys() <= USAGE_KEYS
        and all(n is None or (type(n) in (int, float) and 0 <= n < 1e15) for n in usage.values())
        and all((usage.get(name) or 0) % 1 == 0 for name in _COUNTS)
    ):
        raise InvalidInputError(
            f"`usage` is {str(usage)[:200]}. Give dollars and whole tokens, neither below zero, "
            'as in {"usd": 0.02, "tokens": 1500}.'
        )
    counts = (None if usage.get(name) is None else int(usage[name]) for name in _COUNTS)
    return Used(usage.get("usd"), *counts)


def parse_output(data: Any, default_result: Any) -> Output | Deferred:
    if not isinstance(data, dict):
        return Output(data)
    fields = textfile.fields_of(data)
    if unknown := sorted(fields.keys() - OUTPUT_KEYS):
        raise InvalidInputError(
            f"The output has the unknown key {unknown[0]!r}. Put your data under `result`; the "
            "other keys are findings, retract, settle, goals, later, drop, ask, retry_after, "
            "skip_rest and usage."
        )
    if (skip_rest := fields.get("skip_rest")) not in (None, True, False):
        raise InvalidInputError(f"`skip_rest` is {skip_rest!r}. Write true or false, unquoted.")
    output = Output(fields.get("result", default_result), skip_rest=bool(skip_rest))
    output.findings = drafts.parse(fields.get("findings"))
    output.revisions = drafts.revisions(fields.get("retract"), fields.get("settle"))
    output.wishes = later.parse(fields.get("later"), fields.get("drop"))
    if fields.get("goals"):
        from long_term_task.ledger.specs import taskfile

        output.goals = taskfile.parse_goals(fields["goals"])
    if (asked := fields.get("ask")) is not None:
        return replace(deferred(output), ask=questions.parse(asked))
    if (retry_after := fields.get("retry_after")) is not None:
        return deferred(output, retry_after)
    return output


def deferred(output: Output, retry_after: str | float = DEFAULT_RETRY_AFTER) -> Deferred:
    return Deferred(
        retry_after, output.findings, output.goals, output.revisions, wishes=output.wishes
    )


class FailureWatch:
    """A handler program may exit 0 and print `{"success": false, "error": …}`, anywhere."""

    def __init__(self) -> None:
        self._unread = bytearray()
        self._failure: Failed | None = None

    def write(self, chunk: bytes) -> None:
        self._unread += chunk
        if len(self._unread) > _PIECE_BYTES:
            # Before a line that is not indented, since that is unlikely to be inside a value.
            starts = _UNINDENTED.finditer(self._unread, _PIECE_BYTES // 2)
            self._read(max((each.start() for each in starts), default=len(self._unread)))

    def close(self) -> Failed | None:
        self._read(len(self._unread))
        return self._failure

    def _read(self, size: int) -> None:
        text = textfile.decode_output(bytes(self._unread[:size]))
        del self._unread[:size]
        if self._failure is None and "success" in text.lower():
            self._failure = declared_failure(text)


def declared_failure(text: str) -> Failed | None:
    if (reason := statements.failure_in(text)) is None:
        return None
    return Failed(limits.storable(reason or _SAID_IT_FAILED))
