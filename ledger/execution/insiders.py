"""Telling whether a process is part of a running goal's work, and what such work may not do."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import select

from long_term_task.ledger import events, limits, machine, processes
from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.event_types import ChangeRefused

Action = Literal[
    "approve", "reject", "answer", "edit", "drop", "reopen", "reorder", "done", "fail", "apply",
    "delete", "resume", "start", "repeat", "env", "restore", "revive", "spend", "grow",
    "undo", "tell", "config",
]  # fmt: skip
_WORDS: dict[Action, str] = {
    "approve": "give an approval",
    "reject": "say no to an approval",
    "answer": "answer a question",
    "tell": "give the owner's instructions",
    "edit": "edit a goal",
    "drop": "drop a goal",
    "reopen": "reopen an approval",
    "reorder": "free a goal from what it waits for",
    "done": "report a goal that ltt runs as done",
    "fail": "fail a goal that ltt runs",
    "apply": "apply this task again",
    "delete": "delete this task",
    "resume": "resume this task",
    "start": "start a task",
    "undo": "undo a goal's changes",
    "repeat": "add a goal that the plan already has",
    "env": "get the server's password",
    "config": "change the settings for all tasks",
    "restore": "restore a task",
    "revive": "reopen a goal that was dropped or lies behind an approval",
    "spend": "set up paid or scheduled work, except as a subtask of its own task,",
    "grow": "make more subtasks or reopen more goals in this cycle",
}


@dataclass(frozen=True)
class Insider:
    """The running goal that a caller belongs to."""

    task_id: str
    goal_id: str

    def goal(self, tx: Transaction) -> Goal | None:
        """None if it is another ledger's."""
        return tx.scalar(select(Goal).filter_by(task_id=self.task_id, id=self.goal_id))

    def is_agent(self, tx: Transaction) -> bool:
        return (goal := self.goal(tx)) is not None and goal.kind == "agent"


class OverreachError(RefusedError):
    """The store records `attempted` after the rollback, so that the owner sees it."""

    def __init__(
        self, insider: Insider, action: Action, task: Task | None = None, goal: Goal | None = None
    ) -> None:
        super().__init__(
            f"Nobody can {_WORDS[action]} from inside a running goal, so nothing was changed. "
            "If it is needed, ask the owner: end your answer with `ask`, or say why you failed."
        )
        self._task_id = task.id if task else insider.task_id
        self._attempted: ChangeRefused = {
            "by": insider.goal_id,
            "action": action,
            "goal_id": goal.id if goal else None,
            "title": goal.title if goal else None,
        }

    def record(self, tx: Transaction) -> None:
        if task := tx.get(Task, self._task_id):
            events.emit(tx, task, change_refused=self._attempted)


def find(tx: Transaction, pid: int, env: Mapping[str, str]) -> Insider | None:
    """By the process's ancestry first, since a variable is easily unset."""
    at_work = select(Task.id).where(Task.active_goals > 0)
    held = select(Attempt).where(Attempt.task_id.in_(at_work), Attempt.outcome.is_(None))
    leaders = [(each, each.process_group) for each in tx.scalars(held) if each.process_group]
    here = {leader["pid"]: each for each, leader in leaders if processes.is_here(leader)}
    for group in _groups_above(pid) if here else ():
        if attempt := here.get(group):
            return Insider(attempt.task_id, attempt.goal_id)
    if not env.get("LTT_GOAL_ID") and any(_has_made_this_sandbox(each) for _, each in leaders):
        env = _sandbox_environment()
    if goal_id := env.get("LTT_GOAL_ID"):
        return Insider(limits.storable(env.get("LTT_TASK_ID", "")), limits.storable(goal_id))
    return None


def _groups_above(pid: int) -> list[int]:
    """An agent's shell has a group of its own, but the agent is in the attempt's."""
    import psutil

    groups = []
    with suppress(psutil.Error, OSError):
        while pid > 1:
            groups.append(os.getpgid(pid))
            pid = psutil.Process(pid).ppid()
    return groups


def _has_made_this_sandbox(leader: processes.Identity) -> bool:
    """It may have: a pid namespace hides its ancestors, and this one is younger than the goal."""
    boot, _, namespace = leader.get("boot", "").partition(" ")
    if not namespace or processes.is_here(leader) or not machine.boot_id().startswith(boot):
        return False
    return (processes.identify(1)["started"] or 0) >= (leader["started"] or 0)


def _sandbox_environment() -> Mapping[str, str]:
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(1).environ()
    return {}
