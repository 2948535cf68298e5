"""`TaskLedger`: tasks as topics with TODO items, for research that goes on over many runs."""

from __future__ import annotations

import os
from collections.abc import Sequence

from long_term_task.operations import topics, workspace
from long_term_task.operations.topics import TaskItem
from long_term_task.starter import Starter


class TaskLedger:
    """A topic is the task of that name, so it also shows in `ltt list`.

    `db_path` is a SQLite file of your own. Without it, the work directory's ledger is used.
    """

    def __init__(self, db_path: str | os.PathLike[str] | None = None) -> None:
        starter = Starter.this_process()
        self._workspace = (
            workspace.open_dir(None, starter)
            if db_path is None
            else workspace.open_file(db_path, starter)
        )

    def add_task(self, topic: str, title: str, parent_id: str = "") -> TaskItem:
        """Add an item, and the topic too if it is new."""
        return topics.add_item(self._workspace, topic, title, parent_id)

    def plan_from_topic(self, topic: str, subtopics: Sequence[str]) -> list[TaskItem]:
        """Plan a new topic. A plan that exists is returned as it is."""
        return topics.plan(self._workspace, topic, subtopics)

    def get_tasks(self, topic: str) -> list[TaskItem]:
        """The topic's items, in plan order."""
        return topics.items(self._workspace, topic)

    def next_actions(self, topic: str) -> list[TaskItem]:
        """The `todo` items that are ready, and then those in progress."""
        return topics.items(self._workspace, topic, only_next=True)

    def is_first_run(self, topic: str) -> bool:
        """Whether the topic has no plan yet."""
        return not topics.has_plan(self._workspace, topic)

    def update_status(self, id: str, status: str, result: str = "") -> None:  # noqa: A002
        """Set an item's status. The result of a `done` item becomes a conclusion."""
        topics.set_status(self._workspace, id, status, result)

    def generate_incremental_brief(
        self, topic: str, new_findings: Sequence[str], record: bool = False
    ) -> str:
        """How the findings compare with the topic's conclusions, in Markdown.

        Nothing is stored unless `record` is true.
        """
        return topics.brief(self._workspace, topic, new_findings, record=record)
