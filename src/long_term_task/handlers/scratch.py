"""Temporary folders inside the work directory, where only their owner can read them."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from long_term_task import log
from long_term_task.ledger import workdir


@contextmanager
def folder(work_dir: Path) -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(dir=workdir.make_subfolder(work_dir, "tmp")))
    with _locked(path):
        try:
            _marker(path).touch()
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def sweep(work_dir: Path) -> None:
    """Remove the folders that killed processes left, which are no longer locked."""
    for path in Path(workdir.subfolder(work_dir, "tmp")).glob("*"):
        with log.ignoring(f"remove {path}", OSError):  # Usually it is in use, and so locked.
            if _marker(path).exists():  # Created under the lock, so a new folder is never removed.
                with _locked(path):
                    shutil.rmtree(path)


def _marker(path: Path) -> Path:
    """Shows that ltt made the folder. It repeats the folder's name, so a copy doesn't match."""
    return path / f".ltt-{path.name}"


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
