"""What an agent may not do: store commands, unless the user allows it, or avoid an approval."""

from __future__ import annotations

from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.plans import graph
from long_term_task.ledger.specs import spec
from long_term_task.operations.workspace import Workspace

_ASK_THE_USER = "Ask the user to put it in a task file, or to use `ltt mcp --allow-commands`."
# Settings that neither run nor send anything. One that ltt gains later is refused until listed.
_INERT_SETTINGS = {
    "name", "description", "schedule", "timezone", "per_slot", "unfinished", "max_lateness",
    "report_every", "milestones", "order", "parallel", "lang", "brief", "judge", "estimate",
    "metadata", "budget", "on_failure",
}  # fmt: skip


def allow_task(ws: Workspace, settings: spec.TaskSpec) -> None:
    if ws.user == "agent":
        spec.require_no_commands(settings.goals, _ASK_THE_USER)
        inert = _INERT_SETTINGS - {"judge"} if settings.judge == "agent" else _INERT_SETTINGS
        if active := sorted(spec.settings_of(settings).keys() - inert):
            raise RefusedError(f"This server can't store `{active[0]}`. {_ASK_THE_USER}")


def allow_resume(ws: Workspace, task: Task) -> None:
    if ws.user == "agent" and task.paused_by == "import":
        raise RefusedError(
            f"Task {task.id} was imported, and resuming it would let its commands run. Ask "
            f"the user to look it over and run `ltt resume {task.id}`."
        )


def allow_wording(ws: Workspace, task: Task, goal: Goal | None = None) -> None:
    """The text of a goal that an agent or a handler does is that program's instructions."""
    if ws.user == "agent" and (task.spec.agent or task.spec.handler or (goal and goal.spec.agent)):
        raise RefusedError(
            f"ltt would hand this text to a program, so it counts as a command. {_ASK_THE_USER}"
        )


def require_person(ws: Workspace, what: str, command: str) -> None:
    if ws.starter.env.get("LTT_GOAL_ID"):
        raise RefusedError(
            f"{what} can't be given from inside a running goal. A person runs `ltt {command}` "
            "in their own terminal."
        )


def allow_answer(ws: Workspace, goal: Goal) -> None:
    if ws.user == "agent" and goal.kind != "caller":
        raise RefusedError(
            "ltt would hand this answer to a program, so it counts as a command. Ask the user to "
            "give it with `ltt answer`, or in the Prefect UI."
        )


def allow_feedback(ws: Workspace, tx: Transaction, task: Task) -> None:
    """The reason for a no goes into the prompt of an agent that redoes the work."""
    if ws.user == "agent" and any(goal.kind == "agent" for goal in graph.all_goals(tx, task)):
        raise RefusedError(
            "ltt would hand this reason to an agent, so it counts as a command. Ask the user to "
            "say no with `ltt fail`, or in the Prefect UI."
        )


def allow_reordering(ws: Workspace, tx: Transaction, task: Task) -> None:
    """Dropping or reordering goals can bypass an approval, which is as good as giving it."""
    for goal in graph.all_goals(tx, task) if ws.user != "person" else ():
        if goal.kind == "approval" and goal.status != "dropped":
            raise RefusedError(
                f"Goal {goal.id} is an approval, so this server won't drop or reorder the "
                "task's goals. Ask the user to do it with `ltt goal`."
            )
