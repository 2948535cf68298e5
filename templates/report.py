"""The progress report, the brief and the watchdog's report."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import Brief, Finding, Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import board, budgets, questions
from long_term_task.ledger.knowledge import briefs, findings
from long_term_task.ledger.lifecycle import cycles, task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import BriefView, WatchdogReport
from long_term_task.ledger.views import describe
from long_term_task.templates.renderer import language_of, render
from long_term_task.text import format_usage

_UNCHANGED_SHOWN = 8
_CYCLES_SHOWN = 30


def language(tx: Transaction, task: Task) -> str:
    """Samples the first goals and latest conclusions, so that it is quick on a large task."""
    titles = select(Goal.title).filter_by(task_id=task.id).order_by(Goal.position).limit(50)
    latest = findings.standing(task).order_by(None).order_by(Finding.number.desc()).limit(50)
    texts = (tx.scalars(titles), tx.scalars(latest.with_only_columns(Finding.text)))
    return language_of(task.spec.lang, [task.name, *texts[0], *texts[1]])


def markdown(store: Store, tx: Transaction, task: Task, most_goals: int | None = None) -> str:
    lang = language(tx, task)
    return render(store.work_dir, "report.md", lang, **_progress(tx, task, lang, most_goals))


def html(store: Store, tx: Transaction, task: Task) -> str:
    shown = briefs.current(tx, task) if task.findings_clock else None
    lang = language(tx, task)
    return render(
        store.work_dir,
        "report.html",
        lang,
        **_progress(tx, task, lang, None),
        cycles=describe.timeline(tx, task, _CYCLES_SHOWN),
        brief=shown and briefs.as_json(tx, task, shown, full=task.spec.brief == "full"),
    )


def brief(
    work_dir: Path | None,
    tx: Transaction,
    task: Task,
    shown: Brief,
    *,
    full: bool = False,
    sections: bool = False,
) -> BriefView:
    """The brief's JSON, with its Markdown as `text`. `sections` keeps empty sections too."""
    full = full or task.spec.brief == "full"
    data = briefs.as_json(tx, task, shown, full=full)
    unchanged = [item for item in data["items"] if item["mark"] == "unchanged"]
    text = render(
        work_dir,
        "brief.md",
        language(tx, task),
        topic=task.name,
        brief=data,
        changed=[item for item in data["items"] if item["mark"] != "unchanged"],
        unchanged=unchanged if full else unchanged[:_UNCHANGED_SHOWN],
        full=full,
        is_quiet=not (data["changes"] or full or sections),
    )
    return {**data, "text": text}


def watchdog(store: Store, data: WatchdogReport) -> str:
    lang = language_of(None, (task["name"] for task in data["tasks"]))
    return render(store.work_dir, "watchdog.md", lang, **data)


def _progress(tx: Transaction, task: Task, lang: str, most_goals: int | None) -> dict[str, Any]:
    goals = [goal for goal in graph.all_goals(tx, task, most_goals) if goal.status != "dropped"]
    return {
        "task": {"id": task.id, "name": task.name, "status": task.status, "cycle": task.cycle},
        "description": task.spec.description,
        "timezone": task.timezone,
        "now": tx.now,
        "progress": cycles.progress(tx, task),
        "used": format_usage(budgets.of_cycle(tx, task), lang),
        "used_in_total": format_usage(budgets.in_total(tx, task), lang),
        "goals": describe.tree(task, goals),
        "questions": {
            each["goal_id"]: each for each in questions.of_cycle(tx, task) if not each["answer"]
        },
        "subtasks": [describe.summary(child) for child in task_tree.of_this_cycle(tx, task)],
        "whiteboard": board.read(tx, task)["agents"],
        "goals_left_out": max(task.total_steps - len(goals), 0),
    }
