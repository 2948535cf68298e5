"""Runs tasks on PostgreSQL under random faults, then checks ltt's guarantees from outside.

The evidence is what the handlers wrote in a journal of their own, and what the CLI acknowledged.
The seed fixes the faults and their pauses; where each lands also depends on the machine.
Only processes that this script started, and their descendants, are ever signalled.
"""

import argparse
import itertools
import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

LTT = str(Path(sys.executable).with_name("ltt"))
WITH_POSTGRES = Path(__file__).parent.parent / "scripts" / "with-postgres"
# Of every 200 faults. A kind is the rarer the longer all work waits for it to be repaired.
SHARES = {"handler": 120, "client": 24, "postgres": 20, "executor": 16, "freeze": 6}
SHARES |= {"worker": 6, "server": 5, "service": 3}
LEASE_SECONDS = 6
GOALS = [f"g{number}" for number in range(8)]
SDK_RUN = "import sys, long_term_task as ltt; ltt.TaskManager().get_task(sys.argv[1]).run()"
HANDLER = """
import fcntl, json, os, sys, time
env = os.environ
me = {"task": env["LTT_TASK_ID"], "goal": env["LTT_GOAL_ID"], "mark": os.urandom(8).hex()}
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
note("start", pid=os.getpid(), key=env["LTT_IDEMPOTENCY_KEY"], seen=seen)
time.sleep(float(sys.argv[1]))
note("end")
json.dump({"result": me["mark"]}, open(env["LTT_OUTPUT"], "w"))
"""


@contextmanager
def own_postgres():
    """Gives a throw-away cluster's URL, and a function that crashes and restarts it."""
    env = os.environ | {"LTT_TEST_POSTGRES_URL": "", "PYTHON": sys.executable}
    argv = [WITH_POSTGRES, "sh", "-c", 'echo "$LTT_TEST_POSTGRES_URL"; read _']
    with subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not (url := holder.stdout.readline().decode().strip()):
            raise SystemExit("PostgreSQL did not start; the cause is above.")
        with psycopg.connect(url) as connection:
            data = Path(connection.execute("SHOW data_directory").fetchone()[0])
        pg_ctl = Path((data / "postmaster.opts").read_text().partition(' "')[0]).with_name("pg_ctl")
        argv = [pg_ctl, "restart", "-D", data, "-m", "immediate", "-l", data.parent / "log", "-s"]
        yield url, lambda: subprocess.run(argv, cwd=data, user=data.stat().st_uid, check=True)


class Chaos:
    def __init__(self, folder, url, restart_postgres):
        self.folder, self.restart_postgres = folder, restart_postgres
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "LTT_"))}
        self.env |= {"HOME": str(folder), "LTT_WORK_DIR": str(folder / "work"), "LTT_DEBUG": "1"}
        self.env |= {"LTT_DATABASE_URL": url, "LTT_LEASE": f"{LEASE_SECONDS}s"}
        self.calm, self.over = threading.Event(), threading.Event()
        self.family, self.clients, self.thaws = {}, [], {}
        self.tasks, self.acknowledged, self.frozen, self.complaints = [], [], [], []
        self.faults, self.service, self.failed_starts = Counter(), None, 0
        (folder / "handler.py").write_text(HANDLER)
        (folder / "journal").touch()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def start(self, *argv, **options):
        options = options or {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            argv, env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, text=True, **options
        )

    def ltt(self, *args, started=lambda _: None):
        """The answer, or None if the command failed. A failure must be an explained one."""
        started(process := self.start(LTT, "--json", *args))
        out, err = process.communicate()
        if "This is a fault in ltt" in err or err.startswith("Traceback"):
            self.complaints.append(f"unexplained error from `ltt {args[0]}`: {err[-3000:]}")
        return json.loads(out) if process.returncode == 0 else None

    def journal(self):
        lines = (self.folder / "journal").read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines]

    def keep_service(self):
        """Start the service if it is down. Gives its record once it is ready."""
        if self.service is None or self.service.poll() is not None:
            self.failed_starts += 1
            if self.failed_starts > 5:  # A few may meet a restart of PostgreSQL.
                raise SystemExit(f"The service does not start. See {self.folder}/service.log.")
            with (self.folder / "service.log").open("a") as log:
                argv = [LTT, "up", "--foreground", "--port", str(self.port)]
                self.service = self.start(*argv, stdout=log, stderr=log, start_new_session=True)
        if record := self.service_record():
            self.failed_starts = 0
        return record

    def service_record(self):
        with suppress(FileNotFoundError):
            record = json.loads((self.folder / "work/service/service.json").read_text())
            is_ours = record["process"]["pid"] == self.service.pid and self.service.poll() is None
            return record if record["ready"] and is_ours else None

    def run_tasks(self, route):
        """One task after another. Once begun, the service must finish those that nobody retries."""
        line = f'exec "{sys.executable}" -I -S handler.py 0.8'
        goals = [{"id": g, "run": line, "retries": 100, "retry_delay": "0s"} for g in GOALS]
        while not self.calm.is_set():
            name = f"{route}-{os.urandom(4).hex()}"
            plan = {"order": "free", "parallel": 2} if len(self.tasks) % 2 else {}
            (self.folder / f"{name}.yaml").write_text(
                json.dumps({"name": name, "goals": goals, **plan})
            )
            if not (applied := self.ltt("apply", f"{name}.yaml")):
                continue
            self.tasks.append(task := applied["task_id"])
            while not self.over.wait(0.5):
                if not (status := self.service_record() and self.ltt("status", task)):
                    continue
                if status["status"] == "completed":
                    break
                is_left_alone = route == "unattended" or self.calm.is_set()
                if status["status"] == "running":
                    self.over.wait(1)
                elif is_left_alone and any(each["task"] == task for each in self.journal()):
                    self.over.wait(2)
                elif route == "sdk":
                    self.clients.append(client := self.start(sys.executable, "-c", SDK_RUN, task))
                    client.communicate()
                else:
                    self.ltt("exec", task, started=self.clients.append)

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
                if self.calm.wait(0.3):
                    return
                if self.ltt(*args):
                    self.acknowledged.append([kind, text])

    def look_around(self):
        """Descendants are remembered, since a fault can orphan them."""
        self.family = {pid: each for pid, each in self.family.items() if _is_alive(each)}
        self.family |= {p.pid: p for p in psutil.Process().children(True) if _is_alive(p)}

    def handlers(self):
        """The attempts that are running now, each with its process."""
        notes = self.journal()
        ended = {each["mark"] for each in notes if each["what"] == "end"}
        started = [each for each in notes if each["what"] == "start" and each["mark"] not in ended]
        return [(each, self.family[each["pid"]]) for each in started if each["pid"] in self.family]

    def inflict(self, kind, dice):
        """False if there is nothing of this kind to hit just now."""
        if kind == "postgres":
            return bool(self.restart_postgres())
        record = self.service_record()
        if kind == "handler":
            pids = [handler.pid for _, handler in self.handlers()]
        elif kind == "client":
            pids = [client.pid for client in self.clients if client.returncode is None]
        elif kind in ("executor", "freeze"):
            spared = (self.service.pid, *(each.pid for each in self.thaws))
            pids = [h.ppid() for _, h in self.handlers() if h.ppid() not in spared]
        else:
            pids = [record["children"].get(kind, self.service.pid)] if record else []
        if not (targets := [self.family[pid] for pid in pids if pid in self.family]):
            return False
        target = dice.choice(targets)
        if kind != "freeze":
            target.kill()
            return True
        target.suspend()
        caught = [note for note, handler in self.handlers() if handler.ppid() == target.pid]
        self.thaws[target] = time.monotonic() + LEASE_SECONDS + 1, caught
        return True

    def thaw(self):
        for executor, (when, caught) in list(self.thaws.items()):
            # A lease ends when someone looks, so an answer from `status` means that it has.
            if time.monotonic() > when and all(self.ltt("status", n["task"]) for n in caught):
                self.frozen += [note["mark"] for note in caught]
                del self.thaws[executor]
                with suppress(psutil.NoSuchProcess):
                    executor.resume()

    def storm(self, seed, count, deadline):
        dice, aim = random.Random(seed), random.Random(seed)
        deck = [kind for kind, share in SHARES.items() for _ in range(count * share // 200 or 1)]
        deck += ["handler"] * (count - len(deck))
        dice.shuffle(deck)
        while deck and time.monotonic() < deadline:
            self.keep_service()
            self.thaw()
            self.look_around()
            pause = 0.15
            for kind in dict.fromkeys(deck[:12]):  # A fault with no target lets a few others by.
                with suppress(psutil.NoSuchProcess):
                    if self.inflict(kind, aim):
                        deck.remove(kind)
                        self.faults[kind] += 1
                        print(f"{time.strftime('%X')} {self.faults.total()} {kind}", flush=True)
                        pause = dice.uniform(0.1, 0.8)
                        break
            time.sleep(pause)

    def serve_until(self, condition, deadline):
        while not (self.keep_service() and condition()) and time.monotonic() < deadline:
            self.thaw()
            time.sleep(0.5)

    def evidence(self):
        notes = self.ltt("status", "notes")["goals"]
        return {
            "faults": dict(self.faults),
            "journal": self.journal(),
            "frozen": self.frozen,
            "complaints": self.complaints,
            "acknowledged": self.acknowledged,
            "stored": {
                "item": [item["title"] for item in self.ltt("queue", "list")["items"]],
                "finding": [each["text"] for each in self.ltt("finding", "list", "notes")],
                "goal": [goal["title"] for goal in notes],
                "result": [goal["result"] for goal in notes],
            },
            "tasks": {task: self.ltt("status", task) for task in self.tasks},
            "events": {task: self.ltt("events", task) for task in self.tasks},
        }

    def close(self, spared):
        self.calm.set()
        self.over.set()
        for _ in range(3):  # A dying worker may just have started another process.
            self.look_around()
            for process in self.family.values():
                with suppress(psutil.NoSuchProcess):
                    if process not in spared:
                        process.kill()
            time.sleep(0.2)
        self.service.wait()
        self.ltt("down")


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def run(folder, seed, faults, seconds):
    """Gives the evidence. The last third of the time, at most two minutes, is free of faults."""
    deadline = time.monotonic() + seconds
    with ExitStack() as stack:
        chaos = Chaos(folder, *stack.enter_context(own_postgres()))
        pool = stack.enter_context(ThreadPoolExecutor(8))
        chaos.ltt("create", "--name", "notes", "--goals", "first")
        chaos.ltt("done", "notes")
        stack.callback(chaos.close, psutil.Process().children(recursive=True))
        chaos.serve_until(lambda: True, deadline)
        routes = ("cli", "cli", "sdk", "sdk", "unattended")
        users = [pool.submit(chaos.write), *(pool.submit(chaos.run_tasks, each) for each in routes)]
        chaos.storm(seed, faults, deadline - min(seconds / 3, 120))
        chaos.calm.set()
        chaos.serve_until(lambda: not chaos.thaws and all(u.done() for u in users), deadline)
        chaos.over.set()
        for user in users:
            if user.done():
                user.result()
        return chaos.evidence()


def violations(evidence):
    """Each way in which the evidence contradicts a guarantee."""
    yield from evidence["complaints"]
    for kind, text in evidence["acknowledged"]:
        if (copies := evidence["stored"][kind].count(text)) != 1:
            yield f"acknowledged write: the {kind} {text} is stored {copies} times"
    for note in evidence["journal"]:
        if note["what"] == "overlap" and note["holder"] not in evidence["frozen"]:
            yield f"overlap: two attempts at {note['task']}/{note['goal']}"
    for task, status in evidence["tasks"].items():
        if status["status"] != "completed":
            yield f"not completed: {task} is {status['status']}"
            continue
        yield from _of_goals(task, status["goals"], evidence)
        yield from _of_events(task, evidence["events"][task])


def _of_goals(task, goals, evidence):
    notes = [note for note in evidence["journal"] if note["task"] == task]
    starts = [note for note in notes if note["what"] == "start"]
    for goal in goals:
        name, result = f"{task}/{goal['id']}", goal["result"]
        tries = [note for note in starts if note["goal"] == goal["id"]]
        shown = {note["seen"].get(goal["id"]) for note in starts} - {None}
        if not any(note["what"] == "end" and note["mark"] == result for note in notes):
            yield f"false result: no handler of {name} ended with {result}"
        elif tries[-1]["mark"] != result or shown - {result}:
            yield f"run again: {name} started after it had finished"
        if result in evidence["frozen"]:
            yield f"frozen write: {name} has the result of an executor that had lost its lease"
        if len({note["key"] for note in tries}) > 1:
            yield f"idempotency key: it changed between attempts at {name}"


def _of_events(task, events):
    def about(name):
        return [each["data"] for each in events if each["event"] == name]

    failures, orphanings = about("task_failed"), about("executor_orphaned")
    lost = [each["goal_id"] for each in failures if "executor was lost" in each["error"]]
    tries = [(each["goal_id"], each["attempt"]) for each in failures]
    for name, sent, due in (
        ("task_started", [1 for _ in about("task_started")], [1]),
        ("task_completed", [1 for _ in about("task_completed")], [1]),
        ("goal_completed", [each["goal_id"] for each in about("goal_completed")], GOALS),
        (
            "progress_milestone",
            [each["milestone_percent"] for each in about("progress_milestone")],
            [25, 50, 75, 100],
        ),
        ("task_failed", tries, set(tries)),
        ("executor_orphaned", [goal for each in orphanings for goal in each["goal_ids"]], lost),
    ):
        if sorted(sent) != sorted(due):
            yield f"once-only event: {task} sent {name} for {sent}, and not for {due}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--faults", type=int, default=200, help="at least; default: %(default)s")
    parser.add_argument("--seconds", type=int, default=900, help="time limit; default: %(default)s")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    folder, began = Path(tempfile.mkdtemp(prefix="ltt-chaos-")), time.monotonic()
    print(f"Seed {options.seed}, in {folder}", flush=True)
    evidence = run(folder, options.seed, options.faults, options.seconds)
    found, faults = list(violations(evidence)), Counter(evidence["faults"])
    if faults.total() < options.faults:
        found.append(f"too few faults: time ran out after {faults.total()}. Raise --seconds.")
    attempts = sum(note["what"] == "start" for note in evidence["journal"])
    print(f"{faults.total()} faults in {time.monotonic() - began:.0f} s: {evidence['faults']}")
    print(
        f"{len(evidence['tasks'])} tasks of {len(GOALS)} goals, {attempts} attempts "
        f"({len(evidence['frozen'])} frozen), {len(evidence['acknowledged'])} acknowledged writes"
    )
    if found:
        (folder / "evidence.json").write_text(json.dumps(evidence))
        sys.exit("\n".join([*found, f"The logs and the evidence are kept in {folder}."]))
    shutil.rmtree(folder)
    print("Every guarantee held.")


if __name__ == "__main__":
    main()
