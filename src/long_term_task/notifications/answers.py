"""What a receiver's answer means. Errors omit the address and the answer's text."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from email.utils import mktime_tz, parsedate_tz
from functools import cache, wraps
from typing import Any

_heard = ContextVar[list["NotDelivered | None"]]("heard")


class NotDelivered(Exception):
    """`is_final` gives up on the event, and `is_gone` on the receiver."""

    def __init__(
        self, cause: str, *, is_final: bool = False, is_gone: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(cause)
        self.is_final, self.is_gone, self.retry_after = is_final or is_gone, is_gone, retry_after


def refusal_in(status: int, headers: Mapping[str, str], body: bytes) -> NotDelivered | None:
    if not 200 <= status < 300:
        return NotDelivered(
            f"it answered {status}",
            is_final=status == 413,
            is_gone=status == 410,
            retry_after=_seconds(headers.get("Retry-After", "").strip()),
        )
    try:  # DingTalk and WeCom refuse with a 200.
        code = int(json.loads(body)["errcode"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None
    cause = f"it answered with errcode {code}; look that up in the service's manual"
    return NotDelivered(cause) if code else None


@contextmanager
def checked() -> Iterator[None]:
    """Raise the refusal in the answer that Apprise got, since it tells only yes or no."""
    _listen_to_requests()
    heard: list[NotDelivered | None] = []
    token = _heard.set(heard)
    try:
        yield
    except NotDelivered:
        if not any(heard):
            raise
    else:
        heard = heard[-1:]  # Apprise overcame any before it, as by renewing a token.
    finally:
        _heard.reset(token)
    if refusals := [each for each in heard if each]:
        refusals[-1].is_gone &= len(refusals) == len(heard)  # One URL can name several channels.
        raise refusals[-1]


@cache
def _listen_to_requests() -> None:
    """Apprise's plugins call `requests.post`, and take neither a session nor a hook."""
    from requests import Session

    send = Session.send

    @wraps(send)
    def send_and_listen(*args: Any, **kwargs: Any) -> Any:
        answer = send(*args, **kwargs)
        if (heard := _heard.get(None)) is not None and not answer.is_redirect:
            body = b"" if kwargs.get("stream") else answer.content
            heard.append(refusal_in(answer.status_code, answer.headers, body))
        return answer

    Session.send = send_and_listen  # type: ignore[method-assign]


def _seconds(retry_after: str) -> float:
    """From a number of seconds or a date. Anything else asks for no wait."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = parsedate_tz(retry_after)
        return max(mktime_tz(date) - time.time(), 0) if date else 0
    except (ValueError, OverflowError):
        return 0
