"""Records what the real clients print for each ending, into streams/. `make streams` runs it.

A recording is CLIENT/NAME.jsonl, which is stdout, and CLIENT/NAME.json with the rest.
"""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from tests.clients.model import Answer, Error, Messages, Say, Shell
from tests.clients.offline import LOGGED_OUT, SUBSCRIPTION, Offline

STREAMS = Path(__file__).with_name("streams")
SCHEMA = {
    "type": "object",
    "properties": {
        "success": {"type": "boolean"},
        "result": {"type": "string"},
        "error": {"type": ["string", "null"]},
    },
    "required": ["success", "result", "error"],
    "additionalProperties": False,
}
DONE = Answer({"success": True, "result": "Wrote notes.md.", "error": None})
GAVE_UP = Answer({"success": False, "result": "", "error": "I may not write notes.md."})
READ, WRITE = Shell("cat input.txt"), Shell("touch notes.md")
UNKNOWN_SESSION = "00000000-0000-4000-8000-000000000000"
# Codex never gives up on a missing network, so that recording ends with SIGTERM.
ENDLESS = "waiting for network"


@dataclass
class Case:
    steps: list | None
    """None if the model can't be reached."""
    env: dict = field(default_factory=dict)
    args: tuple = ()
    resume: str | None = None
    """A session's id, or "earlier" for that of a run made first."""


CASES = {
    "success": Case([DONE]),
    "tool_call": Case([READ, DONE]),
    "gave_up": Case([GAVE_UP]),
    "prose": Case([Say("Wrote notes.md.")]),
    "empty": Case([Say("")]),
    "denied": Case([WRITE, Say("I need permission to write notes.md.")]),
    "denied_gave_up": Case([WRITE, GAVE_UP]),
    "denied_success": Case([WRITE, DONE]),
    "resume": Case([DONE], resume="earlier"),
    "resume_failed": Case([DONE], resume=UNKNOWN_SESSION),
    "not_logged_in": Case([DONE], LOGGED_OUT),
    "no_network": Case(None),
    **{kind: Case([Error(kind)]) for kind in Messages.errors},
    "usage_limit": Case([READ, Error("usage_limit")], SUBSCRIPTION),
}
CLAUDE_CASES = {
    "budget": Case([READ], args=("--max-budget-usd", "0.01")),
    "max_turns": Case([READ], args=("--max-turns", "2")),
}


def command(client, args=(), session=None):
    if client == "claude":
        output = [
            "--output-format",
            "stream-json",
            "--verbose",
            "--json-schema",
            json.dumps(SCHEMA),
        ]
        return ["claude", "-p", *output, *args, *(["--resume", session] if session else [])]
    output = ["--json", "--output-schema", "schema.json", "--skip-git-repo-check"]
    return ["codex", "exec", *output, *args, *(["resume", session] if session else []), "-"]


def run(argv, project, env):
    lines = []
    with (
        (project / "prompt.txt").open() as prompt,
        (project.parent / "stderr").open("w+") as stderr,
    ):
        streams = {"stdin": prompt, "stdout": subprocess.PIPE, "stderr": stderr, "text": True}
        with subprocess.Popen(argv, cwd=project, env=env, process_group=0, **streams) as process:
            for line in process.stdout:
                lines.append(line)
                if ENDLESS in line:
                    os.killpg(process.pid, signal.SIGTERM)
        stderr.seek(0)
        return process.returncode, "".join(lines), stderr.read()


def record(client, name, case):
    with closing(Offline()) as offline:
        model, project = offline.models[client], offline.home / "project"
        project.mkdir()
        (project / "prompt.txt").write_text("Write notes.md from input.txt.")
        (project / "input.txt").write_text("第三页 is next\n")
        (project / "schema.json").write_text(json.dumps(SCHEMA))
        if (session := case.resume) == "earlier":
            model.play(READ, DONE)
            first = json.loads(run(command(client), project, offline.env)[1].partition("\n")[0])
            session = first.get("session_id") or first["thread_id"]
        if case.steps:
            model.play(*case.steps)
        else:
            model.close()
        argv = command(client, case.args, session)
        code, stdout, stderr = run(argv, project, offline.env | case.env)

    def scrubbed(text):
        for path, neutral in ((offline.home, "/home/user"), (offline.home.parent, "/scratch")):
            text = text.replace(str(path), neutral)
            text = text.replace(dashed(path), dashed(neutral))
        return text

    rest = {"argv": argv, "exit_code": code, "stderr": scrubbed(stderr)}
    (STREAMS / client).mkdir(parents=True, exist_ok=True)
    (STREAMS / client / f"{name}.jsonl").write_text(shortened(scrubbed(stdout)))
    (STREAMS / client / f"{name}.json").write_text(json.dumps(rest, indent=2) + "\n")
    print(f"{client}/{name}: exit {code} after {len(model.requests)} requests", flush=True)


def shortened(stdout):
    """Without the lists of Claude Code's features, which are half of a recording."""
    first, _, rest = stdout.partition("\n")
    if '"subtype":"init"' not in first:
        return stdout
    init = {key: [] if isinstance(each, list) else each for key, each in json.loads(first).items()}
    return f"{json.dumps(init, separators=(',', ':'))}\n{rest}"


def dashed(path):
    """As Claude Code names a project's folder."""
    return str(path).replace("/", "-").replace(".", "-").replace("_", "-")


if __name__ == "__main__":
    for client, cases in (("claude", CASES | CLAUDE_CASES), ("codex", CASES)):
        for name, case in cases.items():
            if not sys.argv[1:] or {client, name} & set(sys.argv[1:]):
                record(client, name, case)
