"""Masking a running goal's secrets in what it gives to ltt, as in what it prints."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from long_term_task.ledger import secrets
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.execution import insiders
from long_term_task.operations.workspace import Workspace


def masked(ws: Workspace, given: Any) -> Any:
    """`given` is text or JSON data. Any other caller's is left as it is."""
    with ws.store.read() as tx:
        found = insiders.find(tx, ws.starter.pid, ws.starter.env)
        if not (found and (task := tx.get(Task, found.task_id))):
            return given
        from long_term_task.handlers import environment

        held = environment.secrets_in(ws.starter.env, tx, task)
    return _without(sorted(map(os.fsdecode, held), key=len, reverse=True), given)


def _without(held: list[str], value: Any) -> Any:
    if isinstance(value, Mapping):
        return {_without(held, key): _without(held, each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without(held, each) for each in value]
    for secret in held if isinstance(value, str) else ():
        value = value.replace(secret, secrets.MASK)
    return value
