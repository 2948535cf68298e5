"""What needs the owner, for the page: each matter with its work and its buttons.

A matter is read in one transaction with its version, so the version is that of what is shown.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from long_term_task.ledger import page_address
from long_term_task.ledger.db.models import Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals, diffs, history
from long_term_task.ledger.execution.decisions import Decision, version_of
from long_term_task.ledger.inbox_types import Need
from long_term_task.ledger.lifecycle.waits import Wait
from long_term_task.ledger.plans import graph
from long_term_task.ledger.types import DiffSummary
from long_term_task.ledger.views import describe, needs, offers
from long_term_task.templates import file_changes, waits
from long_term_task.templates.inbox import Wording
from long_term_task.templates.inbox_screen import Entry
from long_term_task.templates.page_words import WORDS
from long_term_task.text import format_usage, shorten

_WORK_CHARS = 200_000
_ERROR_CHARS = 2000
_GOALS_OFFERED = 50
# The commands that only show something, and the part of a task's page that shows the same.
_PLACES = {
    "status": "goals", "logs": "goals", "diff": "goals", "events": "goals",
    "result": "delivered", "brief": "brief", "report": "sources",
}  # fmt: skip


class Button(NamedTuple):
    label: str
    task_id: str
    version: str
    is_main: bool = True


@dataclass
class Work:
    """What an approval is about."""

    results: list[tuple[str, str, str, str]]
    """Each goal's id, title, result and whose word that is."""
    failures: str
    diffs: list[tuple[DiffSummary, str]]
    is_cut: bool
    """Whether a file's changes were too large to store."""
    redo: dict[str, str]
    """The titles of the goals that a no can go back to."""
    redo_first: str | None
    may_fail: bool


@dataclass
class Matter:
    anchor: str
    entry: Entry
    need: Need
    version: str = ""
    title: str = ""
    error: str = ""
    cycle: int = 0
    work: Work | None = None
    """None for an approval that has too much to show here, and so has no buttons."""
    question: Question | None = None
    buttons: list[Button] = field(default_factory=list)
    commands: list[tuple[str, str]] = field(default_factory=list)
    """Those that have no button."""


def link_for(command: str) -> str | None:
    """Where the page shows what the command would print."""
    found = re.fullmatch(
        r"ltt (\w+) (\S+)(?: (?!--)(\S+))?(?: --cycle (\d+)| --since \d+)?", command
    )
    if not (found and found[1] in _PLACES):
        return None
    if found[3]:
        return page_address.path(found[2], found[3]) + (f"?cycle={found[4]}" if found[4] else "")
    return f"{page_address.path(found[2])}#{_PLACES[found[1]]}"


class Builder:
    """Makes one page's matters. Unless it is to show them `whole`, they share the page's room."""

    def __init__(self, tx: Transaction, wording: Wording, *, whole: bool = False) -> None:
        self._tx, self._wording, self._lang = tx, wording, wording.lang
        self._room = float("inf") if whole else _WORK_CHARS
        self._anchors: list[str] = []

    def of_notice(self, need: Need) -> Matter:
        entry = self._wording.need(need)
        anchor = "-".join(filter(None, (need["task_id"] or need["kind"], need["goal_id"])))
        earlier = self._anchors.count(anchor)
        self._anchors.append(anchor)
        anchor += f"-{need['reason']}-{earlier}" if earlier else ""
        return Matter(anchor, entry, need, need["since"], entry.text, commands=entry.commands)

    def of_wait(self, wait: Wait, listed: Need | None = None) -> Matter:
        """`listed` is the inbox's entry for it, which knows what it stands for."""
        need = needs.from_wait(wait, "")
        if listed:
            need["top"], need["more"] = listed["top"], listed["more"]
        matter, goal = self.of_notice(need), wait.goal
        if goal and wait.reason in ("approval", "question"):
            about, matter.question = wait.details.get("matter"), wait.details.get("question")
            decision = Decision(wait.task, goal, matter.question, wait.since)
            matter.version, matter.commands = version_of(self._tx, decision), []
            matter.title = _title(goal)
            matter.cycle = wait.task.cycle
            matter.work = about and self._work(wait.task, goal, about)
            return matter
        matter.version, matter.buttons = offers.of_wait(self._tx, wait), self.buttons([wait])
        matter.commands = [
            (name, command)
            for name, command in matter.commands
            if not offers.for_command(self._tx, wait, command) and command != "ltt up"
        ]
        if goal and wait.reason in ("not_started", "stopped"):
            matter.title = WORDS[self._lang]["next_goal"] + goal.title
        if wait.text and wait.reason != "branch_ready":
            matter.title = _title(goal) if goal else ""
            matter.error = shorten(wait.text, _ERROR_CHARS)
        return matter

    def buttons(self, found: Iterable[Wait]) -> list[Button]:
        words, made = WORDS[self._lang], []
        for wait in found:
            for command in (wait.command, wait.other_command):
                if offer := offers.for_command(self._tx, wait, command):
                    label = words.get(f"{offer.action} {wait.reason}") or words[offer.action]
                    is_main = command == wait.command and wait.reason != "complete"
                    made.append(Button(label, wait.task.id, offer.version, is_main))
        return made

    def pause_button(self, task: Task) -> list[Button]:
        offer = offers.to_pause(self._tx, task)
        return [Button(WORDS[self._lang]["pause"], task.id, offer.version, False)] if offer else []

    def state(self, wait: Wait) -> str:
        """A wait in a few words, with no command."""
        said, values = waits.words(wait.reason, self._lang), waits.values_of(wait, self._tx.now)
        values |= {key: self._wording.at(values[key]) for key in ("at", "until")}
        if "used" in values:
            values["used"] = format_usage(values["used"], self._lang)
        title = values["title"] if wait.rule.section == "running" else ""
        return " · ".join(filter(None, (said.label, title, said.line.format_map(values))))

    def _work(self, task: Task, approval: Goal, about: approvals.Matter) -> Work | None:
        if (room := self._room - about.chars) < 0:
            return None
        rows, patches = {row.goal_id: row for row in diffs.of_cycle(self._tx, task)}, []
        for summary in about.diffs:
            row = rows[summary["goal_id"]]
            patches.append((summary, patch := file_changes.quoted(row.put_back_patch) + row.patch))
            if (room := room - len(patch)) < 0:
                return None
        self._room = room
        earlier = graph.preceding(task, graph.all_goals(self._tx, task), approval)
        by_id = {each.id: each for each in earlier}
        # A batch's result only repeats those of its items.
        parents = {by_id[each["goal_id"]].parent_id for each in about.results}
        results = [
            (
                goal.id,
                _title(goal),
                history.as_text(goal.result),
                describe.gate_of(describe.goal(task, goal), self._lang),
            )
            for goal in (by_id[each["goal_id"]] for each in about.results)
            if not (goal.kind == "batch" and goal.id in parents)
        ]
        done = [each for each in earlier if each.status == "done"]
        worked = [each for each in done if each.kind not in ("approval", "group", "batch")]
        named = by_id.get(approval.spec.redo or "")
        first = named if named in done else next(reversed(worked), None)
        offered = {first, *done[-_GOALS_OFFERED:]}
        redo = {each.id: _title(each) for each in done if each in offered}
        return Work(
            results,
            about.failures,
            patches,
            any(file_changes.left_out(*each) for each in patches),
            redo,
            first.id if first else None,
            named not in done,
        )


def _title(goal: Goal) -> str:
    return goal.title + (f": {goal.item_label}" if goal.item_id else "")
