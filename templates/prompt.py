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
from long_term_task.ledger.execution import diffs, results, rounds
from long_term_task.ledger.execution.trees import Rules
from long_term_task.ledger.knowledge.drafts import Draft
from long_term_task.ledger.plans import graph
from long_term_task.ledger.views import describe
from long_term_task.templates import evidence, prompt_values, report
from long_term_task.templates.renderer import excerpt, render

_RESULT_CHARS = 12_000
_LEAST_CHARS = 600
_NOTES_CHARS = 8_000
_PATCH_CHARS = 40_000
_SO_FAR_CHARS = 16_000
_LISTED = 50
_ALSO_IN_INPUT = ("changed", "subtasks", "failures")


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
        self._has_input = results.has_any(tx, task, goal)
        self._item = prompt_values.item_of(goal)
        self._said = prompt_values.owners_words(tx, task, goal)
        self._rules, self._description = rules, task.spec.description
        self.unfinished: Sequence[str] = ()
        """The files that earlier attempts left changed."""
        self._found, self._stored_patch = list[str](), None
        if goal.spec.verify:
            own = select(Finding.text).filter_by(task_id=task.id, cycle=task.cycle, goal_id=goal.id)
            texts = tx.scalars(own.filter_by(status="standing").limit(_LISTED))
            self._found += (excerpt(each, _LEAST_CHARS) for each in texts)
            if rows := [row for row in diffs.of_goal(tx, task, goal) if row.goal_key != goal.key]:
                self._stored_patch = "".join(row.patch for row in rows)
        self._first: dict[str, Any] | TemplateError = {}
        self._handover: dict[str, Any] = {"notes": ""}
        self._patch_so_far = ""
        if is_to_work:
            self._read_handover(tx, task, goal)
            try:
                self._first = prompt_values.of_new_session(store, tx, task, goal)
            except TemplateError as error:  # It is the attempt that fails, not its claim.
                self._first = error

    def _read_handover(self, tx: Transaction, task: Task, goal: Goal) -> None:
        """The notes of the goal's last round, or else of the round that made it a part."""
        if own := rounds.of_goal(tx, task, goal):
            self._handover = {"notes": own[0]["notes"], "round": len(own) + 1, "is_part": False}
            self._handover["parts_are_done"] = rounds.was_just_split(tx, task, goal)
            self._patch_so_far = "".join(row.patch for row in diffs.of_goal(tx, task, goal))
        elif (parent := graph.by_id(tx, task, goal.parent_id or "")) and (
            split := rounds.of_goal(tx, task, parent)
        ):
            self._handover = {"notes": split[0]["notes"], "is_part": True, "parts_are_done": False}

    def to_work(
        self, input_path: str, done_so_far: str, is_resumed: bool, *, was_edited: bool = False
    ) -> str:
        """The session's part is a template of its own, so a user's `prompt` needn't have it."""
        if isinstance(self._first, TemplateError):
            raise self._first
        session = self._render(
            "prompt-session.txt",
            input_path=input_path,
            has_input=self._has_input or any(map(self._first.get, _ALSO_IN_INPUT)),
            done_so_far=done_so_far[-_NOTES_CHARS:],
            is_resumed=is_resumed,
            was_edited=was_edited,
            description=self._description if was_edited or not is_resumed else "",
            # What was said to other goals before it began is in its session already.
            said=[each for each in self._said if each["is_own"] or not is_resumed],
            answers=[each for each in self._said if each["kind"] == "answer" and each["is_own"]],
            protect=self._rules.protect,
            commits=self._rules.commits,
            unfinished=self.unfinished[:_LISTED],
            **({"notes": ""} if is_resumed else self._handover),
            **_patch_values("" if is_resumed else self._patch_so_far, input_path, _SO_FAR_CHARS),
        )
        if is_resumed:
            return session
        first = self._render("prompt.txt", session=session, **self._first)
        if changed := self._first["changed"]:
            first = f"{self._render('prompt-changes.txt', **changed)}\n{first}"
        return first if session.strip() in first else f"{first}\n{session}"

    def to_confirm(self, input_path: str, said: str, is_resumed: bool) -> str:
        """For an agent that said neither yes nor no. A new session needs the goal again."""
        if is_resumed:
            return self._render("prompt-confirm.txt", said="")
        question = self._render("prompt-confirm.txt", said=said[-_RESULT_CHARS:])
        return f"{self.to_work(input_path, '', False)}\n{question}"

    def to_mend(self, input_path: str, wrong: Sequence[Draft], is_resumed: bool) -> str:
        """For findings whose quotes are not in their sources."""
        return self._render(
            "prompt-mend.txt", wrong=wrong, input_path=input_path, is_resumed=is_resumed
        )

    def to_verify(
        self, input_path: str, result: Any, found: Sequence[Draft], patch: str | None
    ) -> str:
        """A parent's verifier gets its children's patches."""
        if self._stored_patch is not None:
            patch = self._stored_patch + (patch or "")
        return self._render(
            "prompt-verify.txt",
            input_path=input_path,
            has_input=self._has_input,
            result="" if result is None else excerpt(result, _RESULT_CHARS),
            item=self._item,
            description=excerpt(self._description, _RESULT_CHARS),
            findings=[*self._found, *map(self._cited, found)][:_LISTED],
            said=[each for each in self._said if each["kind"] in ("told", "answer")],
            **_patch_values(patch, input_path, _PATCH_CHARS),
        )

    def _cited(self, draft: Draft) -> str:
        cited = {"evidence": draft.proof.evidence, "source": draft.source, "quote": draft.quote}
        quote = f" “{excerpt(draft.quote, _LEAST_CHARS)}”" if draft.quote else ""
        note = evidence.note(cited, self._lang, has_sources=False)
        return excerpt(draft.text, _LEAST_CHARS) + note + quote

    def _render(self, name: str, **values: Any) -> str:
        return render(self._work_dir, name, self._lang, **self._values, **values)


def _patch_values(patch: str | None, input_path: str, most: int) -> dict[str, Any]:
    """A long one is cut, and saved whole beside the input."""
    path = None
    if patch and len(patch) > most:
        (path := Path(input_path).with_name("changes.patch")).write_text(patch, "utf-8")
    return {"patch": patch and patch[:most], "patch_path": path}
