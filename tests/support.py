"""Helpers that the tests share."""

import io
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import yaml

from long_term_task.cli import main
from long_term_task.cli.invocation import Invocation
from long_term_task.starter import Starter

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


class InProcessCli:
    """Runs `ltt` commands in this process, as if in `cwd` with `env`.

    It saves the script's start-up, so use it unless the subject is a process, a signal, a terminal
    or the route. Goals still run in a child process.
    """

    def __init__(self, cwd, env):
        self.cwd, self.env = cwd, env

    def __call__(self, *args, code=0, stdin=None, **options):
        """Runs a command to its end, and checks the exit code unless `code` is None."""
        result = self._run([*map(str, args)], stdin, **options)
        assert code in (None, result.code), f"exit {result.code}\n{result.out}\n{result.err}"
        return result

    def _run(self, argv, stdin, cwd=None, env=None):
        out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", "replace", ""), io.StringIO()
        starter = Starter(str(cwd or self.cwd), self.env | (env or {}), os.getpid())
        call = Invocation(starter, io.StringIO(stdin), out, err)
        code = main.run(argv, call)
        if opened := vars(call).get("workspace"):  # What the script's exit would do.
            opened.store.courier.finish()
            opened.store.close()
        out.flush()
        return Result(code, out.buffer.getvalue().decode(errors="surrogateescape"), err.getvalue())

    @property
    def in_process(self):
        return InProcessCli(self.cwd, self.env)

    def json(self, *args, **options):
        return self("--json", *args, **options).json

    def apply(self, goals, name="job", **settings):
        """Writes a task file, applies it and returns the task's id."""
        file = write_task(self.cwd, goals, name, **settings)
        return self.in_process.json("apply", file)["task_id"]

    def status(self, task):
        return self.in_process.json("status", task)

    def events(self, task, name):
        found = self.in_process.json("events", task)
        return [each["data"] for each in found if each["event"] == name]


class Cli(InProcessCli):
    """Runs the real `ltt` script. `apply`, `status` and `events` stay in this process."""

    def __init__(self, cwd, env, service=None, script=LTT):
        super().__init__(cwd, env)
        self.service, self.script, self.started = service, script, []

    def start(self, *args, **options):
        pipe = subprocess.PIPE
        defaults = {"cwd": self.cwd, "stdin": subprocess.DEVNULL, "stdout": pipe, "stderr": pipe}
        options["env"] = self.env | options.get("env", {})
        process = subprocess.Popen([self.script, *map(str, args)], text=True, **defaults | options)
        self.started.append(process)
        return process

    def _run(self, argv, stdin, **options):
        process = self.start(*argv, stdin=subprocess.PIPE, **options)
        out, err = process.communicate(stdin)
        return Result(process.returncode, out, err)

    def close(self):
        for process in self.started:
            if process.returncode is None:
                process.kill()
                process.communicate()


def ltt_in(folder, *args, **options):
    """Runs a command in this process, with no work directory named."""
    env = {name: value for name, value in os.environ.items() if name != "LTT_WORK_DIR"}
    return InProcessCli(folder, env)(*args, **options)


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
