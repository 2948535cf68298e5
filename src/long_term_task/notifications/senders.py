"""Send one event to a webhook or a gateway. Errors omit the address, which may be secret."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from long_term_task import network
from long_term_task.ledger.db.models import Event
from long_term_task.notifications.answers import NotDelivered, refusal_in

__all__ = ["NotDelivered", "openclaw", "variable", "webhook", "without_library_logs"]

_REQUEST_SECONDS = 15
_is_sending = ContextVar("is_sending", default=False)


@contextmanager
def without_library_logs() -> Iterator[None]:
    """Drop HTTP libraries' log records, which hold addresses, in this context only."""
    for name in ("httpx", "apprise", "urllib3.connectionpool"):
        logging.getLogger(name).addFilter(_is_outside_a_send)
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


def _is_outside_a_send(_: logging.LogRecord) -> bool:
    return not _is_sending.get()


def variable(env: Mapping[str, str], name: str) -> str:
    if value := env.get(name, "").strip():
        return value
    raise NotDelivered(f"{name} is not set where ltt sends from; set it and restart the service")


def webhook(url: str, event: Mapping[str, Any], message_id: str, secret: str | None = None) -> None:
    body, now = json.dumps(event), datetime.now(UTC)
    headers = {"webhook-id": message_id, "webhook-timestamp": str(int(now.timestamp()))}
    if secret:
        from standardwebhooks.webhooks import Webhook

        try:
            headers["webhook-signature"] = Webhook(secret).sign(message_id, now, body)
        except Exception:
            raise NotDelivered("its secret is not whsec_ followed by base64; correct it") from None
    _post(url, body, headers)


def openclaw(url: str, token: str, event: Event) -> None:
    """The gateway trusts this text, so it holds only ids: no title, result or output."""
    data = event.data
    task, goal, cycle = event.task_id, data.get("goal_id"), data.get("cycle")
    is_ready = event.own_name == "goal_ready"
    if task is None:
        text = f"ltt: {event.name}. See `ltt inbox`."
    elif is_ready and data["kind"] == "caller":
        text = (
            f"ltt: goal {goal} of task {task} is ready for you. `ltt context {task}` has the "
            f"details, and `ltt done {task} {goal} --cycle {cycle}` reports it."
        )
    elif is_ready:
        text = (
            f"ltt: goal {goal} of task {task} awaits the user's approval. See `ltt context {task}`."
        )
    elif event.own_name == "question_asked":
        text = f"ltt: goal {goal} of task {task} has a question for the user. See `ltt inbox`."
    else:
        command = "brief" if event.own_name == "brief_published" else "check"
        text = f"ltt: {event.name} on task {task}. See `ltt {command} {task}`."
    path = (parts := urlsplit(url)).path.rstrip("/") or "/hooks"
    address = parts._replace(path=path.removesuffix("/wake") + "/wake").geturl()
    _post(address, json.dumps({"text": text, "mode": "now"}), {"Authorization": f"Bearer {token}"})


def _post(url: str, body: str, headers: dict[str, str]) -> None:
    import httpx

    headers = {"Content-Type": "application/json", "Accept-Encoding": "identity", **headers}
    try:
        with (
            network.client(timeout=_REQUEST_SECONDS) as client,
            # Streamed, so that an endless answer is never read to its end.
            client.stream("POST", url, content=body, headers=headers) as response,
        ):
            start = b""
            if "json" in response.headers.get("Content-Type", ""):
                with suppress(httpx.HTTPError):  # The status has come, and stands.
                    start = next(response.iter_raw(), b"")
    except httpx.TimeoutException:
        raise NotDelivered(f"no answer in {_REQUEST_SECONDS} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, UnicodeError) as error:
        raise NotDelivered(f"it can't be reached: {type(error).__name__}") from None
    if refusal := refusal_in(response.status_code, response.headers, start):
        raise refusal
