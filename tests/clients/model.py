"""A model that follows a script, over Anthropic's Messages API or OpenAI's Responses API.

A step names no API, so that one script serves every client.
"""

import json
import sys
import threading
import time
import uuid
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50
"""What each reply reports that it used."""


@dataclass
class Say:
    text: str


@dataclass
class Shell:
    command: str
    in_background: bool = False
    """Claude Code's own option for that."""


@dataclass
class Answer:
    """The structured output that the client was asked for."""

    fields: dict


@dataclass
class Error:
    kind: str
    """A key of the APIs' `errors`."""
    resets_at: int = field(default_factory=lambda: int(time.time()) + 7200)


class Hang:
    """No reply, until the script is changed."""


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:12]}"


class Messages:
    path = "/v1/messages"
    history = "messages"
    tool_result = '"type": "tool_result"'
    errors = {  # noqa: RUF012
        "usage_limit": (429, "rate_limit_error", "This would exceed your account's rate limit."),
        "rate_limit": (429, "rate_limit_error", "Too many requests in a minute."),
        "overloaded": (529, "overloaded_error", "Overloaded"),
        "server_error": (500, "api_error", "Internal server error"),
        "bad_key": (401, "authentication_error", "invalid x-api-key"),
        "no_credit": (400, "invalid_request_error", "Your credit balance is too low."),
        "overflow": (400, "invalid_request_error", "prompt is too long: 1200000 tokens > 1000000"),
    }
    rarer_errors = {  # noqa: RUF012
        "spend_cap": (
            400,
            "invalid_request_error",
            "You have reached your specified API usage limits.",
        ),
        "revoked": (403, "permission_error", "OAuth token has been revoked."),
    }
    cached_tokens = 0

    def refusal(self, error):
        status, kind, message = (self.errors | self.rarer_errors)[error.kind]
        limit = {
            "anthropic-ratelimit-unified-status": "rejected",
            "anthropic-ratelimit-unified-reset": error.resets_at,
            "anthropic-ratelimit-unified-representative-claim": "five_hour",
        }
        body = {"type": "error", "error": {"type": kind, "message": message}}
        return status, body, limit if error.kind == "usage_limit" else {}

    def events(self, step, request):
        tools = {tool["name"] for tool in request.get("tools", [])}
        match step:
            case Shell(command, in_background):
                shell = "exec" if "exec" in tools else "Bash"  # OpenClaw's, or Claude Code's.
                option = {"run_in_background": True} if in_background else {}
                block, delta = self._call(shell, {"command": command} | option)
            case Answer(fields) if "StructuredOutput" in tools:
                block, delta = self._call("StructuredOutput", fields)
            case _:
                block = {"type": "text", "text": ""}
                delta = {"type": "text_delta", "text": text_of(step)}
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "content": []}
        # As from the real API, the count of output tokens is final only in the last event.
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
        usage["cache_read_input_tokens"] = self.cached_tokens
        stop = {"stop_reason": "end_turn" if block["type"] == "text" else "tool_use"}
        return [
            ("message_start", {"message": message | {"model": request["model"], "usage": usage}}),
            ("content_block_start", {"index": 0, "content_block": block}),
            ("content_block_delta", {"index": 0, "delta": delta}),
            ("content_block_stop", {"index": 0}),
            ("message_delta", {"delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}}),
            ("message_stop", {}),
        ]

    def _call(self, name, arguments):
        block = {"type": "tool_use", "id": new_id("toolu"), "name": name, "input": {}}
        return block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}


class Responses:
    path = "/v1/responses"
    history = "input"
    tool_result = '"type": "custom_tool_call_output"'
    errors = {  # noqa: RUF012
        "usage_limit": (429, "usage_limit_reached", "The usage limit has been reached"),
        "rate_limit": (429, "rate_limit_exceeded", "Too many requests in a minute."),
        "overloaded": (503, "server_is_overloaded", "The server is overloaded."),
        "server_error": (500, "server_error", "Internal server error"),
        "bad_key": (401, "invalid_api_key", "Incorrect API key provided."),
        "no_credit": (200, "insufficient_quota", "You exceeded your current quota."),
        "overflow": (200, "context_length_exceeded", "Your input exceeds the context window."),
    }
    rarer_errors = {  # noqa: RUF012
        "rate_limit_in_stream": (200, "rate_limit_exceeded", "Please try again in 0.1s."),
        "workspace_owner_credits_depleted": (429, "usage_limit_reached", "No credits."),
        "workspace_member_usage_limit_reached": (429, "usage_limit_reached", "Capped."),
    }
    cached_tokens = 0

    def refusal(self, error):
        status, kind, message = (self.errors | self.rarer_errors)[error.kind]
        body = {"error": {"type": kind, "code": kind, "message": message}}
        if status == 200:  # These come inside the stream.
            return status, [("response.failed", {"response": {"id": new_id("resp")} | body})], {}
        if error.kind.startswith("workspace"):
            return status, body, {"x-codex-rate-limit-reached-type": error.kind}
        if error.kind != "usage_limit":
            return status, body, {}
        body["error"] |= {"plan_type": "plus", "resets_at": error.resets_at}
        window = {"used-percent": 100, "window-minutes": 300, "reset-at": error.resets_at}
        return status, body, {f"x-codex-primary-{name}": value for name, value in window.items()}

    def events(self, step, _request):
        if isinstance(step, Shell):  # Codex's default model calls its tools from JavaScript.
            arguments = json.dumps({"cmd": step.command, "yield_time_ms": 30_000})
            item = {"type": "custom_tool_call", "name": "exec", "call_id": new_id("call")}
            item["input"] = f"text(await tools.exec_command({arguments}))"
        else:
            item = {"type": "message", "role": "assistant", "id": new_id("msg")}
            item["content"] = [{"type": "output_text", "text": text_of(step)}]
        response = {"id": new_id("resp")}
        usage = {"input_tokens": INPUT_TOKENS + self.cached_tokens, "output_tokens": OUTPUT_TOKENS}
        usage["total_tokens"] = sum(usage.values())
        usage["input_tokens_details"] = {"cached_tokens": self.cached_tokens}
        return [
            ("response.created", {"response": response}),
            ("response.output_item.done", {"item": item}),
            ("response.completed", {"response": response | {"usage": usage}}),
        ]


def text_of(step):
    return json.dumps(step.fields) if isinstance(step, Answer) else step.text


class Model(ThreadingHTTPServer):
    """Serves one API on loopback, and keeps the requests that it got."""

    def __init__(self, api):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api, self.url = api, f"http://127.0.0.1:{self.server_port}"
        self.script_changed = threading.Event()
        self.play(Say("There is no script."))
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def play(self, *steps):
        """Each request gets the next step, and the last one repeats.

        A step may be a function, which makes one from the text that the model is shown.
        """
        self.steps, self.requests = steps, []
        self.script_changed.set()
        self.script_changed = threading.Event()

    def shown(self, index=-1):
        """The conversation in one request since `play`, as JSON text."""
        return json.dumps(self.requests[index][self.api.history], ensure_ascii=False)

    def step_for(self, request):
        self.requests.append(request)
        step = self.steps[min(len(self.requests), len(self.steps)) - 1]
        return step(self.shown()) if callable(step) else step

    def close(self):
        self.script_changed.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # Tests kill clients.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, api = self.server, self.server.api
        sent = self.rfile.read(int(self.headers["content-length"]))
        if self.path.partition("?")[0] != api.path:
            self.send_error(404)
            return
        request, script_changed = json.loads(sent), model.script_changed
        match step := model.step_for(request):
            case Hang():
                script_changed.wait()
            case Error():
                self._send(*api.refusal(step))
            case _:
                self._send(200, api.events(step, request), {})

    def _send(self, status, body, headers):
        if status == 200:
            kind = "text/event-stream"
            text = "".join(
                f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n"
                for name, data in body
            )
        else:
            kind, text = "application/json", json.dumps(body)
        self.send_response(status)
        for name, value in (headers | {"content-type": kind, "content-length": len(text)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
