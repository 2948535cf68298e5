"""The progress report."""

from __future__ import annotations

from long_term_task.ledger import cycles, plan, views
from long_term_task.ledger.models import Task
from long_term_task.ledger.store import Store, Transaction
from long_term_task.templates.renderer import language_of, render


def markdown(store: Store, tx: Transaction, task: Task, most_goals: int | None = None) -> str:
    goals = [goal for goal in plan.all_goals(tx, task, most_goals) if goal.status != "dropped"]
    settings = task.spec
    return render(
        "report.md",
        language_of(settings.lang, [task.name, *views.titles(goals)]),
        task={"id": task.id, "name": task.name, "status": task.status, "cycle": task.cycle},
        description=settings.description,
        timezone=settings.timezone,
        now=tx.now,
        progress=cycles.progress(tx, task),
        goals=views.tree(task, goals),
        goals_left_out=task.total_steps - len(goals),
    )


def receipt(store: Store, data: views.Json) -> str:
    """The watchdog's receipt, from `ledger.receipt.build`."""
    return render(
        "watchdog.md", language_of(None, (task["name"] for task in data["tasks"])), **data
    )
