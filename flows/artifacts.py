"""A task's progress, report and diff, as Prefect artifacts."""

from __future__ import annotations

import re
from typing import Any
from uuid import UUID

from prefect.client.schemas.actions import ArtifactCreate

from long_term_task.flows.names import artifact_key
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import failures
from long_term_task.templates import markdown, report

_GOALS_IN_REPORT = 200


def progress_of(tx: Transaction, task: Task, flow_run_id: UUID | None = None) -> ArtifactCreate:
    about = failures.count_in_words(tx, task, "goals")
    return _artifact("progress", task, "progress", round(task.percent, 1), about, flow_run_id)


def report_of(
    store: Store, tx: Transaction, task: Task, flow_run_id: UUID | None = None
) -> ArtifactCreate:
    text = report.markdown(store, tx, task, most_goals=_GOALS_IN_REPORT)
    about = markdown.escape(f"Report on {task.name}: {task.status}, cycle {task.cycle}")
    return _artifact("report", task, "markdown", text, about, flow_run_id)


def diff_of(tx: Transaction, task: Task, flow_run_id: UUID) -> ArtifactCreate | None:
    if not (patches := report.patches(tx, task)):
        return None
    parts = []
    for goal_id, patch in patches.items():
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", patch))])
        parts.append(f"### {markdown.escape(goal_id)}\n\n{fence}diff\n{patch}{fence}\n")
    about = markdown.escape(f"What {task.name} changed in cycle {task.cycle}")
    return _artifact("diff", task, "markdown", "\n".join(parts), about, flow_run_id)


def _artifact(
    kind: str, task: Task, form: str, data: Any, about: str, flow_run_id: UUID | None
) -> ArtifactCreate:
    key = artifact_key(kind, task.id)
    return ArtifactCreate(key=key, type=form, data=data, description=about, flow_run_id=flow_run_id)
