"""Showing what a goal, or a cycle, changed in its git working tree."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import groupby

from sqlalchemy import func, inspect, select

from long_term_task import log
from long_term_task.checkpoints import patches
from long_term_task.checkpoints.shadow import Shadow
from long_term_task.checkpoints.watching import Watch
from long_term_task.handlers import environment
from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Diff, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import GitError, NotFoundError
from long_term_task.ledger.execution import diffs
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import DiffView
from long_term_task.ledger.views import file_changes
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace
from long_term_task.templates import file_changes as words
from long_term_task.text import one_line


def diff(
    ws: Workspace,
    task_id: str,
    goal: str | None = None,
    cycle: int | None = None,
    *,
    stat: bool = False,
    secrets: bool = False,
) -> DiffView:
    """By default of the latest cycle that has a diff. With `stat`, the patch is left empty.

    In the patch, a byte that is not UTF-8 is a surrogate, as in a file's name.
    """
    if secrets:
        trust.allow_secrets(ws)
    with ws.reading(task_id) as (tx, task):
        cycle = _cycle(tx, task, cycle)
        rows = [_copy(row) for row in _rows(tx, task, goal, cycle)]
        held = secrets_of(ws, tx, task)
    notes = []
    for row in rows:
        if row.open_span:
            notes.append(f"{row.goal_id} has not ended, so this is its work so far.")
            with log.ignoring("look at a running goal's files", GitError, OSError):
                _bring_up_to_date(ws, row, held)
    if not rows:
        notes.append("No diff. ltt records one when an agent does a goal in a git working tree.")
    patch = ""
    changed = sorted((row for row in rows if row.files and not stat), key=lambda row: str(row.tree))
    for tree, group in groupby(changed, lambda row: str(row.tree)):
        shadow = Shadow(ws.work_dir, tree, ws.starter.env)
        text, note = _patch(shadow, list(group), [] if secrets else held, secrets=secrets)
        patch += text
        notes += filter(None, [note])
    return {
        "task_id": task_id,
        "cycle": cycle,
        "goals": file_changes.summaries(rows, most=None),
        "patch": patch,
        "put_back_patch": "" if stat else "".join(row.put_back_patch for row in rows),
        "notes": notes,
    }


def as_text(view: DiffView, *, stat: bool) -> str:
    """`git apply` passes over the lines that begin with `#`."""
    if stat:
        return "".join(f"{line}\n" for line in (*_stat(view), *view["notes"]))
    said = [f"{g['goal_id']}: {remark}" for g in view["goals"] for remark in words.remarks(g)]
    comments = "".join(f"# {line}\n" for line in (*view["notes"], *said))
    return comments + words.quoted(view["put_back_patch"]) + view["patch"]


def as_json(view: DiffView) -> DiffView:
    return {**view, "patch": limits.storable(view["patch"])}


def secrets_of(ws: Workspace, tx: Transaction, task: Task) -> list[bytes]:
    return environment.secrets_in({**ws.starter.env, **task.spec.env}, tx, task)


def _stat(view: DiffView) -> Iterator[str]:
    for goal in view["goals"]:
        yield f"{one_line(goal['title'])} [{goal['goal_id']}]: {words.counts(goal)}"
        yield from (f"  {remark}" for remark in words.remarks(goal))
        for file in goal["files"]:
            size = "binary" if file["added"] is None else f"+{file['added']} −{file['removed']}"
            yield f"  {size:>11}  {words.name(file)}"
    if not (view["goals"] or view["notes"]):
        yield "No file was changed."


def _cycle(tx: Transaction, task: Task, asked: int | None) -> int:
    if asked is None:
        latest = tx.scalar(select(func.max(Diff.cycle)).filter_by(task_id=task.id))
        return task.cycle if latest is None else latest
    if not 0 <= asked <= task.cycle:
        raise NotFoundError(f"Task {task.id} has no cycle {asked}. It is in cycle {task.cycle}.")
    return asked


def _rows(tx: Transaction, task: Task, goal: str | None, cycle: int) -> list[Diff]:
    rows = diffs.of_cycle(tx, task, cycle)
    if goal is None:
        return rows
    try:
        return diffs.of_goal(tx, task, graph.find(tx, task, goal), cycle) or _named(rows, goal)
    except NotFoundError:  # It may have left the plan since.
        if named := _named(rows, goal):
            return named
        raise


def _named(rows: list[Diff], goal: str) -> list[Diff]:
    return [row for row in rows if goal in (row.goal_id, row.title)]


def _copy(row: Diff) -> Diff:
    """One that outlasts its transaction, and that can be changed without being stored."""
    return Diff(**{each.key: getattr(row, each.key) for each in inspect(Diff).column_attrs})


def _bring_up_to_date(ws: Workspace, row: Diff, held: Sequence[bytes]) -> None:
    shadow = Shadow(ws.work_dir, str(row.tree), ws.starter.env)
    watch = Watch(shadow, diffs.span_of(row), held, lambda _: None)
    content = watch.look()
    row.after, row.files, row.patch = watch.now, content.files, content.patch
    row.is_exact, row.has_secrets = content.is_exact, content.has_secrets or row.has_secrets


def _patch(
    shadow: Shadow, rows: list[Diff], held: Sequence[bytes], *, secrets: bool
) -> tuple[str, str | None]:
    """Only the goal's own environment had its secrets, so a patch with any is not made anew."""
    stored = "".join(row.patch for row in rows)
    unmask = "Secrets are masked, so this may not apply. With --secrets it does."
    if len(rows) == 1 and rows[0].is_exact:
        return stored, None
    if not secrets and any(row.has_secrets for row in rows):
        return stored, unmask
    if not shadow.has(*(each for row in rows for each in (row.before, row.after))):
        is_exact = all(row.is_exact for row in rows)
        return stored, None if is_exact else "The checkpoints are gone, so this may not apply."
    before = str(rows[-1].before)
    for row in reversed(rows[:-1]):
        before, _ = shadow.without(str(row.before), str(row.after), before)
    exact = os.fsdecode(patches.whole(shadow, before, str(rows[-1].after)))
    shown = exact if secrets else patches.masked(exact, held)
    return shown, None if shown == exact else unmask
