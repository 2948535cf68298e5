"""What each goal changed in its working tree, in one cycle. Only this module writes a `Diff`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Diff, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import turns
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import ChangedFile

Key = tuple[str, int, int]
"""The task's id, the cycle and the goal's key."""


@dataclass(frozen=True)
class Content:
    files: list[ChangedFile]
    patch: str
    is_exact: bool = True
    """The patch applies: nothing in it is masked, cut, binary or not UTF-8."""
    has_secrets: bool = False


@dataclass(frozen=True)
class Span:
    """An attempt that has its first checkpoint, and has yet to get its last."""

    key: Key
    tree: str
    token: str
    cwd: str
    protect: Sequence[str]
    start: str
    before: str
    """`start` without the changes of the goal's earlier attempts."""
    head: str | None
    mixed: list[str] = field(default_factory=list)
    """The files in which those changes can't be told from somebody else's."""
    unfinished: list[str] = field(default_factory=list)
    """The files that those attempts left changed."""


def begin(tx: Transaction, span: Span) -> None:
    row = _row(tx, span.key)
    if not span.unfinished and span.before == span.start:
        row.files, row.patch, row.mixed, row.shared_with = [], "", [], []
    row.tree, row.before, row.after, row.head = span.tree, span.before, span.start, span.head
    row.open_span = {"token": span.token, "cwd": span.cwd, "protect": list(span.protect)}
    row.mixed, row.missing, row.commit = _union(row.mixed, span.mixed), None, None
    note_overlap(tx, turns.in_tree(tx, span.tree))


def note_overlap(tx: Transaction, line: turns.Line) -> None:
    """Call it whenever a goal starts in a tree."""
    at_work = [goal for _, goal in line if goal.status == "in_progress"]
    for goal in at_work if len(at_work) > 1 else ():
        row = tx.get(Diff, (goal.task_id, tx.get_one(Task, goal.task_id).cycle, goal.key))
        if row and row.open_span:
            others = (
                each.id if each.task_id == goal.task_id else f"{each.task_id}/{each.id}"
                for each in at_work
                if each is not goal
            )
            row.shared_with = _union(row.shared_with, others)


def close(tx: Transaction, span: Span, after: str, content: Content, unsure: list[str]) -> None:
    if (row := _still_open(tx, span)) is None:
        return
    row.after, row.open_span, row.files, row.patch = after, None, content.files, content.patch
    row.is_exact, row.has_secrets = content.is_exact, content.has_secrets
    changed = {each["path"] for each in row.files}
    row.mixed = [path for path in _union(row.mixed, unsure) if path in changed]
    _note_change(tx, row)
    tx.log("diff_recorded", task=row.task_id, goal=row.goal_id, files=len(row.files))


def note_put_back(tx: Transaction, span: Span, refused: Content) -> None:
    if row := _still_open(tx, span):
        row.put_back = list({f["path"]: f for f in (*row.put_back, *refused.files)}.values())
        if refused.patch not in row.put_back_patch:
            row.put_back_patch = (refused.patch + row.put_back_patch)[: limits.PATCH_CHARS]
        tx.log("files_put_back", task=row.task_id, goal=row.goal_id, files=len(refused.files))


def put_back(tx: Transaction, key: Key) -> list[str]:
    return [each["path"] for each in tx.get_one(Diff, key).put_back]


def note_commit(tx: Transaction, span: Span, commit: str | None) -> None:
    if row := _still_open(tx, span):
        row.commit = commit


def give_up(tx: Transaction, key: Key, reason: str) -> None:
    """A part of the goal's changes would pass for all of them, so it has none."""
    row = _row(tx, key)
    row.missing = limits.storable(reason)
    _clear(tx, row)


def give_up_span(tx: Transaction, span: Span, reason: str) -> None:
    if _still_open(tx, span):
        give_up(tx, span.key, reason)


def note_undone(tx: Transaction, row: Diff, saved: str) -> None:
    row.put_back, row.put_back_patch = [], ""
    row.saved = limits.storable(saved)
    _clear(tx, row)
    tx.log("goal_undone", task=row.task_id, goal=row.goal_id)


def abandoned(tx: Transaction, tree: str) -> list[Span]:
    """Those that are open, and may have lost their executor."""
    rows = tx.scalars(select(Diff).where(Diff.tree == tree, Diff.open_span.is_not(None)))
    return [span_of(row) for row in rows]


def trees(tx: Transaction) -> set[str]:
    """The working trees whose checkpoints some goal may need."""
    return {tree for tree in tx.scalars(select(Diff.tree).distinct()) if tree}


def span_of(row: Diff) -> Span:
    key = row.task_id, row.cycle, row.goal_key
    start, before = str(row.after), str(row.before)
    return Span(
        key, str(row.tree), start=start, before=before, head=row.head, **row.open_span or {}
    )


def of_cycle(tx: Transaction, task: Task, cycle: int | None = None) -> list[Diff]:
    """In the order in which the work was done."""
    query = select(Diff).filter_by(task_id=task.id, cycle=task.cycle if cycle is None else cycle)
    return list(tx.scalars(query.order_by(Diff.number)))


def of_goal(tx: Transaction, task: Task, goal: Goal, cycle: int | None = None) -> list[Diff]:
    """With those of its children."""
    keys = {each.key for each in graph.with_descendants(goal, graph.all_goals(tx, task))}
    return [row for row in of_cycle(tx, task, cycle) if row.goal_key in keys]


def _row(tx: Transaction, key: Key) -> Diff:
    task_id, cycle, goal_key = key
    goal = tx.get_one(Goal, goal_key)
    numbers = select(Diff.number).filter_by(task_id=task_id, cycle=cycle)
    last = tx.scalar(numbers.order_by(Diff.number.desc()).limit(1)) or 0
    if (row := tx.get(Diff, key)) is None:
        row = Diff(task_id=task_id, cycle=cycle, goal_key=goal_key, patch="", put_back_patch="")
        row.files, row.put_back, row.mixed, row.shared_with = [], [], [], []
        row.is_exact, row.has_secrets = True, False
    row.goal_id, row.title, row.number, row.updated_at = goal.id, goal.title, last + 1, tx.now
    row.saved = None
    tx.add(row)
    return row


def _still_open(tx: Transaction, span: Span) -> Diff | None:
    row = tx.get(Diff, span.key)
    return row if row and row.open_span and row.open_span["token"] == span.token else None


def _clear(tx: Transaction, row: Diff) -> None:
    row.before = row.after = row.open_span = row.commit = None
    row.files, row.patch, row.mixed, row.shared_with = [], "", [], []
    row.is_exact, row.has_secrets = True, False
    _note_change(tx, row)


def _note_change(tx: Transaction, row: Diff) -> None:
    row.updated_at = tx.now
    goal = tx.get(Goal, row.goal_key)
    if goal and tx.get_one(Task, row.task_id).cycle == row.cycle:
        ids = f"{row.before} {row.after}".encode()
        goal.diff_digest = hashlib.sha256(ids).hexdigest()[:16] if row.files else None


def _union(first: Iterable[str], second: Iterable[str]) -> list[str]:
    return sorted({*first, *map(limits.storable, second)})
