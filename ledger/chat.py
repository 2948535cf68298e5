"""What a chat has been shown, which replies have been read, and what a reply means.

A message carries a code, which stands for its task and for the version of the matter that it
showed. A reply counts only for the code that it names, or for the one that it can only have meant.
"""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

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
_SENT_KEPT = 100
# Text that follows a message sooner was typed before that was read.
_READING_SECONDS = 3
# A phone that is offline sends its text later, under whatever has come since.
_RIVAL_SECONDS = 86_400
_NO_WITH_REASON = re.compile(r"(?:no|否)\s*[:：]\s*(\S.*)", re.IGNORECASE | re.DOTALL)


class Position(NamedTuple):
    """Where a message stands in the chat, by the service's count and clock."""

    number: int
    at: float


@dataclass(frozen=True)
class Reply:
    id: str
    """The service's own, the same each time that it hands this reply over."""
    code: str | None
    text: str
    is_edit: bool = False
    position: Position | None = None
    """Of the owner's own text, if it names no message."""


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
    sent: list[tuple[int, float, str | None]] = field(default_factory=list)
    """The position and the code of each of ltt's latest messages."""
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


def note_sent(tx: Transaction, service: str, position: Position, code: str | None) -> None:
    with changing(tx, service) as state:
        state.sent = [*state.sent, (*position, code)][-_SENT_KEPT:]


def code_above(tx: Transaction, service: str, position: Position) -> str | None:
    """Of the question or approval right above a text, unless it could be for another matter."""
    before = (each for each in state_of(tx, service).sent if each[0] < position.number)
    above = [(at, message_of(tx, service, code)) for _, at, code in sorted(before)]
    sent_at, last = above[-1] if above else (0, None)
    if not (last and last.version) or position.at - sent_at < _READING_SECONDS:
        return None
    settled = {last.version, *(each.version for _, each in above if each and each.is_used)}
    has_rival = any(
        position.at - at < _RIVAL_SECONDS or decisions.find(tx, each.task_id, each.version)
        for at, each in above
        if each and each.version and each.version not in settled
    )
    return None if has_rival else last.code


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
