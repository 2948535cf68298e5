"""Why a task is not getting on, who can change that, and with which command.

Every view filters these waits, and `templates/waits.py` words them. A command given here is
accepted in the state that it is given for, and never marks as done what nobody did.
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, ScalarSelect, func, or_, select, true

from long_term_task.ledger import limits
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import RUN_BY_LTT, Cycle, Event, Goal, Slot, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import (
    approvals,
    attempts,
    budgets,
    caps,
    decisions,
    failures,
    turns,
)
from long_term_task.ledger.lifecycle import cycles, slots, task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.plans.order import Order

STALLED_SECONDS = 24 * 3600
_SLOT_GRACE_SECONDS = 300


class Reason(NamedTuple):
    who: Literal["owner", "caller", "ltt"]
    """Who can end the wait."""
    section: Literal["needs_you", "paused", "running"] | None = None
    """Where the inbox shows it."""
    is_fault: bool = False
    """Whether `ltt check` exits 2."""
    kind: str | None = None
    """The inbox's `kind` or `state`, where that is not the reason's name."""


_DECISION = Reason("owner", "needs_you")
_FAULT = Reason("owner", "needs_you", is_fault=True)
_PAUSE = Reason("owner", "paused")
_UNDER_WAY = Reason("ltt", "running")

# The most pressing first.
REASONS = {
    "budget": _FAULT,
    "budget_raised": _FAULT._replace(kind="budget"),
    "failing": _FAULT,
    "interrupted": _FAULT,
    "imported": _PAUSE,
    "paused": _PAUSE,
    "timed_pause": _PAUSE,
    "approval": _DECISION,
    "question": _DECISION,
    "orphaned": _FAULT,
    "failed": _FAULT,
    "rejected": _FAULT._replace(kind="failed"),
    "not_done": _FAULT._replace(kind="failed"),
    "missed_slot": _FAULT,
    "skipped_slot": _FAULT._replace(kind="missed_slot"),
    "cap": _DECISION._replace(kind="budget"),
    "put_off": _FAULT,
    "stalled": _FAULT,
    "partly_failed": _DECISION._replace(kind="failed"),
    "branch_ready": _DECISION,
    "stopped": _DECISION,
    "not_started": _DECISION,
    "running": _UNDER_WAY,
    "turn": _UNDER_WAY,
    "usage_limit": _UNDER_WAY,
    "unavailable": _UNDER_WAY,
    "source_down": _UNDER_WAY._replace(kind="deferred"),
    "verifier_failed": _UNDER_WAY._replace(kind="deferred"),
    "place": _UNDER_WAY,
    "retry": _UNDER_WAY,
    "deferred": _UNDER_WAY,
    "ready": _UNDER_WAY,
    "no_service": _UNDER_WAY._replace(kind="ready"),
    "caller": Reason("caller", "running"),
    "subtasks": Reason("ltt"),
    "slot": Reason("ltt"),
    "complete": Reason("owner"),
}
_RANKS = {reason: rank for rank, reason in enumerate(REASONS)}
# These are no reason for a day without progress.
_NO_EXCUSE = ("stopped", "running", "ready", "no_service", "caller", "subtasks", "partly_failed")


@dataclass(frozen=True)
class Wait:
    reason: str
    task: Task
    since: float
    goal: Goal | None = None
    command: str | None = None
    other_command: str | None = None
    """One that says no, or that shows more."""
    until: float | None = None
    text: str = ""
    """The question, or the error."""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def rule(self) -> Reason:
        return REASONS[self.reason]


def of_task(tx: Transaction, task: Task) -> list[Wait]:
    """Those of its subtasks too, the most pressing first. There is always one."""
    return of_tasks(tx, [task])[task.id]


def of_all(tx: Transaction) -> dict[str, list[Wait]]:
    """By top-level task. One that is complete, or left to its caller, is not even read."""
    stale = Cycle.progress_at < tx.now - STALLED_SECONDS
    in_cycle = (Cycle.task_id == Task.id) & (Cycle.number == Task.cycle)
    not_callers = select(Goal.task_id).where(Goal.kind.in_((*RUN_BY_LTT, "approval", "batch")))
    has_begun = (Task.intent, Task.waiting_for, Task.run_id, Task.due_slot_at)
    is_moving = or_(
        *(each.is_not(None) for each in has_begun),
        Task.active_goals + Task.failed_goals > 0,
        Task.orphaned,
        select(Cycle.number).where(in_cycle, stale).exists(),
        not_callers.where(Goal.task_id == Task.id).exists(),
        Task.id.in_(select(Goal.task_id).where(Goal.question.is_not(None))),
    )
    may_wait = or_(
        (Task.current_step < Task.total_steps) & is_moving,
        Task.paused_by.is_not(None),
        Task.has_subtasks,
        Task.branch.is_not(None),
        Task.id.in_(select(Goal.task_id).filter_by(has_failed=True)),
        Task.id.in_(select(Slot.task_id).filter_by(reason="max_lateness")),
    )
    tops = select(Task).filter_by(parent_id=None, deleted_at=None)
    return of_tasks(tx, tx.scalars(tops.where(may_wait)).all())


def of_tasks(tx: Transaction, tasks: Sequence[Task]) -> dict[str, list[Wait]]:
    trees = [[task, *_below(tx, task)] for task in tasks]
    reader = _Reader(tx, [each for tree in trees for each in tree])
    found = {}
    for top, *below in trees:
        waits = list(reader.waits(top))
        for child in below:
            if child.paused_by != "parent" or not top.paused_by:
                waits += (w for w in reader.waits(child) if w.reason not in ("slot", "complete"))
            else:
                waits += reader.decisions(child)
        waits += reader.stall(top, waits)
        found[top.id] = sorted(waits, key=lambda w: (_RANKS[w.reason], w.task is not top, w.since))
    return found


def one_of_each(waits: Iterable[Wait]) -> list[Wait]:
    """The first for each reason."""
    firsts: dict[str, Wait] = {}
    for wait in waits:
        firsts.setdefault(wait.reason, wait)
    return list(firsts.values())


def deferral(deferred_for: str | None) -> str:
    """The reason for a goal that waits until some moment."""
    why = deferred_for or "retry"
    return why if why in REASONS and REASONS[why].who == "ltt" else "deferred"


def command_to_continue(tx: Transaction, task: Task) -> str:
    """A subtask goes on with its parent. On a caller's goals, `exec` would report them all done."""
    chain = [task, *task_tree.waiting_ancestors(tx, task)]
    if any(each.run_id is not None for each in chain):
        return f"ltt status {task.id}"
    for each in dict.fromkeys((chain[-1], task)):
        if not each.paused_by and not graph.is_all_for_caller(tx, each):
            return f"ltt exec {each.id}"
    return f"ltt resume {task.id}" if task.paused_by else f"ltt context {task.id}"


def _command_to_start(tx: Transaction, task: Task, top: Task) -> str:
    """`start` outlives the terminal. It also asks for the whole cycle, which one step was not."""
    command = command_to_continue(tx, task)
    work = select(Goal.key).filter_by(task_id=task.id).where(Goal.kind.in_(RUN_BY_LTT)).limit(1)
    is_right = command == f"ltt exec {top.id}" and task.intent != "step" and tx.scalar(work)
    return f"ltt start {top.id}" if is_right else command


def _below(tx: Transaction, task: Task) -> Iterator[Task]:
    """This cycle's subtasks, but for those that the task has gone on without."""
    children = task_tree.of_this_cycle(tx, task)
    awaited = set(task_tree.awaited(tx, task)) if children else set()
    for child in children:
        if child.is_complete or child in awaited:
            yield child
            yield from _below(tx, child)


class _Next(NamedTuple):
    """The first of a task's unblocked goals, of each sort."""

    for_ltt: Goal | None = None
    for_caller: Goal | None = None
    approval: Goal | None = None
    due_first: Goal | None = None
    due_last: Goal | None = None


class _Reader:
    """Reads what many tasks have in common at once, so that each costs next to nothing."""

    def __init__(self, tx: Transaction, tasks: list[Task]) -> None:
        self.tx = tx
        ids = [task.id for task in tasks]
        scope = Task.id.in_(ids) if len(ids) <= limits.IDS_IN_A_QUERY else true()
        self._has_service = locks.is_held(tx, locks.SERVICE)
        self._decisions = defaultdict[str, list[decisions.Decision]](list)
        for each in decisions.open_decisions(tx, scope):
            self._decisions[each.task.id].append(each)
        self._with_failures = set(
            tx.scalars(select(Task.id).where(scope).join(Goal).where(Goal.has_failed.is_(True)))
        )
        is_open = scope & (Task.current_step < Task.total_steps)
        in_cycle = (Cycle.task_id == Task.id) & (Cycle.number == Task.cycle)
        current = select(Cycle.task_id, Cycle.started_at, Cycle.progress_at).join(Task, in_cycle)
        self._cycles = {cycle.task_id: cycle for cycle in tx.execute(current.where(is_open))}
        self._next = self._read_next(is_open & Task.paused_by.is_(None))

    def _read_next(self, scope: ColumnElement[bool]) -> dict[str, _Next]:
        def first(*where: ColumnElement[bool], order: Any = Goal.position) -> ScalarSelect[int]:
            free = select(Goal.key).filter_by(status="todo", blockers=0, open_children=0)
            free = free.filter_by(task_id=Task.id, question=None).where(*where)
            return free.order_by(order).limit(1).scalar_subquery()

        is_due = func.coalesce(Goal.retry_at, 0) <= self.tx.now
        query = select(
            Task.id,
            first(is_due, Goal.kind.in_(RUN_BY_LTT)),
            first(is_due, Goal.kind == "caller"),
            first(Goal.kind == "approval"),
            first(~is_due, order=Goal.retry_at),
            first(~is_due, order=Goal.retry_at.desc()),
        )
        rows = self.tx.execute(query.where(scope)).all()
        keys = [key for row in rows for key in row[1:] if key]
        goals = {
            goal.key: goal
            for some in limits.in_portions(keys)
            for goal in self.tx.scalars(select(Goal).where(Goal.key.in_(some)))
        }
        return {row[0]: _Next(*map(goals.get, row[1:])) for row in rows}

    def waits(self, task: Task) -> list[Wait]:
        """The task's own."""
        found = list(self.decisions(task))
        if task.paused_by and (task.next_slot_at or not task.is_complete):
            return [self._pause(task), *found]
        found += self._troubles(task)
        if task.is_complete and (branch := task.branch) and branch["has_news"]:
            merge = shlex.join(["git", "-C", branch["repository"], "merge", branch["name"]])
            see = f"ltt diff {task.id}"
            found.append(
                Wait("branch_ready", task, _since(task), None, merge, see, text=branch["name"])
            )
        if not task.is_complete:
            found += self._work(task, is_explained=any(w.reason != "partly_failed" for w in found))
        elif task.next_slot_at:
            found.append(Wait("slot", task, _since(task), until=task.next_slot_at))
        else:
            again = "exec {} --again" if not task.paused_by else "resume {}"
            command = None if task.parent_id or task.run_id else f"ltt {again.format(task.id)}"
            found.append(Wait("complete", task, _since(task), command=command))
        return found

    def decisions(self, task: Task) -> Iterator[Wait]:
        order = None
        for each in self._decisions[task.id]:
            goal = each.goal
            if question := each.question:
                answer, details = f"ltt answer {task.id} {question.id} TEXT", {"question": question}
                yield Wait(
                    "question", task, each.since, goal, answer, text=question.text, details=details
                )
                continue
            order = order or Order(task, graph.all_goals(self.tx, task))
            matter = approvals.matter_of(self.tx, task, goal, order)
            no = f"{matter.rejection} TEXT"
            if matter.results and not goal.spec.redo:
                no += f" [--redo {matter.results[-1]['goal_id']}]"
            yield Wait(
                "approval", task, each.since, goal, matter.command, no, details={"matter": matter}
            )

    def _pause(self, task: Task) -> Wait:
        tx, resume = self.tx, f"ltt resume {task.id}"
        pauses = select(Event.at).filter_by(task_id=task.id, name="task_paused")
        since = tx.scalar(pauses.order_by(Event.id.desc()).limit(1)) or task.created_at
        match task.paused_by:
            case "budget":
                reason = "budget_raised" if budgets.has_room(tx, task) else "budget"
                details = {"used": budgets.of_cycle(tx, task)}
                return Wait(reason, task, since, None, resume, details=details)
            case "failing":
                errors = (task.last_error, *(g.last_error for g in failures.of_cycle(tx, task)))
                error = next(filter(None, errors), "")
                return Wait("failing", task, since, None, resume, f"ltt logs {task.id}", text=error)
            case "interrupt":
                return Wait("interrupted", task, since, None, resume, f"ltt pause {task.id}")
            case "user" if task.paused_until:
                keep = f"ltt pause {task.id}"
                return Wait("timed_pause", task, since, None, resume, keep, task.paused_until)
        return Wait(
            "imported" if task.paused_by == "import" else "paused", task, since, None, resume
        )

    def _troubles(self, task: Task) -> Iterator[Wait]:
        tx = self.tx
        if task.status == "orphaned":
            yield Wait("orphaned", task, _since(task), None, command_to_continue(tx, task))
        if task.failed_goals:
            command = command_to_continue(tx, task)
            yield from (
                self._failure(task, g, command) for g in graph.with_status(tx, task, "failed")
            )
        if task.id in self._with_failures and (tally := failures.short_tally(tx, task)):
            see = f"ltt status {task.id}"
            retry = see if task.run_id or task.paused_by else f"ltt exec {task.id} --failed"
            yield Wait(
                "partly_failed", task, _since(task), None, retry, see, details={"tally": tally}
            )
        if due := self._missed_slot(task):
            command = command_to_continue(tx, task)
            if task.is_complete and command.startswith("ltt exec"):
                command += " --again"
            yield Wait(
                "missed_slot" if task.due_slot_at else "skipped_slot",
                task,
                due,
                None,
                command,
                "ltt up",
            )

    def _failure(self, task: Task, goal: Goal, retry: str) -> Wait:
        reason, command, other = "failed", retry, f"ltt logs {task.id} {goal.id}"
        if goal.kind == "approval":
            reason, command = (
                "rejected",
                f"ltt goal reopen {task.id} {self._work_before(task, goal)}",
            )
            other = ""
        elif goal.kind == "caller":
            reason, command = "not_done", f"ltt context {task.id}"
            other = f"ltt goal reopen {task.id} {goal.id}"
        elif task.run_id:
            command = f"ltt goal reopen {task.id} {goal.id}"
        error = goal.last_error or ""
        return Wait(reason, task, goal.updated_at, goal, command, other or None, text=error)

    def _work_before(self, task: Task, approval: Goal) -> str:
        earlier = reversed(graph.preceding(task, graph.all_goals(self.tx, task), approval))
        done = (each for each in earlier if each.status == "done")
        return next((g for g in done if g.kind not in ("approval", "group", "batch")), approval).id

    def _missed_slot(self, task: Task) -> float | None:
        """One that has come, unless the service is about to run it; or else one that was late."""
        if due := task.due_slot_at:
            is_late = self.tx.now - due > _SLOT_GRACE_SECONDS and not task.is_queued
            return due if is_late or not self._has_service else None
        may_skip = task.next_slot_at and task.settings.get("max_lateness")
        slot = slots.skipped_last(self.tx, task) if may_skip else None
        return slot.due_at if slot else None

    def _work(self, task: Task, *, is_explained: bool) -> Iterator[Wait]:
        """What is being done, and what comes next. `is_explained` if something holds it up."""
        tx, since, first = self.tx, _since(task), self._next.get(task.id, _Next())
        for attempt in attempts.open_attempts(tx, task) if task.active_goals else ():
            yield Wait("running", task, attempt.started_at, tx.get(Goal, attempt.goal_key))
        if goal := first.for_caller:
            yield Wait("caller", task, since, goal, f"ltt done {task.id} {goal.id}")
        for key, count in task_tree.awaited_by_goal(tx, task).items():
            if (goal := tx.get(Goal, key)) and goal.status == "todo":
                see = f"ltt status {task.id}"
                yield Wait("subtasks", task, since, goal, see, details={"count": count})
        delayed = (each for each in (first.due_first, first.due_last) if each)
        capped = [each for each in delayed if each.deferred_for == caps.REASON]
        if capped and task.intent:
            goal = capped[0]
            yield Wait("cap", task, goal.updated_at, goal, "ltt config", until=goal.retry_at)
            is_explained = True
            first = first._replace(due_first=None) if first.due_first in capped else first
        goal = None if first.due_last in capped else first.due_last
        if goal and (goal.retry_at or 0) > tx.now + graph.LONG_WAIT_SECONDS:
            now, pause = command_to_continue(tx, task), f"ltt pause {task.id}"
            yield Wait("put_off", task, goal.updated_at, goal, now, pause, goal.retry_at)
            is_explained = True
            first = first._replace(due_first=None) if first.due_first is goal else first
        if (goal := first.due_first) and (task.intent or goal.kind == "caller"):
            yield Wait(
                deferral(goal.deferred_for), task, goal.updated_at, goal, until=goal.retry_at
            )
            is_explained = True
        for turn, goal, ahead in turns.waiting(tx, task) if task.run_id else ():
            holder = f"{tx.get_one(Task, ahead.task_id).name} › {ahead.title}"
            yield Wait("turn", task, turn.since, goal, text=holder)
            is_explained = True
        if task.is_queued:
            yield Wait("place", task, task.queued_at or since, first.for_ltt)
        elif task.run_id:
            if not (task.active_goals or is_explained):  # It is between two goals.
                yield Wait("running", task, tx.now, first.for_ltt)
        elif not ((task.failed_goals and not task.intent) or task.status == "orphaned"):
            yield from self._at_rest(task, first, is_explained=is_explained)

    def _at_rest(self, task: Task, first: _Next, *, is_explained: bool) -> Iterator[Wait]:
        """For a task that has no run."""
        tx, since = self.tx, _since(task)
        top = [task, *task_tree.waiting_ancestors(tx, task)][-1]
        goal = first.for_ltt or (None if is_explained else first.due_first or first.approval)
        if top.next_slot_at and not task.intent:
            if goal or first.for_caller or task.has_subtasks:
                yield Wait("slot", task, since, goal, until=top.next_slot_at)
        elif not goal:
            return
        elif goal.kind == "agent" and not budgets.has_room(tx, task):
            details = {"used": budgets.of_cycle(tx, task)}
            yield Wait("budget", task, since, goal, command_to_continue(tx, task), details=details)
        elif task.intent and (self._has_service or top.run_id):
            yield Wait("ready", task, since, goal)
        elif task.intent:
            yield Wait("no_service", task, since, goal, _command_to_start(tx, task, top))
        else:
            reason = "stopped" if self._cycles[task.id].started_at else "not_started"
            yield Wait(reason, task, since, goal, _command_to_start(tx, task, top))

    def stall(self, task: Task, waits: list[Wait]) -> list[Wait]:
        """A day with no progress, in the task or below it, that nothing else explains."""
        long_ago, cycle = self.tx.now - STALLED_SECONDS, self._cycles.get(task.id)
        if not (cycle and cycle.progress_at and cycle.progress_at < long_ago):
            return []
        if any(each.reason not in _NO_EXCUSE for each in waits):
            return []
        begun = (w.since for w in waits if w.reason == "running")
        if (since := max([self._last_progress(task), *begun])) >= long_ago:
            return []
        idle = (w.command for w in waits if w.reason in ("stopped", "no_service"))
        command = next(idle, None) or f"ltt next {task.id}"
        return [Wait("stalled", task, since, None, command, f"ltt pause {task.id}")]

    def _last_progress(self, task: Task) -> float:
        """A rejection is no progress, but it has just set the task going again."""
        below = map(self._last_progress, task_tree.of_this_cycle(self.tx, task))
        return max([cycles.current(self.tx, task).progress_at or 0, task.last_end or 0, *below])


def _since(task: Task) -> float:
    return task.last_end or task.created_at
