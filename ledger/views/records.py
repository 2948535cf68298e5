"""What a task has left behind: its runs, its costs, its attempts and its findings' histories."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

from sqlalchemy import func, select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Attempt, Brief, Event, Finding, Run, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import budgets

_DAYS = 30
_BUSY_SECONDS, _IDLE_SECONDS = 60, 600
_MOST_VERSIONS = 200
_COUNTED = (
    Task.id, Task.deleted_at, Task.run_id, Task.intent, Task.waiting_for, Task.queued_at,
    Task.paused_until,
)  # fmt: skip
_STAMP = select(
    func.sum(Task.active_goals),
    func.sum(Task.findings_clock),
    func.max(Task.created_at),
    *map(func.count, _COUNTED),
    select(func.max(Event.id)).scalar_subquery(),
    select(func.max(Attempt.id)).scalar_subquery(),
)


def stamp(tx: Transaction) -> str:
    """Changes when any view may have. Not all changes are events, and "for 3m" gets old."""
    row = tx.execute(_STAMP).one()
    return "-".join(map(str, (*row, int(tx.now // (_BUSY_SECONDS if row[0] else _IDLE_SECONDS)))))


def flow_runs(tx: Transaction, task: Task, first_cycle: int) -> dict[int, str]:
    """The id of each cycle's last flow run."""
    last = select(Attempt.cycle, func.max(Attempt.run_id).label("run_id"))
    last = last.where(Attempt.task_id == task.id, Attempt.cycle >= first_cycle)
    runs = last.group_by(Attempt.cycle).subquery()
    query = select(runs.c.cycle, Run).join(Run, Run.id == runs.c.run_id)
    return {cycle: key for cycle, run in tx.execute(query) if (key := flow_run_of(tx, run))}


def flow_run_of(tx: Transaction, run: Run | None) -> str | None:
    """None once it is old enough to have expired."""
    oldest = tx.now - limits.FLOW_RUN_DAYS * 86_400
    return run.flow_run_id if run and (run.ended_at or tx.now) > oldest else None


def daily_costs(tx: Transaction, task: Task) -> tuple[str, dict[date, float]]:
    """The unit, and the 30 days up to the last use, with subtasks. Tokens if nothing is priced."""
    own, zone = Attempt.task_id.in_(list(budgets.with_descendants(tx, task))), task.timezone
    for unit, column in (("usd", Attempt.usd), ("tokens", Attempt.tokens)):
        if last := tx.scalar(select(func.max(Attempt.started_at)).where(own, column > 0)):
            recent = Attempt.started_at > last - (_DAYS + 1) * 86_400
            used = defaultdict[date, float](float)
            for at, amount in tx.execute(select(Attempt.started_at, column).where(own, recent)):
                used[datetime.fromtimestamp(at, ZoneInfo(zone)).date()] += amount or 0
            end = datetime.fromtimestamp(last, ZoneInfo(zone)).date()
            days = (end - timedelta(back) for back in reversed(range(_DAYS)))
            return unit, {day: used[day] for day in days}
    return "usd", {}


def attempts_at(tx: Transaction, task: Task, goal_id: str, cycle: int) -> Sequence[Attempt]:
    """Newest first."""
    query = select(Attempt).filter_by(task_id=task.id, goal_id=goal_id, cycle=cycle)
    return tx.scalars(query.order_by(Attempt.id.desc())).all()


def cycles_of(tx: Transaction, task: Task, goal_id: str, limit: int) -> Sequence[int]:
    """The latest in which the goal was tried."""
    query = select(Attempt.cycle).filter_by(task_id=task.id, goal_id=goal_id).distinct()
    return tx.scalars(query.order_by(Attempt.cycle.desc()).limit(limit)).all()


def briefs_by_cycle(tx: Transaction, task: Task, first_cycle: int) -> dict[int, list[int]]:
    query = select(Brief.cycle, Brief.number).filter_by(task_id=task.id)
    found: dict[int, list[int]] = {}
    for cycle, number in tx.execute(query.where(Brief.cycle >= first_cycle).order_by(Brief.number)):
        found.setdefault(cycle, []).append(number)
    return found


def versions_of(tx: Transaction, finding: Finding) -> list[Finding]:
    """The finding among those that it corrected and those that corrected it, newest first."""
    found = [finding]
    while found[-1].of and len(found) < _MOST_VERSIONS:
        found.append(tx.get_one(Finding, (finding.task_id, found[-1].of)))
    later = select(Finding).filter_by(task_id=finding.task_id, mark="corrected")
    later = later.order_by(Finding.certain.desc(), Finding.number.desc()).limit(1)
    while len(found) < 2 * _MOST_VERSIONS and (
        newer := tx.scalar(later.filter_by(of=found[0].number))
    ):
        found.insert(0, newer)
    return found
