"""What needs the user in all tasks, however old it is: their waits, and a few notices."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from shlex import quote

from sqlalchemy import case, func, select

from long_term_task.ledger import outbox
from long_term_task.ledger.db.models import Delivery, Event, Goal, SeenItem, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals
from long_term_task.ledger.inbox_types import Need
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.lifecycle.waits import Wait
from long_term_task.ledger.resume import queue
from long_term_task.ledger.specs import targets
from long_term_task.ledger.times import iso
from long_term_task.ledger.views import source_news
from long_term_task.ledger.views.health import Say
from long_term_task.ledger.views.roster import Roster
from long_term_task.text import shorten, without_traceback

_EXCERPT_CHARS = 400
_GIVEN_UP_SHOWN_SECONDS = 3 * 86_400
_DECISIONS = ("approval", "question")
_RANKS = {reason: 0 if reason in _DECISIONS else n for n, reason in enumerate(waits.REASONS, 1)}


def find(tx: Transaction, roster: Roster, found: Iterable[Wait], say: Say) -> list[Need]:
    """Decisions first, then each other reason, then the notices; the oldest first."""
    chosen = [each for each in found if each.rule.section == "needs_you"]
    chosen.sort(key=lambda each: (_RANKS[each.reason], each.since))
    notices = (
        _overruns(tx, roster),
        _broken_sources(tx),
        _given_up(tx, roster),
        _undelivered(tx),
        _stale_items(tx),
    )
    needs = [from_wait(each, say(each, tx.now, each.task.id)[0]) for each in chosen]
    needs += (need for kind in notices for need in sorted(kind, key=lambda each: each["since"]))
    return _folded(roster, needs)


def _folded(roster: Roster, found: list[Need]) -> list[Need]:
    """One entry stands for like troubles in a task's subtasks. Each decision needs its own."""
    kept: dict[object, Need] = {}
    for number, need in enumerate(found):
        key: object = number
        if need["reason"] == "cap":  # It is no one task's.
            need["task_id"] = need["task_name"] = need["goal_id"] = need["title"] = None
            kept.setdefault("cap", need)
            continue
        if (task_id := need["task_id"]) and roster.rows[task_id].parent_id:
            need["top"] = roster.named(task_id)
            if need["kind"] not in _DECISIONS:
                key = (roster.top(task_id).id, need["reason"])
        if (first := kept.setdefault(key, need)) is not need:
            first["more"] += 1
    return list(kept.values())


def _need(
    kind: str,
    task: Task | None,
    text: str,
    since: float,
    command: str,
    other_command: str | None = None,
    goal: Goal | None = None,
) -> Need:
    return {
        "kind": kind,
        "reason": kind,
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


def from_wait(wait: Wait, sentence: str) -> Need:
    task, goal, details = wait.task, wait.goal, wait.details
    text = shorten(without_traceback(wait.text), _EXCERPT_CHARS) or sentence
    need = _need(wait.reason, task, text, wait.since, wait.command or "", wait.other_command, goal)
    need["kind"] = wait.rule.kind or wait.reason
    if wait.until:
        need["until"] = iso(wait.until)
    if need["kind"] == "failed":
        need["rejected"] = wait.reason == "rejected"
    if "used" in details:
        need["used"] = details["used"]
    if "tally" in details:
        need["tally"] = details["tally"]
    if question := details.get("question"):
        need["text"], need["question_id"], need["options"] = (
            wait.text,
            question.id,
            question.options,
        )
    if goal and "matter" in details:
        _add_matter(need, goal, details["matter"])
    if task.paused_by and wait.reason in _DECISIONS:
        need["paused"] = True
    return need


def _add_matter(need: Need, goal: Goal, matter: approvals.Matter) -> None:
    need["acceptance"], need["last_no"] = goal.spec.acceptance, goal.last_error
    need["text"] = ": ".join(filter(None, (goal.title, need["acceptance"])))
    need["results"], need["seen"], need["left_out"] = [], matter.seen, matter.chars
    if matter.diffs:
        need["diffs"] = matter.diffs
    for each in matter.latest:
        shown = (text := approvals.text_of(each))[:_EXCERPT_CHARS]
        need["left_out"] -= len(shown)
        excerpt = shown if shown == text else f"{shown}…"
        need["results"].append(
            {"goal_id": each["goal_id"], "title": each["title"], "excerpt": excerpt}
        )


def _broken_sources(tx: Transaction) -> Iterator[Need]:
    for source in source_news.broken(tx):
        task = tx.get_one(Task, source.task_id)
        text = f"{source.name}: {shorten(source.error or '', _EXCERPT_CHARS)}"
        yield _need("source_broken", task, text, source.broken_since or 0, f"ltt logs {task.id}")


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
        task = tx.get(Task, event.task_id) if event.task_id else None
        text = outbox.in_words(trouble)
        command = "ltt watchdog" if trouble["waiting"] else "ltt doctor"
        need = _need("undelivered", task, text, event.at, command)
        need["receiver"], need["error"] = trouble["receiver"], trouble["error"]
        need["count"] = trouble["waiting"] + trouble["given_up"]
        yield need


def _stale_items(tx: Transaction) -> Iterator[Need]:
    for item in queue.stale(tx):
        cancel = f"ltt queue cancel {quote(item['id'])}"
        yield _need("stale_queue_item", None, item["title"], item["created_at"], cancel)
