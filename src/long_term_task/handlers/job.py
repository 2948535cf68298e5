"""One attempt's commands: the goal's handler, and then its check."""

from __future__ import annotations

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from long_term_task.handlers import call, environment, scratch, verdict
from long_term_task.handlers.agent import Agent, read_answer
from long_term_task.handlers.group import ProcessGroup, Sink
from long_term_task.handlers.logs import Mask, Tail
from long_term_task.handlers.verdict import (
    Deferred,
    Failed,
    OverBudget,
    Recorder,
    SetBack,
    Stopped,
    Verdict,
)
from long_term_task.ledger.db.models import Goal, Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import InvalidInputError, TemplateError
from long_term_task.ledger.execution import agents, results
from long_term_task.ledger.execution.attempts import Output
from long_term_task.ledger.knowledge import findings
from long_term_task.ledger.specs import spec
from long_term_task.ledger.times import parse_duration
from long_term_task.log import ignoring
from long_term_task.starter import Starter

_RESULT_TAIL_BYTES = 64 << 10
_ANSWER_TAIL_BYTES = 8 << 20
_ERROR_TAIL_BYTES = 2 << 10


@dataclass(frozen=True)
class _CommandResult:
    """A command that ran: `failure` is None if it succeeded."""

    code: int | None
    stdout: str
    failure: Failed | None


class Job:
    """The constructor reads the ledger, so that `run` needs no open transaction."""

    def __init__(
        self, store: Store, tx: Transaction, task: Task, goal: Goal, starter: Starter
    ) -> None:
        self._task_id, self._task, self._goal, self._kind = task.id, task.spec, goal.spec, goal.kind
        self._stop, self._umask = starter.stop, starter.umask
        self._cwd = self._task.cwd or starter.cwd
        self._store = store
        self.assignment = agents.assign(tx, task, goal)
        self._agent = Agent(self.assignment.agent) if self.assignment.agent else None
        self._prompt: str | Failed = ""
        if self._agent and goal.status == "in_progress":
            from long_term_task.templates import prompt

            try:
                self._prompt = prompt.build(store, tx, task, goal)
            except TemplateError as error:
                self._prompt = Failed(str(error))
        self._input = results.handler_input(tx, task, goal)
        self._env = environment.for_goal(store, task, goal, starter.env) | {"PWD": self._cwd}
        self._secrets = environment.secrets_in(self._env, store, tx, task)

    def run(self, group: ProcessGroup, log: Sink, recorder: Recorder) -> Verdict:
        def warn(text: str) -> None:
            log(f"Warning: {text}\n".encode())

        try:
            with self._files() as output_path:
                outcome = self._run_handler(group, log, output_path)
                if isinstance(outcome, Output):
                    outcome = self._check(group, log) or outcome
            if isinstance(outcome, Output | Deferred):
                outcome.findings = findings.judged(
                    self._store, self._task_id, outcome.findings, self._env, warn
                )
                if outcome.goals and (isinstance(outcome, Deferred) or outcome.skip_rest):
                    warn("New goals are not added along with `skip_rest` or a retry.")
        except InvalidInputError as error:
            outcome = Failed(str(error))
        except OSError as error:
            outcome = Failed(f"Can't write the handler's files in {self._store.work_dir}: {error}")
        return Stopped() if self._stop.reason and isinstance(outcome, Failed) else outcome

    def check(self, recorder: Recorder) -> Failed | SetBack | OverBudget | None:
        """Run only the check, for a goal that the caller reports as done."""
        with ProcessGroup() as group, self._files():
            return self._check(group, lambda _: None)

    @contextmanager
    def _files(self) -> Iterator[Path]:
        with scratch.folder(self._store.work_dir) as folder:
            input_path, output_path = folder / "input.json", folder / "output.json"
            input_path.write_text(self._input, encoding="utf-8")
            self._env |= {"LTT_INPUT": str(input_path), "LTT_OUTPUT": str(output_path)}
            yield output_path

    def _run_handler(self, group: ProcessGroup, log: Sink, output_path: Path) -> Verdict:
        if self._agent:
            return self._ask_agent(self._agent, group, log, output_path)
        if not (argv := self._argv()):
            return Output()
        ended = self._execute(group, log, argv, "The command")
        if ended.code == os.EX_TEMPFAIL:
            output = self._read_output(output_path, "")
            if isinstance(output, Deferred):
                return output
            return Deferred(findings=output.findings, goals=output.goals)
        declared = verdict.declared_failure(ended.stdout) if self._kind == "handler" else None
        return declared or ended.failure or self._read_output(output_path, ended.stdout)

    def _ask_agent(
        self, agent: Agent, group: ProcessGroup, log: Sink, output_path: Path
    ) -> Verdict:
        if isinstance(self._prompt, Failed):
            return self._prompt
        (prompt_path := output_path.with_name("prompt.txt")).write_text(self._prompt, "utf-8")
        argv = agent.argv(self._cwd, parse_duration(self._goal.timeout))
        with prompt_path.open("rb") as stdin:
            ended = self._execute(group, log, argv, "The agent", stdin, _ANSWER_TAIL_BYTES)
        if ended.code == os.EX_TEMPFAIL:
            return Deferred()
        text = agent.final_text(ended.stdout)
        if isinstance(text, Failed):
            return text
        if ended.failure:
            return ended.failure
        answer = self._read_output(output_path, text) if output_path.exists() else read_answer(text)
        if isinstance(answer, Output):
            spec.require_no_commands(answer.goals, "Give only titles.")
        return answer

    def _read_output(self, path: Path, stdout: str) -> Output | Deferred:
        if self._secrets and path.is_file():
            original, path = path, path.with_suffix(".masked")
            with original.open("rb") as written, path.open("wb") as file:
                mask = Mask(self._secrets, file.write)
                shutil.copyfileobj(written, mask)
                mask.close()
        return verdict.read_output(path, stdout)

    def _check(self, group: ProcessGroup, log: Sink) -> Failed | None:
        if not self._goal.check:
            return None
        return self._execute(group, log, ["/bin/sh", "-c", self._goal.check], "The check").failure

    def _argv(self) -> list[str]:
        if self._goal.run:
            return ["/bin/sh", "-c", self._goal.run]
        if self._goal.call:
            return [sys.executable, "-P", "-u", call.__file__, self._goal.call]
        if self._kind == "handler" and self._task.handler:
            return [*_program(self._task.handler, self._cwd), self._task_id, self._goal.title]
        return []

    def _execute(
        self,
        group: ProcessGroup,
        log: Sink,
        argv: list[str],
        what: str,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        kept_bytes: int = _RESULT_TAIL_BYTES,
    ) -> _CommandResult:
        stdout, both = Tail(kept_bytes), Tail(_ERROR_TAIL_BYTES)

        def on_either(chunk: bytes) -> None:
            both.write(chunk)
            log(chunk)

        def on_stdout(chunk: bytes) -> None:
            stdout.write(chunk)
            on_either(chunk)

        out, err = Mask(self._secrets, on_stdout), Mask(self._secrets, on_either)
        try:
            ended = group.run(
                argv,
                cwd=self._cwd,
                env=self._env,
                deadline=time.monotonic() + parse_duration(self._goal.timeout),
                stop=self._stop,
                stdout=out.write,
                stderr=err.write,
                stdin=stdin,
                umask=self._umask,
            )
        except OSError as error:
            cause = f"{error.filename or argv[0]}: {error.strerror}"
            return _CommandResult(
                None, "", Failed(f"{what} could not start ({cause}). Check that path.")
            )
        out.close()
        err.close()
        if ended.timed_out:
            how = f"timed out after {self._goal.timeout}; raise `timeout` if it needs longer"
        elif ended.code < 0:
            how = f"was ended by signal {-ended.code} ({signal.strsignal(-ended.code)})"
        else:
            how = f"exited with status {ended.code}"
        if ended.code == 0 and not ended.timed_out and not self._stop.reason:
            return _CommandResult(0, stdout.text, None)
        failure = Failed(f"{what} {how}.\n{both.text}".strip())
        return _CommandResult(None if ended.timed_out else ended.code, stdout.text, failure)


def _program(handler: str, cwd: str) -> list[str]:
    """A handler is a file, which may have spaces in its path, or else a command with arguments."""
    path = os.path.join(cwd, os.path.expanduser(handler))
    if not os.path.isfile(path):
        with ignoring("split the handler into arguments", ValueError):
            return [os.path.expanduser(word) for word in shlex.split(handler)]
    if path.endswith(".py") and not os.access(path, os.X_OK):
        return [sys.executable, path]
    return [path]
