"""Creating a subtask, for which its parent's current goal then waits."""

from __future__ import annotations

from dataclasses import replace

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.execution import claims, runs
from long_term_task.ledger.lifecycle import intent, task_tree, tasks, waiting
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import functions, kinds, schedule, spec
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec


def create(tx: Transaction, parent: Task, settings: TaskSpec, goal_id: str | None = None) -> Task:
    """`goal_id` is the parent's goal from inside which this is called, if any."""
    goal = graph.by_id(tx, parent, goal_id) if goal_id else None
    if goal is None or goal.status != "in_progress":
        goal = graph.current(tx, parent)
    if goal is None:
        raise RefusedError(
            f"Task {parent.id} is complete, so no goal could wait for a subtask. Add one with "
            f"`ltt goal add {parent.id} TITLE`."
        )
    settings = _inheriting(parent, settings)
    spec.validate(settings)
    if settings.schedule != schedule.MANUAL:
        raise InvalidInputError("A subtask runs when its parent does. Leave out its schedule.")
    _require_room(tx, parent)
    if existing := _from_an_earlier_attempt(tx, parent, goal, settings):
        return existing
    child = tasks.create(tx, settings)
    if not any(each.call for each, _, _ in spec.walk(settings.goals)):
        child.python = parent.python  # For the handler that it inherits.
    child.shell = parent.shell
    tasks.attach(child, parent, goal)
    if parent.intent:
        intent.request(tx, child)
        if not child.paused_by:
            runs.wait(tx, child)
    graph.relink(tx, parent)
    waiting.hand_over(tx, parent)
    return child


def _inheriting(parent: Task, settings: TaskSpec) -> TaskSpec:
    above = parent.spec
    env = functions.inherit_env(settings.env, above.env)
    settings = replace(settings, env=env, lang=above.lang, judge=above.judge, python=above.python)
    settings.timezone = settings.timezone or above.timezone
    if not (settings.handler or settings.agent):
        settings.handler, settings.agent = above.handler, above.agent
        settings.fallback = settings.fallback or above.fallback
        settings.cwd = above.cwd or settings.cwd
    if above.agent and settings.agent:
        own = spec.settings_of(settings)
        for key in spec.GOAL_DEFAULTS:
            setattr(settings, key, own.get(key, getattr(above, key)))
    return settings


def _require_room(tx: Transaction, parent: Task) -> None:
    """Subtasks inherit their parent's handler, so one that always splits would never stop."""
    levels, above = 1, parent
    while above.parent_id:
        levels, above = levels + 1, tx.get_one(Task, above.parent_id)
    limits.require_within(levels, limits.SUBTASK_LEVELS, "The nesting", "subtasks", "Flatten it.")
    count = len(task_tree.of_this_cycle(tx, parent)) + 1
    limits.require_within(count, limits.SUBTASKS, "The cycle", "subtasks", "Use goals instead.")


def _from_an_earlier_attempt(
    tx: Transaction, parent: Task, goal: Goal, settings: TaskSpec
) -> Task | None:
    """A goal that is tried again asks for its subtasks again, and gets the same ones."""
    if (attempt := claims.attempt_at(tx, parent, goal)) is None:
        return None
    wanted = [_work_of(entry) for entry, _, _ in spec.walk(settings.goals)]
    for child in task_tree.of_this_cycle(tx, parent):
        is_earlier = child.parent_goal_key == goal.key and child.created_at < attempt.started_at
        if is_earlier and child.name == settings.name:
            # Goals that it has gained since don't make it another subtask.
            goals = [g for g in graph.all_goals(tx, child) if g.origin not in ("cycle", "added")]
            if [_work_of(each.spec) for each in goals] == wanted:
                return child
    return None


def _work_of(goal: GoalSpec) -> tuple[object, ...]:
    return goal.title, *(getattr(goal, key) for key in kinds.keys_of("command"))
