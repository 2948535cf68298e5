"""The page's addresses."""

from __future__ import annotations

from collections.abc import Callable

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse
from starlette.routing import Route

from long_term_task.operations.inbox import inbox, inbox_text
from long_term_task.operations.workspace import Workspace


def create(ws: Workspace, prefect_run_url: Callable[[str], str]) -> Starlette:
    def show_inbox(request: Request) -> HTMLResponse:
        return HTMLResponse(inbox_text(ws, inbox(ws), "html"))

    return Starlette(routes=[Route("/", show_inbox)])
