"""The whiteboard, on which each agent that shares a task keeps one entry."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import select

from long_term_task.ledger import events, limits
from long_term_task.ledger.db.models import BoardEntry, Task
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.lifecycle import cycles
from long_term_task.ledger.types import Whiteboard


def read(tx: Transaction, task: Task) -> Whiteboard:
    entries = select(BoardEntry).filter_by(task_id=task.id).order_by(BoardEntry.agent_id)
    return {"agents": {each.agent_id: json.loads(each.data_json) for each in tx.scalars(entries)}}


def write(tx: Transaction, task: Task, agent_id: str, data: Any) -> None:
    agent_id = limits.require_title(agent_id, "The agent's name", limits.KEY_CHARS)
    text = limits.require_json(data, "The entry")
    size = len(text.encode())
    limits.require_within(size, limits.ENTRY_BYTES, "The entry", "bytes (64 KiB)", "Shorten it.")
    tx.merge(BoardEntry(task_id=task.id, agent_id=agent_id, data_json=text, updated_at=tx.now))
    events.emit(
        tx, task, whiteboard_update={"agent_id": agent_id, "progress_data": json.loads(text)}
    )
    if (cycle := cycles.current(tx, task)).started_at and not task.is_complete:
        cycle.progress_at = tx.now  # A long goal that keeps reporting has not stalled.
