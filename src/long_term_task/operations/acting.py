"""The page's buttons. Each acts only on the version that was shown, and runs nothing itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.plans import graph
from long_term_task.ledger.views import offers
from long_term_task.operations import deciding, managing, planning, running, steering
from long_term_task.operations.deciding import OutOfDateError
from long_term_task.operations.workspace import Workspace
from long_term_task.templates import page_outcomes
from long_term_task.templates.page import Visit
from long_term_task.templates.page_words import WORDS

Fields = Mapping[str, str]


def submit(ws: Workspace, by: Visit, task_id: str, form: str, given: Fields) -> str:
    """`form` is one of `FORMS`. Says what was done; an `OutOfDateError` says what was instead."""
    warnings: list[str] = []
    ws = replace(ws, starter=replace(ws.starter, warn=warnings.append))
    try:
        done = FORMS[form](ws, task_id, given, by.lang)
    except OutOfDateError:
        with ws.reading(task_id) as (tx, task):
            raise OutOfDateError(page_outcomes.instead(tx, task, by.wording, form, given)) from None
    return " ".join([WORDS[by.lang][f"did {done}"], *warnings])


def _decide(ws: Workspace, task_id: str, given: Fields, lang: str) -> str:
    return deciding.submit(ws, task_id, given.get("version", ""), given, lang, even_if_paused=True)


def _take_offer(ws: Workspace, task_id: str, given: Fields, _lang: str) -> str:
    def find(tx: Transaction, _: Task) -> offers.Offer:
        # The offer may act on the parent of the task that it was made for.
        if offer := offers.find(tx, tx.get_one(Task, shown.id), given.get("version", "")):
            return offer
        raise OutOfDateError

    with ws.reading(task_id) as (tx, shown):
        action, target, _, goal = find(tx, shown)
    ws = deciding.only_if(ws, find)
    if action == "pause":
        managing.pause(ws, target)
    elif action == "resume":
        managing.resume(ws, target)
    elif goal:
        planning.reopen(ws, target, goal)
    else:
        running.leave_to_service(
            ws, target, again=action == "again", failed=action == "retry_failed"
        )
    return action


def _undo(ws: Workspace, task_id: str, given: Fields, _lang: str) -> str:
    goal = given.get("goal", "")

    def require(tx: Transaction, task: Task) -> None:
        found = graph.by_id(tx, task, goal)
        if not found or offers.to_undo(tx, task, found) != given.get("version"):
            raise OutOfDateError

    change = planning.drop if given.get("then") == "drop" else planning.reopen
    change(deciding.only_if(ws, require), task_id, goal, undo=True)
    return "undo"


def _tell(ws: Workspace, task_id: str, given: Fields, _lang: str) -> str:
    goal = given.get("goal") or None

    def require(tx: Transaction, task: Task) -> None:
        found = graph.find(tx, task, goal) if goal else None
        if offers.to_tell(tx, task, found) != given.get("version"):
            raise OutOfDateError

    steering.tell(deciding.only_if(ws, require), task_id, given.get("text", ""), goal)
    return "tell"


FORMS: dict[str, Callable[[Workspace, str, Fields, str], str]] = {
    "decide": _decide,
    "act": _take_offer,
    "undo": _undo,
    "tell": _tell,
}
