"""Attempts by a stand-in program, which replays what the real clients printed."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.starter import Starter
from tests.handlers.recorder import Recorded
from tests.support import AWKWARD_TITLE

STREAMS = Path(__file__).parents[1] / "clients/streams"


def recorded(client, name, **changes):
    rest = json.loads((STREAMS / client / f"{name}.json").read_text())
    return rest | {"stdout": (STREAMS / client / f"{name}.jsonl").read_text()} | changes


def events_of(play):
    return [json.loads(line) for line in play["stdout"].splitlines()]


def lines(events):
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in events)


def session_of(play):
    first = events_of(play)[0]
    return first.get("session_id") or first["thread_id"]


def answering(client, **fields):
    """The recorded success, with another answer."""
    events = events_of(recorded(client, "success"))
    for event in events:
        if event["type"] == "result":
            event["structured_output"] = fields
        elif event["type"] == "item.completed":
            event["item"]["text"] = json.dumps(fields)
    return {"stdout": lines(events)}


def unfinished(client):
    """A recorded run that never gets past its first tool's result."""
    events = events_of(recorded(client, "tool_call"))
    end = next(n for n, each in enumerate(events) if each["type"] in ("user", "item.completed"))
    return {"stdout": lines(events[: end + 1]), "hangs": True}


def codex_log(play, **payload):
    record = {"type": "event_msg", "payload": {"type": "token_count", **payload}}
    path = f"$HOME/.codex/sessions/2026/01/05/rollout-2026-01-05T00-00-00-{session_of(play)}.jsonl"
    return play | {"files": {path: lines([record])}}


def block(**fields):
    return f"I did it.\n\n```json\n{json.dumps(fields, indent=2)}\n```\n"


class Replay:
    """`env` has a PATH with the stand-ins and nothing else."""

    def __init__(self, make, store, project, folder):
        self._make, self._store, self._project = make, store, project
        source = Path(__file__).with_name("stand_in.py").read_text()
        (folder / "bin").mkdir()
        for name in ("claude", "codex", "openclaw", "mine"):
            (folder / "bin" / name).write_text(f"#!{sys.executable} -S\n{source}")
            (folder / "bin" / name).chmod(0o755)
        self.env = {"PATH": str(folder / "bin"), "HOME": str(folder / "agents-home")}
        self.starter = Starter(str(project), self.env, os.getpid())
        self.recorder, self.logged = Recorded(), bytearray()

    def script(self, *plays):
        (self._project / "script.json").write_text(json.dumps(plays))

    def job(self, agent, assigned=None, settings=None, **keys):
        goal = {"id": "a", "title": AWKWARD_TITLE, "acceptance": "3 notes", "timeout": "5m"}
        made = self._make([goal | ({"agent": agent} if agent else {}) | keys], **settings or {})
        with self._store.read() as tx:
            task = tasks.find(tx, made.id)
            (row := graph.find(tx, task, "a")).status = "in_progress"
            with tx.no_autoflush:
                job = Job(self._store, tx, task, row, self.starter)
        job.assignment = replace(job.assignment, **assigned or {})
        return job

    def __call__(self, agent, *plays, **keys):
        self.script(*plays)
        with ProcessGroup() as group:
            return self.job(agent, **keys).run(group, self.logged.extend, self.recorder)

    @property
    def calls(self):
        return [json.loads(line) for line in (self._project / "calls").read_text().splitlines()]

    @property
    def log(self):
        return self.logged.decode()

    @property
    def usage(self):
        return self.recorder.usages[-1]
