"""`ltt start`, as far as the ledger goes. `deployments/handover.py` adds the service."""

from __future__ import annotations

import os
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from long_term_task.ledger.db.models import RUN_BY_LTT, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import NotFoundError, RefusedError
from long_term_task.ledger.execution import budgets
from long_term_task.ledger.lifecycle import handover
from long_term_task.ledger.plans import comparing, graph
from long_term_task.ledger.specs import spec
from long_term_task.operations import creating, trust
from long_term_task.operations.workspace import Workspace

_MAY_EDIT = {
    "claude": "claude --permission-mode acceptEdits",
    "codex": "codex --sandbox workspace-write",
}
_PERMISSIONS = {
    _MAY_EDIT["claude"]: "may edit files in the folder without asking; other commands need its "
    "own settings' permission",
    _MAY_EDIT["codex"]: "may edit files and run commands in the folder, inside its sandbox",
}
_OWN_PERMISSIONS = "has only the permissions of these arguments and its own settings"
_WORKERS = {"caller": "you", "approval": "your approval", "fetch": "ltt's own fetch"}
_FILE_ENDINGS = (".md", ".markdown", ".yaml", ".yml")


@dataclass(frozen=True)
class Worker:
    name: str
    goals: int
    """How many open goals are this worker's."""
    permissions: str | None


@dataclass(frozen=True)
class Started:
    task_id: str
    changes: creating.Changes
    cwd: str | None
    workers: list[Worker]
    check: str | None
    budget: spec.Budget
    needs_service: bool


def start(
    ws: Workspace, source: str | os.PathLike[str], agent: str | None, check: str | None
) -> Started:
    """`source` is a task file, or a stored task. A refusal leaves both as they were."""
    if agent is not None:
        agent = _MAY_EDIT.get(agent.strip().lower(), agent)
    given = {key: text for key, text in (("agent", agent), ("check", check)) if text is not None}
    is_file = _is_file(ws, os.fspath(source))
    trust.allow_start(ws, stores_commands=is_file or bool(given))
    if is_file:
        with creating.applying(ws, source, overrides=given) as (tx, task, changes):
            return _hand_over(ws, tx, task, changes)
    with ws.writing(os.fspath(source)) as (tx, task):
        before = comparing.snapshot(tx, task)
        if given:
            handover.override(tx, task, given)
        return _hand_over(ws, tx, task, comparing.compare(before, comparing.snapshot(tx, task)))


def _is_file(ws: Workspace, source: str) -> bool:
    """A task may be named like a program in the folder, or, for a checklist, like a file."""
    path = ws.path(source)
    looks_like_one = source.lower().endswith(_FILE_ENDINGS)
    if looks_like_one and os.path.exists(path):
        return True
    try:
        with ws.reading(source):
            return False
    except NotFoundError:
        if looks_like_one or (os.path.exists(path) and not os.path.isdir(path)):
            return True
        raise


def _hand_over(ws: Workspace, tx: Transaction, task: Task, changes: creating.Changes) -> Started:
    trust.allow_resume(ws, tx, task)
    handover.request(tx, task, ws.starter.env)
    _require_budget(tx, task)
    settings = task.spec
    counts: dict[tuple[str, str | None], int] = {}
    for step, kind in _open_steps(tx, task):
        if agent := step.agent or (kind == "agent" and settings.agent):
            name = agent if isinstance(agent, str) else shlex.join(agent)
            key: tuple[str, str | None] = name, _PERMISSIONS.get(name, _OWN_PERMISSIONS)
            if key not in counts:
                _warn_if_missing(ws, settings, agent)
        else:
            key = _WORKERS.get(kind, "the task's commands"), None
        counts[key] = counts.get(key, 0) + 1
    workers = [Worker(name, count, may) for (name, may), count in counts.items()]
    needs_service = bool(task.next_slot_at) or not task.is_complete
    return Started(
        task.id, changes, settings.cwd, workers, settings.check, settings.budget, needs_service
    )


def _open_steps(tx: Transaction, task: Task) -> Iterator[tuple[spec.GoalSpec, str]]:
    """Each with its kind. A batch that has no items yet counts as the steps of one item."""
    usual = graph.usual_kind(task.spec)
    for goal in graph.all_goals(tx, task):
        if goal.status in ("done", "dropped") or goal.kind == "group":
            continue
        if goal.kind != "batch":
            yield goal.spec, goal.kind
        elif not goal.open_children:
            for step in (each for each, _, _ in spec.walk([goal.spec]) if not each.goals):
                yield step, next(iter(spec.named_kinds(step)), usual)


def _require_budget(tx: Transaction, task: Task) -> None:
    """Or the service would pause the task again, just after `start` has said that it runs."""
    kinds = {goal.kind for goal in graph.ready(tx, task, RUN_BY_LTT)}
    for _, unit, spent, limit in budgets.limits(tx, task) if kinds else ():
        if spent >= limit and (unit != "runs" or kinds == {"agent"}):
            raise RefusedError(
                f"The budget is spent ({spent:,.10g} of {limit:,.10g} {unit}), so nothing would "
                "run. Raise `budget` in the file, and start that file."
            )


def _warn_if_missing(ws: Workspace, settings: spec.TaskSpec, agent: str | list[str]) -> None:
    path = settings.env.get("PATH", ws.starter.env.get("PATH"))
    if (client := spec.preset_of(agent)) and not shutil.which(client, path=path):
        ws.starter.warn(f"`{client}` is not on your PATH. Install it, and run `ltt start` again.")
