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
    with ws.store.read() as tx:
        read = chat.state_of(tx, place.name).read
        replies = [_with_code(tx, place, each) for each in replies if each.id not in read]
    for index, reply in enumerate(replies):
        with ws.store.read() as tx:
            is_withdrawn, notice = _taken_back(tx, place, reply, replies[index + 1 :])
        if not is_withdrawn:
            notice = _carry_out(ws, place, reply)
        with ws.store.write() as tx:
            if reply.id not in chat.state_of(tx, place.name).read:
                chat.note_read(tx, place.name, reply, notice)


def _with_code(tx: Transaction, place: Chat, reply: Reply) -> Reply:
    code = reply.code or (reply.position and chat.code_above(tx, place.name, reply.position))
    return replace(reply, code=code or None, text=limits.storable(reply.text))


def _taken_back(
    tx: Transaction, place: Chat, reply: Reply, later: Sequence[Reply]
) -> tuple[bool, Notice | None]:
    """Whether a yes was followed by something else, and what to say if that won't be answered."""
    shown = chat.message_of(tx, place.name, reply.code)
    if not (shown and shown.version and asking.yes_or_no(reply.text)):
        return False, None
    for each in later:
        other = chat.message_of(tx, place.name, each.code)  # A matter can have several messages.
        if other and other.version == shown.version and not asking.yes_or_no(each.text):
            return True, None
    if later and not later[0].code and later[0].text and not asking.yes_or_no(later[0].text):
        return True, Notice("unclear", shown.task_id, asks_again=True, version=shown.version)
    return False, None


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
    if shown.is_used and not place.knows_sender:
        return nothing("used", asks_again=False)
    if version is None:
        if asking.yes_or_no(reply.text) is not None:  # An agent would take it for a decision.
            return nothing("not_asked")
        return _Effect(Notice("told", task_id, text=shorten(reply.text, _ECHO_CHARS)), reply.text)
    if not (decision := decisions.find(tx, task_id, version)):
        return nothing("stale")
    if not (meant := chat.meaning(decision, reply.text)):
        return nothing("unclear")
    outcome, text = meant
    title, echo = shorten(decision.goal.title, _ECHO_CHARS), shorten(text, _ECHO_CHARS)
    return _Effect(Notice(outcome, task_id, title, echo, version=version), text, decision)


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
            if version is None or not decisions.find(tx, found.id, version):
                chat.note_read(tx, place.name, reply, self.notice)
                if reply.code:
                    chat.use_up(tx, reply.code)
