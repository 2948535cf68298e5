"""Handing a task to the service, with the defaults and the shell of whoever starts it."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import RUN_BY_LTT, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import runs
from long_term_task.ledger.lifecycle import intent, tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs.spec import TaskSpec

# What decides which programs a command finds. No other variable is stored, as it may be a secret.
_SHELL_VARIABLES = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX")


def with_overrides(settings: TaskSpec, overrides: Mapping[str, str]) -> TaskSpec:
    return dataclasses.replace(settings, **overrides)  # type: ignore[arg-type]


def combine(kept: Mapping[str, str] | None, given: Mapping[str, str]) -> dict[str, str]:
    """An empty value withdraws the one that was kept."""
    return {key: value for key, value in {**(kept or {}), **given}.items() if value}


def override(tx: Transaction, task: Task, given: Mapping[str, str]) -> None:
    """Change a stored task's `agent` or `check`, without its file."""
    withdrawn = {key: None for key, value in given.items() if not value}
    task.overrides = combine(task.overrides, given) or None
    settings = dataclasses.replace(task.spec, **withdrawn)  # type: ignore[arg-type]
    tasks.reconfigure(tx, task, with_overrides(settings, task.overrides or {}))


def request(tx: Transaction, task: Task, env: Mapping[str, str]) -> None:
    """Ask for the rest of the cycle, also of a task that is paused or running."""
    if not (task.is_complete or _has_work_for_ltt(tx, task)):
        raise RefusedError(
            "ltt has nobody to do this task's goals. Add `--agent claude` or `--agent codex`; or, "
            "to do them yourself, use `ltt apply` and `ltt next`."
        )
    task.shell = {name: limits.storable(env.get(name, "")) for name in _SHELL_VARIABLES}
    if (venv := env.get("VIRTUAL_ENV")) and os.path.exists(python := f"{venv}/bin/python"):
        task.python = limits.storable(python)
    tasks.resume(tx, task)
    if task.is_complete:
        return
    if task.run_id is not None:
        intent.request(tx, task)
        return
    runs.request(tx, task, runs.RunRequest(task.id))
    if runs.outcome_if_over(tx, task):
        runs.wait(tx, task)


def _has_work_for_ltt(tx: Transaction, task: Task) -> bool:
    kinds = {goal.kind for goal in graph.all_goals(tx, task)}
    return task.has_subtasks or bool(kinds & {*RUN_BY_LTT, "batch"})
