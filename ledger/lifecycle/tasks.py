"""Creating, finding, updating, pausing and deleting tasks. Only this module writes `paused_by`."""

from __future__ import annotations

import os
import sys

from sqlalchemy import Select, delete, select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import (
    RUN_BY_LTT,
    Cycle,
    Finding,
    Goal,
    Pause,
    Record,
    Run,
    Task,
)
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import AlreadyRunningError, AmbiguousError, NotFoundError
from long_term_task.ledger.event_types import PlanChanged
from long_term_task.ledger.lifecycle import cycles, intent, slots, task_tree, waiting
from long_term_task.ledger.plans import batches, graph, reconcile
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import TaskSpec

DEPLOYED_TO = "deployed_to"
DEPLOYMENTS_REVISION = "deployments_revision"
# No other pause replaces these, or resuming the task's parent would lift them.
_PAUSES_NEEDING_EXPLICIT_RESUME = ("user", "import")


def listed() -> Select[Task]:
    """The tasks that are not deleted, newest first."""
    return select(Task).filter_by(deleted_at=None).order_by(Task.created_at.desc(), Task.id)


def unfinished() -> Select[Task]:
    return select(Task).filter_by(deleted_at=None).where(Task.current_step < Task.total_steps)


def deployed(tx: Transaction) -> list[Task]:
    """The tasks that get a Prefect deployment: those with a schedule, a run or work for one.

    A subtask runs under its parent, and gets one only if it is run by itself.
    """
    has_run = select(Run.id).filter_by(task_id=Task.id).exists()
    has_work = select(Goal.key).filter_by(task_id=Task.id).where(Goal.kind.in_(RUN_BY_LTT)).exists()
    is_in_use = Task.next_slot_at.is_not(None) | Task.last_end.is_not(None) | has_run | has_work
    wanted = (Task.parent_id.is_(None) & is_in_use) | Task.deployment.is_not(None)
    return list(tx.scalars(listed().where(wanted)))


def note_deployment_change(tx: Transaction) -> None:
    """The service syncs when it sees a new value."""
    tx.set_setting(DEPLOYMENTS_REVISION, os.urandom(4).hex())


def find(tx: Transaction, reference: str, *, deleted: bool = False) -> Task:
    """By id, else by name, else by the start of an id. A live task goes before a deleted one."""
    limits.require_text(reference, "The task's name or id")
    matches = [task] if (task := tx.get(Task, reference)) else _resembling(tx, reference)
    live = [task for task in matches if task.deleted_at is None]
    if not matches:
        raise NotFoundError(f"There is no task {reference!r}. `ltt list` shows the tasks.")
    if not live and not deleted:
        raise NotFoundError(
            f"Task {reference!r} was deleted. `ltt restore {matches[0].id}` brings it back."
        )
    return _only(live or matches, reference)


def named(tx: Transaction, name: str) -> Task | None:
    matches = list(tx.scalars(listed().filter_by(name=name)))
    return _only(matches, name) if matches else None


def create(
    tx: Transaction, settings: TaskSpec, task_id: str | None = None, *, may_be_empty: bool = False
) -> Task:
    spec.validate(settings, may_be_empty=may_be_empty)
    task = Task(id=task_id or _unused_id(tx), created_at=tx.now, python=sys.executable)
    _configure(task, settings)
    tx.add(task)
    tx.flush()
    tx.log("task_created", task=task.id)
    _reschedule(tx, task)
    cycles.open_first(tx, task)
    reconcile.replace(tx, task, settings.goals)
    batches.advance(tx, task)
    _note_if_runnable(tx, task)
    return task


def attach(task: Task, parent: Task, goal: Goal) -> None:
    """Make a new task a subtask of `goal`. Under a paused parent it starts paused."""
    task.parent_id, task.parent_cycle, task.parent_goal_key = parent.id, parent.cycle, goal.key
    task.paused_by = "parent" if parent.paused_by else None
    parent.has_subtasks = True


def update(tx: Transaction, task: Task, settings: TaskSpec) -> None:
    """Apply a changed task file. Finished goals stay finished."""
    settings.timezone = settings.timezone or task.spec.timezone
    spec.validate(settings)
    timing = task.spec.schedule, task.spec.timezone
    if settings.description != task.spec.description:
        reconcile.outdate_sessions(tx, task)
        if task.deployment:
            note_deployment_change(tx)
    _configure(task, settings)
    if timing != (settings.schedule, settings.timezone):
        _reschedule(tx, task)
    if changes := reconcile.replace(tx, task, settings.goals):
        batches.refresh(tx, task)
        record_plan_change(tx, task, changes)
    _note_if_runnable(tx, task)  # A new `agent` or `handler` changes no goal.


def reconfigure(tx: Transaction, task: Task, settings: TaskSpec) -> None:
    """Change who does the goals, or their defaults, and keep the plan."""
    live = [goal for goal in graph.all_goals(tx, task) if goal.status != "dropped"]
    settings.goals = [goal.own_spec for goal in live if not goal.item_id]
    for entry, _, _ in spec.walk(settings.goals):  # Two batches' steps may share an id by now.
        entry.title, entry.id = entry.title or entry.id or "", None
    spec.validate(settings, may_be_empty=True)
    _configure(task, settings)
    graph.relink(tx, task)
    _note_if_runnable(tx, task)


def record_plan_change(tx: Transaction, task: Task, change: PlanChanged) -> None:
    """Emit `plan_changed`, and update the cycle, the subtasks and the parent to match."""
    events.emit(tx, task, plan_changed={**change, **tx.author})
    batches.advance(tx, task)
    if any(event.name == "approval_outdated" for event in tx.events):
        waiting.hand_over(tx, task)
        cycles.announce(tx, task, graph.ready(tx, task, ("approval",), limit=100))
    _note_if_runnable(tx, task)
    task_tree.withdraw_unawaited(tx, task)
    # Editing a cycle that had ended doesn't end it again.
    has_ended = task.is_complete and cycles.has_ended(tx, task)
    if task.current_step and not has_ended:
        cycles.record_progress(tx, task)
    if not task.is_complete:
        cycles.update_parent(tx, task)


def pause(tx: Transaction, task: Task, by: Pause = "user", until: float | None = None) -> bool:
    """The request for work is kept, so that `resume` carries on as far as was asked.

    It ends by itself at `until`, unless the task is paused another time, before or since.
    """
    was_paused = task.paused_by is not None
    task.paused_until = None if was_paused else until
    if task.paused_by not in _PAUSES_NEEDING_EXPLICIT_RESUME:
        task.paused_by = by
    if not was_paused:
        events.emit(tx, task, task_paused={"by": by})
        note_deployment_change(tx)
    for child in task_tree.unfinished(tx, task):
        if not child.paused_by or child.paused_until:
            pause(tx, child, by="parent")
    return not was_paused


def is_pause_over(tx: Transaction, task: Task) -> bool:
    is_timed = task.paused_by == "user" and not task.deleted_at
    return is_timed and task.paused_until is not None and task.paused_until <= tx.now


def resume(tx: Transaction, task: Task) -> bool:
    """Also resumes the subtasks, except those that the user paused. False if it wasn't paused."""
    if task.paused_by is None:
        return False
    was_imported, task.paused_by = task.paused_by == "import", None
    task.paused_until = None
    if (cycle := cycles.current(tx, task)).started_at:
        cycle.progress_at = tx.now  # The time that it was paused is no sign of a stall.
    events.emit(tx, task, task_resumed={})
    if task.parent_id and task.intent and not (cycle.started_at or task.is_running):
        # It was made during the pause. If it begins with an approval, no run will say so.
        waiting.hand_over(tx, task)
        cycles.announce_ready(tx, task)
    for child in task_tree.children(tx, task):
        # Whoever trusts an imported task trusts the subtasks that came with it.
        if child.paused_by not in _PAUSES_NEEDING_EXPLICIT_RESUME or (
            was_imported and child.paused_by == "import"
        ):
            resume(tx, child)
    note_deployment_change(tx)
    return True


def soft_delete(tx: Transaction, task: Task) -> None:
    """Delete the task and its subtasks, restorably. A running goal finishes, as in a pause."""
    if task.deleted_at is None:
        tx.log("task_deleted", task=task.id)
    task.deleted_at = task.deleted_at or tx.now
    for child in task_tree.children(tx, task):
        if child.deleted_at is None:
            soft_delete(tx, child)
    cycles.update_parent(tx, task)
    intent.withdraw(tx, task, "deleted")
    slots.unschedule(task)
    task.deployment = task.deployment_id = None
    note_deployment_change(tx)


def restore(tx: Transaction, task: Task) -> None:
    """Undo `soft_delete`, also for the subtasks that were deleted along with the task."""
    if (deleted_at := task.deleted_at) is None:
        return
    # Subtasks first: a live parent would be updated with only some of them restored.
    for child in task_tree.children(tx, task):
        if child.deleted_at == deleted_at:
            restore(tx, child)
    task.deleted_at = None
    tx.log("task_restored", task=task.id)
    if task.has_subtasks:
        graph.relink(tx, task)
    _reschedule(tx, task)
    cycles.update_parent(tx, task)


def erase(tx: Transaction, task: Task) -> list[str]:
    """Remove the task and its subtasks for good, and return their ids. Refused during a run."""
    if task.run_id is not None:
        raise AlreadyRunningError(
            f"Task {task.id} is running. Run `ltt pause {task.id}`, and delete it once its "
            "current goal has ended."
        )
    soft_delete(tx, task)
    erased = [task_id for child in task_tree.children(tx, task) for task_id in erase(tx, child)]
    tx.execute(delete(Record).where(Record.path.startswith(f"{task.id}-", autoescape=True)))
    tx.delete(task)
    tx.log("task_erased", task=task.id)
    tx.flush()
    return [*erased, task.id]


def prune(tx: Transaction, age: float, *, dry_run: bool = False) -> list[Task]:
    """Soft-delete the one-off tasks completed `age` seconds ago that hold no conclusions."""
    old = listed().where(Task.current_step >= Task.total_steps, Task.last_end <= tx.now - age)
    holds = select(Finding.number).filter_by(task_id=Task.id, status="standing").exists()
    # A subtask or a dropped goal can complete a task long after its own last attempt.
    cycle = select(Cycle.number).filter_by(task_id=Task.id, number=Task.cycle)
    is_recent = cycle.where(Cycle.completed_at > tx.now - age).exists()
    pruned = [
        task
        for task in tx.scalars(old.where(~holds, ~is_recent))
        if task.spec.schedule == "manual" and _can_be_pruned(tx, task)
    ]
    for task in () if dry_run else pruned:
        soft_delete(tx, task)
    return pruned


def _can_be_pruned(tx: Transaction, task: Task) -> bool:
    """Its parent no longer needs its result, and its subtasks hold no conclusions."""
    parent = task_tree.waiting_parent(tx, task)
    return (parent is None or parent.is_complete) and not _has_findings_below(tx, task)


def _has_findings_below(tx: Transaction, task: Task) -> bool:
    below = task_tree.children(tx, task)
    return any(child.findings_clock or _has_findings_below(tx, child) for child in below)


def _configure(task: Task, settings: TaskSpec) -> None:
    limits.require_json(settings.metadata, "`metadata`")
    task.name, task.settings = settings.name, spec.settings_of(settings, "name")


def _reschedule(tx: Transaction, task: Task) -> None:
    slots.reschedule(tx, task)
    if task.next_slot_at or task.last_end or task.deployment:
        note_deployment_change(tx)


def _note_if_runnable(tx: Transaction, task: Task) -> None:
    """With a deployment, it can be started in the UI."""
    work = select(Goal.key).filter_by(task_id=task.id).where(Goal.kind.in_(RUN_BY_LTT))
    if not (task.deployment or task.parent_id) and tx.scalar(work.limit(1)):
        note_deployment_change(tx)


def _resembling(tx: Transaction, reference: str) -> list[Task]:
    by_name = list(tx.scalars(select(Task).filter_by(name=reference)))
    if not reference or any(task.deleted_at is None for task in by_name):
        return by_name
    by_prefix = select(Task).where(Task.id.startswith(reference.lower(), autoescape=True))
    return by_name or list(tx.scalars(by_prefix))


def _only(matches: list[Task], reference: str) -> Task:
    if len(matches) > 1:
        ids = ", ".join(task.id for task in matches[:10])
        raise AmbiguousError(
            f"{reference!r} matches {len(matches)} tasks: {ids}. Use an id, or delete the ones "
            "that you don't need."
        )
    return matches[0]


def _unused_id(tx: Transaction) -> str:
    """It begins with a letter, so that Prefect's CLI never reads it as a number."""
    while True:
        task_id = os.urandom(4).hex()
        if task_id[0].isalpha() and tx.get(Task, task_id) is None:
            return task_id
