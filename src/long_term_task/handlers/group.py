"""A process group that can't outlive the process that made it."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from long_term_task import log
from long_term_task.handlers import keeper
from long_term_task.ledger import processes
from long_term_task.starter import POLL_SECONDS, StopToken

# The guard kills the group when its stdin closes, which happens however its parent dies. It
# ignores catchable signals to the group, and it is a shell because that starts in a millisecond.
# After a line on stdin it first runs its arguments, which end the members' descendants too.
_GUARD = """trap '' HUP INT TERM; read _ && { read _; "$@"; }; kill -s KILL 0"""
_GRACE_SECONDS = 3
_CHUNK_BYTES = 1 << 16

Sink = Callable[[bytes], None]


@dataclass(frozen=True)
class Exit:
    code: int
    timed_out: bool = False


class ProcessGroup:
    """The guard leads the group, so the group's id is known before any command starts in it."""

    def __init__(self) -> None:
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "guard", *keeper.command()],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            process_group=0,
        )
        self._children: list[subprocess.Popen[bytes]] = []
        self._has_commands = False
        self.leader = processes.identify(self._guard.pid)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self, argv: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
        options.setdefault("stdin", subprocess.DEVNULL)
        self._children.append(subprocess.Popen(argv, process_group=self._guard.pid, **options))
        return self._children[-1]

    def run(
        self,
        argv: Sequence[str],
        *,
        deadline: float,
        stop: StopToken,
        stdout: Sink,
        stderr: Sink,
        should_end: Callable[[], bool] = lambda: False,
        **options: Any,
    ) -> Exit:
        """Run a command until it ends, `deadline` (monotonic) passes or it is to be stopped."""
        if not self._has_commands:
            assert self._guard.stdin
            self._has_commands = True
            os.write(self._guard.stdin.fileno(), b"\n")
        pipe = subprocess.PIPE
        child = self.start(argv, stdout=pipe, stderr=pipe, **options)
        assert child.stdout and child.stderr
        with child.stdout, child.stderr, selectors.DefaultSelector() as pipes:
            pipes.register(child.stdout, selectors.EVENT_READ, stdout)
            pipes.register(child.stderr, selectors.EVENT_READ, stderr)
            _forward_until(
                child,
                pipes,
                lambda: bool(stop.reason) or time.monotonic() > deadline or should_end(),
            )
            cut_short = child.poll() is None
            if cut_short:
                grace = 0 if stop.reason == "lost" else _GRACE_SECONDS
                self.terminate(child, grace, lambda until: _forward_until(child, pipes, until))
            # A background child may hold the pipes open, so take only what is in them now.
            for _ in range(32):
                if not _forward(pipes, 0):
                    break
        return Exit(child.wait(), timed_out=cut_short and not stop.reason)

    def terminate(
        self,
        child: subprocess.Popen[bytes],
        grace: float,
        wait: Callable[[Callable[[], bool]], None] | None = None,
    ) -> None:
        """SIGTERM, then SIGKILL, also for descendants that have left the group."""
        import psutil

        descendants = []
        with log.ignoring("list a command's descendants", psutil.Error):
            descendants = psutil.Process(child.pid).children(recursive=True)
        self._signal(signal.SIGTERM)
        deadline = time.monotonic() + grace
        if wait:
            wait(lambda: time.monotonic() > deadline)
        with suppress(subprocess.TimeoutExpired):
            child.wait(max(deadline - time.monotonic(), 0))
        self._kill()
        child.kill()
        for descendant in descendants:
            with log.ignoring(f"kill process {descendant.pid}", psutil.Error):
                descendant.kill()

    def close(self) -> None:
        if self._guard.returncode is not None:
            return
        self._kill()
        for child in self._children:
            child.kill()
            child.wait()
        self._guard.communicate()

    def _kill(self) -> None:
        """A daemon is spared once the command that started it has ended."""
        if self._has_commands and any(child.poll() is None for child in self._children):
            processes.kill_with_descendants(lambda pid: os.getpgid(pid) == self._guard.pid)
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> None:
        # The guard is not reaped yet, so the group's id can't have been reused.
        with log.ignoring("signal a process group", ProcessLookupError, PermissionError):
            os.killpg(self._guard.pid, number)


def _forward_until(
    child: subprocess.Popen[bytes], pipes: selectors.BaseSelector, until: Callable[[], bool]
) -> None:
    while child.poll() is None and not until():
        if pipes.get_map():
            _forward(pipes, POLL_SECONDS)
        else:
            with suppress(subprocess.TimeoutExpired):
                child.wait(POLL_SECONDS)


def _forward(pipes: selectors.BaseSelector, timeout: float) -> bool:
    readable = pipes.select(timeout)
    for key, _ in readable:
        if chunk := os.read(key.fd, _CHUNK_BYTES):
            key.data(chunk)
        else:
            pipes.unregister(key.fileobj)
    return bool(readable)
