"""Keeping the machine from idle sleep, with the system's own inhibitor."""

import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from long_term_task import log

_INHIBITOR = (
    ["caffeinate", "-i"]
    if sys.platform == "darwin"
    else ["systemd-inhibit", "--what=idle", "--who=ltt", "--why=A goal is running"]
)


@contextmanager
def staying_awake(env: Mapping[str, str]) -> Iterator[None]:
    """The inhibitor lasts as long as `cat`, whose input closes however this process ends."""
    with ExitStack() as stack:
        with log.ignoring("keep the machine awake", OSError):
            inhibitor = subprocess.Popen(
                [*_INHIBITOR, "cat"],
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # With no terminal, it can't ask for a password.
            )
            stack.enter_context(inhibitor)
            stack.callback(inhibitor.kill)
        yield
