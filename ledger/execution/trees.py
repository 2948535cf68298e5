"""The git working tree in which a goal works, and what its task asks for there."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from long_term_task.ledger import workdir
from long_term_task.ledger.db.models import RUN_BY_LTT, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import kinds


@dataclass(frozen=True)
class Worktree:
    task_id: str
    repository: str | None
    """The owner's working tree."""
    path: str
    branch: str


@dataclass(frozen=True)
class Rules:
    key: tuple[str, int, int]
    """That of the goal's diff."""
    tree: str | None = None
    """The root of its working tree."""
    worktree: Worktree | None = None
    is_watched: bool = False
    """It gets checkpoints."""
    protect: tuple[str, ...] = ()
    commits: bool = False
    is_exclusive: bool = False

    @property
    def needs_checkpoints(self) -> str | None:
        """The key that can't work without them."""
        return "protect" if self.protect else "commit" if self.commits else None


def rules_of(tx: Transaction, task: Task, goal: Goal, work_dir: Path, cwd: str) -> Rules:
    """`cwd` is for a task that has none."""
    key = task.id, task.cycle, goal.key
    if goal.kind not in RUN_BY_LTT or kinds.KINDS[goal.kind].only_reads:
        return Rules(key)
    tree = root_of(task.settings.get("cwd") or cwd)
    if worktree := _worktree(tx, task, tree, work_dir):
        tree = worktree.path
    # An agent could have a command do what it may not, in a goal or a subtask that it adds.
    is_bound = goal.kind == "agent" or bool(goal.added_by or task.parent_id)
    if not (is_bound or worktree):
        return Rules(key, tree)
    # The last pattern decides, so a subtask can't lift what the task above it protects.
    levels = [each.settings for each in _levels(tx, task, goal)]
    protect = tuple(p for each in levels for p in each.get("protect", ()) if is_bound)
    if not (goal.kind == "agent" or protect or worktree):
        return Rules(key, tree)
    wishes = [each["commit"] for each in levels if "commit" in each]
    commits = wishes[-1] if wishes else bool(worktree)
    is_exclusive = bool(worktree or protect or commits or goal.spec.check)
    return Rules(key, tree, worktree, True, protect, commits, is_exclusive)


def root_of(folder: str) -> str | None:
    real = os.path.realpath(folder)
    root = real if workdir.is_repository(real) else workdir.repository_above(real)
    # A work directory may be a bare repository, which has no working tree.
    return None if root and workdir.is_hidden(root) else root


def worktree_path(work_dir: Path, task_id: str) -> Path:
    return Path(workdir.subfolder(work_dir, "worktrees"), task_id).resolve()


def note_branch(tx: Transaction, worktree: Worktree, *, has_news: bool = False) -> None:
    owner = tx.get_one(Task, worktree.task_id)
    owner.branch = {
        "name": worktree.branch,
        "repository": worktree.repository,
        "has_news": has_news or (owner.branch or {}).get("has_news", False),
    }


def note_merged(task: Task) -> None:
    task.branch = {**(task.branch or {}), "has_news": False}


def _worktree(tx: Transaction, task: Task, tree: str | None, work_dir: Path) -> Worktree | None:
    """A subtask works in the worktree of a task above it, unless it is in another repository."""
    owner: Task | None = task
    while owner and not owner.settings.get("worktree"):
        owner = tx.get(Task, owner.parent_id) if owner.parent_id else None
    if owner is None:
        return None
    repository = root_of(owner.settings["cwd"]) if owner.settings.get("cwd") else tree
    if tree not in (repository, path := str(worktree_path(work_dir, owner.id))):
        return None
    name = re.sub(r"[^\w-]+", "-", owner.name).strip("-")[:60] or owner.id
    return Worktree(owner.id, repository, path, (owner.branch or {}).get("name", f"ltt/{name}"))


def _levels(tx: Transaction, task: Task, goal: Goal | None) -> Iterator[Task | Goal]:
    """The task, then the goal's parents and the goal that added it, itself, and the task above."""
    yield task
    chain, unseen = [], [goal]
    while unseen:
        if (each := unseen.pop()) and each not in chain:
            chain.append(each)
            unseen += [graph.by_id(tx, task, up) for up in (each.parent_id, each.added_by) if up]
    yield from reversed(chain)
    if task.parent_id:
        above = tx.get(Goal, task.parent_goal_key) if task.parent_goal_key else None
        yield from _levels(tx, tx.get_one(Task, task.parent_id), above)
