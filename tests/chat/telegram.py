"""A stand-in for Telegram's Bot API, written from its documentation, and the owner's phone."""

import itertools
import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN, OWNER, STRANGER = "4711:AAbbCC-made_up_for_these_tests", 12345, 666
BOT = {"id": 4711, "is_bot": True, "username": "ltt_test_bot"}


class Refusal(Exception):
    """The status and the description."""


class Telegram:
    def __init__(self):
        self.sent, self.updates, self.answered = [], [], []
        self.webhook, self.has_started, self.is_down, self.polls = "", True, False, 0
        self.update_ids, self._message_ids = itertools.count(9000), itertools.count(1)
        self._changed, self.now = threading.Condition(), 1_800_000_000
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _handler_for(self))
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.config = {"telegram": {"token_env": "BOT", "user": OWNER, "api_url": self.url}}
        self.env = {"BOT": TOKEN}

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def texts(self):
        return [each["text"] for each in self.sent]

    def buttons(self, index):
        rows = self.sent[index].get("reply_markup", {}).get("inline_keyboard", [])
        return {each["text"]: each["callback_data"] for [each] in rows}

    def reply(self, index, text, user=OWNER, after=10, **more):
        """Types a reply to one of the bot's messages, or to none."""
        self.now += after
        message = {
            "date": self.now,
            "message_id": next(self._message_ids),
            "from": {"id": user, "is_bot": False},
            "chat": {"id": user, "type": "private"},
            "text": text,
            **({} if index is None else {"reply_to_message": self.sent[index]}),
            **more,
        }
        return self.deliver(message=message)

    def press(self, index, label, user=OWNER):
        press = {"id": f"press-{label}", "from": {"id": user}, "message": self.sent[index]}
        return self.deliver(callback_query=press | {"data": self.buttons(index)[label]})

    def deliver(self, **update):
        with self._changed:
            self.updates.append(update := {"update_id": next(self.update_ids)} | update)
            self._changed.notify_all()
        return update

    def call(self, method, fields):
        if self.is_down:
            raise Refusal(502, "Bad Gateway")
        match method:
            case "getMe":
                return BOT
            case "getWebhookInfo":
                return {"url": self.webhook, "pending_update_count": len(self.updates)}
            case "getChat":
                return self._chat(fields)
            case "sendMessage":
                return self._send(fields)
            case "getUpdates":
                return self._poll(fields)
            case "answerCallbackQuery":
                return self.answered.append(fields["callback_query_id"]) or True
        raise Refusal(404, "Not Found")

    def _chat(self, fields):
        if fields["chat_id"] != OWNER or not self.has_started:
            raise Refusal(400, "Bad Request: chat not found")
        return {"id": OWNER, "type": "private"}

    def _send(self, fields):
        text = fields["text"].strip()
        if not 0 < len(text.encode("utf-16-le")) // 2 <= 4096:
            raise Refusal(400, "Bad Request: message is too long")
        rows = fields.get("reply_markup", {}).get("inline_keyboard", [])
        if not all(0 < len(each["callback_data"].encode()) <= 64 for [each] in rows):
            raise Refusal(400, "Bad Request: BUTTON_DATA_INVALID")
        sent = {"message_id": next(self._message_ids), "from": BOT, "chat": self._chat(fields)}
        self.sent.append(fields | sent | {"text": text, "date": self.now})
        return self.sent[-1]

    def _poll(self, fields):
        """An offset confirms the updates below it. A new request ends the one that is waiting."""
        if self.webhook:
            raise Refusal(409, "Conflict: can't use getUpdates method while webhook is active")
        with self._changed:
            self.polls = own = self.polls + 1
            self._changed.notify_all()
            self.updates = [u for u in self.updates if u["update_id"] >= fields.get("offset", 0)]
            self._changed.wait_for(
                lambda: self.updates or self.polls != own, fields.get("timeout", 0)
            )
            if self.polls != own:
                raise Refusal(409, "Conflict: terminated by other getUpdates request")
            return self.updates[:100]


def _handler_for(telegram):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            fields = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            _, bot, method = self.path.split("/")
            try:
                if bot != f"bot{TOKEN}":
                    raise Refusal(401, "Unauthorized")
                status, answer = 200, {"ok": True, "result": telegram.call(method, fields)}
            except Refusal as refusal:
                status, description = refusal.args
                answer = {"ok": False, "error_code": status, "description": description}
            with suppress(OSError):  # The caller was killed.
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    return Handler
