"""All the tasks of a work directory."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, get_args

from long_term_task.api.task import Task
from long_term_task.ledger import taskfolder, workdir
from long_term_task.ledger.db import models
from long_term_task.ledger.db.store import Store, Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError
from long_term_task.ledger.lifecycle import catch_up, subtasks, tasks
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.ledger.specs.targets import Target
from long_term_task.ledger.times import parse_duration
from long_term_task.ledger.views import describe
from long_term_task.operations.resuming import Queue
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter

_SHORTEST_PREFIX_TO_ERASE = 4


class TaskManager:
    """Creates and finds tasks. Without `work_dir` it uses the one that `ltt` would."""

    def __init__(self, work_dir: str | os.PathLike[str] | None = None) -> None:
        starter = Starter.this_process()
        self._workspace = Workspace(Store.open(work_dir, starter.cwd, starter.env), starter)

    @classmethod
    def _of(cls, workspace: Workspace) -> Self:
        manager = cls.__new__(cls)
        manager._workspace = workspace
        return manager

    @property
    def work_dir(self) -> Path:
        """The work directory, as an absolute path."""
        return self._workspace.store.work_dir

    @property
    def queue(self) -> Queue:
        """The resume queue."""
        return Queue(self._workspace.store, self._workspace.starter)

    def create_task(
        self,
        name: str,
        goals: Sequence[str | Mapping[str, Any]],
        schedule: str = "manual",
        report_interval_minutes: float | None = None,
        milestones: Sequence[int] | None = None,
        reporter_type: str = "file",
        reporter_config: Mapping[str, Any] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Task:
        """Create a task. A goal is a title, or a mapping as in a task file.

        `metadata["goal_handler"]` names a program that does the goals.
        """
        data = dict(metadata or {})
        handler, parent = data.pop("goal_handler", None), data.pop("parent_id", None)
        spec = TaskSpec(
            name,
            goal_specs(goals),
            schedule=schedule,
            handler=os.fspath(handler) if handler else None,
            notify=reporter_targets(reporter_type, (reporter_config or {}).get("url")),
            metadata=data,
        )
        if report_interval_minutes is not None:
            spec.report_every = f"{report_interval_minutes}m"
        if milestones is not None:
            spec.milestones = list(milestones)
        return self._create(spec, parent)

    def create_subtask(
        self,
        parent_id: str,
        goal: str | Mapping[str, Any],
        report_interval_minutes: float | None = None,
        reporter_type: str = "file",
        reporter_config: Mapping[str, Any] | None = None,
    ) -> Task:
        """Create a task of one goal, for which the parent's current goal waits.

        It inherits the parent's handler or agent, and its report interval.
        """
        parent, (entry,) = self._find(parent_id)._row(), goal_specs([goal])
        every = (
            f"{report_interval_minutes}m" if report_interval_minutes else parent.spec.report_every
        )
        name = f"{parent.name[:200]}: {(entry.title or entry.id or '')[:500]}"
        notify = reporter_targets(reporter_type, (reporter_config or {}).get("url"))
        spec = TaskSpec(name, [entry], report_every=every, cwd=parent.spec.cwd, notify=notify)
        return self._create(spec, parent.id)

    def apply(self, path: str | os.PathLike[str]) -> Task:
        """Create a task file's task, or update the one of that name and keep its progress."""
        from long_term_task.ledger.specs import taskfile

        file = self._workspace.path(os.fspath(path))
        with taskfile.reading(file) as spec, self._workspace.store.write() as tx:
            folder = os.path.dirname(file)
            spec.cwd = workdir.absolute(spec.cwd or ".", folder, self._workspace.starter.env)
            if (task := tasks.named(tx, spec.name.strip())) is None:
                return self._add(tx, spec)
            catch_up.catch_up(tx, task)
            tasks.update(tx, task, spec)
            return Task(self._workspace, task.id)

    def get_task(self, task_id: str) -> Task | None:
        """The task with this id, id prefix or name, or None."""
        try:
            return self._find(task_id)
        except NotFoundError:
            return None

    def list_tasks(self, status: str | None = None) -> list[Task]:
        """Newest first."""
        return [Task(self._workspace, each["id"]) for each in self._summaries(status)]

    def pause_task(self, task_id: str) -> bool:
        """Let the running goal finish, and start no other. False if there is no such task."""
        return self._change(task_id, tasks.pause)

    def resume_task(self, task_id: str) -> bool:
        """Lift a pause. False if there is no such task."""
        return self._change(task_id, tasks.resume)

    def delete_task(self, task_id: str, soft: bool = True) -> bool:
        """Hide a task, or with `soft=False` erase it. False if there is no such task.

        Erasing takes the name, the id, or at least four characters of the id.
        """
        if soft:
            return self._change(task_id, tasks.soft_delete)
        store = self._workspace.store
        try:
            with catch_up.writing(store, task_id, deleted=True) as (tx, task):
                _require_clear_reference(task, task_id)
                erased = tasks.erase(tx, task)
        except NotFoundError:
            return False
        for each in erased:
            taskfolder.discard(store.task_dir(each))
        return True

    def restore_task(self, task_id: str) -> bool:
        """Undo a soft delete. False if there is no such task."""
        return self._change(task_id, tasks.restore, deleted=True)

    def prune(self, older_than: str = "7d", *, dry_run: bool = False) -> list[dict[str, Any]]:
        """Soft-delete the one-off tasks that were completed that long ago, and return them."""
        with self._workspace.store.write() as tx:
            return [
                describe.summary(task)
                for task in tasks.prune(tx, parse_duration(older_than), dry_run=dry_run)
            ]

    def _context(self, reference: str | None, budget: int) -> describe.Json:
        from long_term_task.templates import context

        store = self._workspace.store
        if not reference:
            catch_up.catch_up_all(store)
            with store.read() as tx:
                if task := context.most_recent(tx):
                    return context.build(store, tx, task, budget, with_others=True)
            return {"task_id": None, "text": "No task is open.\n", "left_out": {}}
        with catch_up.reading(store, reference) as (tx, task):
            return context.build(store, tx, task, budget)

    def _find(self, reference: str, *, deleted: bool = False) -> Task:
        with self._workspace.store.read() as tx:
            return Task(self._workspace, tasks.find(tx, reference, deleted=deleted).id)

    def _summaries(self, status: str | None) -> list[describe.Json]:
        if status not in (None, *(known := get_args(models.TaskStatus))):
            raise InvalidInputError(f"{status!r} is no status. Use one of: {', '.join(known)}.")
        catch_up.catch_up_all(self._workspace.store)
        with self._workspace.store.read() as tx:
            listed = tx.scalars(tasks.listed())
            return [describe.summary(task) for task in listed if status in (None, task.status)]

    def _create(self, spec: TaskSpec, parent: str | None = None) -> Task:
        store, starter = self._workspace.store, self._workspace.starter
        spec.cwd = spec.cwd or starter.cwd
        if parent is None:
            with store.write() as tx:
                return self._add(tx, spec)
        with catch_up.writing(store, parent) as (tx, above):
            is_inside = starter.env.get("LTT_TASK_ID") == above.id
            goal_id = starter.env.get("LTT_GOAL_ID") if is_inside else None
            return Task(self._workspace, subtasks.create(tx, above, spec, goal_id).id)

    def _add(self, tx: Transaction, spec: TaskSpec) -> Task:
        spec.timezone = spec.timezone or schedule.machine_timezone(self._workspace.starter.env)
        return Task(self._workspace, tasks.create(tx, spec).id)

    def _change(
        self,
        reference: str,
        change: Callable[[Transaction, models.Task], object],
        *,
        deleted: bool = False,
    ) -> bool:
        try:
            with catch_up.writing(self._workspace.store, reference, deleted=deleted) as (tx, task):
                change(tx, task)
        except NotFoundError:
            return False
        return True


def _require_clear_reference(task: models.Task, reference: str) -> None:
    """A slip of one or two letters is the start of some task's id all too often."""
    if len(reference) < _SHORTEST_PREFIX_TO_ERASE and reference not in (task.id, task.name):
        raise InvalidInputError(
            f"{reference!r} is too short to erase a task by. It matches {task.id} ({task.name!r}); "
            f"if you mean that one, give its name or at least {_SHORTEST_PREFIX_TO_ERASE} "
            "characters of its id. Nothing was erased."
        )


def reporter_targets(reporter: str | None, url: str | None) -> list[Target]:
    """Every event is in the ledger anyway, so the `file` reporter adds nothing."""
    if reporter not in (None, "file", "webhook"):
        raise InvalidInputError(f"{reporter!r} is not a reporter. Use file or webhook.")
    if reporter == "webhook" and not url:
        raise InvalidInputError("The webhook reporter needs an address. Give its URL.")
    return [{"webhook": url}] if url and reporter != "file" else []


def goal_specs(goals: Sequence[str | Mapping[str, Any]]) -> list[GoalSpec]:
    if isinstance(goals, str) or not isinstance(goals, Sequence):
        raise InvalidInputError('`goals` must be a list, such as ["Fetch", "Summarise"].')
    if len(titles := [goal for goal in goals if isinstance(goal, str)]) == len(goals):
        return [GoalSpec(title) for title in titles]
    from long_term_task.ledger.specs import taskfile

    return taskfile.parse_goals(list(goals))
