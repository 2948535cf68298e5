"""What a goal asks a person. It waits for the answer, spends no retry, and holds up no other."""

from __future__ import annotations

from dataclasses import dataclass

from sqlalchemy import select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import RUN_BY_LTT, Attempt, Goal, Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError, RefusedError
from long_term_task.ledger.event_types import QuestionAnswered
from long_term_task.ledger.execution import asking, attempts, runaway
from long_term_task.ledger.lifecycle import cycles, intent, waiting
from long_term_task.ledger.plans import edits, graph
from long_term_task.ledger.times import iso
from long_term_task.ledger.types import QuestionView

_TEXT_CHARS = 10_000
_MOST_OPTIONS = 20


@dataclass(frozen=True)
class Ask:
    text: str
    options: list[str]
    """Suggestions. The answer can be any text."""


def parse(asked: object) -> Ask:
    """From text, or from {question, options}."""
    fields = asked if isinstance(asked, dict) else {"question": asked}
    text, options = fields.get("question"), fields.get("options") or []
    if not (
        fields.keys() <= {"question", "options"}
        and isinstance(text, str)
        and isinstance(options, list | tuple)
        and all(isinstance(each, str | int | float) for each in options)
    ):
        raise InvalidInputError(
            f"`ask` is {str(asked)[:200]}. Give the question as text, or as "
            '{"question": "Which one?", "options": ["A", "B"]}.'
        )
    limits.require_within(len(options), _MOST_OPTIONS, "The question", "options", "Offer fewer.")
    titles = (limits.require_title(str(each), "An option") for each in options)
    return Ask(_require_text(text, "The question"), list(dict.fromkeys(titles)))


def ask(tx: Transaction, task: Task, attempt: Attempt, asked: Ask) -> Question:
    """End the attempt. The goal is not started again until the question is answered."""
    goal = attempts.suspend(tx, task, attempt, "question")
    return asking.put(tx, task, goal, asked.text, asked.options)


def find_open(tx: Transaction, task: Task, question_id: str) -> tuple[Question, Goal]:
    digits = question_id.strip().lower().removeprefix("q")
    is_number = digits.isdecimal() and len(digits) < 10
    if not (question := tx.get(Question, (task.id, int(digits))) if is_number else None):
        raise NotFoundError(
            f"Task {task.id} has no question {question_id!r}. `ltt inbox` shows the open ones."
        )
    goal = tx.get(Goal, question.goal_key)
    if goal is None or (goal.status, goal.question) != ("todo", question.number):
        why = "has been answered" if question.answer else "is no longer asked"
        raise RefusedError(
            f"Question {question.id} {why}, so nothing was recorded. `ltt inbox` shows the open "
            "ones."
        )
    return question, goal


def answer(tx: Transaction, task: Task, question: Question, text: str) -> None:
    """For a question from `find_open`. If ltt does its goal, ltt is asked to carry on."""
    question.answer, question.answered_at = _require_text(text, "The answer"), tx.now
    goal = tx.get_one(Goal, question.goal_key)
    goal.question, goal.announced = None, False
    data: QuestionAnswered = {
        "goal_id": goal.id,
        "title": goal.title,
        "question_id": question.id,
        "answer": question.answer,
    }
    events.emit(tx, task, question_answered=data)
    cycles.current(tx, task).progress_at = tx.now
    is_no = question.about and not runaway.may_go_on(tx, task, question)
    if is_no and question.about != "permission":  # The agent is told, and may find another way.
        _stop(tx, task, goal, question)
    if goal.kind in RUN_BY_LTT and not (task.intent or task.is_complete or goal.status == "failed"):
        intent.request(tx, task, step=task.spec.per_slot == "step")
    waiting.hand_over(tx, task)
    cycles.announce_ready(tx, task)


def _stop(tx: Transaction, task: Task, goal: Goal, question: Question) -> None:
    if question.about == "added_goals":
        held = [g for g in graph.all_goals(tx, task) if g.added_by and g.comes_after == goal.id]
        for each in (*held, goal):
            edits.drop(tx, task, each, "The owner said not to go on.")
    else:
        attempt = attempts.begin(tx, task, goal)
        attempts.fail(tx, task, attempt, "The owner said not to go on.", final=True)


def answers(tx: Transaction, task: Task, goal: Goal) -> list[dict[str, str]]:
    """What this goal has been told in this cycle, oldest first."""
    if goal.attempts <= (goal.status == "in_progress"):  # It has had no attempt that could ask.
        return []
    own = select(Question).filter_by(task_id=task.id, cycle=task.cycle, goal_key=goal.key)
    return [
        {"question": each.text, "answer": each.answer}
        for each in tx.scalars(own.order_by(Question.number))
        if each.answer and not each.about
    ]


def latest_answered(tx: Transaction, task: Task, limit: int) -> list[Question]:
    """Of any goal and cycle, newest first."""
    answered = select(Question).filter_by(task_id=task.id, about=None)
    answered = answered.where(Question.answer.is_not(None))
    return list(tx.scalars(answered.order_by(Question.number.desc()).limit(limit)))


def of_cycle(tx: Transaction, task: Task) -> list[QuestionView]:
    """The open and the answered ones."""
    is_open = (Goal.question == Question.number) & (Goal.status == "todo")
    query = select(Question).filter_by(task_id=task.id, cycle=task.cycle)
    query = query.join(Goal, Goal.key == Question.goal_key)
    shown = query.where(is_open | Question.answer.is_not(None)).order_by(Question.number)
    return [as_json(tx, each) for each in tx.scalars(shown)]


def as_json(tx: Transaction, question: Question) -> QuestionView:
    return {
        "id": question.id,
        "question": question.text,
        "options": question.options,
        "answer": question.answer,
        "goal_id": tx.get_one(Goal, question.goal_key).id,
        "cycle": question.cycle,
        "asked_at": iso(question.asked_at),
    }


def _require_text(text: str, what: str) -> str:
    if not (text := limits.require_text(text, what).strip()):
        raise InvalidInputError(f"{what} is empty. Fill it in.")
    limits.require_within(len(text), _TEXT_CHARS, what, "characters", "Shorten it.")
    return text
