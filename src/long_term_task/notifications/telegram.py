"""A private chat with a Telegram bot, through the Bot API."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from long_term_task import log
from long_term_task.ledger import chat
from long_term_task.ledger.chat import Position, Reply
from long_term_task.notifications import senders
from long_term_task.notifications.answers import NotDelivered, refusal_in
from long_term_task.notifications.two_way import Buttons, Chat, SecondConsumer, without_address

_API_URL = "https://api.telegram.org"
_TEXT_UNITS = 4096
# With the time-out, a connection that died in a sleep is replaced before a button press expires.
_POLL_SECONDS = 50
_CODE_LAST = re.compile(rf"\[({chat.CODE})\]\Z")
_UPDATES = ("message", "edited_message", "callback_query")
_NAMING = {"reply_to_message", "external_reply"}


class Telegram(Chat):
    name, knows_sender = "telegram", True

    def __init__(self, settings: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self._variable, self._user = settings["token_env"], settings["user"]
        token = senders.variable(env, self._variable)
        if not re.fullmatch(r"\d+:[\w-]+", token, re.ASCII):
            raise NotDelivered(f"{self._variable} is not a bot's token, such as 123456:ABC-def")
        self._url = f"{settings.get('api_url', _API_URL)}/bot{token}/"
        super().__init__()

    def fits(self, subject: str, body: str) -> bool:
        return len(f"{subject}\n{body}".encode("utf-16-le")) // 2 <= _TEXT_UNITS

    def send(self, subject: str, body: str, buttons: Buttons = ()) -> Position:
        rows = [[{"text": label, "callback_data": reply}] for label, reply in buttons]
        sent = self._call(
            "sendMessage",
            chat_id=self._user,
            text=f"{subject}\n{body}".strip(),
            link_preview_options={"is_disabled": True},  # Or Telegram fetches an agent's links.
            **({"reply_markup": {"inline_keyboard": rows}} if rows else {}),
        )
        return Position(sent["message_id"], sent["date"])

    def replies(self, last_id: str | None) -> Iterator[list[Reply]]:
        """No offset is kept: after a quiet week the ids start anywhere, perhaps below it."""
        offset: dict[str, int] = {}
        while True:
            updates = self._call(
                "getUpdates", timeout=_POLL_SECONDS, allowed_updates=_UPDATES, **offset
            )
            yield self._from_owner(updates)
            for press in (each["callback_query"] for each in updates if "callback_query" in each):
                with log.ignoring("stop a button's spinner", NotDelivered):
                    self._call("answerCallbackQuery", callback_query_id=press["id"])
            offset = {"offset": updates[-1]["update_id"] + 1} if updates else {}

    def check(self) -> str:
        bot = self._call("getMe")["username"]
        if self._call("getWebhookInfo")["url"]:
            raise SecondConsumer(f"@{bot} has a webhook, which takes its replies")
        self._call("getChat", chat_id=self._user)
        return f"@{bot}, with user {self._user}"

    def _from_owner(self, updates: list[dict[str, Any]]) -> list[Reply]:
        """A message that was edited before ltt read it counts as it now stands."""
        found: dict[object, Reply] = {}
        for update in updates:
            sent: dict[str, Any] = next((update[kind] for kind in _UPDATES if kind in update), {})
            place = sent.get("message", sent).get("chat", {})
            if not sent.get("from", {}).get("id") == place.get("id") == self._user:
                continue
            reply = Reply(str(update["update_id"]), *_code_and_text(sent))
            is_plain = "message" in update and not (reply.code or sent.keys() & _NAMING)
            if is_plain and reply.text and not reply.text.startswith("/"):  # As Start sends.
                reply = replace(reply, position=Position(sent["message_id"], sent["date"]))
            key = sent.get("message_id", reply.id)
            if first := found.get(key):
                found[key] = replace(first, code=reply.code, text=reply.text)
            else:
                found[key] = replace(reply, is_edit="edited_message" in update)
        return list(found.values())

    def _call(self, method: str, **fields: Any) -> Any:
        with without_address():
            seconds = 15 + fields.get("timeout", 0)
            answer = self._client.post(self._url + method, json=fields, timeout=seconds)
            status = answer.status_code
            if status == 409:
                raise SecondConsumer("another program reads this bot's replies")
            if status in (401, 404):
                raise NotDelivered(f"the token in {self._variable} is refused; correct it")
            # Not final, so that messages wait for an owner who has yet to press Start.
            if status == 403 or (status == 400 and "chat not found" in answer.text):
                raise NotDelivered(f"user {self._user} must open the bot's chat and press Start")
            if refusal := refusal_in(status, answer.headers, b""):
                raise refusal
            return answer.json()["result"]


def _code_and_text(sent: Mapping[str, Any]) -> tuple[str | None, str]:
    if "forward_origin" in sent:  # Someone else's words.
        return None, ""
    code, text = chat.split_code(sent.get("data") or sent.get("text", ""))
    quoted = sent.get("reply_to_message", {})
    is_ours = quoted.get("from", {}).get("is_bot") and "forward_origin" not in quoted
    if is_ours and (found := _CODE_LAST.search(quoted.get("text", ""))):
        return found[1], text if code == found[1] else sent.get("text", "").strip()
    return code, text
