"""What happens to a session's queued work as its conversation goes on."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import func

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import AgentSession, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.lifecycle import clock, tasks
from long_term_task.ledger.resume import queue, sessions
from long_term_task.ledger.types import QueueItemView
from long_term_task.operations.workspace import Workspace


@dataclass(frozen=True)
class OpenWork:
    own: list[QueueItemView]
    """The session's active item first, and then some of its parked ones."""
    items_of_others: int
    unfinished_tasks: int


def start(ws: Workspace, session_id: str, *, is_mid_turn: bool) -> OpenWork:
    with _session(ws, session_id) as (tx, session):
        if not is_mid_turn:  # A turn that a crash cut short is over.
            sessions.end_turn(tx, session)
        own = [sessions.active(tx, session), *tx.scalars(sessions.parked(tx, session).limit(6))]
        return OpenWork(
            [queue.as_json(item) for item in own if item],
            queue.count(tx, sessions.available(tx, session.id)),
            tx.scalar(tasks.unfinished().with_only_columns(func.count(Task.id))) or 0,
        )


def take_message(
    ws: Workspace, session_id: str, message_id: str, *, is_from_person: bool
) -> tuple[QueueItemView | None, bool]:
    """A person's message parks the session's work. Returns it, and whether it failed to resume."""
    with _session(ws, session_id) as (tx, session):
        message = limits.storable(message_id)[:200] or None
        if not is_from_person:
            return None, False
        item, was_missed = sessions.begin_turn(tx, session, message)
        return queue.as_json(item) if item else None, was_missed


def stop(
    ws: Workspace, session_id: str, *, awaits_reply: bool
) -> tuple[QueueItemView | None, QueueItemView | None]:
    """Returns the work to go on with instead of stopping, and the work that it displaced."""
    with _session(ws, session_id) as (tx, session):
        before = sessions.active(tx, session)
        if awaits_reply or not (item := sessions.resume_before_stopping(tx, session)):
            sessions.end_turn(tx, session)
            return None, None
        return queue.as_json(item), queue.as_json(before) if before and before is not item else None


def end(ws: Workspace, session_id: str) -> None:
    with _session(ws, session_id) as (tx, session):
        sessions.end(tx, session)


@contextmanager
def _session(ws: Workspace, session_id: str) -> Iterator[tuple[Transaction, AgentSession]]:
    with ws.store.write() as tx:
        if ws.starter.stop.reason:
            raise RefusedError("The lock came too late, and the conversation has moved on.")
        clock.catch_up(tx)
        sessions.catch_up(tx)
        yield tx, sessions.touch(tx, session_id)
