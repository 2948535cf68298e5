"""Times the conversation-log reader on logs of 1 GB, one at a time in a temporary folder."""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import zstandard

SECONDS_ALLOWED = 2
MEGABYTES_ALLOWED = 200
REQUEST = "Translate the handbook."
READER = """
import resource, sys
from long_term_task.transcripts import summarize
print(summarize(sys.argv[1]).text)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def line(role, content):
    return (
        json.dumps({"type": role, "message": {"role": role, "content": content}}).encode() + b"\n"
    )


def tool_output(size):
    return line("user", [{"type": "tool_result", "content": "test ok " * (size // 8)}])


TALK = line("user", REQUEST) + line("assistant", "Part 1 is done. Next I'll do part 2.")
# Each log is TALK and then its filler, again and again.
FILLERS = {
    "conversation": TALK + tool_output(4_000),
    "one giant line": b"x" * 1_000,
    "short tool output": tool_output(80),
    "long tool output": tool_output(16_000),
    "Zstandard archive": tool_output(4_000),
    "SQLite store": tool_output(16_000),
}


def write(path, case, size):
    filler = FILLERS[case]
    if case == "SQLite store":
        return write_store(path, [*TALK.splitlines(), *[filler] * (size // len(filler))])
    block = filler * (1_000_000 // len(filler) + 1)
    with (zstandard.open if case == "Zstandard archive" else open)(path, "wb") as file:
        file.write(TALK)
        for _ in range(size // len(block) + 1):
            file.write(block)
    return None


def write_store(path, records):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA synchronous = OFF")
        db.execute(
            "CREATE TABLE transcript_events"
            " (session_id, seq, event_json, event_zstd, PRIMARY KEY (session_id, seq))"
        )
        db.executemany("INSERT INTO transcript_events VALUES ('s', ?, ?, NULL)", enumerate(records))


def measure(path):
    """In a new process, so the time includes Python's start and the memory is the reader's."""
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", READER, path], text=True)
    seconds = time.perf_counter() - start
    peak = int(output.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    return seconds, peak / 1e6, REQUEST in output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    size = parser.parse_args().megabytes * 1024 * 1024
    passed = True
    for case in FILLERS:
        with tempfile.TemporaryDirectory() as folder:
            write(Path(folder, "log"), case, size)
            seconds, megabytes, found = measure(Path(folder, "log"))
        print(f"{case:20}{seconds:5.2f} s {megabytes:4.0f} MB  request found: {found}", flush=True)
        passed &= found and seconds < SECONDS_ALLOWED and megabytes < MEGABYTES_ALLOWED
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
