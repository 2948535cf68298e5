"""What waits for the user in all tasks, however old it is, with the command that deals with it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from shlex import quote
from typing import get_args

from sqlalchemy import case, func, select

from long_term_task.ledger import outbox
from long_term_task.ledger.db.models import Cycle, Delivery, Event, Goal, SeenItem, Slot, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals, budgets, failures
from long_term_task.ledger.inbox_types import Need, NeedKind
from long_term_task.ledger.lifecycle import slots
from long_term_task.ledger.plans import graph
from long_term_task.ledger.resume import queue
from long_term_task.ledger.specs import targets
from long_term_task.ledger.times import iso
from long_term_task.ledger.views import decisions, health, hints
from long_term_task.ledger.views.decisions import Decision
from long_term_task.ledger.views.roster import IS_ACTIVE, IS_OPEN, Roster
from long_term_task.text import shorten, without_traceback

_EXCERPT_CHARS = 400
_GIVEN_UP_SHOWN_SECONDS = 3 * 86_400
_DECISIONS = ("approval", "question")
_RANKS = {kind: max(rank, 1) for rank, kind in enumerate(get_args(NeedKind))}


def find(tx: Transaction, roster: Roster, busy: Collection[str]) -> list[Need]:
    """Decisions first, then each other kind; the oldest first. `busy` tasks are not stalled."""
    found = [
        *(_decision(tx, each) for each in decisions.open_decisions(tx)),
        *_failures(tx, roster),
        *_passed_over(tx, roster),
        *_given_up(tx, roster),
        *_overruns(tx, roster),
        *_stopped(tx, roster),
        *_missed_slots(tx),
        *_put_off(tx, roster),
    ]
    explained = {*busy, *(roster.top(each["task_id"]).id for each in found if each["task_id"])}
    found += [*_stalled(tx, explained), *_undelivered(tx), *_stale_queue_items(tx)]
    found.sort(key=lambda each: (_RANKS[each["kind"]], each["since"]))
    return _folded(roster, found)


def paused_at(tx: Transaction, task: Task) -> float:
    pauses = select(Event.at).filter_by(task_id=task.id, name="task_paused")
    return tx.scalar(pauses.order_by(Event.id.desc()).limit(1)) or task.created_at


def _folded(roster: Roster, found: list[Need]) -> list[Need]:
    """One entry stands for like troubles in a task's subtasks. Each decision needs its own."""
    kept: dict[object, Need] = {}
    for number, need in enumerate(found):
        key: object = number
        if (task_id := need["task_id"]) and roster.rows[task_id].parent_id:
            need["top"] = roster.named(task_id)
            if need["kind"] not in _DECISIONS:
                key = (roster.top(task_id).id, need["kind"], need.get("rejected"))
        if (first := kept.setdefault(key, need)) is not need:
            first["more"] += 1
    return list(kept.values())


def _need(
    kind: NeedKind,
    task: Task | None,
    text: str,
    since: float,
    command: str,
    other_command: str | None = None,
    goal: Goal | None = None,
) -> Need:
    return {
        "kind": kind,
        "task_id": task.id if task else None,
        "task_name": task.name if task else None,
        "top": None,
        "goal_id": goal.id if goal else None,
        "title": goal.title if goal else None,
        "question_id": None,
        "text": text,
        "since": iso(since),
        "command": command,
        "other_command": other_command,
        "more": 0,
    }


def _decision(tx: Transaction, decision: Decision) -> Need:
    task, goal, since = decision.task, decision.goal, decision.since
    if question := decision.question:
        command = health.command_to_decide(tx, decision)
        need = _need("question", task, question.text, since, command, goal=goal)
        need["question_id"], need["options"] = question.id, question.options
    else:
        need = _approval(tx, task, goal, since)
    if task.paused_by:
        need["paused"] = True
    return need


def _approval(tx: Transaction, task: Task, goal: Goal, since: float) -> Need:
    matter, settings = approvals.matter_of(tx, task, goal), goal.spec
    reject = f"{matter.rejection} TEXT"
    if matter.results and not settings.redo:
        reject += f" [--redo {matter.results[-1]['goal_id']}]"
    text = ": ".join(filter(None, (goal.title, settings.acceptance)))
    need = _need("approval", task, text, since, matter.command, reject, goal)
    need["acceptance"], need["last_no"] = settings.acceptance, goal.last_error
    need["results"], need["seen"], need["left_out"] = [], matter.seen, matter.chars
    for each in matter.latest:
        shown = (text := approvals.text_of(each))[:_EXCERPT_CHARS]
        need["left_out"] -= len(shown)
        excerpt = shown if shown == text else f"{shown}…"
        need["results"].append(
            {"goal_id": each["goal_id"], "title": each["title"], "excerpt": excerpt}
        )
    return need


def _put_off(tx: Transaction, roster: Roster) -> Iterator[Need]:
    waiting = graph.put_off_for_long(tx).where(Goal.task_id.in_(select(Task.id).where(IS_ACTIVE)))
    for goal in tx.scalars(waiting).all():
        if roster.is_awaited(goal.task_id):
            task, until = tx.get_one(Task, goal.task_id), iso(goal.retry_at or 0)
            text, now = f"It has put itself off until {until}.", f"ltt exec {task.id}"
            need = _need("put_off", task, text, goal.updated_at, now, f"ltt pause {task.id}", goal)
            need["until"] = until
            yield need


def _failures(tx: Transaction, roster: Roster) -> Iterator[Need]:
    failed = select(Task, Goal).where(IS_ACTIVE, Task.failed_goals > 0)
    failed = failed.join(Goal, (Goal.task_id == Task.id) & (Goal.status == "failed"))
    for task, goal in tx.execute(failed.order_by(Goal.updated_at, Goal.position)).all():
        if not roster.is_awaited(task.id):
            continue
        logs = None
        if goal.kind == "approval":
            command = f"ltt goal reopen {task.id} {_work_before(tx, task, goal).id}"
        elif goal.kind == "caller":
            command = f"ltt context {task.id}"
        else:
            top = tx.get_one(Task, roster.top(task.id).id)
            # On a task of the caller's goals, `exec` would report them done.
            retried = task if top is task or graph.is_all_for_caller(tx, top) else top
            command, logs = f"ltt exec {retried.id}", f"ltt logs {task.id} {goal.id}"
        error = shorten(without_traceback(goal.last_error or ""), _EXCERPT_CHARS)
        need = _need("failed", task, error, goal.updated_at, command, logs, goal)
        need["rejected"] = goal.kind == "approval"
        yield need


def _passed_over(tx: Transaction, roster: Roster) -> Iterator[Need]:
    """One entry for all that `on_failure: continue` has passed over in a task's cycle."""
    with_any = Task.id.in_(select(Goal.task_id).filter_by(has_failed=True))
    for task in tx.scalars(
        select(Task).filter_by(deleted_at=None, paused_by=None).where(with_any)
    ).all():
        if roster.is_of_this_cycle(roster.rows[task.id]) and (
            tally := failures.short_tally(tx, task)
        ):
            causes = (
                f"{each['item'] or each['title']}: {each['error']}" for each in tally["failures"]
            )
            text = f"{tally['done']} done, {tally['failed']} failed. {'; '.join(causes)}"
            retry, since = f"ltt exec {task.id} --failed", task.last_end or task.created_at
            need = _need("failed", task, text, since, retry, f"ltt status {task.id}")
            need["tally"] = tally
            yield need


def _given_up(tx: Transaction, roster: Roster) -> Iterator[Need]:
    """Nothing is left to decide, so each task's latest is shown for a few days only."""
    recent = select(SeenItem.task_id).filter_by(state="given_up")
    recent = recent.where(SeenItem.updated_at > tx.now - _GIVEN_UP_SHOWN_SECONDS).distinct()
    for task_id in tx.scalars(recent).all():
        query = select(Event).filter_by(task_id=task_id, name="item_given_up")
        query = query.where(Event.at > tx.now - _GIVEN_UP_SHOWN_SECONDS).order_by(Event.id.desc())
        found = [each for each in tx.scalars(query) if each.own_name]
        if found and not roster.rows[task_id].deleted_at:
            text = shorten("{item}: {error}".format_map(found[0].data), _EXCERPT_CHARS)
            task = tx.get_one(Task, task_id)
            need = _need("given_up", task, text, found[0].at, f"ltt events {task_id}")
            need["more"] = len(found) - 1
            yield need


def _overruns(tx: Transaction, roster: Roster) -> Iterator[Need]:
    """A cycle that went over with its last goal. Like `_given_up`, it is shown for a few days."""
    recent = select(Event).filter_by(name="budget_exceeded").order_by(Event.id)
    found = tx.scalars(recent.where(Event.at > tx.now - _GIVEN_UP_SHOWN_SECONDS))
    latest = {each.task_id: each for each in found if each.own_name}
    for task_id, event in latest.items():
        if event.data.get("paused") is False and not roster.rows[task_id].deleted_at:
            text = "{used:,.10g} / {limit:,.10g} {kind}".format_map(event.data)
            yield _need(
                "overrun", tx.get_one(Task, task_id), text, event.at, f"ltt status {task_id}"
            )


def _work_before(tx: Transaction, task: Task, approval: Goal) -> Goal:
    earlier = reversed(graph.preceding(task, graph.all_goals(tx, task), approval))
    done = (each for each in earlier if each.status == "done")
    return next(
        (each for each in done if each.kind not in ("approval", "group", "batch")), approval
    )


def _stopped(tx: Transaction, roster: Roster) -> Iterator[Need]:
    is_stopped = Task.paused_by.in_(("budget", "interrupt")) | Task.orphaned
    is_failing = (Task.paused_by == "failing") & Task.deleted_at.is_(None)
    for task in tx.scalars(select(Task).where((IS_OPEN & is_stopped) | is_failing)).all():
        if not roster.is_awaited(task.id):
            continue
        resume = f"ltt resume {task.id}"
        if task.paused_by == "budget":
            text = "This cycle has spent its budget. Raise `budget` in the task file, and apply it."
            need = _need("budget", task, text, paused_at(tx, task), resume)
            need["used"] = budgets.of_cycle(tx, task)
            yield need
        elif task.paused_by == "failing":
            errors = (task.last_error, *(each.last_error for each in failures.of_cycle(tx, task)))
            text = shorten(without_traceback(next(filter(None, errors), "")), _EXCERPT_CHARS)
            yield _need("failing", task, text, paused_at(tx, task), resume, f"ltt logs {task.id}")
        elif task.paused_by == "interrupt":
            text, keep = "Its run was interrupted.", f"ltt pause {task.id}"
            yield _need("interrupted", task, text, paused_at(tx, task), resume, keep)
        elif task.status == "orphaned":
            text, since = "Whoever was working on it is gone.", task.last_end or task.created_at
            yield _need("orphaned", task, text, since, hints.command_to_continue(tx, task))


def _missed_slots(tx: Transaction) -> Iterator[Need]:
    skipped = select(Slot.task_id).filter_by(reason="max_lateness")
    suspects = select(Task).filter_by(deleted_at=None, paused_by=None)
    suspects = suspects.where(Task.due_slot_at.is_not(None) | Task.id.in_(skipped))
    for task in tx.scalars(suspects).all():
        if due := health.unrun_slot(tx, task):
            command = hints.command_to_continue(tx, task)
        elif task.next_slot_at and (slot := slots.skipped_last(tx, task)):
            due, command = slot.due_at, hints.command_to_continue(tx, task)
            if task.is_complete and command.startswith("ltt exec"):
                command += " --again"
        else:
            continue
        text = f"Nothing ran the slot at {iso(due)}."
        yield _need("missed_slot", task, text, due, command, "ltt up")


def _stalled(tx: Transaction, explained: Collection[str]) -> Iterator[Need]:
    """A scheduled task is left out, as its next slot takes it up again."""
    long_ago = tx.now - health.STALLED_SECONDS
    query = select(Task, Cycle.progress_at).filter_by(parent_id=None, next_slot_at=None)
    query = query.join(Cycle, (Cycle.task_id == Task.id) & (Cycle.number == Task.cycle))
    for task, own in tx.execute(query.where(IS_ACTIVE, Cycle.progress_at < long_ago)).all():
        if task.id in explained:
            continue
        since = health.last_progress(tx, task) if task.has_subtasks else own
        # A rejection is no progress, but it has just set the task going again.
        if (since := max(since or 0, task.last_end or 0)) < long_ago:
            text = "There has been no progress for over a day."
            yield _need("stalled", task, text, since, f"ltt next {task.id}", f"ltt pause {task.id}")


def _undelivered(tx: Transaction) -> Iterator[Need]:
    """One entry for each receiver, under the task of its oldest waiting event, or else its last."""
    if not (troubles := outbox.undelivered(tx)):
        return
    oldest = func.min(case((Delivery.gave_up_at.is_(None), Delivery.event_id)))
    chosen = select(Delivery.receiver, func.coalesce(oldest, func.max(Delivery.event_id)))
    events = {
        targets.describe(tx.get_one(Delivery, (receiver, event_id)).target): event_id
        for receiver, event_id in tx.execute(chosen.group_by(Delivery.receiver)).all()
    }
    for trouble in troubles:
        event = tx.get_one(Event, events[trouble["receiver"]])
        task, text = tx.get(Task, event.task_id), outbox.in_words(trouble)
        command = "ltt watchdog" if trouble["waiting"] else "ltt doctor"
        need = _need("undelivered", task, text, event.at, command)
        need["receiver"], need["error"] = trouble["receiver"], trouble["error"]
        need["count"] = trouble["waiting"] + trouble["given_up"]
        yield need


def _stale_queue_items(tx: Transaction) -> Iterator[Need]:
    for item in queue.stale(tx):
        cancel = f"ltt queue cancel {quote(item['id'])}"
        yield _need("stale_queue_item", None, item["title"], item["created_at"], cancel)
