"""Requests through Prefect's client for someone who is waiting, with errors in plain words.

This imports Prefect, so only a process that has a connection's environment may import it.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import httpx
from prefect.client.orchestration import get_client
from prefect.context import SettingsContext, get_settings_context

from long_term_task import network
from long_term_task.backoff import backoff
from long_term_task.ledger.errors import PrefectError
from long_term_task.starter import StopToken

_RATE_LIMIT_SECONDS = 300
_BUSY_SECONDS = 20
_Answer = TypeVar("_Answer")


def require_server(url: str, timeout: float = 10, stop: StopToken | None = None) -> None:
    """`url` is how messages name the server that Prefect's settings lead to."""
    try:
        with (
            explaining_errors(url),
            get_client(sync_client=True, httpx_settings={"timeout": timeout}) as client,
        ):
            ask(url, lambda: int(client.request("POST", "/flows/count", json={}).text), stop)
    except ValueError:  # It is some other site, or the UI.
        raise PrefectError(_no_api(url)) from None
    except OSError as error:
        raise PrefectError(f"Can't use PREFECT_API_SSL_CERT_FILE: {error}. Correct it.") from None


def is_healthy() -> bool:
    with _without_retries(), get_client(sync_client=True, httpx_settings={"timeout": 1}) as client:
        return client.api_healthcheck() is None


def ask(url: str, request: Callable[[], _Answer], stop: StopToken | None = None) -> _Answer:
    """Wait for a server that is busy or limits the rate, and fail at once on one that is down.

    Prefect's own retries would take a minute over either. `request` must be safe to repeat.
    """
    started, tries = time.monotonic(), itertools.count()
    with explaining_errors(url), _without_retries():
        while True:
            try:
                return request()
            except httpx.HTTPStatusError as error:
                pause = _pause_after(error.response, time.monotonic() - started, next(tries))
                if pause is None or not (stop or StopToken()).sleep(pause):
                    raise


@contextmanager
def explaining_errors(url: str) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPStatusError as error:
        raise PrefectError(_explain(url, error.response)) from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise PrefectError(
            f"Can't reach the Prefect server at {url} ({str(error) or type(error).__name__}). "
            "Start it, or correct PREFECT_API_URL or your Prefect profile; with neither, ltt uses "
            "a server of its own."
        ) from None


def in_words(response: httpx.Response) -> str:
    return f"{response.status_code}: {' '.join(response.text.split())[:300]}"


def is_temporary(response: httpx.Response) -> bool:
    """Whether the answer is about the server or this client, and not about what was asked."""
    return response.status_code in (401, 408, 429, 502, 503, 504) or _is_about_csrf(response)


def _without_retries() -> SettingsContext:
    # `temporary_settings` reads and validates all settings again, which a step would notice.
    context = get_settings_context()
    client = context.settings.client.model_copy(update={"max_retries": 0})
    settings = context.settings.model_copy(update={"client": client})
    return SettingsContext(profile=context.profile, settings=settings)


def _pause_after(response: httpx.Response, waited: float, tries: int) -> float | None:
    """None if it is no use asking again."""
    if response.status_code == 429:
        asked = network.retry_after(response.headers.get("Retry-After", ""))
        pause = backoff(1, tries + 1, 32) if asked is None else max(asked, 0.1)
        return pause if waited + pause <= _RATE_LIMIT_SECONDS else None
    if response.status_code == 503:  # On SQLite, two writes have met.
        return 0.02 if waited < _BUSY_SECONDS else None
    return 0 if _is_about_csrf(response) and not tries else None  # The client gets a new token.


def _is_about_csrf(response: httpx.Response) -> bool:
    return response.status_code == 403 and "CSRF" in response.text


def _explain(url: str, response: httpx.Response) -> str:
    server, status = f"The Prefect server at {url}", response.status_code
    if _is_about_csrf(response):
        return f"{server} needs a CSRF token. Unset PREFECT_CLIENT_CSRF_SUPPORT_ENABLED."
    if status in (401, 403):
        return (
            f"{server} refused the credentials. Set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY "
            "for Prefect Cloud."
        )
    if status in (404, 405):
        return _no_api(url)
    if status == 429:
        return f"{server} is limiting the rate of requests. Try again later."
    if status >= 500:
        return f"{server} answers {status}. See its log."
    return f"{server} refused a request ({in_words(response)}). `ltt doctor` checks the server."


def _no_api(url: str) -> str:
    return f"There is no Prefect API at {url}. Its address usually ends in /api."
