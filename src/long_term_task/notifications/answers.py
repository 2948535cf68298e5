"""What a receiver's answer means. Errors omit the address and the answer's text."""

from __future__ import annotations

import json
from collections.abc import Mapping

from long_term_task import network

# The 4xx answers that are about the moment, and not about the message.
_TRY_LATER = (408, 429)
# Likewise "busy" and "too often", as WeCom and DingTalk say them.
_BUSY_ERRCODES = (-1, 45009, 45033, 130101, 410100, 660026)


class NotDelivered(Exception):
    """`is_final` gives up on the event, and `is_gone` on the receiver."""

    def __init__(
        self, cause: str, *, is_final: bool = False, is_gone: bool = False, retry_after: float = 0
    ) -> None:
        super().__init__(cause)
        self.is_final, self.is_gone, self.retry_after = is_final or is_gone, is_gone, retry_after


def refusal_in(status: int, headers: Mapping[str, str], body: bytes) -> NotDelivered | None:
    if not 200 <= status < 300:
        is_final = 400 <= status < 500 and status not in _TRY_LATER
        wait = None if is_final else network.retry_after(headers.get("Retry-After", ""))
        return NotDelivered(
            f"it answered {status}", is_final=is_final, is_gone=status == 410, retry_after=wait or 0
        )
    try:  # DingTalk and WeCom refuse with a 200.
        code = int(json.loads(body)["errcode"])
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        return None
    cause = f"it answered with errcode {code}; look that up in the service's manual"
    return NotDelivered(cause, is_final=code not in _BUSY_ERRCODES) if code else None
