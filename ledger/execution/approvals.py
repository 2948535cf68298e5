"""What an approval is about, and the rework that follows a no."""

from __future__ import annotations

from dataclasses import dataclass

from long_term_task.ledger.db.models import Attempt, Goal, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import attempts, changed_files, diffs
from long_term_task.ledger.lifecycle import cycles, intent, waiting
from long_term_task.ledger.plans import consent, edits, graph, reconcile
from long_term_task.ledger.plans.order import Order
from long_term_task.ledger.types import DiffSummary, ResultView
from long_term_task.text import one_line, readable, shorten, text_or_json, without_traceback

_RESULTS_SHOWN = 5
_REFUSAL_CHARS = 2000
_ERROR_CHARS = 200


@dataclass(frozen=True)
class Matter:
    """What an open approval is about."""

    results: list[ResultView]
    """Those that it waited for, leaving out what an earlier approval covered."""
    seen: str
    command: str
    rejection: str
    """The command for a no, up to its reason."""
    diffs: list[DiffSummary]
    """Of the same goals, and of dropped ones whose changes are still there."""
    failures: str
    """A line for each that failed and was passed over, since the results don't show the gap."""

    @property
    def latest(self) -> list[ResultView]:
        """As many as a short view has room for."""
        return self.results[-_RESULTS_SHOWN:]

    @property
    def chars(self) -> int:
        return sum(len(text_of(each)) for each in self.results)


def matter_of(tx: Transaction, task: Task, approval: Goal, order: Order | None = None) -> Matter:
    order = order or Order(task, graph.all_goals(tx, task))
    earlier = order.preceding(approval)
    approved = [each for each in earlier if each.kind == "approval" and each.status == "done"]
    covered = {*approved, *(order.preceding(approved[-1]) if approved else ())}
    with_result = [each for each in earlier if each.result_text]
    shown = [each for each in with_result if each not in covered] or with_result
    seen = consent.token(task, order, approval)
    keys = {each.key for each in earlier if each not in covered}
    rows = (row for row in diffs.of_cycle(tx, task) if row.goal_key in keys)
    changed = [changed_files.summary(r) for r in rows if r.files or r.put_back or r.missing]
    which = f"{task.id} {approval.id} --cycle {task.cycle} --seen {seen}"
    return Matter(
        [{"goal_id": each.id, "title": each.title, "result": each.result} for each in shown],
        seen,
        f"ltt approve {which}",
        f"ltt fail {which} --error",
        sorted(changed, key=lambda each: not changed_files.is_suspect(each)),
        _failures([each for each in earlier if each.has_failed and each not in covered]),
    )


def _failures(failed: list[Goal]) -> str:
    lines = [
        f"{each.item_label if each.item_id else each.title}: "
        + one_line(shorten(readable(without_traceback(each.last_error or "")), _ERROR_CHARS))
        for each in failed[:_RESULTS_SHOWN]
    ]
    more = len(failed) - len(lines)
    return "\n".join(lines + [f"+{more}"] * bool(more))


def text_of(shown: ResultView) -> str:
    return text_or_json(shown["result"]).strip()


def require_seen(tx: Transaction, task: Task, goal: Goal, seen: str) -> None:
    if goal.kind != "approval":
        raise RefusedError(f"Goal {goal.id} is not an approval, so leave out --seen.")
    if (matter := matter_of(tx, task, goal)).seen == seen:
        return
    if goal.status == "done":
        now = "It has since been decided."
    elif goal.blockers or goal.open_children:
        now = "The work is being done again, and you will be asked."
    else:
        texts = (goal.title, goal.spec.acceptance, *map(text_of, matter.latest))
        text = "\n".join(filter(None, texts))
        now = f"It now says:\n{text[:_REFUSAL_CHARS]}\n"
        if len(text) > _REFUSAL_CHARS or matter.latest != matter.results:
            now += f"That is only a part. Read it all with `ltt next {task.id}`. "
        now += f"To approve this, run `{matter.command}`."
    raise RefusedError(
        f"Approval {goal.id} has changed since you saw it, so nothing was recorded. {now}"
    )


def bypassed_by(tx: Transaction, task: Task, goal: Goal) -> Goal | None:
    """An approval that doesn't wait for this goal, though a goal behind that approval does."""
    goals = [each for each in graph.all_goals(tx, task) if each.status != "dropped"]
    if goal.kind == "approval" or not any(each.kind == "approval" for each in goals):
        return None
    order = Order(task, graph.all_goals(tx, task))
    later = order.behind(goal)
    first = next((each for each in later if each.status != "dropped"), None)
    if first is None or first.kind == "approval":
        return None
    gates = (each for each in reversed(order.preceding(first)) if each.kind == "approval")
    return next((each for each in gates if each in goals and each not in later), None)


def goal_to_redo(tx: Transaction, task: Task, approval: Goal, named: str | None) -> Goal | None:
    """The goal that was named, or else the approval's `redo`, if it still waits for that one."""
    if named is None and not approval.spec.redo:
        return None
    if approval.kind != "approval":
        raise RefusedError(
            f"Goal {approval.id} is not an approval. To have another goal done again, run "
            f"`ltt goal reopen {task.id} GOAL`."
        )
    goals = graph.all_goals(tx, task)
    if named is None:
        earlier = (each for each in graph.preceding(task, goals, approval) if each.status == "done")
        return next((each for each in earlier if each.id == approval.spec.redo), None)
    goal = graph.find(tx, task, named)
    reconcile.require_before(task, goals, goal.id, approval)
    if goal.status == "dropped":
        raise RefusedError(f"Goal {goal.id} was dropped. Reopen it, or name another to redo.")
    return goal


def reject(tx: Transaction, task: Task, attempt: Attempt, feedback: str, first: Goal) -> None:
    """Have the work redone from `first`. The approval is asked again after that."""
    attempts.send_back(tx, task, attempt, feedback)
    edits.redo(tx, task, first, attempt.error or feedback)
    start_rework(tx, task)


def start_rework(tx: Transaction, task: Task) -> None:
    if task.spec.per_slot == "all":
        intent.request(tx, task)
    waiting.hand_over(tx, task)
    cycles.announce_ready(tx, task)
