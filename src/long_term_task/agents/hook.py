"""Answering a harness's hook events.

What the agent is told is worded as facts, since text that reads like an order can set off a
model's defences against prompt injection. It stays well below the harnesses' size limits.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sqlalchemy import func

from long_term_task.ledger import limits
from long_term_task.ledger.db.models import AgentSession, QueueItem, Task
from long_term_task.ledger.db.store import Store, Transaction
from long_term_task.ledger.errors import TemplateError
from long_term_task.ledger.lifecycle import clock, tasks
from long_term_task.ledger.resume import queue, sessions
from long_term_task.starter import StopToken

RESUMING = "Resuming previously interrupted task: "
# Harnesses also send their own text, a Stop hook's reason included, as if a user had typed it.
_NOT_A_PERSON = re.compile(
    rf"\s*({RESUMING}|Stop hook feedback:|<hook_prompt|<task-notification>|\[OpenClaw heartbeat)"
)
_CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
_CODE_OR_ADDRESS = re.compile(r"`[^`\n]*`|https?://[!-~]*[\w/]")
# A question in quotation marks is someone else's, and "if you need more, tell me" awaits no reply.
_QUOTATION_OR_COURTESY = re.compile(
    r'"[^"\n]*"|“[^”\n]*”|「[^」\n]*」|《[^》\n]*》|\bif you [^.?\n]*\btell me\b'
    r"|(如果?|若)(还|您|你)?(有|需)[^。？?\n]*(告诉我|告知)",
    re.IGNORECASE,
)
_ASKING = re.compile(
    r"(?<!\s)\?(?![.=]?[a-z0-9])|\?$|？"
    r"|\bplease (confirm|choose|pick|specify|provide|clarify|approve|reply|tell me)\b"
    r"|\b(let me know|tell me) (which|whether|how you|what you('d| would) (like|prefer))"
    r"|\b(wait(ing)? for|awaiting|need) your\b"
    r"|(^|[.!] )((should|shall) (I|we)|do you (want|prefer)|would you (like|prefer))\b"
    r"|请(您|你)?(先)?(确认|选择|提供|回复|告诉我|告知)|请问|(等待?|需要)(您|你)的?(确认|回复|决定)"
    r"|要不要我|是否(需要我|继续)|(您|你)(想|希望|要)[^。]*还是|[吗呢][。.]?$",
    re.IGNORECASE | re.MULTILINE,
)
_OPTION = re.compile(r"\s*([-*•|]|\(?\w[.)、]|option \w\b|方案|选项)|\s+\S", re.IGNORECASE)
_ASIDE_CHARS = 160
_EVENTS = ("SessionStart", "UserPromptSubmit", "Stop", "SessionEnd")


def answer(
    store: Store, event: Mapping[str, Any], stop: StopToken | None = None
) -> dict[str, Any] | None:
    """The JSON to print, if any."""
    name = event.get("hook_event_name")
    if name not in _EVENTS or event.get("agent_id"):  # A subagent's work is its parent's.
        return None
    with store.write() as tx:
        if stop and stop.reason:  # The lock came too late, and the conversation has moved on.
            return None
        clock.catch_up(tx)
        sessions.catch_up(tx)
        session = sessions.touch(tx, event["session_id"])
        text = None
        if name == "SessionStart":
            if event.get("source") != "compact":  # A turn that a crash cut short is over.
                sessions.end_turn(tx, session)
            text = _on_start(store, tx, session)
        elif name == "UserPromptSubmit":
            text = _on_prompt(tx, session, event)
        elif name == "Stop":
            text = _on_stop(store, tx, session, str(event.get("last_assistant_message") or ""))
        else:
            sessions.end(tx, session)
    if not text:
        return None
    if name == "Stop":
        return {"decision": "block", "reason": text}
    return {"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}


def asks_a_question(message: str) -> bool:
    """Whether its last paragraph does, or the one that leads into a closing list of options."""
    prose = _CODE_OR_ADDRESS.sub("…", _CODE_BLOCK.sub("", message[-20_000:]))
    lines = _QUOTATION_OR_COURTESY.sub("…", prose[-4000:]).strip().splitlines()
    ending = []
    earlier = [line for line in lines[:-1] if line.strip()]
    if earlier and _OPTION.match(earlier[-1]) and len(lines[-1]) <= _ASIDE_CHARS:
        ending.append(lines.pop())  # Such as "I would take the first."
    while lines and (not lines[-1].strip() or _OPTION.match(lines[-1])):
        ending.append(lines.pop())
    last_paragraph = "\n".join(lines).rpartition("\n\n")[2]
    return any(_ASKING.search(text.strip()) for text in (last_paragraph, *ending))


def _on_prompt(tx: Transaction, session: AgentSession, event: Mapping[str, Any]) -> str | None:
    if _NOT_A_PERSON.match(str(event.get("prompt") or "")):
        return None
    message_id = limits.storable(str(event.get("message_id") or ""))[:200]
    if not (item := sessions.begin_turn(tx, session, message_id or None)):
        return None
    return (
        f"ltt parked the unfinished work “{_line(item.title, 120)}” as {item.id}; it comes back "
        "when this request is done. If the message just continues that work, "
        f"`{_unparking(session, item)}` unparks it.\n"
        f"Only if the user says so: `ltt queue cancel {item.id}` cancels it, `ltt queue defer "
        f"{item.id} --until tomorrow` (or 2h, or a time) pauses it, and `ltt queue priority "
        f"{item.id} 1` puts it first."
    )


def _on_stop(store: Store, tx: Transaction, session: AgentSession, said: str) -> str | None:
    before = sessions.active(tx, session)
    item = None if asks_a_question(said) else sessions.resume_before_stopping(tx, session)
    if item is None:
        sessions.end_turn(tx, session)
        return None
    lines = [f"{RESUMING}{_line(item.title, 300)}", *_details(store, tx, session, item)]
    if before and before is not item:
        lines.append(
            f"“{_line(before.title, 80)}” was not marked done, so it is parked as {before.id}; if "
            f"it is finished, `ltt queue cancel {before.id}` removes it."
        )
    return "\n".join(lines)


def _on_start(store: Store, tx: Transaction, session: AgentSession) -> str:
    own = tx.scalars(sessions.parked(tx, session).limit(6)).all()
    item = sessions.active(tx, session) or next(iter(own), None)
    if item is None:
        return _note(tx, session)
    state = "active" if item.state == "active" else "parked"
    lines = [
        f"This session's {state} work in ltt: {_line(item.title, 300)}",
        *_details(store, tx, session, item),
    ]
    if others := [f"“{_line(each.title, 60)}” ({each.id})" for each in own if each is not item][:5]:
        lines.append(f"Also parked: {', '.join(others)}.")
    return "\n".join(lines)


def _details(store: Store, tx: Transaction, session: AgentSession, item: QueueItem) -> list[str]:
    lines = [f"Next step: {(step := _fitted(item.context, 1500))}"]
    if step != item.context:
        lines.append(f"(`ltt queue list --all` has all of it, under {item.id}.)")
    if item.acceptance:
        lines.append(f"Done when: {_fitted(item.acceptance, 600)}")
    if item.task_id and (task := tx.get(Task, item.task_id)) and task.deleted_at is None:
        from long_term_task.templates import context

        with suppress(TemplateError):
            lines.append(f"Its task:\n{context.build(store, tx, task, 1200)['text'].rstrip()}")
    if item.state == "active":
        finishing = f"ltt queue done --session {shlex.quote(session.id)}"
        return [*lines, f"When it is finished: `{finishing}`."]
    return [*lines, f"`{_unparking(session, item)}` takes it up again."]


def _unparking(session: AgentSession, item: QueueItem) -> str:
    # A title that can't be typed on one line can be had from the list.
    is_typable = item.title.isprintable() and len(item.title) < 300
    title = shlex.quote(item.title) if is_typable else "TITLE"
    return f"ltt queue start --session {shlex.quote(session.id)} --title {title}"


def _note(tx: Transaction, session: AgentSession) -> str:
    """For a session with no work of its own: three lines at most, and nobody else's next step."""
    named = f"--session {shlex.quote(session.id)}"
    start = f"ltt queue start {named} --title … --context …"
    lines = [f"ltt session id: {session.id}. Work declared with `{start}` survives interruptions."]
    if waiting := queue.count(tx, sessions.available(tx, session.id)):
        lines.append(
            f"Interrupted work waiting from other sessions: {waiting}. If the user asks for it, "
            f"`ltt queue list` shows it and `ltt queue pop {named}` takes the next."
        )
    if unfinished := tx.scalar(tasks.unfinished().with_only_columns(func.count(Task.id))):
        lines.append(f"Unfinished long-term tasks: {unfinished}. `ltt context` says what is next.")
    return "\n".join(lines)


def _line(text: str, limit: int) -> str:
    return _fitted(" ".join(text.split()), limit)


def _fitted(text: str, limit: int) -> str:
    """Codex limits tokens, and Chinese takes more of them for each character."""
    is_dense = len(text.encode()) > 2 * len(text)
    return limits.shorten(text, limit // 2 if is_dense else limit)
