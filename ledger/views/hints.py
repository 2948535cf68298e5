"""What to tell a user to run next. No hint may mark work as done that nobody did."""

from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import approvals, budgets, failures
from long_term_task.ledger.lifecycle import task_tree
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso

_WAITS = {
    "usage_limit": ", as its agent has reached a usage limit",
    "unavailable": ", as its agent is overloaded or can't be reached",
    "verifier_failed": ", as its verifier gave no verdict",
}


def command_to_continue(tx: Transaction, task: Task) -> str:
    """Never `ltt exec` on a task of the caller's goals, where it would report them all done."""
    if not graph.is_all_for_caller(tx, task):
        return f"ltt exec {task.id}"
    if not task.failed_goals and (subtasks := task_tree.awaited(tx, task)):
        return command_to_continue(tx, max(subtasks, key=lambda child: child.failed_goals))
    return f"ltt context {task.id}"


def after_failure(task: Task, goal: Goal) -> str:
    if goal.kind == "approval":
        return f"To have the work redone, run `ltt goal reopen {task.id} GOAL` on its first goal."
    if goal.kind == "caller":
        return f"Once you have done it, report it with `ltt done {task.id} {goal.id}`."
    return f"See `ltt logs {task.id} {goal.id}`, fix the cause, and run `ltt exec {task.id}`."


def next_step(tx: Transaction, task: Task) -> str:
    """One sentence on what the task needs now, with the command for it."""
    goal = graph.current(tx, task)
    if task.paused_by == "budget" and not budgets.has_room(tx, task):
        return f"The task has spent its budget; raise `budget`, and run `ltt resume {task.id}`."
    if task.paused_by == "failing":
        return f"The task is paused, as it keeps failing; fix that, and run `ltt resume {task.id}`."
    if task.paused_by:
        return f"The task is paused; `ltt resume {task.id}` lifts that."
    if goal is None and (tally := failures.short_tally(tx, task)):
        return (
            f"This cycle ended with {tally['done']} done, {tally['failed']} failed; "
            f"`ltt exec {task.id} --failed` retries just those."
        )
    if goal is None and task.next_slot_at:
        return f"This cycle is complete, and the next is due at {iso(task.next_slot_at)}."
    if goal is None:
        return f"The task is complete; `ltt exec {task.id} --again` starts a new cycle."
    about = f"“{' '.join(goal.title.splitlines())}”"
    if goal.status == "in_progress":
        return f"{about} is in progress."
    if goal.status == "failed":
        return f"{about} failed. {after_failure(task, goal)}"
    if count := task_tree.awaited_by_goal(tx, task)[goal.key]:
        return f"{about} waits for its subtasks ({count} open); `ltt status {task.id}` lists them."
    if goal.question:
        return f"{about} awaits a person's `ltt answer {task.id} q{goal.question} TEXT`."
    if goal.retry_at and goal.retry_at > tx.now:
        why = _WAITS.get(goal.deferred_for or "", "")
        return f"{about} waits until {iso(goal.retry_at)} to be tried again{why}."
    if task.is_queued:
        return f"{about} waits for a place: LTT_MAX_AGENTS limits the unattended agents at work."
    if goal.kind == "approval":
        return f"{about} awaits a person's `{approvals.matter_of(tx, task, goal).command}`."
    if goal.kind == "caller":
        return f"{about} is yours to do; report it with `ltt done {task.id} {goal.id}`."
    if goal.kind == "agent" and not budgets.has_room(tx, task):
        return f"{about} is next, but the budget is spent; raise `budget`."
    if task.intent and locks.is_held(tx, locks.SERVICE):
        return f"{about} is next, and the service will run it."
    if task.next_slot_at:
        slot = iso(task.next_slot_at)
        return f"{about} is next; `ltt exec {task.id}` runs it. The next slot is at {slot}."
    return f"{about} is next; `ltt exec {task.id}` runs it."
