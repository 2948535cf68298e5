"""Temporary folders inside the work directory, where only their owner can read them."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def folder(work_dir: Path) -> Iterator[Path]:
    (work_dir / "tmp").mkdir(exist_ok=True)
    path = Path(tempfile.mkdtemp(dir=work_dir / "tmp"))
    with _locked(path):
        try:
            yield path
        finally:
            shutil.rmtree(path, ignore_errors=True)


def sweep(work_dir: Path) -> None:
    """Remove the folders of processes that were killed, which nobody has locked any more."""
    for path in (work_dir / "tmp").glob("*"):
        with suppress(OSError):
            if path.stat().st_mtime < time.time() - 60:  # A new one may not be locked yet.
                with _locked(path):
                    shutil.rmtree(path)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)
