"""A denied tool as a question. A yes grants the rules in its `question_asked` event to the task."""

from __future__ import annotations

from collections.abc import Mapping

from sqlalchemy import select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import Attempt, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import asking, attempts
from long_term_task.text import shorten

_RULES_CHARS = 200
_QUESTION = (
    "Allow {calls}? A yes lets this task's Claude Code use {rules} from now on.",
    "是否允许 {calls}？回答“是”后，此任务的 Claude Code 今后都可使用 {rules}。",
)


def ask(
    tx: Transaction, task: Task, attempt: Attempt, denied: Mapping[str, str], error: str
) -> bool:
    """`denied` has each call under its rule. False if the owner has decided on them all.

    A no holds for the cycle. A rule that was granted and still didn't help is not asked again.
    """
    decided = {
        rule
        for question, rules in answered(tx, task)
        if asking.is_yes(question) or question.cycle == task.cycle
        for rule in rules
    }
    if not (rules := [rule for rule in denied if rule not in decided]):
        return False
    while len(rules) > 1 and len("".join(rules)) > _RULES_CHARS:  # Views would cut some off.
        rules.pop()
    goal = attempts.suspend(tx, task, attempt, "question")
    attempt.error = shorten(limits.storable(error), limits.ERROR_CHARS)
    words = {
        "calls": ", ".join(_named(rule, denied[rule]) for rule in rules),
        "rules": ", ".join(f"`{rule}`" for rule in rules),
    }
    texts = [each.format(**words) for each in _QUESTION]
    asking.put_yes_or_no(tx, task, goal, "permission", texts, rules)
    return True


def _named(rule: str, call: str) -> str:
    """A rule that is wider than its call comes first, since a crowded inbox cuts the question."""
    return f"`{call}`" if rule.startswith("Bash(") or rule == call else f"`{rule}` (`{call}`)"


def granted(tx: Transaction, task: Task) -> list[str]:
    return [rule for each, rules in answered(tx, task) if asking.is_yes(each) for rule in rules]


def answered(tx: Transaction, task: Task) -> list[tuple[Question, list[str]]]:
    """Oldest first, each with its rules."""
    query = select(Question).filter_by(task_id=task.id, about="permission")
    found = tx.scalars(query.where(Question.answer.is_not(None)).order_by(Question.number)).all()
    asked = events.named(tx, task, "question_asked") if found else []
    rules = {each.data["question_id"]: each.data.get("rules", []) for each in asked}
    return [(question, rules.get(question.id, [])) for question in found]
