"""Looking at tasks. `find` gives the `task_id` that the other operations take."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

from long_term_task.ledger import events
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import attempts, failures, results
from long_term_task.ledger.lifecycle import catch_up, tasks, waits
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import (
    AttemptView,
    ContextView,
    DiffSummary,
    EventView,
    GoalView,
    Health,
    TaskState,
    TaskStatus,
    TaskSummary,
    TaskView,
)
from long_term_task.ledger.views import describe, health, ticks
from long_term_task.operations import branches
from long_term_task.operations.workspace import Workspace
from long_term_task.templates import file_changes
from long_term_task.templates import waits as wording

if TYPE_CHECKING:
    from long_term_task.ledger.views.listing import Listed


@dataclass(frozen=True)
class Overview:
    """Where a task stands. Unlike `status`, it costs the same for a plan of any size."""

    id: str
    name: str
    status: TaskStatus
    current_step: int
    total_steps: int
    percent: float
    current_goal: str | None
    has_findings: bool
    next_step: str
    schedule_warning: str | None


def find(ws: Workspace, reference: str, *, deleted: bool = False) -> str:
    """The id of the task with this id, name or id prefix."""
    with ws.store.read() as tx:
        return tasks.find(tx, reference, deleted=deleted).id


def summaries(ws: Workspace, status: str | None = None) -> list[TaskSummary]:
    """Newest first."""
    _require_status(status)
    catch_up.catch_up_all(ws.store)
    with ws.store.read() as tx:
        listed = tx.scalars(tasks.listed())
        return [describe.summary(task) for task in listed if status in (None, task.status)]


def folded(ws: Workspace, status: str | None = None) -> list[Listed]:
    """`summaries` for a person to read."""
    from long_term_task.ledger.views import listing  # Every command imports this module.

    _require_status(status)
    catch_up.catch_up_all(ws.store)
    with ws.store.read() as tx:
        return listing.build(tx, status, wording.in_short)


def _require_status(status: str | None) -> None:
    if status not in (None, *(known := get_args(TaskStatus))):
        raise InvalidInputError(f"{status!r} is no status. Use one of: {', '.join(known)}.")


def overview(ws: Workspace, task_id: str) -> Overview:
    with ws.reading(task_id) as (tx, task):
        goal = graph.current(tx, task)
        return Overview(
            task.id,
            task.name,
            task.status,
            task.current_step,
            task.total_steps,
            task.percent,
            goal.title if goal else None,
            bool(task.findings_clock),
            wording.next_step(tx, task),
            health.schedule_warning(tx, task),
        )


def goals_done(ws: Workspace, task_id: str) -> str:
    """Such as `20/21 goals done, 1 failed`. The task may have been deleted while it ran."""
    with ws.store.read() as tx:
        return failures.count_in_words(tx, tasks.find(tx, task_id, deleted=True), "goals done")


def status(ws: Workspace, task_id: str) -> TaskView:
    branches.notice_merges(ws, task_id)
    with ws.reading(task_id) as (tx, task):
        return describe.status(tx, task)


def for_people(goals: list[GoalView]) -> list[GoalView]:
    """`status`'s goals, with each batch folded into a line and its exceptions."""
    return describe.folded(goals)


def gate_of(goal: GoalView) -> str:
    return describe.gate_of(goal)


def files_in_words(changed: DiffSummary, most: int = 5) -> str:
    return file_changes.line(changed, most=most)


def ticks_in_words(shown: TaskView) -> str:
    return ticks.in_words(shown["ticks"])


def config(ws: Workspace, task_id: str) -> dict[str, Any]:
    with ws.reading(task_id) as (tx, task):
        return describe.config(task, graph.all_goals(tx, task))


def state(ws: Workspace, task_id: str) -> TaskState:
    with ws.reading(task_id) as (tx, task):
        return describe.state(tx, task)


def check(ws: Workspace, task_id: str) -> Health:
    branches.notice_merges(ws, task_id)
    with ws.reading(task_id) as (tx, task):
        checked = health.check(tx, task, wording.say)
    if checked["undelivered"]:  # A cron job that only checks is enough to retry them.
        ws.store.courier.deliver_if_no_service()
    return checked


def calm_waits(ws: Workspace, task_id: str) -> list[tuple[str, str]]:
    """What the task waits for that is no fault, each with its remedy."""
    with ws.reading(task_id) as (tx, task):
        found = waits.of_task(tx, task)
        calm = (w for w in found if not w.rule.is_fault and w.reason not in ("complete", "running"))
        return [wording.say(each, tx.now, task.id) for each in health.a_few_of_each(calm)]


def cycle_results(ws: Workspace, task_id: str, cycle: int | None) -> dict[str, Any]:
    with ws.store.read() as tx:
        task = tasks.find(tx, task_id)
        return results.of_cycle(tx, task, cycle or task.cycle)


def events_after(ws: Workspace, task_id: str, event_id: int) -> list[EventView]:
    with ws.reading(task_id) as (tx, task):
        return [events.as_json(event) for event in events.after(tx, task, event_id)]


def recent_events(ws: Workspace, task_id: str, limit: int) -> list[EventView]:
    with ws.reading(task_id) as (tx, task):
        return events.recent(tx, task, limit)


def logs(ws: Workspace, task_id: str, goal: str | None) -> list[AttemptView]:
    from long_term_task.handlers import logs

    with ws.reading(task_id) as (tx, task):
        made = attempts.latest_runs(tx, task, graph.find(tx, task, goal) if goal else None)
    return [{**describe.attempt(each), "output": logs.read(ws.store, each)} for each in made]


def report(ws: Workspace, task_id: str, form: Literal["md", "html"] = "md") -> str:
    from long_term_task.templates import report

    if form not in ("md", "html"):
        raise InvalidInputError(f"{form!r} is not a report format. Use md or html.")
    with ws.reading(task_id) as (tx, task):
        return (report.html if form == "html" else report.markdown)(ws.store, tx, task)


def context(ws: Workspace, task_id: str | None, budget: int) -> ContextView:
    """Without a task, it is for the one that was worked on last, and lists the other open ones."""
    from long_term_task.templates import context

    if task_id:
        with ws.reading(task_id) as (tx, task):
            return context.build(ws.store, tx, task, budget)
    catch_up.catch_up_all(ws.store)
    with ws.store.read() as tx:
        if latest := context.most_recent(tx):
            return context.build(ws.store, tx, latest, budget, with_others=True)
    return {"task_id": None, "text": "No task is open.\n", "left_out": {}}


def task_dir(ws: Workspace, task_id: str) -> Path:
    return ws.store.make_task_dir(task_id)
