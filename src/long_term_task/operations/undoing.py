"""Taking a goal's changes out of its working tree, along with a change to the plan."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

from long_term_task.checkpoints import committing, restoring, watching
from long_term_task.checkpoints.committing import Committed
from long_term_task.checkpoints.patches import listed
from long_term_task.checkpoints.shadow import Shadow
from long_term_task.handlers import environment
from long_term_task.handlers.command import Runner
from long_term_task.handlers.group import ProcessGroup
from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Diff, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import GitError, RefusedError
from long_term_task.ledger.execution import diffs, turns
from long_term_task.ledger.knowledge import revising
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import GoalView, Undone
from long_term_task.operations import diffing, trust
from long_term_task.operations.workspace import Workspace


@dataclass(frozen=True)
class _Reversal:
    shadow: Shadow
    now: str
    wanted: str
    committed: list[Committed]


def undo(
    ws: Workspace, task_id: str, goal: str, change: Callable[[Transaction, Task, Goal], GoalView]
) -> GoalView:
    """The plan, the findings and the files all change, or none does.

    The files change inside the transaction, so that no goal can start among them.
    """
    _close_abandoned(ws, task_id, goal)
    with ws.writing(task_id) as (tx, task):
        found = graph.find(tx, task, goal)
        family = {each.id for each in graph.with_descendants(found, graph.all_goals(tx, task))}
        rows = diffs.of_goal(tx, task, found)
        _require_separable(tx, rows, family)
        rows = [row for row in rows if row.files]
        reversal = _reversal(_shadow(ws, tx, str(rows[0].tree)), rows) if rows else None
        view = change(tx, task, found)
        withdrawn = revising.withdraw(tx, task, family)
        undone: Undone = {"files": [], "saved": None, "findings": withdrawn, "commit": None}
        if reversal:
            undone["files"] = sorted({each["path"] for row in rows for each in row.files})
            tx.flush()
            undone["saved"] = saved = _restore(reversal, task.spec.cwd)
            for row in rows:
                diffs.note_undone(tx, row, saved)
        held = diffing.secrets_of(ws, tx, task)
    if reversal and reversal.committed:
        undone["commit"] = _commit(ws, reversal, f"Undo: {view['title']}", held)
    return {**view, "undone": undone}


def _close_abandoned(ws: Workspace, task_id: str, goal: str) -> None:
    with ws.writing(task_id) as (tx, task):
        trust.allow_undo(ws, tx, task, found := graph.find(tx, task, goal))
        trees = {str(row.tree) for row in diffs.of_goal(tx, task, found) if row.open_span}
        held = diffing.secrets_of(ws, tx, task)
        shadows = [_shadow(ws, tx, tree) for tree in trees]
    for shadow in shadows:
        watching.close_abandoned(shadow, held, partial(ws.write, task_id))


def _shadow(ws: Workspace, tx: Transaction, tree: str) -> Shadow:
    """An agent may have written the hooks and filters that git will run."""
    return Shadow(ws.work_dir, tree, environment.without_chats(tx, ws.starter.env))


def _require_separable(tx: Transaction, rows: list[Diff], family: set[str]) -> None:
    for row in rows:
        if row.missing:
            raise _refusal(f"Goal {row.goal_id} has no diff. {row.missing}")
        if (row.files or row.open_span) and (at_work := turns.in_tree(tx, str(row.tree))):
            other = at_work[0][1]
            raise RefusedError(
                f"Goal {other.id} is at work in {row.tree}, so nothing was changed. Run "
                f"`ltt pause {other.task_id}`, let that goal end, and try again."
            )
        if row.open_span:
            raise RefusedError(f"Goal {row.goal_id} is still ending. Try again in a moment.")
        if row.files and (others := sorted(set(row.shared_with) - family)):
            raise _refusal(f"The diff of {row.goal_id} is shared with {listed(others)}.")
        if row.mixed:
            raise _refusal(
                f"The diff of {row.goal_id} may have others' edits: {listed(row.mixed)}."
            )
    if len({row.tree for row in rows if row.files}) > 1:
        raise RefusedError("Its children worked in different folders. Undo them one by one.")


def _reversal(shadow: Shadow, rows: list[Diff]) -> _Reversal:
    if not shadow.has(*(each for row in rows for each in (row.before, row.after))):
        raise _refusal(
            "Its checkpoints are gone. They stay on the machine that took them, for "
            f"{limits.CHECKPOINT_DAYS} days."
        )
    pairs = [(str(row.before), str(row.after)) for row in reversed(rows)]
    touched = {path for pair in pairs for path in shadow.git.changes(*pair)}
    wanted = now = shadow.take(also=lambda _: touched).tree
    conflicts = set[str]()
    for pair in pairs:
        wanted, found = shadow.without(*pair, wanted)
        conflicts.update(found)
    if in_the_way := sorted(conflicts) or restoring.obstacles(shadow, now, wanted):
        raise _refusal(f"You or later work changed the same lines, in {listed(in_the_way)}.")
    committed = [
        Committed(*pair, row.head, row.commit)
        for pair, row in zip(pairs, reversed(rows), strict=True)
        if row.commit
    ]
    return _Reversal(shadow, now, wanted, committed)


def _restore(reversal: _Reversal, cwd: str | None) -> str:
    try:
        return str(restoring.restore(reversal.shadow, reversal.now, reversal.wanted, cwd))
    except OSError as error:
        raise GitError(
            f"The undo stopped part of the way: {error}. Mend that, and run it again."
        ) from None


def _commit(ws: Workspace, reversal: _Reversal, subject: str, held: list[bytes]) -> str | None:
    """What ltt committed would otherwise stay on the branch."""
    shadow, starter = reversal.shadow, ws.starter

    def run(argv: list[str], env: Mapping[str, str]) -> str | None:
        with ProcessGroup() as group:
            where = str(shadow.root), dict(env)
            runner = Runner(group, lambda _: None, *where, held, "1h", starter.stop, starter.umask)
            failure = runner.run(argv, "The commit").failure
        return failure.error if failure else None

    try:
        return committing.revert(shadow, reversal.committed, subject, run)
    except (committing.RefusedCommitError, GitError) as error:
        starter.warn(f"The files are undone, but you have to commit that yourself. {error}")
        return None


def _refusal(cause: str) -> RefusedError:
    return RefusedError(
        f"{cause} Nothing was changed. Leave out --undo, and take the changes out by hand."
    )
