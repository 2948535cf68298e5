"""OpenClaw, as `openclaw agent exec`. It prints one object at the end, and can't resume."""

from __future__ import annotations

from long_term_task.handlers.drivers import fields, options
from long_term_task.handlers.drivers.base import Driver, Reply, Trouble
from long_term_task.handlers.verdict import Failed, last_object


class OpenClaw(Driver):
    session_variables = ("OPENCLAW_SESSION_ID", "OPENCLAW_SESSION_KEY", "OPENCLAW_SHELL")
    how_to_install = "Install it with `npm install -g openclaw`, or correct PATH."

    def argv(self) -> list[str]:
        request, extra = self.request, self.arguments
        if request.is_read_only:
            extra = options.only(extra, "--model", "--thinking", "--fallback")
        where = ["--cwd", request.cwd, "--timeout", str(max(round(request.timeout), 1))]
        return ["openclaw", "agent", "exec", "--message-file", "-", *where, "--json", *extra]

    def ending(self, stdout: str) -> Reply | Trouble:
        envelope = last_object(stdout) or {}
        if not envelope.keys() & {"ok", "final"}:
            return Reply(stdout)
        usage = fields.mapping(envelope.get("usage"))
        self.tokens = fields.total(usage, "input", "output", "cacheRead", "cacheWrite")
        # It gives 0 for a model whose price it doesn't know.
        self.usd = fields.number(fields.mapping(usage.get("cost")).get("total")) or None
        text = fields.text(envelope.get("final"))
        if envelope.get("ok") is not False:
            return Reply(text)
        error = envelope.get("error")
        cause = fields.text(fields.mapping(error).get("message") or error or envelope.get("status"))
        return Failed(f"The agent failed ({cause}).\n{text}".strip())
