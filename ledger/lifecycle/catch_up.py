"""Expire leases and open due slots before a task is read or written.

Time-outs are evaluated lazily, so no process has to be running for them. That is why every access
to a task starts with `reading` or `writing`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy import select

from long_term_task.ledger.db.models import DONE_BY_OTHERS, Attempt, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import attempts, outages, runs
from long_term_task.ledger.lifecycle import clock, cycles, intent, slots, task_tree, tasks, waiting
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import sessions


@contextmanager
def reading(
    store: Store, reference: str, *, deleted: bool = False
) -> Iterator[tuple[Transaction, Task]]:
    """The task as it stands now. This takes the write lock only if something has fallen due."""
    with store.read() as tx:
        task = tasks.find(tx, reference, deleted=deleted)
        if not _is_behind(tx, task):
            yield tx, task
            return
    with store.write() as tx:
        catch_up(tx, tasks.find(tx, task.id, deleted=deleted))
    with store.read() as tx:
        yield tx, tasks.find(tx, task.id, deleted=deleted)


@contextmanager
def writing(
    store: Store, reference: str, *, deleted: bool = False
) -> Iterator[tuple[Transaction, Task]]:
    """The task as it stands now, in a write transaction."""
    with store.write() as tx:
        task = tasks.find(tx, reference, deleted=deleted)
        if not _is_behind(tx, task):
            yield tx, task
            return
        # Committed by itself, so that it stands even if the caller's change is refused.
        catch_up(tx, task)
    with store.write() as tx:
        yield tx, tasks.find(tx, task.id, deleted=deleted)


def catch_up_all(store: Store) -> None:
    with store.read() as tx:
        was_set_back = clock.was_set_back(tx)
    if was_set_back:
        with store.write() as tx:
            clock.catch_up(tx)
    with store.read() as tx:
        watched = select(Task).where(
            Task.run_id.is_not(None)
            | (Task.active_goals > 0)
            | (Task.report_due_at <= tx.now)
            | (Task.next_slot_at <= tx.now)
            | (Task.paused_until <= tx.now)
            | Task.due_slot_at.is_not(None)
        )
        behind = [task.id for task in tx.scalars(watched).all() if _is_behind(tx, task)]
        has_abandoned_work = bool(sessions.abandoned(tx))
    if has_abandoned_work:
        with store.write() as tx:
            sessions.catch_up(tx)
    for task_id in behind:
        with store.write() as tx:
            if task := tx.get(Task, task_id):
                catch_up(tx, task)


def _is_behind(tx: Transaction, task: Task) -> bool:
    return bool(
        clock.was_set_back(tx)
        or runs.is_lost(tx, task)
        or _expired_claims(tx, task)
        or tasks.is_pause_over(tx, task)
        or slots.is_behind(tx, task)
        or (task.report_due_at is not None and task.report_due_at <= tx.now)
    )


def catch_up(tx: Transaction, task: Task, cancelled: Mapping[float, str] | None = None) -> None:
    """`cancelled` is for `slots.collect_due`."""
    clock.catch_up(tx)
    if runs.is_lost(tx, task):
        runs.lose(tx, task)
    for attempt in _expired_claims(tx, task):
        holder = attempt.agent or "its holder"
        runs.orphan(tx, task, [attempt], f"The claim ran out with no report from {holder}.")
    if tasks.is_pause_over(tx, task):
        tasks.resume(tx, task)
    if slots.is_behind(tx, task, is_checked=cancelled is not None) and not task.is_running:
        runs.pause_if_failing(tx, task)
    if moments := slots.collect_due(tx, task, cancelled):
        _request_slot_work(tx, task)
        if _only_waits(tx, task):
            slots.merge_into_wait(tx, task, moments)
            waiting.hand_over(tx, task)
        else:
            slots.set_due(tx, task, moments)
    cycles.report_if_due(tx, task)


def _request_slot_work(tx: Transaction, task: Task) -> None:
    settings = task.spec
    restarts = settings.unfinished == "restart" and cycles.current(tx, task).started_at
    if restarts or cycles.can_open_next(tx, task):
        cycles.open_next(tx, task)
    elif task.failed_goals:
        outages.fetch_again(tx, task)
    intent.request(tx, task, step=settings.per_slot == "step")
    waiting.end(tx, task)
    # A goal that ltt runs stays failed until the slot's run begins, so that `check` shows it.
    attempts.reset_retries(tx, task, DONE_BY_OTHERS)
    awaited = graph.ready(tx, task, DONE_BY_OTHERS, limit=100)
    for goal in awaited:
        goal.announced &= goal.kind == "approval"  # A person is asked once.
    cycles.announce(tx, task, awaited)


def _only_waits(tx: Transaction, task: Task) -> bool:
    """The cycle is under way, and a slot can neither run anything nor remind a caller."""
    return bool(cycles.current(tx, task).started_at) and all(
        not each.failed_goals and waiting.awaited(tx, each) not in (None, "caller")
        for each in (task, *task_tree.unfinished_descendants(tx, task))
    )


def _expired_claims(tx: Transaction, task: Task) -> list[Attempt]:
    return [
        attempt
        for attempt in attempts.open_attempts(tx, task)
        if attempt.lease_until is not None and attempt.lease_until < tx.now
    ]
