"""The prompt for a goal that a headless agent does."""

from __future__ import annotations

from sqlalchemy import select

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import results
from long_term_task.ledger.views import describe
from long_term_task.templates import context, report
from long_term_task.templates.renderer import excerpt, render

_CONTEXT_CHARS = 6_000
_RESULT_CHARS = 12_000
_RESULTS_SHOWN = 3
_LEAST_CHARS = 600


def build(store: Store, tx: Transaction, task: Task, goal: Goal) -> str:
    """Includes the latest results, since an agent may not be allowed to read the input file."""
    done = select(Goal).filter_by(task_id=task.id, status="done").where(Goal.result_json != "null")
    if needs := goal.spec.needs:
        done = done.where(Goal.id.in_(needs))
    nearest = tx.scalars(done.order_by(Goal.position.desc()).limit(_RESULTS_SHOWN)).all()
    subtasks = [each for each in results.of_subtasks(tx, task) if each["result"] is not None]
    share = max(_RESULTS_SHOWN * _RESULT_CHARS // max(len(subtasks), _RESULTS_SHOWN), _LEAST_CHARS)
    shown = subtasks[-(_RESULTS_SHOWN * _RESULT_CHARS // share) :]
    return render(
        store.work_dir,
        "prompt.txt",
        report.language(tx, task),
        goal=describe.goal(task, goal),
        check=goal.spec.check,
        context=context.build(store, tx, task, _CONTEXT_CHARS, goal=goal)["text"],
        results=[(each.id, excerpt(each.result, _RESULT_CHARS)) for each in reversed(nearest)],
        subtasks=[(excerpt(each["name"]), excerpt(each["result"], share)) for each in shown],
        subtasks_left_out=len(subtasks) - len(shown),
    )
