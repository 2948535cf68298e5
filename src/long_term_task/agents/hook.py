"""Answering a harness's hook events.

What the agent is told is worded as facts, since text that reads like an order can set off a
model's defences against prompt injection. It stays well below the harnesses' size limits.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from typing import Any

from long_term_task import log
from long_term_task.ledger.errors import NotFoundError, TemplateError, WorkDirError
from long_term_task.ledger.types import QueueItemView
from long_term_task.operations import conversations, inspecting, launcher, workspace
from long_term_task.operations.workspace import Workspace
from long_term_task.text import shorten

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


def answer(ws: Workspace, event: Mapping[str, Any]) -> dict[str, Any] | None:
    """The JSON to print, if any."""
    name = event.get("hook_event_name")
    if name not in _EVENTS or event.get("agent_id"):  # A subagent's work is its parent's.
        return None
    session, text = event["session_id"], None
    if name == "SessionStart":
        text = _on_start(ws, session, is_mid_turn=event.get("source") == "compact")
    elif name == "UserPromptSubmit":
        text = _on_prompt(ws, session, event)
    elif name == "Stop":
        text = _on_stop(ws, session, str(event.get("last_assistant_message") or ""))
    else:
        conversations.end(ws, session)
    if not text:
        return None
    # Claude Code shows a block as an error. Codex and the OpenClaw plugin take nothing else.
    is_claude_code = "transcript_path" in event and "turn_id" not in event
    if name == "Stop" and not is_claude_code:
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


def _on_prompt(ws: Workspace, session: str, event: Mapping[str, Any]) -> str | None:
    is_from_person = not _NOT_A_PERSON.match(str(event.get("prompt") or ""))
    message_id = str(event.get("message_id") or "")
    item, was_missed = conversations.take_message(
        ws, session, message_id, is_from_person=is_from_person
    )
    if item is None:
        return None
    item_id, title = item["id"], _line(item["title"], 120)
    handing_back = _command(ws, "queue", "done", "--session", session)
    lines = [
        (
            f"ltt parked the unfinished work “{title}” as {item_id}; when this request is done, "
            f"`{handing_back}` hands it back. If the message just continues that work, "
            f"`{_unparking(ws, item)}` unparks it, and `{_finishing(ws, item)}` finishes it."
        ),
        (
            f"Only if the user says so: `{_command(ws, 'queue', 'cancel', item_id)}` cancels it, "
            f"`{_command(ws, 'queue', 'defer', item_id, '--until', 'tomorrow')}` (or 2h, or a "
            f"time) pauses it, and `{_command(ws, 'queue', 'priority', item_id, '1')}` puts it "
            "first."
        ),
    ]
    if was_missed:
        lines += [
            "That work was due when the last turn ended, so it follows this request in this turn.",
            f"{RESUMING}{title}",
            *_details(ws, item),
        ]
    return "\n".join(lines)


def _on_stop(ws: Workspace, session: str, said: str) -> str | None:
    item, displaced = conversations.stop(ws, session, awaits_reply=asks_a_question(said))
    if item is None:
        return None
    lines = [f"{RESUMING}{_line(item['title'], 300)}", *_details(ws, item)]
    if displaced:
        lines.append(
            f"“{_line(displaced['title'], 80)}” was not marked done, so it is parked as "
            f"{displaced['id']}; if it is finished, "
            f"`{_finishing(ws, displaced)}` says so."
        )
    return "\n".join(lines)


def _on_start(ws: Workspace, session: str, *, is_mid_turn: bool) -> str:
    work = conversations.start(ws, session, is_mid_turn=is_mid_turn)
    if not work.own:
        return _note(ws, session, work)
    item, *others = work.own[:6]
    state = "active" if item["state"] == "active" else "parked"
    lines = [
        f"This session's {state} work in ltt: {_line(item['title'], 300)}",
        *_details(ws, item),
    ]
    if listed := ", ".join(f"“{_line(each['title'], 60)}” ({each['id']})" for each in others):
        lines.append(f"Also parked: {listed}.")
    return "\n".join(lines)


def _details(ws: Workspace, item: QueueItemView) -> list[str]:
    lines = [f"Next step: {(step := _fitted(item['context'], 1500))}"]
    if step != item["context"]:
        listing = _command(ws, "queue", "list", "--all")
        lines.append(f"(`{listing}` has all of it, under {item['id']}.)")
    if item["acceptance"]:
        lines.append(f"Done when: {_fitted(item['acceptance'], 600)}")
    if item["task_id"]:
        with log.ignoring("describe the item's task", NotFoundError, TemplateError):
            context = inspecting.context(ws, inspecting.find(ws, item["task_id"]), 1200)
            lines.append(f"Its task, where `ltt` is `{_command(ws)}`:\n{context['text'].rstrip()}")
    if item["state"] == "active":
        return [*lines, f"When it is finished: `{_finishing(ws, item)}`."]
    return [*lines, f"`{_unparking(ws, item)}` takes it up again."]


def _finishing(ws: Workspace, item: QueueItemView) -> str:
    return _command(ws, "queue", "done", "--session", item["session"], "--item", item["id"])


def _unparking(ws: Workspace, item: QueueItemView) -> str:
    # A title that can't be typed on one line can be had from the list.
    is_typable = item["title"].isprintable() and len(item["title"]) < 300
    title = item["title"] if is_typable else "TITLE"
    return _command(ws, "queue", "start", "--session", item["session"], "--title", title)


def _note(ws: Workspace, session: str, work: conversations.OpenWork) -> str:
    """For a session with no work of its own: three lines at most, and nobody else's next step."""
    start = _command(ws, "queue", "start", "--session", session) + " --title … --context …"
    lines = [f"ltt session id: {session}. Work declared with `{start}` survives interruptions."]
    if waiting := work.items_of_others:
        lines.append(
            f"Interrupted work waiting from other sessions: {waiting}. If the user asks for it, "
            f"`{_command(ws, 'queue', 'list')}` shows it and "
            f"`{_command(ws, 'queue', 'pop', '--session', session)}` takes the next."
        )
    if unfinished := work.unfinished_tasks:
        context = _command(ws, "context")
        lines.append(f"Unfinished long-term tasks: {unfinished}. `{context}` says what is next.")
    return "\n".join(lines)


def _command(ws: Workspace, *words: str) -> str:
    """A line that reaches this ledger from the agent's shell, whatever its PATH."""
    # Last, since the rules of `install --allow` match a line's start.
    named = ["--work-dir", str(ws.work_dir)]
    with log.ignoring("find the agent's own work directory", WorkDirError):
        if workspace.locate(None, ws.starter).resolve() == ws.work_dir.resolve():
            named = []
    return shlex.join([*launcher.argv(), *words, *named])


def _line(text: str, limit: int) -> str:
    return _fitted(" ".join(text.split()), limit)


def _fitted(text: str, limit: int) -> str:
    """Codex limits tokens, and Chinese takes more of them for each character."""
    is_dense = len(text.encode()) > 2 * len(text)
    return shorten(text, limit // 2 if is_dense else limit)
