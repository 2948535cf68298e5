"""A log file's lines, last first, in bounded time and memory."""

import io
import json
import os
import re
from collections import deque
from collections.abc import Generator, Iterator
from typing import BinaryIO

from long_term_task.ledger import textfile
from long_term_task.ledger.errors import InvalidInputError

# None stands where a part of the log was left unread.
Lines = Generator[bytes | None, bool | None, None]

MIB = 1024 * 1024
LINE_BYTES = 8 * MIB  # room for a message with a pasted image
_BLOCK = MIB // 4
_HEAD_BYTES = 2 * MIB
_TAIL_BYTES = 24 * MIB
_SEARCH_BYTES = 1280 * MIB
_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_ARRAY = re.compile(r'\s*\[\s*\{\s*"')
_ELEMENT = re.compile(r'[\[,]\s*(?=\{\s*")')
_MOST_PARSE_ERRORS = 100


def lines(path: str) -> Lines:
    """Send True to the generator to skip ahead to the first part of the log."""
    with open(path, "rb") as file:
        compressed = file.read(4) == _ZSTANDARD
        file.seek(0)
        head, tail = (
            _decompressed_ends(file, path) if compressed else (file.read(_HEAD_BYTES), None)
        )
        if b"\0" in head[:400]:
            raise InvalidInputError(
                f"{path} is not UTF-8 text, a Zstandard archive or an SQLite store. "
                "Give the conversation log as the agent wrote it."
            )
        if tail is None and _is_array(head):
            file.seek(max(len(head), file.seek(0, os.SEEK_END) - _TAIL_BYTES))
            tail = (file.tell(), file.read(_TAIL_BYTES))
        if tail is not None:
            yield from _from_ends(head, *tail)
        else:
            yield from _end_then_head(file, head)


def _end_then_head(file: BinaryIO, head: bytes, floor: int = 0) -> Lines:
    size = file.seek(0, os.SEEK_END)
    start = max(0, size - _SEARCH_BYTES)
    unread = floor or start
    for offset, line in _backwards(file, start, size):
        if (floor or start) and offset == start:
            break  # it began before the part that we have
        if (yield line) and (floor or offset > len(head)):
            unread = 1
            break
    if unread:
        yield None
        whole = head[: head.rfind(b"\n") + 1]
        for _, line in _backwards(io.BytesIO(whole), 0, len(whole)):
            yield line


def _from_ends(head: bytes, offset: int, tail: bytes) -> Lines:
    """For logs that can't be searched in place, because they are compressed or one JSON array."""
    whole = offset == len(head)
    if whole:
        tail = head + tail
    if _is_array(head):
        head, tail = _elements(head), _elements(tail)
    yield from _end_then_head(io.BytesIO(tail), head, 0 if whole else offset)


def _is_array(head: bytes) -> bool:
    return bool(_ARRAY.match(textfile.decode_output(head[:400])))


def _elements(data: bytes) -> bytes:
    """The objects of a JSON array, which may be cut at either end, one to a line."""
    text, found = data.decode(errors="surrogateescape"), io.BytesIO()
    decoder, position, errors = json.JSONDecoder(strict=False), 0, 0
    while errors < _MOST_PARSE_ERRORS and (opening := _ELEMENT.search(text, position)):
        try:
            position = decoder.raw_decode(text, opening.end())[1]
        except (ValueError, RecursionError):
            position, errors = opening.end(), errors + 1
        else:
            element = text[opening.end() : position].replace("\n", " ") + "\n"
            found.write(element.encode(errors="surrogateescape"))
    return found.getvalue()


def _backwards(file: BinaryIO, start: int, end: int) -> Iterator[tuple[int, bytes]]:
    """Each line with its offset. A line over `LINE_BYTES` is skipped."""
    position = line_end = end
    while position > start:
        size = min(_BLOCK, position - start)
        position -= size
        file.seek(position)
        block = file.read(size)
        cut = len(block)
        while (cut := block.rfind(b"\n", 0, cut)) >= 0 or position == start:
            offset = position + cut + 1
            if line_end <= position + size:
                yield offset, block[cut + 1 : line_end - position]
            elif line_end - offset <= LINE_BYTES:
                file.seek(offset)
                yield offset, file.read(line_end - offset)
            line_end = offset - 1
            if cut < 0:
                return


def _decompressed_ends(file: BinaryIO, path: str) -> tuple[bytes, tuple[int, bytes]]:
    """Zstandard can't seek, so the middle is decompressed and discarded."""
    import zstandard

    tail: deque[bytes] = deque(maxlen=_TAIL_BYTES // _BLOCK)
    try:
        with zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True) as reader:
            head = reader.read(_HEAD_BYTES)
            tail.extend(iter(lambda: reader.read(_BLOCK), b""))
            size = reader.tell()
    except zstandard.ZstdError as error:
        raise InvalidInputError(
            f"{path} is a damaged Zstandard archive ({error}). Use another copy of the log."
        ) from None
    data = b"".join(tail)
    return head, (size - len(data), data)
