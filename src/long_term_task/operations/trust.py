"""What only the owner may do.

An assistant on the MCP server may not store commands, unless the user allows it, or avoid an
approval. A running goal, by any front end, may not loosen a gate or decide for the owner.
"""

from __future__ import annotations

from long_term_task.ledger.db.models import RUN_BY_LTT, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import budgets, insiders, runaway
from long_term_task.ledger.execution.insiders import Action, Insider, OverreachError
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.plans.order import Order
from long_term_task.ledger.specs import spec
from long_term_task.operations.workspace import Workspace

_ASK_THE_USER = "Ask the user to put it in a task file, or to use `ltt mcp --allow-commands`."
# Settings that neither run nor send anything. One that ltt gains later is refused until listed.
_INERT_SETTINGS = {
    "name", "description", "schedule", "timezone", "per_slot", "unfinished", "max_lateness",
    "report_every", "milestones", "order", "parallel", "lang", "brief", "judge", "estimate",
    "metadata", "budget", "on_failure", "retries", "timeout",
}  # fmt: skip


def allow_task(ws: Workspace, settings: spec.TaskSpec) -> None:
    if ws.user == "agent":
        spec.require_no_commands(settings.goals, _ASK_THE_USER)
        inert = _INERT_SETTINGS - {"judge"} if settings.judge == "agent" else _INERT_SETTINGS
        if active := sorted(spec.settings_of(settings).keys() - inert):
            raise RefusedError(f"This server can't store `{active[0]}`. {_ASK_THE_USER}")


def insider(ws: Workspace, tx: Transaction) -> Insider | None:
    """The running goal that is calling, if one is. A change to a plan is put down to it."""
    if found := insiders.find(tx, ws.starter.pid, ws.starter.env):
        tx.author = {"by": found.goal_id}
    elif ws.user != "person":
        tx.author = {"via": "mcp"}
    return found


def require_owner(
    ws: Workspace, tx: Transaction, action: Action, task: Task, goal: Goal | None = None
) -> None:
    """In every task, or work could make another task that loosens this one."""
    if found := insider(ws, tx):
        raise OverreachError(found, action, task, goal)


def allow_change(ws: Workspace, tx: Transaction, action: Action, task: Task, goal: Goal) -> None:
    """Work may edit or drop only what work has added, and only while that has no gate."""
    if found := insider(ws, tx):
        if action == "edit" and goal.status == "in_progress":  # It would restart for ever.
            raise OverreachError(found, action, task, goal)
        family = graph.with_descendants(goal, graph.all_goals(tx, task))
        if any(each.has_gate or each.question or not each.added_by for each in family):
            raise OverreachError(found, action, task, goal)


def allow_report(ws: Workspace, tx: Transaction, task: Task, goal: Goal, *, is_done: bool) -> None:
    if goal.kind == "approval":
        require_owner(ws, tx, "approve" if is_done else "reject", task, goal)
    elif goal.kind in RUN_BY_LTT and goal.status != "done":
        require_owner(ws, tx, "done" if is_done else "fail", task, goal)


def allow_apply(ws: Workspace, tx: Transaction, task: Task) -> None:
    """Work may keep another task up to date, if that one is at rest and has no gate."""
    if (found := insider(ws, tx)) and (
        _is_own(tx, found, task)
        or task.is_running
        or task.spec.budget
        or task.spec.protect
        or task.spec.sources
        or task.spec.worktree
        or any(goal.has_gate or goal.kind == "batch" for goal in graph.all_goals(tx, task))
    ):
        raise OverreachError(found, "apply", task, None)


def allow_password(ws: Workspace) -> None:
    """With the server's password, a form in the UI can be answered."""
    with ws.store.read() as tx:
        found = insider(ws, tx)
    if found:
        with ws.store.write():  # Which records the refusal.
            raise OverreachError(found, "env")


def allow_config(ws: Workspace, tx: Transaction) -> None:
    """The settings hold the cap on spending, and say whose replies count as the owner's."""
    if found := insider(ws, tx):
        raise OverreachError(found, "config")
    if ws.user != "person":
        raise RefusedError("This server can't change settings. Ask the user to run `ltt config`.")


def is_owner(ws: Workspace) -> bool:
    with ws.store.read() as tx:
        return ws.user == "person" and not insider(ws, tx)


def allow_reopening(ws: Workspace, tx: Transaction, task: Task, goal: Goal) -> None:
    """A drop is the owner's decision, and a yes is for doing what follows it once."""
    if not (found := insider(ws, tx)):
        return
    if goal.kind == "approval":
        raise OverreachError(found, "reopen", task, goal)
    goals = graph.all_goals(tx, task)
    order, family = Order(task, goals), graph.with_descendants(goal, goals)
    approvals = (each for each in goals if each.kind == "approval" and each.status == "done")
    is_approved = any(family.intersection(order.behind(each)) for each in approvals)
    if is_approved or (goal.status == "dropped" and not goal.added_by):
        raise OverreachError(found, "revive", task, goal)
    allow_growth(tx, found, len(family))


def allow_growth(tx: Transaction, found: Insider | None, goals: int) -> None:
    """Subtasks and reopened goals count as added ones, or agents could go on for ever."""
    if found and found.is_agent(tx) and not runaway.take_room(tx, _top(tx, found.task_id), goals):
        raise OverreachError(found, "grow")


def allow_spending(
    ws: Workspace, tx: Transaction, settings: spec.TaskSpec, within: Task | None
) -> None:
    """Paid or repeating work in another task would be outside the caller's budget and limits."""
    found = insider(ws, tx)
    if not (found and (goal := found.goal(tx)) and _may_spend(settings)):
        return
    if within and _top(tx, within.id) is _top(tx, found.task_id):
        return
    if goal.kind == "agent" or any(budgets.limits(tx, tx.get_one(Task, found.task_id))):
        raise OverreachError(found, "spend", goal=Goal(title=settings.name))


def _may_spend(settings: spec.TaskSpec) -> bool:
    by_goal = any(goal.agent or goal.verify for goal, _, _ in spec.walk(settings.goals))
    by_task = settings.agent or settings.handler or settings.judge == "agent"
    return bool(by_goal or by_task or settings.schedule != "manual")


def _top(tx: Transaction, task_id: str) -> Task:
    task = tx.get_one(Task, task_id)
    return [task, *task_tree.waiting_ancestors(tx, task)][-1]


def _is_own(tx: Transaction, found: Insider, task: Task) -> bool:
    own = tx.get(Task, found.task_id)
    return own is not None and task in (own, *task_tree.waiting_ancestors(tx, own))


def allow_start(ws: Workspace, *, stores_commands: bool) -> None:
    """Starting sets the task's gates and its PATH, and resets its retries."""
    if ws.user == "agent" and stores_commands:
        raise RefusedError(
            "A file, an `agent` and a `check` hold commands, so this server can only start a "
            "stored task as it is. Ask the user to run `ltt start`, or to use "
            "`ltt mcp --allow-commands`."
        )
    with ws.store.write() as tx:
        if found := insider(ws, tx):
            raise OverreachError(found, "start")


def allow_resume(ws: Workspace, tx: Transaction, task: Task) -> None:
    found = insider(ws, tx) if task.paused_by else None
    if found and (task.paused_by not in ("user", "interrupt") or _is_own(tx, found, task)):
        raise OverreachError(found, "resume", task, None)
    if ws.user == "agent" and task.paused_by == "import":
        raise RefusedError(
            f"Task {task.id} was imported, and resuming it would let its commands run. Ask "
            f"the user to look it over and run `ltt resume {task.id}`."
        )


def allow_undo(ws: Workspace, tx: Transaction, task: Task, goal: Goal) -> None:
    require_owner(ws, tx, "undo", task, goal)
    if ws.user == "agent":
        raise RefusedError(
            "This server doesn't change files. Ask the user to run `ltt goal` with --undo."
        )


def allow_secrets(ws: Workspace) -> None:
    with ws.store.read() as tx:
        if insider(ws, tx):
            raise RefusedError("A running goal gets a diff only with its secrets masked.")


def allow_wording(ws: Workspace, task: Task, goal: Goal | None = None) -> None:
    """The text of a goal that an agent or a handler does is that program's instructions."""
    if ws.user == "agent" and (task.spec.agent or task.spec.handler or (goal and goal.spec.agent)):
        raise RefusedError(
            f"ltt would hand this text to a program, so it counts as a command. {_ASK_THE_USER}"
        )


def allow_answer(ws: Workspace, goal: Goal) -> None:
    if ws.user == "agent" and goal.kind != "caller":
        raise RefusedError(
            "ltt would hand this answer to a program, so it counts as a command. Ask the user to "
            "give it with `ltt answer`, or in the Prefect UI."
        )


def allow_telling(ws: Workspace, tx: Transaction, task: Task, goal: Goal | None) -> None:
    require_owner(ws, tx, "tell", task, goal)
    if ws.user == "agent":
        raise RefusedError(
            "ltt would hand this text to agents, so it counts as a command. Ask the user to give "
            "it with `ltt tell`, or to use `ltt mcp --allow-commands`."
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
