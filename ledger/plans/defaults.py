"""What an agent's goal takes from its task: `check`, `verify`, `retries` and `timeout`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.specs.spec import GOAL_DEFAULTS

_GATES = ("check", "verify")


def pass_down(
    task: Task, goal: Goal, children: Sequence[Goal], *, is_agents: bool, is_part: bool
) -> None:
    """`is_agents` says whether an agent would do the goal, if it had no children.

    A part of a split goal takes no gate: the whole may pass only once all of its parts are done.
    """
    if goal.handed_in:  # It has passed the gates that it had.
        return
    # Work can't get round a goal's gate by splitting it up.
    is_split = all(each.added_by for each in children)
    applies = is_agents and (goal.settings.get("agent") or is_split)
    was, now = goal.defaults or {}, _for_goal(task, goal) if applies else {}
    if is_part:
        now = {key: value for key, value in now.items() if key not in _GATES}
    if any(was.get(gate) != now.get(gate) for gate in _GATES):
        goal.confirmed_by = None
        if goal.status == "in_progress":  # The attempt has read the old gates.
            goal.revision += 1
    if was != now:
        goal.defaults = now or None


def _for_goal(task: Task, goal: Goal) -> dict[str, Any]:
    offered = {key: task.settings[key] for key in GOAL_DEFAULTS if key in task.settings}
    taken = {key: value for key, value in offered.items() if key not in goal.settings}
    if goal.added_by:  # Only the owner can put another gate in the place of the task's.
        taken |= {gate: offered[gate] for gate in _GATES if gate in offered}
        if "check" in offered and (own := goal.settings.get("check")):
            taken["check"] = f"({offered['check']}\n) || exit\n{own}"
    return taken
