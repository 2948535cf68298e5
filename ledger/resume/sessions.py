"""Agents' conversations: what each is working on, what it has parked, and whether it is live."""

from __future__ import annotations

from sqlalchemy import ColumnElement, Select, delete, select

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import AgentSession, QueueItem, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.knowledge import judging
from long_term_task.ledger.resume import queue
from long_term_task.ledger.resume.queue import Work

_SILENCE_SECONDS = 3600
# An agent that crashes in the middle of a turn never says that the turn has ended.
_LONGEST_TURN_SECONDS = 12 * 3600
_FORGOTTEN_AFTER_SECONDS = 30 * 86_400


def touch(tx: Transaction, session_id: str) -> AgentSession:
    session_id = limits.require_title(session_id, "The session")
    if (session := tx.get(AgentSession, session_id)) is None:
        session = AgentSession(id=session_id, turn=0, in_turn=False)
        tx.add(session)
    session.live_until = tx.now + _allowed_silence(session)
    return session


def rewind(tx: Transaction) -> None:
    """The clock went back. No session is live for longer than if it had just been heard from."""
    for session in tx.scalars(select(AgentSession).where(AgentSession.live_until > tx.now)):
        session.live_until = min(session.live_until, tx.now + _allowed_silence(session))


def abandoned(tx: Transaction) -> list[QueueItem]:
    return list(tx.scalars(select(QueueItem).filter_by(state="active").where(~_is_live(tx))))


def catch_up(tx: Transaction) -> None:
    """Requeue the active work of sessions that have ended or timed out."""
    for item in abandoned(tx):
        _park(tx, item)


def active(tx: Transaction, session: AgentSession) -> QueueItem | None:
    return tx.scalar(select(QueueItem).filter_by(state="active", session=session.id))


def parked(tx: Transaction, session: AgentSession) -> Select[QueueItem]:
    return queue.due(tx).filter_by(session=session.id)


def available(tx: Transaction, session_id: str = "") -> Select[QueueItem]:
    """What may be taken: not what is parked for another session that is still live."""
    return queue.due(tx).where(_is_free_for(tx, session_id))


def pop(tx: Transaction, session_id: str | None) -> QueueItem | None:
    session = None if session_id is None else touch(tx, session_id)
    candidates = available(tx, session.id if session else "")
    if current := active(tx, session) if session else None:
        # Or a session that pops again and again would be given the same two items for ever.
        was_passed_over = QueueItem.is_parked & QueueItem.was_handed
        candidates = candidates.where(~(was_passed_over & (QueueItem.session == current.session)))
    item = tx.scalar(candidates.limit(1))
    if item and session:
        _activate(tx, session, item, handed=True)
        if current:
            current.was_handed = True
    elif item:
        queue.set_state(tx, item, "popped")
    return item


def start(tx: Transaction, work: Work) -> QueueItem:
    """Declare a session's active work. That unparks an item of this title, and parks any other."""
    session = touch(tx, work.session)
    is_takeable = (QueueItem.state == "queued") & _is_free_for(tx, session.id)
    candidates = (
        queue.titled(work).limit(None).where((QueueItem.session == session.id) | is_takeable)
    )
    item = max(
        tx.scalars(candidates.limit(200)),
        key=lambda each: (
            each.session == session.id,
            judging.same_request(each.context, work.context),
            each.state == "active",
            -each.key,
        ),
        default=None,
    )
    if item is None and not work.context:
        raise InvalidInputError("New work needs a context. Say what comes next with --context.")
    item = item or queue.create(tx, work)
    queue.revise(tx, item, work)
    _activate(tx, session, item, handed=False)
    return item


def finish(
    tx: Transaction, session_id: str, item_id: str | None = None
) -> tuple[QueueItem | None, QueueItem | None]:
    """Returns the work that was finished, and the work that is now active.

    Parked work is finished only by its id: the agent may mean the request that interrupted it.
    """
    session = touch(tx, session_id)
    finished = active(tx, session) if item_id is None else _finishable(tx, session, item_id)
    if finished:
        queue.set_state(tx, finished, "done")
    following = active(tx, session)
    if not following and (following := tx.scalar(parked(tx, session).limit(1))):
        _activate(tx, session, following, handed=True)
    return finished, following


def reactivate_for(tx: Transaction, task: Task) -> None:
    """A report on a task shows that the session which parked it is working on it again."""
    linked = queue.queued().filter_by(task_id=task.id, is_parked=True).where(_is_live(tx))
    for item in tx.scalars(linked).all():
        _activate(tx, touch(tx, item.session), item, handed=False)


def begin_turn(
    tx: Transaction, session: AgentSession, message_id: str | None
) -> tuple[QueueItem | None, bool]:
    """A user's message parks the unfinished work, whatever it says.

    Returns that work, and whether the last turn was to resume it but showed no sign of doing so.
    A harness can drop the answer to a stop.
    """
    if message_id and message_id == session.message_id:  # The harness is retrying.
        return None, False
    occasion = _occasion(session)
    session.turn, session.in_turn, session.message_id = session.turn + 1, True, message_id
    touch(tx, session.id)
    if item := active(tx, session):
        was_missed = item.was_handed and item.raised_on == occasion
        _park(tx, item)
        return item, was_missed
    # A long silence has parked it already.
    item = tx.scalar(parked(tx, session).filter_by(raised_on=occasion).limit(1))
    return item, item is not None


def resume_before_stopping(tx: Transaction, session: AgentSession) -> QueueItem | None:
    """The work to go on with, which becomes active. Each item comes up once for a user message."""
    occasion = _occasion(session)
    current = active(tx, session)
    if current and current.was_handed and current.raised_on != occasion:
        item: QueueItem | None = current
    else:
        unraised = QueueItem.raised_on.is_distinct_from(occasion)
        item = tx.scalar(parked(tx, session).where(unraised).limit(1))
    if item:
        _activate(tx, session, item, handed=True)
        for each in (item, current or item):
            each.raised_on = occasion
    return item


def end_turn(tx: Transaction, session: AgentSession) -> None:
    session.in_turn = False
    touch(tx, session.id)


def end(tx: Transaction, session: AgentSession) -> None:
    session.in_turn, session.live_until = False, tx.now
    catch_up(tx)
    forgotten = AgentSession.live_until < tx.now - _FORGOTTEN_AFTER_SECONDS
    tx.execute(delete(AgentSession).where(forgotten))


def _occasion(session: AgentSession) -> str:
    return f"{session.turn} {session.id}"


def _finishable(tx: Transaction, session: AgentSession, item_id: str) -> QueueItem:
    if (item := queue.find(tx, item_id)).state == "done":  # A repeat finishes nothing else.
        return item
    queue.find_unfinished(tx, item_id)
    is_held = item.state == "active" or item.is_parked
    is_live = tx.scalar(select(QueueItem).filter_by(key=item.key).where(_is_live(tx)))
    if item.session != session.id and is_held and is_live:
        raise RefusedError(
            f"Item {item.id} is the work of the live session {item.session!r}. Check the id with "
            "`ltt queue list --all`."
        )
    return item


def _activate(tx: Transaction, session: AgentSession, item: QueueItem, *, handed: bool) -> None:
    if (other := active(tx, session)) and other is not item:
        _park(tx, other)
    queue.set_state(tx, item, "active")
    item.session = session.id
    item.is_parked, item.not_before, item.was_handed = False, None, handed


def _park(tx: Transaction, item: QueueItem) -> None:
    queue.set_state(tx, item, "queued")
    item.is_parked, item.was_handed = True, False


def _allowed_silence(session: AgentSession) -> float:
    return _LONGEST_TURN_SECONDS if session.in_turn else _SILENCE_SECONDS


def _is_live(tx: Transaction) -> ColumnElement[bool]:
    live = (AgentSession.id == QueueItem.session, AgentSession.live_until > tx.now)
    return select(AgentSession.id).where(*live).exists()


def _is_free_for(tx: Transaction, session_id: str) -> ColumnElement[bool]:
    return ~QueueItem.is_parked | (QueueItem.session == session_id) | ~_is_live(tx)
