"""The users of `make chaos`, their tasks, and the journal that the tasks' handlers keep."""

import itertools
import json
import os
import sys
import threading

GOALS = [f"g{number}" for number in range(8)]
SLOT_SECONDS = 3600
SDK_RUN = "import sys, long_term_task as ltt; ltt.TaskManager().get_task(sys.argv[1]).run()"
# Its arguments are the seconds that it takes, and a file that it must then wait for.
HANDLER = """
import fcntl, json, os, sys, time
env = os.environ
me = {"task": env["LTT_TASK_ID"], "goal": env["LTT_GOAL_ID"], "mark": os.urandom(8).hex()}
me |= {"cycle": int(env["LTT_CYCLE"]), "attempt": int(env["LTT_ATTEMPT"])}
def note(what, **more):
    journal = os.open("journal", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.write(journal, json.dumps({"what": what, **me, **more}).encode() + b"\\n")
lock = os.open("lock-{task}-{goal}".format(**me), os.O_RDWR | os.O_CREAT)
try:
    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.write(lock, me["mark"].encode())
except BlockingIOError:
    note("overlap", holder=os.read(lock, 16).decode())
seen = json.load(open(env["LTT_INPUT"]))["results"]
note("start", pid=os.getpid(), key=env["LTT_IDEMPOTENCY_KEY"], seen=seen, long=len(sys.argv) > 2)
time.sleep(float(sys.argv[1]))
while not all(map(os.path.exists, sys.argv[2:])):
    time.sleep(0.2)
note("end")
json.dump({"result": me["mark"]}, open(env["LTT_OUTPUT"], "w"))
"""


class Journal:
    """Handlers and faults append to one file, which orders them whatever the clock does."""

    def __init__(self, folder):
        self._path, self._notes, self._offset = folder / "journal", [], 0
        self._lock = threading.Lock()
        self._path.touch()

    def add(self, **note):
        with self._path.open("a") as file:
            file.write(json.dumps(note) + "\n")

    def notes(self):
        with self._lock, self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file.read().split(b"\n")[:-1]:
                self._offset += len(line) + 1
                self._notes.append(json.loads(line))
            return list(self._notes)


class Workload:
    def __init__(self, site):
        self._site, self.journal = site, Journal(site.folder)
        self.calm, self.over = threading.Event(), threading.Event()
        self.tasks, self.scheduled, self.clients, self.acknowledged = [], [], [], []
        (site.folder / "handler.py").write_text(HANDLER)

    def schedule_tasks(self):
        """One has a cycle for each slot. The other's only goal lasts until the faults end."""
        for goals in (_goals(GOALS[:4], "0.8"), _goals(["long"], "0 calm")):
            self.scheduled.append(self._apply("scheduled", goals, schedule="hourly"))

    def calm_down(self):
        self.calm.set()
        (self._site.folder / "calm").touch()

    def run_tasks(self, route):
        """One task after another. Once begun, the service must finish those that nobody retries."""
        site = self._site
        while not self.calm.is_set():
            plan = {"order": "free", "parallel": 2} if len(self.tasks) % 2 else {}
            task = self._apply(route, _goals(GOALS, "0.8"), **plan)
            while task and not self.over.wait(0.3):
                if not (status := site.service_record() and site.ltt("status", task)):
                    continue
                if status["status"] == "completed":
                    break
                is_left_alone = route == "unattended" or self.calm.is_set()
                has_begun = any(note.get("task") == task for note in self.journal.notes())
                if status["status"] == "running" or (is_left_alone and has_begun):
                    self.over.wait(1)
                elif route == "sdk":
                    self.clients.append(client := site.start(sys.executable, "-c", SDK_RUN, task))
                    client.communicate()
                else:
                    site.ltt("exec", task, started=self.clients.append)

    def write(self):
        """An agent's small writes, which go on whether or not the service is up."""
        for number in itertools.count():
            text = f"write-{number}"
            for kind, *args in (
                ("item", "queue", "add", "--title", text, "--context", text),
                ("finding", "finding", "add", "notes", text, "--new"),
                ("goal", "goal", "add", "notes", text, "--needs", "first"),
                ("result", "done", "notes", text, "--result", text),
            ):
                # Without the service each costs ten times the CPU, which its restart needs.
                if self.calm.wait(0.3 if self._site.service_record() else 2):
                    return
                if self._site.ltt(*args):
                    self.acknowledged.append([kind, text])

    def _apply(self, route, goals, **settings):
        name = f"{route}-{os.urandom(4).hex()}"
        file = self._site.folder / f"{name}.yaml"
        file.write_text(json.dumps({"name": name, "goals": goals, **settings}))
        if applied := self._site.ltt("apply", file.name):
            self.tasks.append(applied["task_id"])
        return applied and applied["task_id"]


def _goals(ids, arguments):
    line = f'exec "{sys.executable}" -I -S handler.py {arguments}'
    return [{"id": each, "run": line, "retries": 100, "retry_delay": "0s"} for each in ids]
