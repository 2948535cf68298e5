"""All the tasks of a work directory."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from long_term_task.api.task import Task
from long_term_task.deployments import handover, workspaces
from long_term_task.ledger.errors import NotFoundError
from long_term_task.ledger.inbox_types import InboxView
from long_term_task.ledger.specs.spec import TaskSpec
from long_term_task.ledger.types import SearchHit, TaskSummary
from long_term_task.operations import creating, inbox, inspecting, managing, results
from long_term_task.operations.resuming import Queue
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter


class TaskManager:
    """Creates and finds tasks. Without `work_dir` it uses the one that `ltt` would."""

    def __init__(self, work_dir: str | os.PathLike[str] | None = None) -> None:
        self._workspace = workspaces.open_dir(work_dir, Starter.this_process())

    @property
    def work_dir(self) -> Path:
        """The work directory, as an absolute path."""
        return self._workspace.work_dir

    @property
    def queue(self) -> Queue:
        """The resume queue."""
        return Queue(self._workspace)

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
            creating.goal_specs(goals),
            schedule=schedule,
            handler=os.fspath(handler) if handler else None,
            notify=creating.reporter_targets(reporter_type, (reporter_config or {}).get("url")),
            metadata=data,
        )
        if report_interval_minutes is not None:
            spec.report_every = f"{report_interval_minutes}m"
        if milestones is not None:
            spec.milestones = list(milestones)
        return self._task(creating.create(self._workspace, spec, parent))

    def create_subtask(
        self,
        parent_id: str,
        goal: str | Mapping[str, Any],
        report_interval_minutes: float | None = None,
    ) -> Task:
        """Create a task of one goal, for which the parent's current goal waits.

        It inherits the parent's handler or agent, and its report interval.
        """
        (entry,) = creating.goal_specs([goal])
        every = f"{report_interval_minutes}m" if report_interval_minutes else None
        return self._task(creating.create_subtask(self._workspace, parent_id, entry, every))

    def apply(
        self, path: str | os.PathLike[str] | Mapping[str, Any], *, replace: bool = False
    ) -> Task:
        """Create a task file's task, or update it and keep its progress.

        It also takes a mapping with a task file's keys, in which `call` may be a function. A name
        that another file's or project's task has is refused, unless `replace` is true.
        """
        applied = creating.apply(self._workspace, path, replace=replace, from_python=True)
        return self._task(applied.task_id)

    def start(
        self, source: str | os.PathLike[str], *, agent: str | None = None, check: str | None = None
    ) -> Task:
        """As `ltt start`: hand a task file, or a stored task, to the service, and return.

        A bare `claude` or `codex` as the `agent` may edit the working tree.
        """
        return self._task(handover.start(self._workspace, source, agent, check)["task_id"])

    def get_task(self, task_id: str) -> Task | None:
        """The task with this id, id prefix or name, or None."""
        try:
            return self._task(inspecting.find(self._workspace, task_id))
        except NotFoundError:
            return None

    def list_tasks(self, status: str | None = None) -> list[Task]:
        """Newest first."""
        return [self._task(each["id"]) for each in inspecting.summaries(self._workspace, status)]

    def inbox(self, since: str | datetime | timedelta | None = None) -> InboxView:
        """What needs you in all tasks, and what has happened in the last 24 hours.

        `since` is another duration, such as `"3d"`, or a moment.
        """
        return inbox.inbox(self._workspace, since)

    def search(self, text: str, *, task: str | None = None, limit: int = 20) -> list[SearchHit]:
        """The results and findings that have every word, newest first."""
        task_id = task and inspecting.find(self._workspace, task)
        return results.search(self._workspace, text, task_id, limit)

    def pause_task(self, task_id: str, *, now: bool = False) -> bool:
        """Let the running goal finish, and start no other. False if there is no such task.

        With `now`, the running goal stops too, and spends no retry.
        """
        return self._if_found(partial(managing.pause, now=now), task_id)

    def resume_task(self, task_id: str) -> bool:
        """Lift a pause. False if there is no such task."""
        return self._if_found(managing.resume, task_id)

    def delete_task(self, task_id: str, soft: bool = True) -> bool:
        """Hide a task, or with `soft=False` erase it. False if there is no such task.

        Erasing takes the name, the id, or at least four characters of the id.
        """
        return self._if_found(managing.delete if soft else managing.erase, task_id)

    def restore_task(self, task_id: str) -> bool:
        """Undo a soft delete. False if there is no such task."""
        return self._if_found(managing.restore, task_id)

    def prune(self, older_than: str = "7d", *, dry_run: bool = False) -> list[TaskSummary]:
        """Soft-delete the one-off tasks that were completed that long ago, and return them."""
        return managing.prune(self._workspace, older_than, dry_run=dry_run)

    def _task(self, task_id: str) -> Task:
        return Task(self._workspace, task_id)

    def _if_found(self, operation: Callable[[Workspace, str], None], task: str) -> bool:
        try:
            operation(self._workspace, task)
        except NotFoundError:
            return False
        return True
