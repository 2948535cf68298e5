"""One attempt's commands: the goal's handler, then its check, verifier and commit."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from long_term_task.handlers import (
    agent,
    call,
    drivers,
    environment,
    folder_files,
    judge,
    scratch,
    tree,
    verdict,
    verifier,
)
from long_term_task.handlers.agent_run import Setting
from long_term_task.handlers.answer import Unconfirmed
from long_term_task.handlers.citations import Citations
from long_term_task.handlers.command import Runner
from long_term_task.handlers.drivers.base import Trouble
from long_term_task.handlers.group import ProcessGroup, Sink
from long_term_task.handlers.logs import Mask
from long_term_task.handlers.meter import Meter, Used
from long_term_task.handlers.sources.goal import Fetch
from long_term_task.handlers.tree import Tree
from long_term_task.handlers.verdict import Recorder
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import GitError, InvalidInputError, TemplateError
from long_term_task.ledger.execution import agents, results, trees
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.execution.endings import (
    Deferred,
    Failed,
    OverBudget,
    SetBack,
    Stopped,
    Verdict,
)
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.knowledge.judging.agent import JudgeError
from long_term_task.ledger.plans import batches
from long_term_task.ledger.specs import spec
from long_term_task.log import ignoring
from long_term_task.starter import Starter

_OUTPUT_NAME = "output.json"


class Job:
    """The constructor reads the ledger, so that `run` needs no open transaction."""

    def __init__(
        self, store: Store, tx: Transaction, task: Task, goal: Goal, starter: Starter
    ) -> None:
        self._task_id, self._task, self._goal, self._kind = task.id, task.spec, goal.spec, goal.kind
        self._item_id = goal.item_id
        self._stop, self._umask = starter.stop, starter.umask
        self._cwd = self._task.cwd or starter.cwd
        self._store, self._python = store, _python_of(task, self._cwd)
        self._rules = trees.rules_of(tx, task, goal, store.work_dir, starter.cwd)
        self.assignment = agents.assign(tx, task, goal)
        if self.assignment.agent or self.assignment.verifier:
            from long_term_task.templates.prompt import Prompts

            is_to_work = bool(self.assignment.agent) and goal.status == "in_progress"
            self._prompts = Prompts(store, tx, task, goal, self._rules, is_to_work=is_to_work)
        # Nothing reads a plain fetch's input, which would hold every page of its batch.
        has_input = goal.kind != "fetch" or goal.has_gate
        self._input = results.handler_input(tx, task, goal) if has_input else ""
        inherited = environment.without_chats(tx, starter.env)
        self._env = environment.for_goal(store, task, goal, inherited) | {"PWD": self._cwd}
        self._secrets = environment.secrets_in(self._env, tx, task)
        self._secrets += environment.secrets_of_chats(tx, starter.env)
        self._secrets += environment.secrets_of_headers(self._env, goal)
        self._fetch = Fetch(tx, task, goal, self._env) if goal.kind == "fetch" else None
        self._is_read_whole = bool(self._goal.only_new or batches.fed_by(tx, task, goal))

    def run(self, group: ProcessGroup, log: Sink, recorder: Recorder) -> Verdict:
        def warn(text: str) -> None:
            log(f"Warning: {text}\n".encode())

        try:
            self._enter_worktree()
            self._citations = Citations(
                self._store,
                self._task_id,
                self._env,
                self._stop,
                warn,
                folder=self._cwd,
                item_id=self._item_id,
            )
            place = Tree(self._rules, self._cwd, recorder, warn)
            with (
                tree.entered(place, self._store.work_dir, self._env, self._secrets) as place,
                self._setting(group, log, recorder) as setting,
            ):
                try:
                    outcome = self._run_and_check(setting, recorder, place)
                except (InvalidInputError, TemplateError) as error:
                    outcome = Failed(str(error))
                outcome = place.close(outcome)
                if isinstance(outcome, Deferred) and outcome.notes:
                    outcome.changed_files = place.has_changed(self._store.work_dir)
                if isinstance(outcome, Output | Deferred):
                    ask = partial(self._ask_judge, setting, recorder)
                    checked = self._citations.checked(outcome.findings)
                    outcome.findings = findings.judged(
                        self._store, self._task_id, checked, self._env, warn, ask
                    )
                    is_waiting = isinstance(outcome, Deferred) and not outcome.notes
                    if outcome.goals and (is_waiting or getattr(outcome, "skip_rest", False)):
                        warn("New goals are not added with `skip_rest`, a question or a retry.")
        except (InvalidInputError, TemplateError) as error:
            outcome = Failed(str(error))
        except GitError as error:
            outcome = Failed(str(error), is_final=True)
        except OSError as error:
            outcome = Failed(f"Can't write the handler's files in {self._store.work_dir}: {error}")
        is_stopped = self._stop.reason and isinstance(outcome, Failed)
        return Stopped(self._stop.reason) if is_stopped else outcome

    def check(self, recorder: Recorder) -> Trouble | None:
        """Run only the check and the verifier, for a goal that the caller reports as done."""
        self._enter_worktree()
        with ProcessGroup() as group, self._setting(group, lambda _: None, recorder) as setting:
            return self._check(setting) or self._verify(setting, recorder, Output(), None)

    def _enter_worktree(self) -> None:
        self._cwd = tree.folder_of(self._store.work_dir, self._rules, self._cwd, self._env)
        self._env["PWD"] = self._cwd

    @contextmanager
    def _setting(self, group: ProcessGroup, log: Sink, recorder: Recorder) -> Iterator[Setting]:
        with scratch.folder(self._store.work_dir) as folder:
            input_path = folder / "input.json"
            input_path.write_text(self._input, encoding="utf-8")
            self._env |= {"LTT_INPUT": str(input_path), "LTT_OUTPUT": str(folder / _OUTPUT_NAME)}
            runner = Runner(
                group,
                log,
                self._cwd,
                self._env,
                self._secrets,
                self._goal.timeout,
                self._stop,
                self._umask,
            )
            meter = Meter(recorder.usage, self.assignment.usd_left, self.assignment.tokens_left)
            yield Setting(runner, meter, folder, self.assignment.is_unpriced)

    def _ask_judge(self, setting: Setting, recorder: Recorder, prompt: str) -> dict[str, Any]:
        with self._store.read() as tx:
            chosen = agents.judge_for(tx, tx.get_one(Task, self._task_id), self._env, self._goal)
        if not recorder.has_budget():
            raise JudgeError("The budget is spent.")
        return judge.ask(self._for_agents(setting), chosen, prompt)

    def _for_agents(self, setting: Setting) -> Setting:
        inherited = drivers.SESSION_VARIABLES - self._task.env.keys()
        env = {name: value for name, value in self._env.items() if name not in inherited}
        return replace(setting, runner=replace(setting.runner, env=env))

    def _run_and_check(self, setting: Setting, recorder: Recorder, place: Tree) -> Verdict:
        if self.assignment.agent:
            self._prompts.unfinished = place.unfinished
        if self.assignment.unverified:  # The run that the claim counted is the verifier's.
            setting.meter.report(Used())
        outcome = self.assignment.unverified or (
            self._ask_agent(setting, recorder)
            if self.assignment.agent
            else self._run_handler(setting)
        )
        if isinstance(outcome, Output | Unconfirmed) and (breach := place.guard()):
            return breach
        if isinstance(outcome, Unconfirmed):
            failure = self._check(setting)
            if outcome.lacks_budget and (failure or not self._goal.check):
                return OverBudget()
            if not self._goal.check:
                return Failed(outcome.reason, denied=outcome.denied)
            if failure:
                return Failed(f"{outcome.reason}\n{failure.error}", denied=outcome.denied)
            outcome = outcome.output
        elif not isinstance(outcome, Output):
            return outcome
        elif failure := self._check(setting):
            return failure
        if self._goal.check and (breach := place.guard()):  # The check ran the agent's code.
            return breach
        patch = place.patch() if self.assignment.verifier else None
        trouble = self._verify(setting, recorder, outcome, patch)
        if isinstance(trouble, SetBack | OverBudget):
            return replace(trouble, unverified=outcome)
        return trouble or place.commit(setting.runner, self._goal.title) or outcome

    def _run_handler(self, setting: Setting) -> Verdict:
        if self._fetch:
            return self._fetch.run(self._secrets, self._stop, setting.runner.log)
        if not (argv := self._argv()):
            return Output()
        watch = verdict.FailureWatch()
        # What a `run` line prints may be another's JSON, such as curl's.
        watcher = watch.write if self._kind == "handler" else lambda _: None
        ended = setting.runner.run(argv, "The command", watcher=watcher)
        if ended.code == os.EX_TEMPFAIL:
            output = self._read_output(setting, "")
            return verdict.deferred(output) if isinstance(output, Output) else output
        if failure := watch.close() or ended.failure:
            self._count_usage(setting)
            return failure
        output = self._read_output(setting, ended.stdout)
        if self._is_read_whole and ended.is_cut and getattr(output, "result", None) == ended.stdout:
            return Failed(
                'It printed over 64 KiB, so items would be lost. Write them to "$LTT_OUTPUT".'
            )
        return output

    def _ask_agent(self, setting: Setting, recorder: Recorder) -> Verdict | Unconfirmed:
        talk = agent.Conversation(
            self._for_agents(setting), self.assignment, self._prompts, recorder
        )
        began = time.time()
        try:
            outcome = self._hear(talk, setting)
            output = outcome.output if isinstance(outcome, Unconfirmed) else outcome
            if isinstance(output, Output | Deferred):
                check = self._citations.checked
                output.findings = talk.mend(check(output.findings), check)
            return outcome
        finally:
            recorder.wrote(folder_files.changed_since(self._cwd, began))

    def _hear(self, talk: agent.Conversation, setting: Setting) -> Verdict | Unconfirmed:
        outcome: Verdict | Unconfirmed = talk.hold()
        if not isinstance(outcome, Output | Unconfirmed):
            self._count_usage(setting)
            if isinstance(outcome, Deferred) and outcome.notes:
                spec.require_no_commands(outcome.goals, "Give only titles.")
            return outcome
        # A wrapper may write only `usage`, which says nothing about the goal.
        if (written := self._read_output(setting, talk.said)) != Output(talk.said):
            if isinstance(outcome, Unconfirmed) and isinstance(written, Output) and talk.needs_yes:
                outcome = replace(outcome, output=written)
            else:
                outcome = written
        output = outcome.output if isinstance(outcome, Unconfirmed) else outcome
        if isinstance(output, Output):
            spec.require_no_commands(output.goals, "Give only titles.")
        return outcome

    def _read_output(self, setting: Setting, stdout: str) -> Output | Deferred | Failed:
        path = setting.folder / _OUTPUT_NAME
        if self._secrets and path.is_file():
            original, path = path, path.with_suffix(".masked")
            with original.open("rb") as written, path.open("wb") as file:
                mask = Mask(self._secrets, file.write)
                shutil.copyfileobj(written, mask)
                mask.close()
        return verdict.read_output(path, stdout, setting.meter.add)

    def _count_usage(self, setting: Setting) -> None:
        """What a handler spent counts even though it failed."""
        with ignoring("read a failed handler's output", InvalidInputError, OSError):
            self._read_output(setting, "")

    def _check(self, setting: Setting) -> Failed | None:
        if not self._goal.check:
            return None
        return setting.runner.run(["/bin/sh", "-c", self._goal.check], "The check").failure

    def _verify(
        self, setting: Setting, recorder: Recorder, output: Output, patch: str | None
    ) -> Trouble | None:
        if not self.assignment.verifier:
            return None
        if not recorder.may_start_agent():
            return OverBudget()
        found = self._citations.checked(output.findings) if output.findings else []
        prompt = self._prompts.to_verify(self._env["LTT_INPUT"], output.result, found, patch)
        return verifier.verify(self._for_agents(setting), self.assignment.verifier, prompt)

    def _argv(self) -> list[str]:
        if self._goal.run:
            return ["/bin/sh", "-c", self._goal.run]
        if self._goal.call:
            return [self._python, "-u", call.__file__, self._goal.call]
        if self._kind == "handler" and self._task.handler:
            return [
                *_program(self._task.handler, self._cwd, self._python),
                self._task_id,
                self._goal.title,
            ]
        return []


def _python_of(task: Task, cwd: str) -> str:
    """The one that made the task may be gone, or be on another machine."""
    if named := task.spec.python:
        return os.path.join(cwd, os.path.expanduser(named)) if "/" in named else named
    return task.python if task.python and os.path.exists(task.python) else sys.executable


def _program(handler: str, cwd: str, python: str) -> list[str]:
    """A handler is a file, which may have spaces in its path, or else a command with arguments."""
    path = os.path.join(cwd, os.path.expanduser(handler))
    if not os.path.isfile(path):
        with ignoring("split the handler into arguments", ValueError):
            return [os.path.expanduser(word) for word in shlex.split(handler)]
    if path.endswith(".py") and not os.access(path, os.X_OK):
        return [python, path]
    return [path]
