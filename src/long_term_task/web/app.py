"""The page's addresses. A GET reads, and a POST is one button."""

from __future__ import annotations

from collections.abc import Callable
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from long_term_task.ledger.errors import (
    InvalidInputError,
    LedgerError,
    LongTermTaskError,
    NotFoundError,
)
from long_term_task.operations import acting, page
from long_term_task.operations.workspace import Workspace

_LANGUAGE_COOKIE, _LANGUAGE_SECONDS = "ltt-lang", 365 * 86_400


def create(ws: Workspace, prefect_run_url: Callable[[str], str]) -> Starlette:
    def visit(request: Request) -> page.Visit:
        reads_chinese = request.headers.get("accept-language", "").lower().startswith("zh")
        lang = request.cookies.get(_LANGUAGE_COOKIE, "zh" if reads_chinese else None)
        return page.visit(ws, lang, prefect_run_url)

    def inbox(request: Request) -> Response:
        since = _text(request, "since") or "24h"
        return _html(page.inbox(ws, visit(request), since, _number(request, "page")))

    def task_list(request: Request) -> Response:
        status, number = _text(request, "status"), _number(request, "page")
        return _html(page.task_list(ws, visit(request), status, number))

    def search(request: Request) -> Response:
        return _html(page.search(ws, visit(request), _text(request, "q")))

    def task(request: Request) -> Response:
        options = _number(request, "brief"), _number(request, "page"), bool(_text(request, "all"))
        return _html(page.task(ws, visit(request), _text(request, "task"), *options))

    def goal(request: Request) -> Response:
        names = _text(request, "task"), _text(request, "goal")
        numbers = _number(request, "cycle"), _number(request, "page")
        return _html(page.goal(ws, visit(request), *names, *numbers))

    def finding(request: Request) -> Response:
        number = _number(request, "number")
        return _html(page.finding(ws, visit(request), _text(request, "task"), number))

    def log(request: Request) -> Response:
        return PlainTextResponse(page.log(ws, _text(request, "task"), _number(request, "attempt")))

    def stamp(request: Request) -> Response:
        return PlainTextResponse(page.stamp(ws))

    def submit(request: Request, given: dict[str, str]) -> Response:
        by, task_id, form = visit(request), _text(request, "task"), _text(request, "form")
        if form not in acting.FORMS:
            raise HTTPException(404)
        try:
            done = acting.submit(ws, by, task_id, form, given)
        except LongTermTaskError as error:
            typed = given.get("reason") or given.get("answer") or given.get("text", "")
            status = 400 if isinstance(error, InvalidInputError) else 409
            return _html(page.notice(by, "not_done", str(error), task_id, typed), status)
        return _html(page.notice(by, "done", done, task_id))

    async def post(request: Request) -> Response:
        return await run_in_threadpool(submit, request, await _fields(request))

    def not_shown(request: Request, error: Exception) -> Response:
        if isinstance(error, LedgerError):  # Even the notice would need the ledger.
            return PlainTextResponse(str(error), 503)
        is_missing = isinstance(error, HTTPException | NotFoundError)
        text = None if isinstance(error, HTTPException) else str(error)
        heading, status = ("not_found", 404) if is_missing else ("cannot_show", 400)
        return _html(page.notice(visit(request), heading, text), status)

    routes = [
        Route("/", inbox),
        Route("/tasks", task_list),
        Route("/search", search),
        Route("/tasks/{task}", task),
        Route("/tasks/{task}/goals/{goal:path}", goal),
        Route("/tasks/{task}/findings/f{number}", finding),
        Route("/tasks/{task}/logs/{attempt}", log),
        Route("/tasks/{task}/{form}", post, methods=["POST"]),
        Route("/language", _set_language, methods=["POST"]),
        Route("/stamp", stamp),
        Route("/static/{name}", _static),
    ]
    app = Starlette(
        routes=routes, exception_handlers={404: not_shown, LongTermTaskError: not_shown}
    )
    app.router.redirect_slashes = False  # That would name this host, which a tunnel's is not.
    return app


def _static(request: Request) -> Response:
    """It needs no sign-in, so its 404 tells nothing about the ledger."""
    path = page.file(request.path_params["name"])
    return FileResponse(path) if path else Response(status_code=404)


async def _set_language(request: Request) -> Response:
    came_from = request.headers.get("referer", "").removeprefix(request.headers["origin"])
    response = RedirectResponse("/" + came_from.lstrip("/\\"), 303)
    lang = "zh" if (await _fields(request)).get("lang") == "zh" else "en"
    response.set_cookie(_LANGUAGE_COOKIE, lang, _LANGUAGE_SECONDS, httponly=True)
    return response


async def _fields(request: Request) -> dict[str, str]:
    """The forms have no files, so Starlette's parser, which needs another package, is left out."""
    pairs = parse_qsl((await request.body()).decode(errors="replace"))
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


def _text(request: Request, name: str) -> str:
    return str(request.path_params.get(name) or request.query_params.get(name, ""))


def _number(request: Request, name: str) -> int:
    """Zero for anything else, which asks for the default."""
    text = _text(request, name)
    return int(text) if text.isdecimal() and len(text) < 10 else 0


def _html(text: str, status: int = 200) -> Response:
    return Response(text.encode(errors="replace"), status, media_type="text/html")
