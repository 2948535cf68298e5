"""Looking after the branches and worktrees of tasks that have `worktree`."""

from __future__ import annotations

from sqlalchemy import select

from long_term_task import log
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.errors import GitError, LedgerError
from long_term_task.ledger.execution import trees, turns
from long_term_task.operations.workspace import Workspace


def notice_merges(ws: Workspace, task_id: str | None = None) -> None:
    """The ledger runs no git, so a view that says "ready to merge" asks for this first."""
    query = select(Task.id, Task.branch).filter_by(deleted_at=None, run_id=None)
    query = query.where(Task.branch.is_not(None), *[Task.id == task_id] * bool(task_id))
    with ws.store.read() as tx:
        ready = {
            found: branch for found, branch in tx.execute(query) if branch and branch["has_news"]
        }
    for found, branch in ready.items():
        from long_term_task.checkpoints import worktrees

        with log.ignoring("see whether a branch is merged", GitError, LedgerError):
            if not worktrees.has_news(branch["repository"], branch["name"], _for_git(ws)):
                with ws.writing(found) as (_, task):
                    trees.note_merged(task)


def remove_worktree(ws: Workspace, task_id: str) -> None:
    """Of a deleted task. If that is restored, its next goal makes the worktree again."""
    if not (path := trees.worktree_path(ws.work_dir, task_id)).exists():
        return
    from long_term_task.checkpoints import worktrees

    with ws.store.read() as tx:
        is_in_use = bool(turns.in_tree(tx, str(path)))
    with log.ignoring("remove a worktree", GitError):
        if is_in_use or not worktrees.remove(path, _for_git(ws)):
            ws.starter.warn(f"The worktree {path} is kept, as it may hold uncommitted work.")


def _for_git(ws: Workspace) -> dict[str, str]:
    """An agent may have written the filters and merge drivers that git will run."""
    from long_term_task.handlers import environment

    with ws.store.read() as tx:
        return environment.without_chats(tx, ws.starter.env)
