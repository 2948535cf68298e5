"""A schedule that was set in Prefect. It stands until the task's file is applied again."""

from __future__ import annotations

import dataclasses

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.event_types import ScheduleChanged
from long_term_task.ledger.lifecycle import slots, tasks
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.specs.spec import TaskSpec


def follow(tx: Transaction, task: Task, written: str, timezone: str, edited_at: float) -> None:
    """Slots count from the edit, since Prefect may have woken the task for one by now."""
    if task.parent_id:
        raise InvalidInputError("A subtask runs when its parent does. Schedule the parent.")
    new, was, was_zone = schedule.normalize(written), task.spec.schedule, task.timezone
    if (new, schedule.require_timezone(timezone)) == (was, was_zone):
        return
    tasks.reconfigure(tx, task, dataclasses.replace(task.spec, schedule=new, timezone=timezone))
    task.applied_timezone = task.applied_timezone or was_zone
    slots.reschedule(tx, task, min(edited_at, tx.now))
    tasks.note_deployment_change(tx)
    changed: ScheduleChanged = {"schedule": new, "timezone": timezone, "was": was}
    events.emit(tx, task, schedule_changed=changed)


def give_way_to(task: Task, settings: TaskSpec) -> list[str]:
    """Before `settings` are applied. Returns a note if they override what was set in Prefect."""
    if not task.applied_timezone:
        return []
    settings.timezone, task.applied_timezone = settings.timezone or task.applied_timezone, None
    set_there = schedule.cron_lines(task.spec.schedule)
    is_same = set_there == schedule.cron_lines(schedule.normalize(settings.schedule))
    if is_same and (not set_there or task.timezone == settings.timezone):
        return []
    note = (
        f"The file's schedule, {settings.schedule}, overrides the one that was set in Prefect. To "
        f'keep that one, write `schedule: "{task.spec.schedule}"` and `timezone: {task.timezone}`.'
    )
    return [note]
