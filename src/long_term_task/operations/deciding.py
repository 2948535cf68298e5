"""Answering an approval or a question on a form, which may be out of date when it comes back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError, RefusedError
from long_term_task.ledger.execution import decisions
from long_term_task.ledger.execution.decisions import Decision
from long_term_task.operations import working
from long_term_task.operations.workspace import Workspace
from long_term_task.templates.form import WORDS


class OutOfDateError(RefusedError):
    """The form's matter is settled, or is not what the form showed."""


def submit(
    ws: Workspace,
    task_id: str,
    version: str,
    given: Mapping[str, Any],
    lang: str,
    *,
    even_if_paused: bool = False,
) -> str:
    """Record a form's fields, and say what they came to: Approved, Rejected or Answered."""
    words, text = WORDS[lang], {name: str(value).strip() for name, value in given.items() if value}
    find = partial(_find, version=version, even_if_paused=even_if_paused)
    ws = only_if(ws, find)
    try:
        with ws.reading(task_id) as (tx, task):
            decision = find(tx, task)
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


def only_if(ws: Workspace, require: Callable[[Transaction, Task], object]) -> Workspace:
    """A workspace that calls `require` in each transaction that writes, so none comes between."""
    return _Conditional(ws.store, ws.starter, require=require)


@dataclass(frozen=True, kw_only=True)
class _Conditional(Workspace):
    require: Callable[[Transaction, Task], object]

    @contextmanager
    def writing(self, task: str, *, deleted: bool = False) -> Iterator[tuple[Transaction, Task]]:
        with super().writing(task, deleted=deleted) as (tx, found):
            self.require(tx, found)
            yield tx, found


def _find(tx: Transaction, task: Task, version: str, even_if_paused: bool) -> Decision:
    is_asked = even_if_paused or not task.paused_by
    if is_asked and (decision := decisions.find(tx, task.id, version)):
        return decision
    raise OutOfDateError("The form is out of date.")
