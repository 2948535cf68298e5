"""Taking the owner's replies from a chat. A reply is stored with its effect, so it counts once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from long_term_task.ledger import chat, limits
from long_term_task.ledger.chat import Notice, Reply
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, NotFoundError, RefusedError
from long_term_task.ledger.execution import asking, decisions
from long_term_task.ledger.execution.decisions import Decision
from long_term_task.notifications.two_way import Chat
from long_term_task.operations import steering, working
from long_term_task.operations.workspace import Workspace
from long_term_task.text import shorten

_ECHO_CHARS = 500
_NO_REASON = "The owner said no, and gave no reason."


def receive(ws: Workspace, place: Chat, replies: Sequence[Reply]) -> None:
    """The replies came together, as after a sleep, so a later one can take back a yes."""
    replies = [replace(each, text=limits.storable(each.text)) for each in replies]
    for index, reply in enumerate(replies):
        later = (each for each in replies[index + 1 :] if reply.code and each.code == reply.code)
        is_withdrawn = asking.yes_or_no(reply.text) is True and any(
            not asking.yes_or_no(each.text) for each in later
        )
        with ws.store.read() as tx:
            if reply.id in chat.state_of(tx, place.name).read:
                continue
        notice = None if is_withdrawn else _carry_out(ws, place, reply)
        with ws.store.write() as tx:
            if reply.id not in chat.state_of(tx, place.name).read:
                chat.note_read(tx, place.name, reply, notice)


@dataclass(frozen=True)
class _Effect:
    notice: Notice
    text: str = ""
    decision: Decision | None = None


def _carry_out(ws: Workspace, place: Chat, reply: Reply) -> Notice:
    with ws.store.read() as tx:
        effect = _effect_of(tx, place, reply)
    notice, decision, task_id = effect.notice, effect.decision, effect.notice.task_id or ""
    ws = _WithReceipt(ws.store, ws.starter, place=place, reply=reply, notice=notice)
    try:
        if notice.outcome == "told":
            steering.tell(ws, task_id, effect.text)
        elif decision and decision.question:
            working.answer(ws, task_id, decision.question.id, effect.text)
        elif decision and notice.outcome == "approved":
            working.approve(ws, task_id, decision.goal.id)
        elif decision:
            working.fail(ws, task_id, decision.goal.id, effect.text or _NO_REASON)
    except _OvertakenError as error:
        return error.notice
    except (InvalidInputError, NotFoundError, RefusedError) as error:
        said = shorten(str(error), _ECHO_CHARS)
        return replace(notice, outcome="refused", text=said, asks_again=decision is not None)
    return notice


def _effect_of(tx: Transaction, place: Chat, reply: Reply) -> _Effect:
    def nothing(outcome: str, *, asks_again: bool = True) -> _Effect:
        return _Effect(Notice(outcome, task_id, asks_again=asks_again, version=version))

    shown = chat.message_of(tx, place.name, reply.code)
    task_id, version = (shown.task_id, shown.version) if shown else (None, None)
    if reply.is_edit:
        return nothing("edited")
    if shown is None:
        # Where anybody could have written it, it must not make ltt send fresh codes.
        return nothing("unbound", asks_again=place.knows_sender)
    if shown.is_used:
        return nothing("used", asks_again=False)
    if version is None:
        if asking.yes_or_no(reply.text) is not None:  # An agent would take it for a decision.
            return nothing("not_asked")
        return _Effect(Notice("told", task_id, text=shorten(reply.text, _ECHO_CHARS)), reply.text)
    if not (decision := _find(tx, task_id, version)):
        return nothing("stale")
    if not (meant := chat.meaning(decision, reply.text)):
        return nothing("unclear")
    outcome, text = meant
    title, echo = shorten(decision.goal.title, _ECHO_CHARS), shorten(text, _ECHO_CHARS)
    return _Effect(Notice(outcome, task_id, title, echo, version=version), text, decision)


def _find(tx: Transaction, task_id: str | None, version: str) -> Decision | None:
    still_open = decisions.open_decisions(tx, Task.id == task_id)
    same = (each for each in still_open if version.startswith(each.key))
    return next((each for each in same if decisions.version_of(tx, each) == version), None)


class _OvertakenError(Exception):
    """Something changed between reading what a reply means and recording it."""

    def __init__(self, notice: Notice) -> None:
        self.notice = notice


@dataclass(frozen=True, kw_only=True)
class _WithReceipt(Workspace):
    """In the transaction that has a reply's effect, it checks the reply and marks it as read."""

    place: Chat
    reply: Reply
    notice: Notice

    @contextmanager
    def writing(self, task: str, *, deleted: bool = False) -> Iterator[tuple[Transaction, Task]]:
        place, reply, version = self.place, self.reply, self.notice.version
        with super().writing(task, deleted=deleted) as (tx, found):
            now = _effect_of(tx, place, reply).notice
            if now != self.notice or reply.id in chat.state_of(tx, place.name).read:
                raise _OvertakenError(now)
            yield tx, found
            # An approval with a check of its own takes several transactions.
            if version is None or not _find(tx, found.id, version):
                chat.note_read(tx, place.name, reply, self.notice)
                if reply.code and not place.knows_sender:
                    chat.use_up(tx, reply.code)
