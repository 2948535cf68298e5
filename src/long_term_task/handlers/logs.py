"""Handlers' output. Memory use is bounded, and a long log keeps only its start and end."""

from __future__ import annotations

import io
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from long_term_task import log
from long_term_task.ledger import taskfolder, textfile
from long_term_task.ledger.db.models import Attempt
from long_term_task.ledger.db.store import Store

_HEAD_BYTES = 4 << 20
_TAIL_BYTES = 1 << 20
_FORWARDED_BYTES = 256 << 10
_LONGEST_LINE_BYTES = 16 << 10
CYCLES_KEPT = 100


class Tail:
    """The last `size` bytes of a stream."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.data = bytearray()
        self.total = 0

    def write(self, chunk: bytes) -> None:
        self.total += len(chunk)
        self.data += chunk
        del self.data[: -self._size]

    @property
    def text(self) -> str:
        data = bytes(self.data)
        if self.total > self._size:  # Start on a whole line, or at least a whole character.
            data = data.rstrip().partition(b"\n")[2] or data.lstrip(bytes(range(0x80, 0xC0)))
        return textfile.decode_output(data).strip()


class Lines:
    """Splits a stream into lines, each with its end. `skip` gets the size of an overlong one."""

    def __init__(
        self, longest: int, take: Callable[[bytes], None], skip: Callable[[int], None]
    ) -> None:
        self._longest, self._take, self._skip = longest, take, skip
        self._line, self._size = bytearray(), 0

    def write(self, chunk: bytes) -> None:
        for part in io.BytesIO(chunk):
            self._size += len(part)
            if self._size <= self._longest:
                self._line += part
            if part.endswith(b"\n"):
                self.close()

    def close(self) -> None:
        if self._size > self._longest:
            self._skip(self._size)
        elif self._size:
            self._take(bytes(self._line))
        self._line, self._size = bytearray(), 0


class Mask:
    """Replaces each secret in a stream with `***`, even if it is split across chunks."""

    def __init__(self, secrets: Iterable[bytes], sink: Callable[[bytes], object]) -> None:
        self._secrets: dict[bytes, bytes] = {}
        for secret in sorted(secrets, key=len, reverse=True):
            self._secrets[secret] = b"***"
            # As UTF-16. With zeros only between the letters, it fits either byte order.
            self._secrets[bytes(byte for each in secret for byte in (0, each))[1:]] = b"*\0*\0*"
        self._sink, self._pending = sink, b""

    def write(self, chunk: bytes) -> None:
        data = self._pending + chunk
        # One secret may begin with another, so what may be the start of any is held back whole.
        cut = min((_unfinished_at(data, each) for each in self._secrets), default=len(data))
        cut = self._start_of_one_across(data, cut)
        self._pending = data[cut:]
        self._pass_on(data[:cut])

    def close(self) -> None:
        self._pass_on(self._pending)

    def _start_of_one_across(self, data: bytes, cut: int) -> int:
        found = (data.find(s, max(cut - len(s) + 1, 0), cut + len(s) - 1) for s in self._secrets)
        return min((each for each in found if each >= 0), default=cut)

    def _pass_on(self, data: bytes) -> None:
        for secret, stars in self._secrets.items():
            data = data.replace(secret, stars)
        if data:
            self._sink(data)


def _unfinished_at(data: bytes, secret: bytes) -> int:
    """Where `data` ends in the first part of `secret`, or else its length."""
    at = max(len(data) - len(secret), -1)
    while (at := data.find(secret[:1], at + 1)) >= 0:
        if secret.startswith(data[at:]):
            return at
    return len(data)


class Log:
    """An attempt's log file. `forward` gets the first lines as they come, and then the last."""

    def __init__(self, path: Path, forward: Callable[[str], None]) -> None:
        self._path, self._forward = path, forward
        self._beyond_head, self._beyond_forwarded = Tail(_TAIL_BYTES), Tail(_LONGEST_LINE_BYTES)
        self._partial_line = b""
        self._size = 0

    def write(self, chunk: bytes) -> None:
        if self._size < _HEAD_BYTES:
            self._append(chunk)
        else:
            self._beyond_head.write(chunk)
        if self._size < _FORWARDED_BYTES:
            lines, _, self._partial_line = (self._partial_line + chunk).rpartition(b"\n")
            if len(self._partial_line) > _LONGEST_LINE_BYTES:
                lines, self._partial_line = lines + b"\n" + self._partial_line, b""
            self._send(lines)
        else:
            self._beyond_forwarded.write(chunk)
        self._size += len(chunk)

    def close(self) -> None:
        self._send(self._partial_line)
        if self._beyond_forwarded.total:
            self._forward(f"[… `ltt logs` has more …]\n{self._beyond_forwarded.text}")
        if (left_out := self._beyond_head.total - _TAIL_BYTES) > 0:
            self._append(f"\n[… {left_out:,} bytes left out …]\n".encode())
        if self._beyond_head.total:
            self._append(bytes(self._beyond_head.data))

    def _send(self, lines: bytes) -> None:
        if text := textfile.decode_output(lines).strip("\n"):
            self._forward(text)

    def _append(self, data: bytes) -> None:
        # A full disk must not fail the attempt just because of its log.
        with log.ignoring("write an attempt's log", OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._path.open("ab") as file:
                file.write(data)


def path_of(store: Store, attempt: Attempt) -> Path:
    return _root(store, attempt.task_id) / str(attempt.cycle) / f"{attempt.id}.log"


def create(store: Store, attempt: Attempt, forward: Callable[[str], None]) -> Log:
    with log.ignoring("create the task's folder", OSError, level=logging.INFO):
        store.make_task_dir(attempt.task_id)
    return Log(path_of(store, attempt), forward)


def read(store: Store, attempt: Attempt) -> str:
    try:
        return textfile.decode_output(path_of(store, attempt).read_bytes())
    except FileNotFoundError:
        return ""


def read_end(store: Store, attempt: Attempt, size: int) -> tuple[str, bool]:
    """The last lines within `size` bytes, and whether there is more before them."""
    tail = Tail(size)
    with suppress(FileNotFoundError), path_of(store, attempt).open("rb") as file:
        file.seek(max(file.seek(0, io.SEEK_END) - size - 1, 0))
        tail.write(file.read())
    return tail.text, tail.total > size


def discard_old(store: Store, task_id: str, cycle: int) -> None:
    for folder in _root(store, task_id).glob("[0-9]*"):
        if folder.name.isdigit() and int(folder.name) <= cycle - CYCLES_KEPT:
            taskfolder.discard_logs(folder)


def _root(store: Store, task_id: str) -> Path:
    return store.task_dir(task_id) / "logs"
