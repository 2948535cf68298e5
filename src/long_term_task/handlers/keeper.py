"""A script that ends the commands which have left an attempt's process group.

An agent's client starts its shell in a session of its own, where no signal to the group reaches.
"""

from __future__ import annotations

import os
import signal
import sys
from contextlib import suppress

_SET_CHILD_SUBREAPER = 36  # From linux/prctl.h.
_NOT_FOUND_STATUS, _NOT_RUNNABLE_STATUS = 127, 126


def command(*argv: str) -> list[str]:
    """Runs `argv` and then ends all that it left. With no `argv`, it ends its own group."""
    # Isolated, since the environment is the goal's, and may be meant for another Python.
    return [sys.executable, "-I", __file__, os.pathsep.join(sys.path), *argv]


def _keep(argv: list[str]) -> int:
    """Orphans become this process's children, so it finds them however they were detached."""
    import ctypes

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)  # The child would inherit SIG_IGN.
    if not (child := os.fork()):
        _become(argv)
    while (ended := os.wait())[0] != child:
        pass
    with suppress(ChildProcessError):  # Most leave nothing, and are spared the search.
        os.waitpid(-1, os.WNOHANG)
        _end_descendants()
    return os.waitstatus_to_exitcode(ended[1])


def _become(argv: list[str]) -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, os.fsencode(f"{argv[0]} could not start: {error.strerror}\n"))
        is_absent = isinstance(error, FileNotFoundError)
        os._exit(_NOT_FOUND_STATUS if is_absent else _NOT_RUNNABLE_STATUS)


def _end_descendants() -> None:
    from long_term_task.ledger import processes

    processes.kill_with_descendants(lambda pid: pid == os.getpid())


def _end_like(code: int) -> None:
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


def _end_group() -> None:
    from long_term_task.ledger import processes

    # The guard, which leads the group, kills what is left once this has ended.
    group = os.getpgrp()
    processes.kill_with_descendants(lambda pid: pid != group and os.getpgid(pid) == group)


if __name__ == "__main__":
    sys.path += sys.argv[1].split(os.pathsep)
    if sys.argv[2:]:
        _end_like(_keep(sys.argv[2:]))
    else:
        _end_group()
