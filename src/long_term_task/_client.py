"""The `ltt` script. While the service is up, it only hands its command over a Unix socket.

The service has everything imported already. This module's own imports are all of the cost, so
it uses the interpreter's built-in halves of `socket` and `signal`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import gc
import marshal
import os
import sys
import time

from long_term_task.ledger import workdir
from long_term_task.ledger.errors import WorkDirError

INTERRUPT = b"i"
# In place of an exit code: the client is confined in a way that the service is not.
RUN_IT_YOURSELF = b"\xff"
_IN_THIS_PROCESS = {
    "up", "down", "env", "deploy", "doctor", "install", "mcp", "export", "import", "config",
}  # fmt: skip
# In the service, these paths would name its own descriptors: `ltt apply <(generate)`.
_OWN_FILES = ("/dev/std", "/dev/fd/", "/dev/tty", "/proc/self/")
_PATIENCE_SECONDS = 20
_HOOK_SECONDS = 8


def main() -> None:
    argv = sys.argv[1:]
    named, command = _scan(argv)
    if command == "hook":
        _run_hook(argv, named)
    stays = command in _IN_THIS_PROCESS or "--follow" in argv or "--open" in argv or not command
    stays = stays or "LTT_LOG" in os.environ  # The service's log is not the caller's to read.
    stays = stays or any(word.rpartition("=")[2].startswith(_OWN_FILES) for word in argv)
    if not stays and (code := _ask_service(named, argv)) is not None:
        os._exit(code)
    sys.exit(_run_here())


def _run_here() -> int:
    # Importing makes no garbage to speak of, and collecting during it costs a fifth of the time.
    gc.disable()
    from long_term_task.cli.main import run_in_this_process

    gc.freeze()
    gc.enable()
    return run_in_this_process()


def _run_hook(argv: list[str], named: str | None) -> None:
    """Exit 0, and in time, whatever happens: a harness takes exit 2 as "discard the prompt"."""
    try:
        if not os.environ.get("LTT_GOAL_ID"):  # An agent that ltt itself runs has no queue.
            _thread.start_new_thread(_exit_after, (_HOOK_SECONDS,))
            if _ask_service(named, argv) is None:
                _run_here()
    finally:
        os._exit(0)


def _exit_after(seconds: float) -> None:
    """In a thread, since a signal handler can't run while SQLite waits for its lock."""
    time.sleep(seconds)
    os._exit(0)


def _scan(argv: list[str]) -> tuple[str | None, str | None]:
    """The work directory that the arguments name, and their command."""
    named = command = None
    words = iter(argv)
    for word in words:
        if word == "--":
            break
        if word == "--work-dir":
            named = next(words, None)
        elif word.startswith("--work-dir="):
            named = word.partition("=")[2]
        elif command is None and not word.startswith("-"):
            command = word
    return named, command


def _ask_service(named: str | None, argv: list[str]) -> int | None:
    """The exit code, or None if the command is still to be run."""
    if (service := _connect(named)) is None:
        return None
    handlers = {n: _signal.getsignal(n) for n in (_signal.SIGALRM, _signal.SIGINT, _signal.SIGTERM)}
    if (code := _hand_over(service, argv)) != RUN_IT_YOURSELF[0]:
        return code
    for number, handler in handlers.items():
        _signal.signal(number, handler)
    service.close()
    was_interrupted = _signal.alarm(0)
    return 1 if was_interrupted else None


def _connect(named: str | None) -> _socket.socket | None:
    try:
        for stream in range(3):  # If one is closed, the socket would take its number.
            os.fstat(stream)
        cwd = os.getcwd()
        folder = workdir.subfolder(workdir.locate(named, cwd, os.environ), workdir.SERVICE_FOLDER)
        if os.stat(folder).st_uid != os.getuid():
            return None
        os.chdir(folder)  # A socket's address is short, and the folder's path may not be.
    except (OSError, WorkDirError):
        return None
    service = _socket.socket(_socket.AF_UNIX)
    try:
        service.connect(workdir.socket_name(os.environ.get("LTT_DATABASE_URL")))
    except OSError:
        service.close()
        return None
    finally:
        os.chdir(cwd)
    return service


def _hand_over(service: _socket.socket, argv: list[str]) -> int:
    """The service gets our own streams, and answers with one byte: the exit code."""
    os.umask(umask := os.umask(0))
    request = marshal.dumps((argv, os.getcwd(), dict(os.environ), os.getpid(), umask))
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))

    def interrupt(*_: object) -> None:
        service.send(INTERRUPT)
        # A service that is frozen, or stuck writing to a full pipe, mustn't make Ctrl-C useless.
        _signal.alarm(_signal.alarm(0) or _PATIENCE_SECONDS)

    def give_up(*_: object) -> None:
        raise TimeoutError

    code, message = "service_lost", "The service stopped during this command. Run `ltt up`, and see"
    try:
        service.sendmsg(
            [len(request).to_bytes(4)], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)]
        )
        service.sendall(request)
        _signal.signal(_signal.SIGALRM, give_up)
        for number in (_signal.SIGINT, _signal.SIGTERM):
            _signal.signal(number, interrupt)
        if exit_code := service.recv(1):
            return exit_code[0]
    except TimeoutError:
        code, message = "interrupted", "Interrupted, and the service has not answered. See"
        _signal.signal(_signal.SIGALRM, lambda *_: os._exit(1))  # Our own words may not fit either.
        _signal.alarm(1)
    except OSError:
        pass
    # The command may have taken effect, so running it again here could do it twice.
    message += " `ltt status TASK`."
    os.write(2, f"Error: {message}\n".encode())
    if "--json" in argv:
        answer = f'{{"status": "error", "code": "{code}", "message": "{message}"}}\n'
        os.write(1, answer.encode())
    return 1
