"""Noticing that another file has taken a SQLite ledger's place, as `mv`, rsync and tar put one.

A process that has the old file open would write where nobody reads. One that opens the new file
would mix the old one's write-ahead log into it.
"""

from __future__ import annotations

import os
from pathlib import Path

from long_term_task import log
from long_term_task.ledger import workdir
from long_term_task.ledger.errors import LedgerError


class OpenFile:
    """Make one before connecting, call `note` once connected, and `check` in each transaction."""

    def __init__(self, file: Path, own_dir: Path) -> None:
        self._file, self._wal = file, Path(f"{file.resolve()}-wal")
        self._record = own_dir / ".ltt-inodes"
        """Of the ledger and its log, when they were last opened together."""
        self._inode: int | None = None
        with log.ignoring("compare the ledger with its log", OSError, ValueError):
            ledger, wal = map(int, self._record.read_bytes().split())
            now = self._wal.stat()
            if now.st_size and now.st_ino == wal and file.stat().st_ino != ledger:
                raise self._error()

    def note(self) -> None:
        self._inode = self._file.stat().st_ino
        with log.ignoring("note which file the ledger is", OSError):
            pair = f"{self._inode} {self._wal.stat().st_ino}"
            if not self._record.exists() or self._record.read_bytes() != pair.encode():
                workdir.write_atomically(self._record, pair)

    def check(self) -> None:
        try:
            is_same = self._inode in (None, os.stat(self._file).st_ino)
        except OSError:
            is_same = self._inode is None
        if not is_same:
            raise self._error()

    def _error(self) -> LedgerError:
        return LedgerError(
            f"The ledger at {self._file} was replaced or removed while it was in use, so ltt has "
            "stopped using it. Nothing was changed. Run `ltt down` and end other programs that use "
            f"it. Then delete the old ledger's {self._file.name}-wal and {self._file.name}-shm, "
            "which would damage the new one, and run `ltt up`."
        )
