"""Tasks seen as topics with TODO items, which is how `TaskLedger` shows them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from long_term_task.ledger import limits
from long_term_task.ledger.db import models
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError
from long_term_task.ledger.execution import agents
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.knowledge import briefs, drafts, findings, judging
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.plans import edits, graph, topics
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.operations import briefing, trust, working
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter


@dataclass
class TaskItem:
    """One goal of a topic, as it was when it was read. Times are epoch seconds."""

    id: str
    topic: str
    title: str
    status: str = "todo"
    result: str = ""
    run_count: int = 0
    parent_id: str = ""
    created_at: float = 0.0
    updated_at: float = 0.0


def add_item(ws: Workspace, topic: str, title: str, parent_id: str) -> TaskItem:
    entry = GoalSpec(title, id=topics.new_item_id())
    with ws.store.write() as tx:
        parent_task, parent = topics.find_item(tx, parent_id) if parent_id else (None, None)
        task = _topic(tx, topic)
        if parent and parent_task is not task:
            raise NotFoundError(f"Item {parent_id!r} is in another topic. Pick one of {topic!r}.")
        if task:
            catch_up.catch_up(tx, task)
            change = edits.Change(parent=parent.id if parent else None)
            goal = edits.add(tx, task, entry, change, insider=trust.insider(ws, tx))
        else:
            task = _create(ws, tx, topic, [entry])
            (goal,) = graph.all_goals(tx, task)
        return _items(tx, task, [goal])[0]


def plan(ws: Workspace, topic: str, subtopics: Sequence[str]) -> list[TaskItem]:
    if isinstance(subtopics, str):
        raise InvalidInputError(f"`subtopics` must be a list, such as [{subtopics!r}].")
    with ws.store.write() as tx:
        entries = [GoalSpec(title, id=topics.new_item_id()) for title in subtopics]
        if entries and (task := _topic(tx, topic)) is None:
            _create(ws, tx, topic, entries)
        elif entries and task and not task.total_steps:  # So far it has only had findings.
            for entry in entries:
                edits.add(tx, task, entry, edits.Change())
    return items(ws, topic)


def items(ws: Workspace, topic: str, *, only_next: bool = False) -> list[TaskItem]:
    with ws.store.read() as tx:
        task = _topic(tx, topic)
    if task is None:
        return []
    with ws.reading(task.id) as (tx, task):
        return _items(tx, task, (topics.next_items if only_next else graph.all_goals)(tx, task))


def has_plan(ws: Workspace, topic: str) -> bool:
    with ws.store.read() as tx:
        return bool((task := _topic(tx, topic)) and task.total_steps)


def set_status(ws: Workspace, item_id: str, status: str, result: str) -> None:
    with ws.store.read() as tx:
        task, goal = topics.find_item(tx, item_id)
    result = limits.require_text(result or "", "The result")
    conclusion = topics.conclusion_of(goal, result) if status == "done" else []
    if status == "done" != goal.status and (goal.spec.check or goal.spec.verify):
        working.done(ws, task.id, goal.id, result or None, conclusion)
        return
    output = Output(result or None, briefing.judge(ws, task.id, drafts.parse(conclusion)))
    with ws.writing(task.id) as (tx, task):
        goal = topics.find_item(tx, item_id)[1]
        if status == "dropped":
            trust.allow_change(ws, tx, "drop", task, goal)
        elif goal.kind not in ("caller", "group"):
            trust.require_owner(ws, tx, "done" if status == "done" else "edit", task, goal)
        if goal.status in ("done", "failed", "dropped") and status not in (goal.status, "dropped"):
            trust.allow_reopening(ws, tx, task, goal)
        topics.set_status(tx, task, goal, status, output)


def brief(ws: Workspace, topic: str, new_findings: Sequence[str], *, record: bool) -> str:
    from long_term_task.templates import report

    given = drafts.parse(new_findings)
    with ws.store.read() as tx:
        task = _topic(tx, topic)
    given = briefing.judge(ws, task.id, given) if task else given
    with ws.store.write() as tx:
        task = _topic(tx, topic) or _create(ws, tx, topic, [])
        since = task.findings_clock
        findings.record(tx, task, given)
        shown = report.brief(ws.work_dir, tx, task, briefs.draft(tx, task, since), sections=True)
        if not record:
            tx.rollback()
    return shown["text"]


def compare_findings(
    standing: Sequence[str],
    findings: Sequence[str],
    judge: Literal["rules", "nli", "agent"] = "rules",
) -> list[judging.Judgement]:
    """For each finding: its `mark`, the index `of` the conclusion meant, and whether `certain`.

    The `agent` judge is the one that LTT_JUDGE_AGENT names.
    """
    model = os.environ.get("LTT_NLI_MODEL")
    return judging.compare(standing, findings, judge, model=model, ask=_ask_agent)


def _ask_agent(prompt: str) -> dict[str, Any]:
    from long_term_task.handlers import judge
    from long_term_task.handlers.meter import Meter

    starter = Starter.this_process()
    chosen = agents.judge_in(starter.env)
    return judge.ask_outside_a_goal(starter, {}, Meter(lambda _: True), chosen, prompt)


def _create(ws: Workspace, tx: Transaction, topic: str, goals: list[GoalSpec]) -> models.Task:
    spec = TaskSpec(topic, goals, order="free", timezone=ws.timezone, cwd=ws.starter.cwd)
    return tasks.create(tx, spec, may_be_empty=True)


def _topic(tx: Transaction, topic: str) -> models.Task | None:
    return tasks.named(tx, limits.require_title(topic, "The topic"))


def _items(tx: Transaction, task: models.Task, goals: list[models.Goal]) -> list[TaskItem]:
    ids = topics.item_ids(tx, task)
    return [
        TaskItem(
            id=ids[goal.id],
            topic=task.name,
            title=goal.title,
            status=goal.status,
            result=goal.result_text,
            run_count=goal.run_count,
            parent_id=ids[goal.parent_id],
            created_at=goal.created_at,
            updated_at=goal.updated_at,
        )
        for goal in goals
    ]
