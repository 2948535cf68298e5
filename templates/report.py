"""The progress report."""

from __future__ import annotations

from long_term_task.ledger import cycles, plan, views
from long_term_task.ledger.models import Task
from long_term_task.ledger.store import Transaction
from long_term_task.templates.renderer import language_of, render


def markdown(tx: Transaction, task: Task) -> str:
    goals = [goal for goal in plan.all_goals(tx, task) if goal.status != "dropped"]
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
    )
