"""OpenClaw, as `openclaw agent exec`. It prints one object at the end, and can't resume."""

from __future__ import annotations

import re

from long_term_task.handlers.drivers import fields, options
from long_term_task.handlers.drivers.base import Driver, Reply, Trouble, needs_person
from long_term_task.handlers.statements import last_object
from long_term_task.ledger.execution.endings import Failed, SetBack

# `error.kind` is "exception" for most causes, so these match its own words in `error.message`.
_STATUS = re.compile(r"⚠️ \S+ request failed \([^()]*HTTP (\d{3})\)")
_NO_CREDIT = re.compile(r"⚠️ .{0,200}(returned a billing error|\(provider billing issue)")
_UNAVAILABLE = re.compile(
    r"⚠️ \S+ request failed \((rate limited|provider (overloaded|internal)|request timed out)"
)


class OpenClaw(Driver):
    session_variables = ("OPENCLAW_SESSION_ID", "OPENCLAW_SESSION_KEY", "OPENCLAW_SHELL")
    how_to_install = "Install it with `npm install -g openclaw`, or correct PATH."

    def argv(self) -> list[str]:
        request, extra = self.request, self.arguments
        if request.tools != "all":
            extra = options.only(extra, "--model", "--thinking", "--fallback")
        where = ["--cwd", request.cwd, "--timeout", str(max(round(request.timeout), 1))]
        return ["openclaw", "agent", "exec", "--message-file", "-", *where, "--json", *extra]

    def ending(self, stdout: str) -> Reply | Trouble:
        envelope = last_object(stdout) or {}
        if not envelope.keys() & {"ok", "final"}:
            return Reply(stdout)
        usage = fields.mapping(envelope.get("usage"))
        self.tokens = fields.total(usage, "input", "output", "cacheWrite")
        self.cached_tokens = fields.total(usage, "cacheRead")
        # It gives 0 for a model whose price it doesn't know.
        self.usd = fields.number(fields.mapping(usage.get("cost")).get("total")) or None
        text = fields.text(envelope.get("final"))
        if envelope.get("ok") is not False:
            self.request.show("says", text)
            return Reply(text)
        error = fields.mapping(envelope.get("error"))
        cause = fields.text(error.get("message") or envelope.get("error") or envelope.get("status"))
        said, status = f"OpenClaw: {cause}", found[1] if (found := _STATUS.match(cause)) else ""
        if error.get("kind") == "context_overflow":
            return SetBack("context_overflow", said)
        if _NO_CREDIT.match(cause):
            return needs_person(said, "Add credit to its provider's account.")
        if status in ("401", "403"):
            return needs_person(said, "Correct its provider's login or API key.")
        if _UNAVAILABLE.match(cause) or status.startswith(("429", "5")):
            return SetBack("unavailable", said)
        return Failed(f"The agent failed ({cause}).\n{text}".strip())
