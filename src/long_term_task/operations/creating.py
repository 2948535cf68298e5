"""Defining a task. Each `create` function returns the task's id."""

from __future__ import annotations

import dataclasses
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from long_term_task.ledger import limits, workdir
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.lifecycle import (
    catch_up,
    handover,
    rescheduling,
    subtasks,
    task_tree,
    tasks,
)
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
    with applying(ws, source, replace=replace) as (_, task, changes):
        if from_python:
            task.python = sys.executable
        return Applied(task.id, changes)


@contextmanager
def applying(
    ws: Workspace,
    source: str | os.PathLike[str] | Mapping[str, Any],
    *,
    replace: bool = False,
    overrides: Mapping[str, str] | None = None,
) -> Iterator[tuple[Transaction, Task, Changes]]:
    """`apply`, for a caller that has more to do in the same transaction."""
    from long_term_task.ledger.specs import taskfile

    reading: AbstractContextManager[taskfile.TaskFile]
    file, folder = None, ws.starter.cwd
    if isinstance(source, Mapping):
        reading = nullcontext(taskfile.TaskFile(taskfile.parse_task(source)))
    else:
        reading = taskfile.reading(path := ws.path(source))
        # A pipe, or standard input, has the same path for every project.
        if os.path.isfile(path) and os.path.dirname(path) not in ("/dev", "/dev/fd"):
            folder = os.path.dirname(path)
            # A link is a file of its own, since its commands run in the link's folder.
            file = limits.storable(os.path.join(os.path.realpath(folder), os.path.basename(path)))
    with reading as (spec, checklist), ws.store.write() as tx:
        has_cwd, notes = bool(spec.cwd), checklist.notes if checklist else []
        spec.cwd = workdir.absolute(spec.cwd or ".", folder, ws.starter.env)
        if isinstance(source, Mapping):
            functions.add_import_folders(spec)
        heading = checklist.first_heading if checklist and not checklist.has_name else None
        spec.name, task = ownership.find(tx, spec, file, replace=replace, heading=heading)
        before = None
        if task is not None:
            trust.allow_apply(ws, tx, task)
            catch_up.catch_up(tx, task)
            before = comparing.snapshot(tx, task)
            ownership.take(tx, task, spec, file)
        if checklist and file:
            if not has_cwd:
                spec.cwd = ownership.folder_for_checklist(file, task, ws.starter.env.get("HOME"))
            _fit_checklist(spec, file, heading, task)
        kept = handover.combine(task.overrides if task else None, overrides or {})
        notes += [
            f"The file's `{key}` is not used, since `ltt start --{key}` gave another. To use the "
            f"file's, run `ltt start FILE --{key} ''`."
            for key, value in kept.items()
            if getattr(spec, key) not in (None, value)
        ]
        settings = handover.with_overrides(spec, kept)
        trust.allow_spending(ws, tx, settings, task)
        if task is None:
            settings.timezone = settings.timezone or ws.timezone
            task = tasks.create(tx, settings)
            task.file = file
        else:
            notes += rescheduling.give_way_to(task, settings)
            tasks.update(tx, task, settings)
        task.overrides = kept or None
        yield tx, task, comparing.compare(before, comparing.snapshot(tx, task))
    for note in notes:
        ws.starter.warn(note)


def _fit_checklist(spec: TaskSpec, file: str, heading: str | None, task: Task | None) -> None:
    place = os.path.relpath(file, os.path.realpath(spec.cwd or "."))
    spec.description = f"Plan: {place}\n\n{spec.description}".rstrip()
    # A task that is named after its first section has that section's items at its top.
    first = spec.goals[0]
    if task and task.name == heading == first.title:
        spec.goals[:1] = first.goals or [first]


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
