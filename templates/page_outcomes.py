"""What happened instead, for a click that came too late or twice."""

from __future__ import annotations

from collections.abc import Mapping

from sqlalchemy import select

from long_term_task.ledger import events
from long_term_task.ledger.db.models import Question, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import diffs
from long_term_task.ledger.lifecycle import waits
from long_term_task.ledger.plans import graph
from long_term_task.ledger.times import iso
from long_term_task.ledger.views import records
from long_term_task.templates import matters
from long_term_task.templates.inbox import Wording
from long_term_task.templates.page_words import WORDS
from long_term_task.templates.renderer import excerpt


def instead(
    tx: Transaction, task: Task, wording: Wording, form: str, given: Mapping[str, str]
) -> str:
    words, goal = WORDS[wording.lang], graph.by_id(tx, task, given.get("goal", ""))

    def said(key: str, at: float | None = None, text: str | None = None) -> str:
        return words[key].format(at=wording.at(iso(at or tx.now)), text=excerpt(text or ""))

    if form == "tell" and (told := events.named(tx, task, "owner_told")):
        is_repeat = told[-1].data["text"] == given.get("text", "").strip()
        return said(
            "was_told" if is_repeat else "was_told_else", told[-1].at, told[-1].data["text"]
        )
    if form == "undo":
        rows = diffs.of_goal(tx, task, goal) if goal else []
        undone = next((row for row in rows if row.saved), None)
        return said("was_undone", undone.updated_at) if undone else said("has_changed")
    if form == "decide" and given.get("question"):
        asked = tx.scalars(select(Question).filter_by(task_id=task.id))
        question = next((each for each in asked if each.id == given["question"]), None)
        if question and question.answer:
            return said("was_answered", question.answered_at, question.answer)
        return said("not_asked")
    found = waits.of_task(tx, task)
    if form == "decide":
        if any(each.reason == "approval" and each.goal is goal for each in found):
            return said("has_changed")
        shown = given.get("cycle", "")[:9]
        cycle = int(shown) if shown.isdecimal() else task.cycle
        made = records.attempts_at(tx, task, given.get("goal", ""), min(cycle, task.cycle))
        if made and made[0].outcome == "failed":
            return said("was_rejected", made[0].ended_at, made[0].error)
        is_undone = goal and cycle == task.cycle and goal.status != "done"
        return (
            said("was_approved", made[0].ended_at) if made and not is_undone else said("not_asked")
        )
    state = matters.Builder(tx, wording).state(found[0])
    return said("is_now", text=state) if state else said("is_complete")
