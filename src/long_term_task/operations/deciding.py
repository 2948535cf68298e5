"""Answering an approval or a question on a form, which may be out of date when it comes back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError, RefusedError
from long_term_task.ledger.execution import decisions
from long_term_task.ledger.execution.decisions import Decision
from long_term_task.ledger.plans import graph
from long_term_task.operations import working
from long_term_task.operations.workspace import Workspace
from long_term_task.templates.form import WORDS


class OutOfDateError(RefusedError):
    """The form's matter is settled, or is not what the form showed."""


def version_of(tx: Transaction, decision: Decision) -> str:
    """The key, and for an approval the work before it, which can be redone while it is open."""
    if decision.question:
        return decision.key
    return f"{decision.key}-{graph.token_of(tx, decision.task, decision.goal)}"


def submit(ws: Workspace, task_id: str, version: str, given: Mapping[str, Any], lang: str) -> str:
    """Record a form's fields, and say what they came to: Approved, Rejected or Answered."""
    words, text = WORDS[lang], {name: str(value).strip() for name, value in given.items() if value}
    ws = _WhileOpen(ws.store, ws.starter, version=version)
    try:
        with ws.reading(task_id) as (tx, task):
            decision = _find(tx, task, version)
    except NotFoundError:
        raise OutOfDateError("The task is gone.") from None
    if decision.question:
        if not (answer := "\n".join(filter(None, map(text.get, ("option", "answer"))))):
            raise InvalidInputError(words["needs_answer"])
        working.answer(ws, task_id, decision.question.id, answer)
        return "Answered"
    if text.get("decision") == "yes":
        working.approve(ws, task_id, decision.goal.id, note=text.get("reason"))
        return "Approved"
    if text.get("decision") != "no":
        raise InvalidInputError(words["needs_decision"])
    if not text.get("reason"):
        raise InvalidInputError(words["needs_reason"])
    working.fail(ws, task_id, decision.goal.id, text["reason"], redo=text.get("redo"))
    return "Rejected"


@dataclass(frozen=True)
class _WhileOpen(Workspace):
    """Checks the version in the transaction that records the answer, so nothing comes between."""

    version: str = ""

    @contextmanager
    def writing(self, task: str, *, deleted: bool = False) -> Iterator[tuple[Transaction, Task]]:
        with super().writing(task, deleted=deleted) as (tx, found):
            _find(tx, found, self.version)
            yield tx, found


def _find(tx: Transaction, task: Task, version: str) -> Decision:
    for decision in decisions.open_decisions(tx, Task.id == task.id, Task.paused_by.is_(None)):
        if version.startswith(decision.key) and version_of(tx, decision) == version:
            return decision
    raise OutOfDateError("The form is out of date.")
