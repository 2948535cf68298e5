"""An ntfy topic, which carries both ltt's messages and the replies to them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

import httpx

from long_term_task.ledger import chat
from long_term_task.ledger.chat import Reply
from long_term_task.ledger.execution import asking
from long_term_task.notifications import senders
from long_term_task.notifications.answers import NotDelivered, refusal_in
from long_term_task.notifications.two_way import Buttons, Chat, without_address

_OWN_TAG = "ltt"
# A phone is pushed at most 4,000 bytes of JSON, with the buttons.
_TEXT_BYTES = 3000
_MOST_BUTTONS = 3
# The server sends a keep-alive every 45 s, so a longer silence is a connection that has died.
_SILENCE_SECONDS = 100
_ADDRESS = re.compile(r"(https?://[^/?#\s]+(?:/[^?#\s]+?)??)/([\w-]{1,64})/?(?:\?(\S*))?", re.ASCII)


class Ntfy(Chat):
    name, knows_sender = "ntfy", False

    def __init__(self, settings: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self._variable = settings["url_env"]
        if not (parts := _ADDRESS.fullmatch(senders.variable(env, self._variable))):
            raise NotDelivered(f"{self._variable} is not a topic's address: https://HOST/TOPIC")
        self._server, self._topic, query = parts.groups("")
        self._query = dict(httpx.QueryParams(query))
        self._url = f"{self._server}/{self._topic}"
        self._has_login = bool(query) or "@" in self._server
        super().__init__()

    def fits(self, subject: str, body: str) -> bool:
        return len(json.dumps([subject, body], ensure_ascii=False).encode()) <= _TEXT_BYTES

    def send(self, subject: str, body: str, buttons: Buttons = ()) -> None:
        quietly = {"X-Priority": "min"}
        actions = [
            {"action": "http", "label": label, "url": self._url, "body": reply, "headers": quietly}
            # A button would hand the login to everybody who may read the topic.
            for label, reply in (() if self._has_login else buttons[:_MOST_BUTTONS])
        ]
        fields = {"title": subject, "message": body or subject, "actions": actions}
        content = json.dumps(
            fields | {"topic": self._topic, "tags": [_OWN_TAG]}, ensure_ascii=False
        )
        with without_address():
            answer = self._client.post(f"{self._server}/", params=self._query, content=content)
            self._require_success(answer)

    def replies(self, last_id: str | None) -> Iterator[list[Reply]]:
        """What waited comes as one list. If ntfy has forgotten `last_id`, that is all it has."""
        waiting = list(self._read(since=last_id or "all", poll="1"))
        yield [*filter(None, map(_as_reply, waiting))]
        for event in self._read(since=waiting[-1]["id"] if waiting else last_id or "all"):
            yield [*filter(None, [_as_reply(event)])]

    def check(self) -> str:
        list(self._read(since="none", poll="1"))
        return f"the topic in {self._variable} can be read"

    def _read(self, **params: str) -> Iterator[dict[str, Any]]:
        timeout = httpx.Timeout(15, read=15 if "poll" in params else _SILENCE_SECONDS)
        url, params = f"{self._url}/json", self._query | params
        with (
            without_address(),
            self._client.stream("GET", url, params=params, timeout=timeout) as answer,
        ):
            self._require_success(answer)
            # Not `iter_lines`, which also splits at line breaks that JSON needn't escape.
            rest = b""
            for chunk in answer.iter_bytes():
                *lines, rest = (rest + chunk).split(b"\n")
                yield from map(json.loads, lines)

    def _require_success(self, answer: httpx.Response) -> None:
        if answer.status_code in (401, 403):
            raise NotDelivered(f"access is refused; check the login in {self._variable}")
        if refusal := refusal_in(answer.status_code, answer.headers, b""):
            raise refusal


def _as_reply(event: Mapping[str, Any]) -> Reply | None:
    """Other programs may post to the topic too, so only what looks like a reply is answered."""
    if event["event"] != "message" or _OWN_TAG in event.get("tags", ()) or "attachment" in event:
        return None
    code, text = chat.split_code(event.get("message", ""))
    return Reply(event["id"], code, text) if code or asking.yes_or_no(text) is not None else None
