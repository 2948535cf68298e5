"""ltt's own server notes each deployment that is edited, so the service need not keep asking.

Prefect sends no event for an edit of a schedule. A note is an empty file, named by the id.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from starlette.types import ASGIApp, Receive, Scope, Send

_FOLDER = "edited"
_EDIT = re.compile(r"/api/deployments/([0-9a-f-]{36})(/schedules.*|/(pause|resume)_deployment)?")


def taking(app: ASGIApp, prefect_home: Path) -> ASGIApp:
    (prefect_home / _FOLDER).mkdir(exist_ok=True)

    async def noting(scope: Scope, receive: Receive, send: Send) -> None:
        await app(scope, receive, send)
        if scope.get("method", "GET") != "GET" and (edit := _EDIT.fullmatch(scope["path"])):
            (prefect_home / _FOLDER / edit[1]).touch()

    return noting


def collect(prefect_home: Path) -> set[str]:
    """The ids since the last call."""
    notes = list((prefect_home / _FOLDER).glob("*"))
    for note in notes:
        note.unlink(missing_ok=True)
    return {note.name for note in notes}
