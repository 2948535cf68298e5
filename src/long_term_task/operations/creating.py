"""Defining a task. Each `create` function returns the task's id."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from long_term_task.ledger import limits, textfile, workdir
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import catch_up, subtasks, task_tree, tasks
from long_term_task.ledger.plans import comparing, ownership
from long_term_task.ledger.specs import functions, targets
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.specs.targets import Target
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace

Changes = comparing.Changes


@dataclasses.dataclass(frozen=True)
class Applied:
    task_id: str
    changes: Changes


def create(ws: Workspace, spec: TaskSpec, parent: str | None = None) -> str:
    """With `parent`, it is a subtask, for which that task's current goal waits."""
    trust.allow_task(ws, spec)
    spec.cwd = ws.path(spec.cwd or ".")
    functions.add_import_folders(spec)
    if parent is None:
        spec.timezone = spec.timezone or ws.timezone
        with ws.store.write() as tx:
            trust.allow_spending(ws, tx, spec, None)
            return tasks.create(tx, spec).id
    with ws.writing(parent) as (tx, above):
        found, earlier = trust.insider(ws, tx), task_tree.of_this_cycle(tx, above)
        goal_id = found.goal_id if found and found.task_id == above.id else None
        child = subtasks.create(tx, above, spec, goal_id)
        if child not in earlier:
            trust.allow_spending(ws, tx, dataclasses.replace(child.spec, goals=spec.goals), above)
            trust.allow_growth(tx, found, child.total_steps)
        return child.id


def create_from_mapping(ws: Workspace, written: Mapping[str, Any]) -> str:
    """From the keys of a task file."""
    from long_term_task.ledger.specs import taskfile

    return create(ws, taskfile.parse_task(written))


def create_subtask(ws: Workspace, parent: str, goal: GoalSpec, report_every: str | None) -> str:
    """A subtask of one goal, named after its parent."""
    with catch_up.reading(ws.store, parent) as (_, above):
        name = f"{above.name[:200]}: {(goal.title or goal.id or '')[:500]}"
    every = report_every or above.spec.report_every
    spec = TaskSpec(name, [goal], report_every=every, cwd=above.spec.cwd)
    return create(ws, spec, above.id)


def apply(
    ws: Workspace,
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    replace: bool = False,
    from_python: bool = False,
) -> Applied:
    """Create a task file's task, or update it and keep its progress.

    With `replace`, a task of that name is taken over even if it is another file's. With
    `from_python`, the task's goals are from now on called by this interpreter.
    """
    from long_term_task.ledger.specs import taskfile

    reading: AbstractContextManager[TaskSpec]
    file, folder = None, ws.starter.cwd
    if isinstance(source, Mapping):
        reading = nullcontext(taskfile.parse_task(source))
    else:
        reading = taskfile.reading(path := ws.path(source))
        # A pipe, or standard input, has the same path for every project.
        if os.path.isfile(path) and os.path.dirname(path) not in ("/dev", "/dev/fd"):
            folder = os.path.dirname(path)
            # A link is a file of its own, since its commands run in the link's folder.
            file = limits.storable(os.path.join(os.path.realpath(folder), os.path.basename(path)))
    with reading as spec:
        spec.cwd = workdir.absolute(spec.cwd or ".", folder, ws.starter.env)
        if isinstance(source, Mapping):
            functions.add_import_folders(spec)
        may_rename = file is not None and _is_named_by_heading(path)
        with ws.store.write() as tx:
            spec.name, task = ownership.find(tx, spec, file, replace=replace, may_rename=may_rename)
            if task is not None:
                trust.allow_apply(ws, tx, task)
            trust.allow_spending(ws, tx, spec, task)
            if task is None:
                spec.timezone = spec.timezone or ws.timezone
                before, task = None, tasks.create(tx, spec)
                task.file = file
            else:
                catch_up.catch_up(tx, task)
                before = comparing.snapshot(tx, task)
                ownership.take(tx, task, spec, file)
                tasks.update(tx, task, spec)
                if from_python:
                    task.python = sys.executable
            return Applied(task.id, comparing.compare(before, comparing.snapshot(tx, task)))


def _is_named_by_heading(path: str) -> bool:
    from long_term_task.ledger.specs import checklist

    if not is_checklist(path):
        return False
    return not checklist.chooses_name(textfile.read(path, limits.TASK_FILE_BYTES, "The task file"))


def is_checklist(path: str) -> bool:
    from long_term_task.ledger.specs import taskfile

    return taskfile.is_checklist(path)


def task_file_schema() -> dict[str, Any]:
    from long_term_task.ledger.specs import json_schema

    return json_schema.task_file_schema()


def reporter_targets(reporter: str | None, url: str | None) -> list[Target]:
    """Every event is in the ledger anyway, so the `file` reporter adds nothing."""
    if reporter not in (None, "file", "webhook"):
        raise InvalidInputError(f"{reporter!r} is not a reporter. Use file or webhook.")
    if reporter == "webhook" and not url:
        raise InvalidInputError("The webhook reporter needs an address. Give its URL.")
    return [{"webhook": url}] if url and reporter != "file" else []


def require_web_address(url: str) -> None:
    targets.require_web_address(url)


def goal_specs(goals: Sequence[str | Mapping[str, Any]]) -> list[GoalSpec]:
    if isinstance(goals, str) or not isinstance(goals, Sequence):
        raise InvalidInputError('`goals` must be a list, such as ["Fetch", "Summarise"].')
    if len(titles := [goal for goal in goals if isinstance(goal, str)]) == len(goals):
        return [GoalSpec(title) for title in titles]
    from long_term_task.ledger.specs import taskfile

    return taskfile.parse_goals(list(goals))
