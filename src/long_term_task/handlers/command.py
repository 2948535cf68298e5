"""Running one of an attempt's commands, with its output masked, logged and kept within bounds."""

from __future__ import annotations

import signal
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

from long_term_task.handlers.group import ProcessGroup, Sink
from long_term_task.handlers.logs import Mask, Tail
from long_term_task.ledger.execution.endings import Failed
from long_term_task.ledger.times import parse_duration
from long_term_task.starter import StopToken

_RESULT_TAIL_BYTES = 64 << 10
_ERROR_TAIL_BYTES = 2 << 10


@dataclass(frozen=True)
class Ended:
    """`failure` is None if the command succeeded."""

    code: int | None
    stdout: str
    failure: Failed | None
    timed_out: bool = False
    is_cut: bool = False
    """`stdout` is only the end of what it printed."""
    missing: str = ""
    """Why the program could not be started, if the fault is the program's."""


@dataclass(frozen=True)
class Runner:
    group: ProcessGroup
    log: Sink
    cwd: str
    env: dict[str, str]
    secrets: list[bytes]
    timeout: str
    stop: StopToken
    umask: int

    def run(
        self,
        argv: list[str],
        what: str,
        *,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        reader: Sink | None = None,
        watcher: Sink = lambda _: None,
        should_end: Callable[[], bool] = lambda: False,
    ) -> Ended:
        """A `reader` gets stdout, in place of the log and the result. A `watcher` gets a copy."""
        stdout, both = Tail(_RESULT_TAIL_BYTES), Tail(_ERROR_TAIL_BYTES)

        def on_either(chunk: bytes) -> None:
            both.write(chunk)
            self.log(chunk)

        def on_stdout(chunk: bytes) -> None:
            stdout.write(chunk)
            watcher(chunk)
            on_either(chunk)

        out, err = Mask(self.secrets, reader or on_stdout), Mask(self.secrets, on_either)
        deadline = time.monotonic() + parse_duration(self.timeout)
        try:
            ended = self.group.run(
                argv,
                cwd=self.cwd,
                env=self.env,
                deadline=deadline,
                stop=self.stop,
                stdout=out.write,
                stderr=err.write,
                stdin=stdin,
                umask=self.umask,
                should_end=should_end,
            )
        except OSError as error:
            cause = f"{what} could not start ({error.filename or argv[0]}: {error.strerror})"
            is_absent = isinstance(error, FileNotFoundError) and error.filename == argv[0]
            failure = Failed(f"{cause}. Check that path.")
            return Ended(None, "", failure, missing=cause if is_absent else "")
        out.close()
        err.close()
        if ended.timed_out:
            how = f"timed out after {self.timeout}; raise `timeout` if it needs longer"
        elif ended.code < 0:
            how = f"was ended by signal {-ended.code} ({signal.strsignal(-ended.code)})"
        else:
            how = f"exited with status {ended.code}"
        if ended.code == 0 and not ended.timed_out and not self.stop.reason:
            return Ended(0, stdout.text, None, is_cut=stdout.total > _RESULT_TAIL_BYTES)
        failure = Failed(f"{what} {how}.\n{both.text}".strip())
        return Ended(None if ended.timed_out else ended.code, stdout.text, failure, ended.timed_out)
