"""Pausing, resuming, deleting and restoring tasks. A `task` is an id, its start, or a name."""

from __future__ import annotations

from long_term_task.ledger import taskfolder
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import diffs, runs, turns
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.times import parse_duration
from long_term_task.ledger.types import TaskSummary
from long_term_task.ledger.views import describe
from long_term_task.operations import branches, trust
from long_term_task.operations.workspace import Workspace

_SHORTEST_PREFIX_TO_ERASE = 4


def pause(ws: Workspace, task: str, *, now: bool = False) -> None:
    """With `now`, the goals that ltt is running stop too, and spend no retry."""
    with ws.writing(task) as (tx, found):
        # Work that made ltt's pause its own could then lift it.
        if not (found.paused_by and trust.insider(ws, tx)):
            tasks.pause(tx, found)
        if now:
            runs.stop_goals(tx, found)


def resume(ws: Workspace, task: str) -> None:
    with ws.writing(task) as (tx, found):
        trust.allow_resume(ws, tx, found)
        tasks.resume(tx, found)


def delete(ws: Workspace, task: str) -> None:
    with ws.writing(task) as (tx, found):
        if not found.is_complete or found.next_slot_at:
            trust.require_owner(ws, tx, "delete", found)
        tasks.soft_delete(tx, found)
    branches.remove_worktree(ws, found.id)


def restore(ws: Workspace, task: str) -> None:
    with ws.writing(task, deleted=True) as (tx, found):
        trust.require_owner(ws, tx, "restore", found)
        tasks.restore(tx, found)


def erase(ws: Workspace, task: str) -> None:
    """Refuses a short prefix, since a slip of one or two letters often matches some id."""
    with ws.writing(task, deleted=True) as (tx, found):
        trust.require_owner(ws, tx, "delete", found)
        if len(task) < _SHORTEST_PREFIX_TO_ERASE and task not in (found.id, found.name):
            raise InvalidInputError(
                f"{task!r} is too short to erase a task by. It matches {found.id} "
                f"({found.name!r}); if you mean that one, give its name or at least "
                f"{_SHORTEST_PREFIX_TO_ERASE} characters of its id. Nothing was erased."
            )
        trees = diffs.trees(tx)
        erased = tasks.erase(tx, found)
        unused = [tree for tree in trees - diffs.trees(tx) if not turns.in_tree(tx, tree)]
    for tree in unused:
        from long_term_task.checkpoints.shadow import Shadow

        Shadow(ws.work_dir, tree, ws.starter.env).discard()
    for task_id in erased:
        taskfolder.discard(ws.store.task_dir(task_id))
        branches.remove_worktree(ws, task_id)


def prune(ws: Workspace, older_than: str, *, dry_run: bool = False) -> list[TaskSummary]:
    with ws.store.write() as tx:
        pruned = tasks.prune(tx, parse_duration(older_than), dry_run=dry_run)
        return [describe.summary(task) for task in pruned]
