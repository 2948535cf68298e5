"""Invented conversations in each agent's log format."""

import json
import sqlite3
from contextlib import closing

import zstandard

from long_term_task.transcripts import summarize

REQUEST = "Translate the handbook into German."
REPLY = "Chapters 1 to 4 are translated. Next I'll translate chapter 5."
ASIDE = "What time is it in Lima?"
TALK = [("user", REQUEST), ("assistant", REPLY), ("user", ASIDE)]
EXPECTED = f"""Unfinished request: {REQUEST}
Done so far:
- Chapters 1 to 4 are translated.
Next step:
- Next I'll translate chapter 5.
Asked since:
- {ASIDE}"""


def claude(role, content, **extra):
    return {"type": role, "sessionId": "s", "message": {"role": role, "content": content}, **extra}


def claude_call(name, call="c", **given):
    return claude("assistant", [{"type": "tool_use", "id": call, "name": name, "input": given}])


def claude_result(text, call="c", **extra):
    return claude("user", [{"type": "tool_result", "tool_use_id": call, "content": text}], **extra)


def claude_log(talk):
    return [claude(*said) for said in talk]


def codex_item(role, text):
    content = [{"type": "input_text" if role == "user" else "output_text", "text": text}]
    payload = {"type": "message", "role": role, "content": content}
    return {"type": "response_item", "payload": payload}


def codex_log(talk, old=False):
    records = [codex_item("user", "<environment_context>bash</environment_context>")]
    for role, text in talk:
        who, block = ("User", "text") if role == "user" else ("Agent", "Text")
        item = {"type": f"{who}Message", "content": [{"type": block, "text": text}]}
        new = {"type": "item_completed", "item": item}
        payload = {"type": f"{who.lower()}_message", "message": text} if old else new
        records += [codex_item(role, text), {"type": "event_msg", "payload": payload}]
    return records


def openclaw_log(talk, old=False, day=1):
    return [
        {
            "type": "message",
            **({} if old else {"id": f"m{n}", "parentId": f"m{n - 1}" if n else None}),
            "timestamp": f"2026-03-0{day}T10:00:00.000Z",
            "message": {"role": role, "content": content},
        }
        for n, (role, content) in enumerate(talk)
    ]


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def summary_of(folder, content):
    content = jsonl(content) if isinstance(content, list) else content
    path = folder / "log"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return summarize(str(path)).text


def write_store(path, sessions):
    """Every second row is compressed. A session's key is its id behind `agent:main:`."""
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("CREATE TABLE session_nodes (session_key, current_session_id)")
        db.execute("CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd)")
        for name, records in sessions.items():
            db.execute("INSERT INTO session_nodes VALUES (?, ?)", (f"agent:main:{name}", name))
            for seq, text in enumerate(map(json.dumps, records)):
                row = (text, None) if seq % 2 else (None, zstandard.compress(text.encode()))
                db.execute("INSERT INTO transcript_events VALUES (?, ?, ?, ?)", (name, seq, *row))
    return str(path)
