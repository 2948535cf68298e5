"""Putting a question to the owner. Its goal is not started until there is an answer."""

from __future__ import annotations

from collections.abc import Sequence

from sqlalchemy import func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import About, Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import QuestionAsked

_YES, _NO = ("yes", "是"), ("no", "否")


def put(
    tx: Transaction,
    task: Task,
    goal: Goal,
    text: str,
    options: list[str],
    rules: Sequence[str] = (),
) -> Question:
    last = tx.scalar(select(func.max(Question.number)).filter_by(task_id=task.id))
    question = Question(
        task_id=task.id,
        number=(last or 0) + 1,
        cycle=task.cycle,
        goal_key=goal.key,
        text=text,
        options=options,
        asked_at=tx.now,
    )
    tx.add(question)
    goal.question = question.number
    data: QuestionAsked = {
        "goal_id": goal.id,
        "title": goal.title,
        "question_id": question.id,
        "question": text,
        "options": options,
    }
    if rules:
        data["rules"] = list(rules)
    events.emit(tx, task, question_asked=data)
    return question


def put_yes_or_no(
    tx: Transaction,
    task: Task,
    goal: Goal,
    about: About,
    texts: Sequence[str],
    rules: Sequence[str] = (),
) -> None:
    """A question of ltt's own. `texts` has it in English and in Chinese."""
    is_chinese = any("\u4e00" <= each <= "\u9fff" for each in task.name + goal.title)
    index = int(task.spec.lang == "zh" if task.spec.lang else is_chinese)
    put(tx, task, goal, texts[index], [_YES[index], _NO[index]], rules).about = about


def is_yes(question: Question) -> bool | None:
    return yes_or_no(question.answer or "")


def yes_or_no(text: str) -> bool | None:
    """None for any other answer, such as a yes with a condition."""
    answer = plain(text)
    return True if answer in _YES else False if answer in _NO else None


def plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".。!！")
