"""What applying a file did to a task, from the task as it was before and after."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any

from typing_extensions import TypedDict

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.plans import graph, reconcile
from long_term_task.ledger.specs import spec
from long_term_task.ledger.specs.spec import GoalSpec

# The others may be long, or hold a secret, and are only named.
_SHOWN_SETTINGS = {
    "budget", "schedule", "timezone", "per_slot", "unfinished", "max_lateness", "report_every",
    "order", "parallel", "on_failure", "lang", "brief", "judge", "cwd", "estimate", "file",
    "protect", "commit", "worktree",
    "retries", "timeout",
}  # fmt: skip


class NamedGoal(TypedDict):
    id: str
    title: str


class ChangedGoal(NamedGoal):
    keys: list[str]


class LostGate(NamedGoal):
    gate: str


class ChangedSetting(TypedDict, total=False):
    key: str
    was: Any
    now: Any


class Changes(TypedDict):
    created: bool
    added: list[NamedGoal]
    changed: list[ChangedGoal]
    dropped: list[NamedGoal]
    reopened: list[NamedGoal]
    gates_removed: list[LostGate]
    settings: list[ChangedSetting]


@dataclass
class _Goal:
    spec: GoalSpec
    keys: dict[str, Any]
    is_done: bool

    @property
    def name(self) -> NamedGoal:
        return {"id": self.spec.id or "", "title": self.spec.title}


@dataclass
class Snapshot:
    """The goals that are in the plan to stay, by their keys, and the task's settings."""

    goals: dict[int, _Goal] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


def snapshot(tx: Transaction, task: Task) -> Snapshot:
    taken = Snapshot(settings={**vars(task.spec), "file": task.file})
    rows = graph.all_goals(tx, task)
    keys: dict[str | None, int] = {goal.id: goal.key for goal in rows}
    for goal in rows:
        if goal.origin != "cycle" and goal.status != "dropped":
            own = {"id": goal.id, "title": goal.title, **goal.settings, "ticked": goal.is_ticked}
            own["parent"] = keys.get(goal.parent_id)
            is_done = goal.status == "done" and goal.kind != "group"
            taken.goals[goal.key] = _Goal(goal.spec, own, is_done)
    return taken


def compare(before: Snapshot | None, after: Snapshot) -> Changes:
    old, new = before.goals if before else {}, after.goals
    both = [(old[key], goal) for key, goal in new.items() if key in old]
    # A goal that has been put ahead of an earlier one may no longer wait for it.
    order = list(new)
    blocks = SequenceMatcher(None, list(old), order, autojunk=False).get_matching_blocks()
    in_place = {id(new[key]) for _, start, size in blocks for key in order[start : start + size]}
    return {
        "created": before is None,
        "added": [goal.name for key, goal in new.items() if key not in old],
        "changed": [
            {**now.name, "keys": keys}
            for was, now in both
            if (keys := _differing(was.keys, now.keys) + ["place"] * (id(now) not in in_place))
        ],
        "dropped": [goal.name for key, goal in old.items() if key not in new],
        "reopened": [now.name for was, now in both if was.is_done and not now.is_done],
        "gates_removed": [gate for key, was in old.items() for gate in _lost(was, new.get(key))],
        "settings": list(_settings(before.settings, after.settings)) if before else [],
    }


def _differing(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [key for key in new | old if old.get(key) != new.get(key)]


def _lost(was: _Goal, now: _Goal | None) -> Iterator[LostGate]:
    """A batch's steps are stored with it, and have gates too."""
    steps = {each.id or each.title: each for each, _, _ in spec.walk(now.spec.goals if now else [])}
    for step, parent, _ in spec.walk([was.spec]):
        same = steps.get(step.id or step.title) if parent else now and now.spec
        for gate in reconcile.GATES:
            if getattr(step, gate) and not getattr(same, gate, None):
                yield {"id": was.name["id"], "title": step.title, "gate": gate}
        if set(step.protect) - set(same.protect if same else ()):
            yield {"id": was.name["id"], "title": step.title, "gate": "protect"}


def _settings(old: dict[str, Any], new: dict[str, Any]) -> Iterator[ChangedSetting]:
    for key in _differing(old, new):
        if key not in _SHOWN_SETTINGS:
            yield {"key": key}
        elif key != "file" or old[key]:  # A task that had none has not changed hands.
            yield {"key": key, "was": old[key], "now": new[key]}
