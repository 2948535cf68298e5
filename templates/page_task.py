"""The owner's page for one task, one goal and one finding."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from sqlalchemy import func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Attempt, Finding, Goal, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import NotFoundError
from long_term_task.ledger.execution import changed_files, diffs, history
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.plans import graph
from long_term_task.ledger.views import describe, offers, records
from long_term_task.templates import file_changes, matters, report
from long_term_task.templates.page import MATTERS_SHOWN, Visit, paged
from long_term_task.text import format_usage

_GOALS_SHOWN = 200
_CONCLUSIONS_SHOWN = 30
_CYCLES_SHOWN = 30
_ATTEMPTS_SHOWN = 20
_TOLD_SHOWN = 10
_STATES_SHOWN = 3


def task(tx: Transaction, visit: Visit, task: Task, brief: int, number: int, whole: bool) -> str:
    """`number` is the page of the conclusions. With `whole`, a long plan has all of its goals."""
    builder, found = matters.Builder(tx, visit.wording), waits.of_task(tx, task)
    pressing = [each for each in found if each.rule.section == "needs_you"]
    calm = [each for each in found if each.rule.section != "needs_you"]
    standing = findings.standing(task).with_only_columns(Finding.number)
    numbers = tx.scalars(standing).all()[::-1]
    shown, pager = paged(numbers, number, _CONCLUSIONS_SHOWN)
    first_cycle = task.cycle - _CYCLES_SHOWN
    return visit.render(
        "task",
        **report.html_values(tx, task, visit.lang, None if whole else _GOALS_SHOWN, brief),
        patches={},
        parent=tx.get(Task, task.parent_id) if task.parent_id else None,
        matters=[builder.of_wait(each) for each in pressing[:MATTERS_SHOWN]],
        matter_count=len(pressing),
        states=[*filter(None, map(builder.state, calm[:_STATES_SHOWN]))],
        buttons=builder.buttons(w for w in calm if w.task is task) + builder.pause_button(task),
        conclusions=[tx.get_one(Finding, (task.id, each)) for each in shown],
        conclusion_count=len(numbers),
        pager=pager,
        flow_runs=records.flow_runs(tx, task, first_cycle),
        briefs=records.briefs_by_cycle(tx, task, first_cycle),
        costs=_costs(tx, task),
        telling=_telling(tx, task, None),
    )


def goal(
    tx: Transaction,
    visit: Visit,
    task: Task,
    goal_id: str,
    cycle: int,
    number: int,
    read_log: Callable[[Attempt], tuple[str, bool]],
) -> str:
    """In an earlier cycle, or once it has left the plan, only its attempts are left to show."""
    cycle = cycle if 0 < cycle < task.cycle else task.cycle
    row = graph.by_id(tx, task, goal_id) if cycle == task.cycle else None
    made = records.attempts_at(tx, task, goal_id, cycle)
    if not (row or made):
        raise NotFoundError(f"Task {task.id} has no goal {goal_id!r} in cycle {cycle}.")
    goals = graph.all_goals(tx, task) if row else []
    done = row or next((each for each in made if each.outcome == "done"), None)
    value = json.loads(done.result_json or "null") if done else None
    view = describe.goal(task, row) if row else None
    changed = [each for each in diffs.of_cycle(tx, task, cycle) if each.goal_id == goal_id]
    changed = diffs.of_goal(tx, task, row) if row else changed
    builder = matters.Builder(tx, visit.wording, whole=True)
    own = [each for each in waits.of_task(tx, task) if row and each.goal is row]
    children, pager = paged([g for g in goals if g.parent_id == goal_id], number, _GOALS_SHOWN)
    parts = [describe.goal(task, each) for each in children]
    run_by_ltt = [each for each in made if each.run_id]
    may_undo = row and row.status != "in_progress" and any(each.files for each in changed)
    return visit.render(
        "goal",
        task=task,
        goal_id=goal_id,
        title=row.title if row else made[0].goal_title,
        item=row.item_label if row and row.item_id else made[0].item if made else None,
        goal=view,
        gate=view and describe.gate_of(view, visit.lang),
        cycle=cycle,
        cycles=records.cycles_of(tx, task, goal_id, _CYCLES_SHOWN),
        result="" if value is None else history.as_text(value),
        diffs=[
            (changed_files.summary(each), file_changes.quoted(each.put_back_patch) + each.patch)
            for each in changed
            if each.files or each.put_back or each.missing or each.saved
        ],
        matters=[builder.of_wait(each) for each in own if each.rule.section == "needs_you"],
        states=[builder.state(each) for each in own if each.rule.section == "running"],
        children=[(each, describe.gate_of(each, visit.lang)) for each in parts],
        pager=pager,
        attempts=made[:_ATTEMPTS_SHOWN],
        log=(run_by_ltt[0], *read_log(run_by_ltt[0])) if run_by_ltt else None,
        flow_runs={
            each.id: key
            for each in run_by_ltt[:_ATTEMPTS_SHOWN]
            if (key := records.flow_run_of(tx, tx.get(Run, each.run_id)))
        },
        undo=offers.to_undo(tx, task, row) if row and may_undo else None,
        telling=_telling(tx, task, row) if row else None,
    )


def finding(tx: Transaction, visit: Visit, task: Task, number: int) -> str:
    found = findings.by_number(tx, task, number)
    return visit.render(
        "finding",
        task=task,
        finding=found,
        versions=records.versions_of(tx, found),
        timezone=task.timezone,
        **report.labels(tx, task, visit.lang),
    )


def _telling(tx: Transaction, task: Task, goal: Goal | None) -> dict[str, Any] | None:
    """None if no agent would hear it."""
    if goal:
        is_heard = goal.kind in ("agent", "caller")
    else:
        heard = select(func.count()).where(Goal.kind.in_(("agent", "caller")))
        is_heard = bool(task.spec.agent or tx.scalar(heard.where(Goal.task_id == task.id)))
    if not is_heard:
        return None
    told = events.named(tx, task, "owner_told")
    shown = [each for each in told if not goal or each.data["goal_id"] in (None, goal.id)]
    return {"version": offers.to_tell(tx, task, goal), "told": shown[-_TOLD_SHOWN:]}


def _costs(tx: Transaction, task: Task) -> dict[str, Any] | None:
    unit, days = records.daily_costs(tx, task)
    if not days:
        return None

    def amount(used: float) -> str:
        count = used if unit == "usd" else round(used)
        return format_usage({"usd": None, "tokens": None, "runs": 0, unit: count})

    most = max(days.values())
    bars = [(f"{day:%m-%d}", amount(used), used / most) for day, used in days.items()]
    return {"bars": bars, "most": amount(most), "total": amount(sum(days.values()))}
