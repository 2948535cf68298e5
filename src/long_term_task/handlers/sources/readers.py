"""Reading a source in another process, which can be ended, and whose crash is only a failure.

Starting Python and its libraries takes far longer than a page does, so a reader is kept for a few
seconds, for the next request that has the same environment.
"""

from __future__ import annotations

import atexit
import json
import os
import selectors
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.logs import Mask
from long_term_task.handlers.sources.request import FetchError, Request, Unavailable
from long_term_task.ledger.execution.comparison import Reading
from long_term_task.ledger.specs.fetching import host_of
from long_term_task.ledger.times import parse_duration
from long_term_task.starter import POLL_SECONDS, StopToken

AT_ONCE_FOR_A_HOST = 4
_AT_ONCE = 16
_KEPT_SECONDS = 5

_changed = threading.Condition()
_busy_hosts: list[str] = []
_idle: dict[_Reader, threading.Timer] = {}


def read(
    asked: Request,
    env: Mapping[str, str],
    timeout: str,
    stop: StopToken,
    secrets: Iterable[bytes] = (),
) -> Reading | None:
    """Like `reading.read`, with `env`'s proxies, and with the secrets masked in what it gives."""
    deadline = time.monotonic() + parse_duration(timeout)

    def require_time() -> None:
        if stop.reason:
            raise FetchError("The fetch was stopped.")
        if time.monotonic() > deadline:
            raise FetchError(f"It timed out after {timeout}; raise `timeout` if it needs longer.")

    shared = {name: value for name, value in env.items() if not name.startswith("LTT_")}
    with _turn(host_of(asked.url), require_time), _reader(shared) as reader:
        line = reader.ask(json.dumps(vars(asked)).encode() + b"\n", require_time)
    parts: list[bytes] = []
    mask = Mask(secrets, parts.append)
    mask.write(line)
    mask.close()
    try:
        answer = json.loads(b"".join(parts))
    except ValueError:
        raise FetchError(
            "A secret stands in the data as a number, so it can't be masked."
        ) from None
    except RecursionError:  # The reader's stack is shallower than this one.
        raise FetchError("The data is nested too deeply. Use `select` to take a part.") from None
    if "seconds" in answer:
        raise Unavailable(answer["error"], answer["seconds"])
    if "error" in answer:
        raise FetchError(answer["error"])
    reading: Reading | None = answer["reading"]
    return reading


class _Reader:
    def __init__(self, env: dict[str, str]) -> None:
        self.env, self._group = env, ProcessGroup()
        self.process = self._group.start(
            [sys.executable, "-P", "-m", f"{__package__}.worker"],
            env=env,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )

    def ask(self, request: bytes, require_time: Callable[[], None]) -> bytes:
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):  # Its end is noticed below.
            while request:
                request = request[self.process.stdin.write(request) :]
        answer = bytearray()
        with selectors.DefaultSelector() as pipe:
            pipe.register(self.process.stdout, selectors.EVENT_READ)
            while not answer.endswith(b"\n"):
                require_time()
                if pipe.select(POLL_SECONDS):
                    if not (chunk := os.read(self.process.stdout.fileno(), 1 << 20)):
                        raise FetchError(f"Its reader crashed (status {self.process.wait()}).")
                    answer += chunk
        return bytes(answer)

    def close(self) -> None:
        self._group.close()
        for pipe in filter(None, (self.process.stdin, self.process.stdout)):
            pipe.close()


@contextmanager
def _turn(host: str, require_time: Callable[[], None]) -> Iterator[None]:
    with _changed:
        while _busy_hosts.count(host) >= AT_ONCE_FOR_A_HOST or len(_busy_hosts) >= _AT_ONCE:
            require_time()
            _changed.wait(POLL_SECONDS)
        _busy_hosts.append(host)
    try:
        yield
    finally:
        with _changed:
            _busy_hosts.remove(host)
            _changed.notify_all()


@contextmanager
def _reader(env: dict[str, str]) -> Iterator[_Reader]:
    with _changed:
        fitting = (each for each in _idle if each.env == env and each.process.poll() is None)
        if reader := next(fitting, None):
            _idle.pop(reader).cancel()
    reader = reader or _Reader(env)
    try:
        yield reader
    except BaseException:
        reader.close()
        raise
    with _changed:
        _idle[reader] = timer = threading.Timer(_KEPT_SECONDS, _retire, [reader])
        timer.daemon = True
        timer.start()


def _retire(reader: _Reader) -> None:
    with _changed:
        if _idle.pop(reader, None):
            reader.close()


@atexit.register
def retire_all() -> None:
    for reader in list(_idle):
        _retire(reader)
