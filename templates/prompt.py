"""The prompt for a goal that a headless agent does."""

from __future__ import annotations

from sqlalchemy import select

from long_term_task.ledger import views
from long_term_task.ledger.models import Goal, Task
from long_term_task.ledger.store import Store, Transaction
from long_term_task.templates import context, report
from long_term_task.templates.renderer import excerpt, render

_CONTEXT_CHARS = 6_000
_RESULT_CHARS = 12_000
_RESULTS_SHOWN = 3


def build(store: Store, tx: Transaction, task: Task, goal: Goal) -> str:
    """The nearest results are in it, as an agent may not be allowed to read the input file."""
    done = select(Goal).filter_by(task_id=task.id, status="done").where(Goal.result_json != "null")
    if needs := goal.spec.needs:
        done = done.where(Goal.id.in_(needs))
    nearest = tx.scalars(done.order_by(Goal.position.desc()).limit(_RESULTS_SHOWN)).all()
    return render(
        store.work_dir,
        "prompt.txt",
        report.language(tx, task),
        goal=views.goal(task, goal),
        check=goal.spec.check,
        context=context.build(store, tx, task, _CONTEXT_CHARS, goal=goal)["text"],
        results=[(each.id, excerpt(each.result, _RESULT_CHARS)) for each in reversed(nearest)],
    )
