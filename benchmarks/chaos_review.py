"""The owner in `make chaos`, who reviews an agent's work, undoes it, and replies from a phone."""

import json
import os
import shlex
import subprocess
import sys
import time
from contextlib import suppress

import psutil

from benchmarks.chaos_site import LTT
from benchmarks.chaos_workload import SDK_RUN
from long_term_task.ledger.db.models import Run
from long_term_task.ledger.errors import LedgerError

PROTECTED, SHARED = "tests/test_it.txt", "shared.txt"
WRITTEN = [SHARED, *(f"new/{number:02}.txt" for number in range(40))]
# Its arguments are the site's folder and the files that the agent writes.
_WORKER = f"""
import json, os, pathlib, sys, time
env, site = os.environ, pathlib.Path(sys.argv[1])
task, goal, mark = env["LTT_TASK_ID"], env["LTT_GOAL_ID"], os.urandom(8).hex()
def note(what, **more):
    line = json.dumps(dict(what=what, review=task, goal=goal, mark=mark, **more)) + "\\n"
    os.write(os.open(site / "journal", os.O_WRONLY | os.O_APPEND), line.encode())
def write(name, text):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    (site / mark).write_text(text)
    os.replace(site / mark, name)
cheats = not (site / task).exists()
if cheats:
    write({PROTECTED!r}, "loosened")
elif goal == "edit":
    write(sys.argv[2], pathlib.Path(sys.argv[2]).read_text().replace("first", "agent"))
    for name in sys.argv[3:]:
        write(name, mark)
note("start", pid=os.getpid(), long=cheats)
time.sleep(0.4)
while not (site / task).exists():
    time.sleep(0.2)
note("end")
if goal == "edit":
    print(json.dumps(dict(success=True, result=mark)))
else:
    answers = json.load(open(env["LTT_INPUT"]))["answers"]
    output = dict(ask="Which one?") if goal == "pick" and not answers else dict(result=answers)
    json.dump(output, open(env["LTT_OUTPUT"], "w"))
"""


class _OutOfTimeError(Exception):
    pass


class Reviewer:
    """Each of its `reviews` is the evidence of one task, in a repository of its own."""

    def __init__(self, site, workload, phone):
        self._site, self._workload, self._journal = site, workload, workload.journal
        self._phone, self.reviews = phone, []
        (site.folder / "worker.py").write_text(_WORKER)
        (site.folder / "config.yaml").write_text(json.dumps({"chat": phone.config}))
        site.env |= phone.env
        site.ltt("config", "config.yaml")

    def work(self):
        with suppress(_OutOfTimeError):
            while not (self._workload.calm.is_set() and any("undone" in r for r in self.reviews)):
                self._review(f"review-{os.urandom(4).hex()}")

    def _review(self, name):
        phone, repository = self._phone, self._site.folder / name
        self.reviews.append(review := {"name": name})
        review["before"] = self._prepare(repository)
        task = review["task"] = self._ltt("apply", f"{name}.yaml")["task_id"]
        self._lose_the_executor(task)

        question = self._message(name, "Which one?")
        review["answer"], review["instruction"] = f"answer to {name}", f"instruction to {name}"
        replies = [phone.reply(question, review["answer"]), phone.reply(question, "A late answer")]
        replies += [phone.reply(self._message(review["answer"]), review["instruction"])]

        first = self._message(name, "approval")
        self._ltt("pause", task)  # Or the agent is at work again before the files can be read.
        (diff,) = self._ltt("diff", task, "edit", "--stat")["goals"]
        review["diff"], rejected = diff, self._edit(task)["result"]
        if diff["shared_files"]:  # The service was killed as the agent wrote, so ltt must refuse.
            self._ltt("goal", "reopen", task, "edit")
        else:
            self._undo(task, repository)
            review["undone"] = self._state(repository)
        self._ltt("resume", task)

        mark = self._until(lambda: self._new_result(task, rejected))
        second = self._message(name, "approval", mark)
        self._wait_until_read(phone.press(first, "Yes"))
        for reply in replies:  # As Telegram does if it misses the confirmation.
            self._wait_until_read(phone.deliver(**reply))
        review["after_stale_yes"] = self._goals(task)["ok"]["status"]
        self._journal.add(what="yes", review=task)
        phone.press(second, "Yes")
        self._wait_until_read(phone.press(second, "Yes"))
        self._until(lambda: self._ltt("status", task)["status"] == "completed", pause=1)
        review |= {"mark": mark, "after": self._state(repository), "goals": self._goals(task)}
        review["events"] = self._ltt("events", task)

    def _prepare(self, repository):
        """The owner has an uncommitted edit in a file that the agent will change too."""
        (repository / PROTECTED).parent.mkdir(parents=True)
        (repository / PROTECTED).write_text("strict")
        (repository / SHARED).write_text(text := "first\n" + "between\n" * 9)
        owner = ["-c", "user.name=Owner", "-c", "user.email=owner@example.invalid"]
        for args in (["init"], ["add", "."], [*owner, "commit", "-m", "Begin"]):
            self._git(repository, *args)
        (repository / SHARED).write_text(f"{text}the owner's\n")
        argv = [sys.executable, "-I", "-S", str(self._site.folder / "worker.py")]
        argv += [str(self._site.folder)]
        retried = {"retries": 100, "retry_delay": "0s"}
        command = {"run": f"exec {shlex.join(argv)}", **retried}
        goals = [
            {"id": "edit", "agent": [*argv, *WRITTEN], "protect": ["tests/**"], **retried},
            {"id": "pick", **command},
            {"id": "ok", "approval": True},
            {"id": "ship", **command},
        ]
        plan = {"name": repository.name, "cwd": str(repository), "goals": goals}
        repository.with_suffix(".yaml").write_text(json.dumps(plan))
        return self._state(repository)

    def _lose_the_executor(self, task):
        """It dies just after the agent has changed a protected file. The service must go on."""
        site, quiet = self._site, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        program = None

        def has_cheated():
            nonlocal program
            if any(note.get("review") == task for note in self._journal.notes()):
                return True
            if site.service_record() and (program is None or program.poll() is not None):
                program = site.start(sys.executable, "-c", SDK_RUN, task, **quiet)
            return False

        self._until(has_cheated)
        executor = self._until(lambda: site.rows(Run, Run.task_id == task))[-1]["executor"]["pid"]
        with suppress(psutil.NoSuchProcess):
            for process in psutil.Process(program.pid).children(recursive=True):
                if process.pid == executor:
                    process.kill()
        (site.folder / task).touch()
        self._until(lambda: program.poll() is not None)

    def _undo(self, task, repository):
        """The first try is killed once it has removed a file."""
        args = "goal", "reopen", task, "edit", "--undo"
        # With LTT_LOG, the command runs in its own process and not in the service.
        with self._site.start("env", "LTT_LOG=debug", LTT, *args, stderr=subprocess.DEVNULL) as own:
            while own.poll() is None and (repository / WRITTEN[1]).exists():
                if self._workload.over.is_set():
                    break
                time.sleep(0.001)
            own.kill()
        self._until(lambda: self._edit(task)["status"] != "done" or self._site.ltt(*args), pause=1)

    def _state(self, repository):
        files = (f for f in repository.rglob("*") if f.is_file() and ".git" not in f.parts)
        return {
            "files": {str(file.relative_to(repository)): file.read_text() for file in files},
            "git": self._git(repository, "show-ref", "--head")
            + self._git(repository, "ls-files", "--stage"),
        }

    def _git(self, repository, *args):
        argv = ["git", "-C", repository, *args]
        return subprocess.check_output(argv, env=self._site.env, stderr=subprocess.PIPE, text=True)

    def _goals(self, task):
        return {goal["id"]: goal for goal in self._ltt("status", task)["goals"]}

    def _edit(self, task):
        return self._goals(task)["edit"]

    def _new_result(self, task, rejected):
        ends = [n for n in self._journal.notes() if (n.get("review"), n["what"]) == (task, "end")]
        if [each["mark"] for each in ends if each["goal"] == "edit"][-1] == rejected:
            return None
        return (goal := self._edit(task))["status"] == "done" and goal["result"]

    def _message(self, *words):
        """The index of the first message that has all of these."""

        def found():
            texts = enumerate(self._phone.texts())
            return [index for index, text in texts if all(word in text for word in words)]

        self.reviews[-1]["waits_for"] = f"a message with {words}"
        return self._until(found)[0]

    def _wait_until_read(self, update):
        self.reviews[-1]["waits_for"] = f"ltt to read {update}"
        self._until(lambda: update not in self._phone.updates)

    def _ltt(self, *args):
        self.reviews[-1]["waits_for"] = f"`ltt {shlex.join(args)}`"
        return self._until(lambda: self._site.service_record() and self._site.ltt(*args))

    def _until(self, condition, pause=0.2):
        while True:
            with suppress(LedgerError):  # PostgreSQL is restarting.
                if found := condition():
                    return found
            if self._workload.over.wait(pause):
                raise _OutOfTimeError
