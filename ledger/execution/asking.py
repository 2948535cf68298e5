"""Putting a question to the owner. Its goal is not started until there is an answer."""

from __future__ import annotations

from sqlalchemy import func, select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.event_types import QuestionAsked


def put(tx: Transaction, task: Task, goal: Goal, text: str, options: list[str]) -> Question:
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
    events.emit(tx, task, question_asked=data)
    return question
