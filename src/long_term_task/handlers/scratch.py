"""Temporary folders inside the work directory, where only their owner can read them."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from long_term_task.ledger import workdir


@contextmanager
def folder(work_dir: Path) -> Iterator[Path]:
    path = Path(tempfile.mkdtemp(dir=workdir.make_subfolder(work_dir, "tmp")))
    with _locked(path):
        try:
            _mark(path).touch()
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def sweep(work_dir: Path) -> None:
    """Remove the folders of processes that were killed, which nobody has locked any more."""
    for path in Path(workdir.subfolder(work_dir, "tmp")).glob("*"):
        with suppress(OSError):
            if _mark(path).exists():  # It is made under the lock, so a new folder is safe.
                with _locked(path):
                    shutil.rmtree(path)


def _mark(path: Path) -> Path:
    """The proof that ltt made the folder. It has the folder's name, so a copy lacks it."""
    return path / f".ltt-{path.name}"


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
