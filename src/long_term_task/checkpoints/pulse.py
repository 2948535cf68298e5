"""A file that shows until when an attempt was alive, so that later edits are not put down to it."""

from __future__ import annotations

import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from long_term_task.checkpoints.git import joined
from long_term_task.checkpoints.shadow import Shadow

_BEAT_SECONDS = 0.25
_DYING_SECONDS = 5


class Pulse:
    """The file holds what was ignored when the attempt began."""

    def __init__(self, shadow: Shadow, token: str) -> None:
        self._root, self._file = shadow.root, shadow.folder / f"attempt-{token}"

    @contextmanager
    def beating(self, ignored: Iterable[str]) -> Iterator[None]:
        has_ended = threading.Event()
        with self._file.open("wb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.write(joined(ignored))

            def beat() -> None:
                while not has_ended.wait(_BEAT_SECONDS):
                    os.utime(file.fileno())

            (thread := threading.Thread(target=beat, daemon=True)).start()
            try:
                yield
            finally:
                has_ended.set()
                thread.join()

    def exists(self) -> bool:
        return self._file.exists()

    def ignored(self) -> frozenset[str]:
        return frozenset(os.fsdecode(self._file.read_bytes()).split("\0")[:-1])

    def is_alive(self) -> bool:
        with suppress(FileNotFoundError), self._file.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def sort(self, paths: Iterable[str]) -> tuple[list[str], list[str]]:
        """Of changed files: those that changed after its death, and those that may have."""
        later: list[str] = []
        unsure: list[str] = []
        last_beat = self._file.stat().st_mtime
        for path in () if self.is_alive() else paths:
            # Only its folder tells when a file was deleted, and that changes with any other too.
            file = self._root / path
            witness = next(each for each in (file, *file.parents) if os.path.lexists(each))
            if (delay := witness.lstat().st_ctime - last_beat) >= 0:
                (later if witness == file and delay > _DYING_SECONDS else unsure).append(path)
        return later, unsure

    def discard(self) -> None:
        self._file.unlink(missing_ok=True)
