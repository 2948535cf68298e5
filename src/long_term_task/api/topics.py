"""`TaskLedger`: tasks as topics with TODO items, for research that goes on over many runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from long_term_task.ledger import limits, workdir
from long_term_task.ledger.db import models
from long_term_task.ledger.db.store import Store, Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.claims import Subject
from long_term_task.ledger.knowledge import briefs, findings, judging
from long_term_task.ledger.lifecycle import catch_up, tasks
from long_term_task.ledger.plans import edits, graph, topics
from long_term_task.ledger.specs import schedule
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from long_term_task.operations import working
from long_term_task.operations.workspace import Workspace
from long_term_task.starter import Starter

_Selection = Callable[[Transaction, models.Task], list[models.Goal]]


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


class TaskLedger:
    """A topic is the task of that name, so it also shows in `ltt list`.

    `db_path` is a SQLite file of your own. Without it, the work directory's ledger is used.
    """

    def __init__(self, db_path: str | os.PathLike[str] | None = None) -> None:
        starter = Starter.this_process()
        if db_path is None:
            store = Store.open(None, starter.cwd, starter.env)
        else:
            store = Store.open_file(Path(workdir.absolute(db_path, starter.cwd, starter.env)))
        self._workspace, self._store = Workspace(store, starter), store

    def add_task(self, topic: str, title: str, parent_id: str = "") -> TaskItem:
        """Add an item, and the topic too if it is new."""
        entry = GoalSpec(title, id=topics.new_item_id())
        with self._store.write() as tx:
            parent_task, parent = topics.find_item(tx, parent_id) if parent_id else (None, None)
            task = _topic(tx, topic)
            if parent and parent_task is not task:
                raise NotFoundError(
                    f"Item {parent_id!r} is in another topic. Pick one of {topic!r}."
                )
            if task:
                catch_up.catch_up(tx, task)
                goal = edits.add(tx, task, entry, parent.id if parent else None)
            else:
                task = self._create(tx, topic, [entry])
                (goal,) = graph.all_goals(tx, task)
            return _items(tx, task, [goal])[0]

    def plan_from_topic(self, topic: str, subtopics: Sequence[str]) -> list[TaskItem]:
        """Plan a new topic. A plan that exists is returned as it is."""
        if isinstance(subtopics, str):
            raise InvalidInputError(f"`subtopics` must be a list, such as [{subtopics!r}].")
        with self._store.write() as tx:
            entries = [GoalSpec(title, id=topics.new_item_id()) for title in subtopics]
            if entries and (task := _topic(tx, topic)) is None:
                self._create(tx, topic, entries)
            elif entries and task and not task.total_steps:  # So far it has only had findings.
                for entry in entries:
                    edits.add(tx, task, entry)
        return self.get_tasks(topic)

    def get_tasks(self, topic: str) -> list[TaskItem]:
        """The topic's items, in plan order."""
        return self._read(topic, graph.all_goals)

    def next_actions(self, topic: str) -> list[TaskItem]:
        """The `todo` items that are ready, and then those in progress."""
        return self._read(topic, topics.next_items)

    def is_first_run(self, topic: str) -> bool:
        """Whether the topic has no plan yet."""
        with self._store.read() as tx:
            task = _topic(tx, topic)
            return task is None or not task.total_steps

    def update_status(
        self,
        id: str | None = None,  # noqa: A002
        status: str | None = None,
        result: str = "",
        *,
        task_id: str | None = None,
    ) -> None:
        """Set an item's status. The result of a `done` item becomes a conclusion.

        `task_id` is another name for `id`.
        """
        item_id = task_id if id is None else id
        if item_id is None or status is None or task_id not in (None, item_id):
            raise InvalidInputError("Give one item, as `id` or `task_id`, and its new `status`.")
        store, starter = self._store, self._workspace.starter
        with store.read() as tx:
            task, goal = topics.find_item(tx, item_id)
        result = limits.require_text(result or "", "The result")
        drafts = topics.conclusion_of(goal, result) if status == "done" else []
        output = Output(result or None, findings=drafts)
        if status == "done" != goal.status and goal.spec.check:
            working.report_done(store, starter, task.id, Subject(goal.id), output)
            return
        output.findings = findings.judged(store, task.id, drafts, starter.env, starter.warn)
        with catch_up.writing(store, task.id) as (tx, task):
            topics.set_status(tx, task, topics.find_item(tx, item_id)[1], status, output)

    def generate_incremental_brief(
        self, topic: str, new_findings: Sequence[str], record: bool = False
    ) -> str:
        """How the findings compare with the topic's conclusions, in Markdown.

        Nothing is stored unless `record` is true.
        """
        from long_term_task.templates import report

        drafts = findings.drafts(new_findings)
        with self._store.read() as tx:
            task = _topic(tx, topic)
        if task:
            starter = self._workspace.starter
            drafts = findings.judged(self._store, task.id, drafts, starter.env, starter.warn)
        with self._store.write() as tx:
            task = _topic(tx, topic) or self._create(tx, topic, [])
            since = task.findings_clock
            findings.record(tx, task, drafts)
            brief = briefs.draft(tx, task, since)
            text = report.brief(self._store.work_dir, tx, task, brief, sections=True)["text"]
            if not record:
                tx.rollback()
        return str(text)

    def _create(self, tx: Transaction, topic: str, goals: list[GoalSpec]) -> models.Task:
        starter = self._workspace.starter
        timezone = schedule.machine_timezone(starter.env)
        spec = TaskSpec(topic, goals, order="free", timezone=timezone, cwd=starter.cwd)
        return tasks.create(tx, spec, may_be_empty=True)

    def _read(self, topic: str, goals: _Selection) -> list[TaskItem]:
        with self._store.read() as tx:
            task = _topic(tx, topic)
        if task is None:
            return []
        with catch_up.reading(self._store, task.id) as (tx, task):
            return _items(tx, task, goals(tx, task))


def compare_findings(
    standing: Sequence[str], findings: Sequence[str], judge: Literal["rules", "nli"] = "rules"
) -> list[judging.Judgement]:
    """For each finding: its `mark`, the index `of` the conclusion meant, and whether `certain`."""
    return judging.compare(standing, findings, judge, model=os.environ.get("LTT_NLI_MODEL"))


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
