"""Storing and showing the settings for all tasks."""

from __future__ import annotations

from typing import Any

from long_term_task.ledger import config, digest
from long_term_task.ledger.execution import caps
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace


def show(ws: Workspace) -> dict[str, Any]:
    with ws.store.read() as tx:
        return config.shown(config.read(tx))


def apply(ws: Workspace, path: str) -> dict[str, Any]:
    """Replace the settings with the file's, and return them as `show` does."""
    from long_term_task.ledger.specs import taskfile

    with taskfile.reading_config(ws.path(path)) as given, ws.store.write() as tx:
        trust.allow_config(ws, tx)
        before = config.read(tx)
        config.replace(tx, given, ws.timezone)
        caps.reconsider(tx)
        digest.reschedule(tx, before)
    return config.shown(given)


def public_url(ws: Workspace) -> str | None:
    with ws.store.read() as tx:
        return config.read(tx).public_url


def file_schema() -> dict[str, Any]:
    from long_term_task.ledger.specs import json_schema

    return json_schema.config_file_schema()
