"""Helpers that the tests share."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

REPOSITORY = Path(__file__).parent.parent
LTT = str(Path(sys.executable).with_name("ltt"))
AWKWARD_TITLE = "fix {x} {{ 7*7 }} $(id) [red]中文/%"


def wait_for(condition, timeout=120, pause=0.05):
    """Polls until `condition()` is truthy, and returns that value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(pause)
    return value


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """Runs the real `ltt` script in `cwd` with `env`."""

    def __init__(self, cwd, env, service=None):
        self.cwd, self.env, self.service = cwd, env, service
        self.started = []

    def start(self, *args, **options):
        pipe = subprocess.PIPE
        defaults = {"cwd": self.cwd, "stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe}
        options["env"] = self.env | options.get("env", {})
        process = subprocess.Popen([LTT, *map(str, args)], text=True, **defaults | options)
        self.started.append(process)
        return process

    def __call__(self, *args, code=0, stdin=None, **options):
        """Runs a command to its end, and checks the exit code unless `code` is None."""
        process = self.start(*args, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(stdin)
        assert code in (None, process.returncode), f"exit {process.returncode}\n{out}\n{err}"
        return Result(process.returncode, out, err)

    def json(self, *args, **options):
        return self("--json", *args, **options).json

    def apply(self, goals, name="job", **settings):
        """Writes a task file, applies it and returns the task's id."""
        return self.json("apply", write_task(self.cwd, goals, name, **settings))["task_id"]

    def events(self, task, name):
        return [each["data"] for each in self.json("events", task) if each["event"] == name]

    def close(self):
        for process in self.started:
            if process.returncode is None:
                process.kill()
                process.communicate()


def write_task(folder, goals, name="job", **settings):
    path = Path(folder, "task.yaml")
    path.write_text(yaml.safe_dump({"name": name, **settings, "goals": goals}, allow_unicode=True))
    return path


def row_of(task):
    """An SDK task's row in the ledger."""
    with task._workspace.reading(task.id) as (_, row):
        return row


def events_named(task, name):
    """The data of an SDK task's events of one kind."""
    return [each["data"] for each in task.events() if each["event"] == name]


# Shell lines for goals. One notes each run in `ran`; the other then waits for a file `go`.
NOTE = 'echo "$LTT_GOAL_ID" >> ran'
GATED = f"{NOTE}; until [ -e go ]; do sleep 0.05; done"


def noting(*ids, **lines):
    """Goals with these ids that run NOTE, or the line given for that id."""
    return [{"id": each, "title": f"Goal {each}", "run": lines.get(each, NOTE)} for each in ids]


def ran(folder):
    path = Path(folder, "ran")
    return path.read_text().split() if path.exists() else []


def is_alive(pid):
    import psutil

    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
