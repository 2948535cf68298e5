"""Which files in a task's folder can be quoted: those that none of its agents has written."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import select

from long_term_task.ledger import limits, secrets, textfile
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.log import ignoring

_ANY = "*"
_MOST_LOOKED_AT, _MOST_NOTED = 20_000, 1_000
_FILE_BYTES = 10 << 20
# A file's times come from a coarser clock than the ledger's.
_LAG_SECONDS = 0.01


def changed_since(folder: str, moment: float) -> list[str]:
    """It needs no git, and so also sees what git ignores."""
    changed, left, count = [], [folder], 0
    while left:
        try:
            entries = [each for each in os.scandir(left.pop()) if each.name[0] != "."]
            count += len(entries)
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    left.append(entry.path)
                elif entry.stat(follow_symlinks=False).st_ctime >= moment - _LAG_SECONDS:
                    changed.append(limits.storable(os.path.relpath(entry.path, folder)))
        except PermissionError:
            continue
        except OSError:
            return [_ANY]
        if count > _MOST_LOOKED_AT or len(changed) > _MOST_NOTED:
            return [_ANY]
    return changed


def read(tx: Transaction, task: Task, folder: str, source: str) -> str | None:
    """None for a file that is outside the folder, hidden, no text, or possibly an agent's."""
    with ignoring("read a cited file", OSError, ValueError, RuntimeError, InvalidInputError):
        root = Path(folder).resolve()
        path = (root / source).resolve()
        name = path.relative_to(root)
        if any(part[0] == "." for part in name.parts) or not path.is_file():
            return None
        text = textfile.read(path, _FILE_BYTES, "The file")
        # After the reading, so that a write in between counts.
        return None if _may_be_agents(tx, task, str(name), path.stat()) else text
    return None


def masked(text: str, hidden: Iterable[str]) -> str:
    for secret in hidden:
        text = text.replace(secret, secrets.MASK)
    return text


def _may_be_agents(tx: Transaction, task: Task, name: str, stat: os.stat_result) -> bool:
    """An attempt that was killed, or is still open, has no list. Then the file's times tell."""
    family = select(Task.id).where(
        (Task.parent_id == task.id) | Task.id.in_([task.id, task.parent_id])
    )
    is_agents = (Attempt.agent_runs > 0) | Attempt.wrote.is_not(None) | (Attempt.lease_until > 0)
    spans = select(Attempt.started_at, Attempt.ended_at, Attempt.wrote)
    for start, end, wrote in tx.execute(spans.where(Attempt.task_id.in_(family), is_agents)):
        if wrote and (name in wrote or (_ANY in wrote and stat.st_ctime >= start)):
            return True
        if any(start <= at <= (end or at) for at in (stat.st_ctime, stat.st_mtime)):
            return True
    return _may_be_callers(tx, task, stat.st_ctime)


def _may_be_callers(tx: Transaction, task: Task, changed_at: float) -> bool:
    """A caller can work at any time, so only what a command of the task left is not its own."""
    kinds = set(tx.scalars(select(Goal.kind).filter_by(task_id=task.id).distinct()))
    if changed_at < task.created_at - _LAG_SECONDS or (kinds and "caller" not in kinds):
        return False
    ran = select(Attempt.id).filter_by(task_id=task.id).where(Attempt.run_id.is_not(None))
    then = ran.where(
        Attempt.started_at <= changed_at + _LAG_SECONDS, Attempt.ended_at >= changed_at
    )
    return tx.scalar(then.limit(1)) is None
