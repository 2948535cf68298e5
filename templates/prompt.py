"""The prompts for a headless agent that does a goal, carries on with it or verifies it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import select

from long_term_task.ledger.db.models import Finding, Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import TemplateError
from long_term_task.ledger.execution import diffs, failures, questions, results
from long_term_task.ledger.execution.trees import Rules
from long_term_task.ledger.knowledge import findings, revising
from long_term_task.ledger.plans import batches, graph
from long_term_task.ledger.views import describe
from long_term_task.templates import context, report
from long_term_task.templates.renderer import excerpt, render

_CONTEXT_CHARS = 10_000
_RESULT_CHARS = 12_000
_RESULTS_SHOWN = 3
_DOUBTS_SHOWN = 10
_LEAST_CHARS = 600
_NOTES_CHARS = 8_000
_PATCH_CHARS = 40_000
_LISTED = 50


class Prompts:
    """The constructor reads the ledger, so that the methods need no open transaction."""

    def __init__(
        self,
        store: Store,
        tx: Transaction,
        task: Task,
        goal: Goal,
        rules: Rules,
        *,
        is_to_work: bool,
    ) -> None:
        self._work_dir, self._lang = store.work_dir, report.language(tx, task)
        self._values = {"goal": describe.goal(task, goal), "check": goal.spec.check}
        self._item = goal.item_json and excerpt(goal.item_json, _RESULT_CHARS)
        self._answers = questions.answers(tx, task, goal)
        self._rules, self._description = rules, task.spec.description
        self.unfinished: Sequence[str] = ()
        """The files that earlier attempts left changed."""
        self._found, self._stored_patch = list[str](), None
        if goal.spec.verify:
            own = select(Finding.text).filter_by(task_id=task.id, cycle=task.cycle, goal_id=goal.id)
            self._found += tx.scalars(own.filter_by(status="standing").limit(_LISTED))
            if rows := [row for row in diffs.of_goal(tx, task, goal) if row.goal_key != goal.key]:
                self._stored_patch = "".join(row.patch for row in rows)
        self._first: str | TemplateError = ""
        if is_to_work:
            try:
                self._first = build(store, tx, task, goal)
            except TemplateError as error:  # It is the attempt that fails, not its claim.
                self._first = error

    def to_work(self, input_path: str, done_so_far: str, is_resumed: bool) -> str:
        """The session's part is a template of its own, so a user's `prompt` needn't have it."""
        if isinstance(self._first, TemplateError):
            raise self._first
        session = self._render(
            "prompt-session.txt",
            input_path=input_path,
            done_so_far=done_so_far[-_NOTES_CHARS:],
            is_resumed=is_resumed,
            answers=self._answers,
            protect=self._rules.protect,
            commits=self._rules.commits,
            unfinished=self.unfinished[:_LISTED],
        )
        return session if is_resumed else f"{self._first}\n{session}"

    def to_confirm(self, input_path: str, said: str, is_resumed: bool) -> str:
        """For an agent that said neither yes nor no. A new session needs the goal again."""
        if is_resumed:
            return self._render("prompt-confirm.txt", said="")
        question = self._render("prompt-confirm.txt", said=said[-_RESULT_CHARS:])
        return f"{self.to_work(input_path, '', False)}\n{question}"

    def to_verify(
        self, input_path: str, result: Any, found: Sequence[str], patch: str | None
    ) -> str:
        """A parent's verifier gets its children's patches. A long one is also saved whole."""
        if self._stored_patch is not None:
            patch = self._stored_patch + (patch or "")
        patch_path = None
        if patch and len(patch) > _PATCH_CHARS:
            (patch_path := Path(input_path).with_name("changes.patch")).write_text(patch, "utf-8")
        return self._render(
            "prompt-verify.txt",
            input_path=input_path,
            result="" if result is None else excerpt(result, _RESULT_CHARS),
            item=self._item,
            description=excerpt(self._description, _RESULT_CHARS),
            findings=[excerpt(each, _LEAST_CHARS) for each in (*self._found, *found)[:_LISTED]],
            patch=patch and patch[:_PATCH_CHARS],
            patch_path=patch_path,
        )

    def _render(self, name: str, **values: Any) -> str:
        return render(self._work_dir, name, self._lang, **self._values, **values)


def build(store: Store, tx: Transaction, task: Task, goal: Goal) -> str:
    """Includes the latest results, so that an agent seldom has to read the input file."""
    done = select(Goal).filter_by(task_id=task.id, status="done").where(Goal.result_json != "null")
    if needs := goal.spec.needs:
        done = done.where(Goal.id.in_(needs))
    batch = graph.by_id(tx, task, goal.item_id.rpartition(".")[0]) if goal.item_id else None
    if batch and isinstance(source := batch.settings.get("for_each"), str):
        done = done.where(Goal.id != source)  # It is to work on its own item, not the whole list.
    found = (
        each
        for item in {None, goal.item_id}
        for each in tx.scalars(
            done.filter_by(item_id=item).order_by(Goal.position.desc()).limit(_RESULTS_SHOWN)
        )
    )
    nearest = sorted(found, key=lambda each: -each.position)[:_RESULTS_SHOWN]
    failed = failures.seen_by(tx, task, goal)
    subtasks = [each for each in results.of_subtasks(tx, task) if each["result"] is not None]
    share = max(_RESULTS_SHOWN * _RESULT_CHARS // max(len(subtasks), _RESULTS_SHOWN), _LEAST_CHARS)
    shown = subtasks[-(_RESULTS_SHOWN * _RESULT_CHARS // share) :]
    return render(
        store.work_dir,
        "prompt.txt",
        report.language(tx, task),
        goal=describe.goal(task, goal),
        check=goal.spec.check,
        context=context.build(store, tx, task, _CONTEXT_CHARS, goal=goal)["text"],
        results=[(each.id, excerpt(each.result, _RESULT_CHARS)) for each in reversed(nearest)],
        subtasks=[(excerpt(each["name"]), excerpt(each["result"], share)) for each in shown],
        doubts=[
            [(findings.id_of(each.number), excerpt(each.text, 500)) for each in pair]
            for pair in tx.execute(revising.doubts(task).limit(_DOUBTS_SHOWN))
        ],
        item=goal.item_json and excerpt(goal.item_json, _RESULT_CHARS),
        is_list=batches.feeds_one(tx, task, goal),
        failures=[excerpt(failures.as_json(each), _LEAST_CHARS) for each in failed[:_DOUBTS_SHOWN]],
        failures_left_out=max(len(failed) - _DOUBTS_SHOWN, 0),
        is_snapshot=goal.spec.snapshot,
        subtasks_left_out=len(subtasks) - len(shown),
    )
