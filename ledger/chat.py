"""What a chat has been shown, which replies have been read, and what a reply means.

A message carries a code, which stands for its task and for the version of the matter that it
showed. A reply counts only for the code that it names, however many matters are open.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field

from sqlalchemy import delete

from long_term_task.ledger.db.models import ChatMessage, Event, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.execution import asking, decisions
from long_term_task.ledger.execution.decisions import Decision

# No two characters look alike, and the first is a digit, so that no word is taken for a code.
_DIGITS, _LETTERS = "23456789", "abcdefghjkmnpqrstuvwxyz"
CODE = f"[{_DIGITS}][{_LETTERS}][{_DIGITS}{_LETTERS}]{{5}}"
_CODE_FIRST = re.compile(
    rf"\[?({CODE})\]?(?![a-z0-9])[\s:：,，]*(.*)", re.IGNORECASE | re.DOTALL | re.ASCII
)
_CODE_SECONDS = 30 * 86_400
_REPLIES_KEPT = 300
_NOTICES_KEPT = 50
_NO_WITH_REASON = re.compile(r"(?:no|否)\s*[:：]\s*(\S.*)", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Reply:
    id: str
    """The service's own, the same each time that it hands this reply over."""
    code: str | None
    text: str
    is_edit: bool = False


@dataclass(frozen=True)
class Notice:
    """What ltt has yet to say about a reply. With `asks_again`, open matters follow it."""

    outcome: str
    task_id: str | None = None
    title: str = ""
    text: str = ""
    asks_again: bool = False
    version: str | None = None


@dataclass
class State:
    read: list[str] = field(default_factory=list)
    """The ids of the latest replies, oldest first."""
    notices: list[Notice] = field(default_factory=list)
    error: str | None = None
    """Why replies could not be read at the last try."""
    conflict_at: float | None = None
    """When another program was last found reading the same replies."""


def state_of(tx: Transaction, service: str) -> State:
    stored = json.loads(tx.setting(f"chat.{service}") or "{}")
    return State(**stored | {"notices": [Notice(**each) for each in stored.get("notices", ())]})


@contextmanager
def changing(tx: Transaction, service: str) -> Iterator[State]:
    yield (state := state_of(tx, service))
    state.read, state.notices = state.read[-_REPLIES_KEPT:], state.notices[-_NOTICES_KEPT:]
    tx.set_setting(f"chat.{service}", json.dumps(asdict(state)))


def note_read(tx: Transaction, service: str, reply: Reply, notice: Notice | None) -> None:
    """To be called in the transaction that has the reply's effect."""
    with changing(tx, service) as state:
        state.read.append(reply.id)
        if notice and (notice not in state.notices or not notice.asks_again):
            state.notices.append(notice)
    task_id, outcome = (notice.task_id, notice.outcome) if notice else (None, "withdrawn")
    tx.log("chat_reply", service=service, task=task_id, outcome=outcome)


def new_code(tx: Transaction, service: str, task_id: str, version: str | None) -> str:
    """To be stored before its message is sent, so that no reply can come first."""
    tx.execute(delete(ChatMessage).where(ChatMessage.sent_at < tx.now - _CODE_SECONDS))
    code = "".join(map(secrets.choice, [_DIGITS, _LETTERS, *[_DIGITS + _LETTERS] * 5]))
    tx.add(
        ChatMessage(code=code, service=service, task_id=task_id, version=version, sent_at=tx.now)
    )
    return code


def message_of(tx: Transaction, service: str, code: str | None) -> ChatMessage | None:
    found = tx.get(ChatMessage, code) if code else None
    is_valid = found and found.service == service and found.sent_at > tx.now - _CODE_SECONDS
    return found if is_valid else None


def use_up(tx: Transaction, code: str) -> None:
    tx.get_one(ChatMessage, code).is_used = True


def split_code(text: str) -> tuple[str | None, str]:
    """The code with which a reply begins, and the rest."""
    found = _CODE_FIRST.fullmatch(text := text.strip())
    return (found[1].lower(), found[2].strip()) if found else (None, text)


def announced_by(tx: Transaction, event: Event) -> Decision | None:
    """The decision that the event is about, if it is still open."""
    meant = event.data["cycle"], event.data["goal_id"], event.data.get("question_id")
    for each in decisions.open_decisions(tx, Task.id == event.task_id):
        if (each.task.cycle, each.goal.id, each.question and each.question.id) == meant:
            return each
    return None


def meaning(decision: Decision, text: str) -> tuple[str, str] | None:
    """`approved`, `rejected` or `answered`, and the text to record. None if it is unclear."""
    is_yes = asking.yes_or_no(text)
    if not (question := decision.question):
        if reason := _NO_WITH_REASON.fullmatch(text):
            return "rejected", reason[1]
        return None if is_yes is None else ("approved" if is_yes else "rejected", "")
    if question.about:
        return None if is_yes is None else ("answered", question.options[not is_yes])
    if question.options and re.fullmatch(r"[#＃]\d+", text):
        numbered = {str(number): each for number, each in enumerate(question.options, 1)}
        text = numbered.get(text[1:], "")
    return ("answered", text) if text else None


def lease_of(service: str) -> str:
    """Of several services on one ledger, only its holder reads the replies."""
    return f"chat.{service}"
