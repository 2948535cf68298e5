"""OpenClaw's SQLite store. It also holds credentials, so only two tables are ever queried."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from long_term_task import log
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.transcripts.files import LINE_BYTES, Lines

_FIRST_ROWS = 500


def is_store(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(16) == b"SQLite format 3\0"


def lines(path: str, session: str | None) -> Lines:
    """One session's records, last first. Send True to skip ahead to its first records."""
    try:
        uri = f"{Path(path).resolve().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=5)) as db:
            columns = {row[1] for row in db.execute("PRAGMA table_info(transcript_events)")}
            packed = "event_zstd" if "event_zstd" in columns else "NULL"
            rows = (
                f"SELECT seq, CAST(event_json AS BLOB), {packed} FROM transcript_events"
                " WHERE session_id = ?"
            )
            chosen = _named(db, session) or _latest(db, rows)
            for seq, plain, frame in db.execute(f"{rows} ORDER BY seq DESC", (chosen,)):
                if (yield _record(plain, frame)):
                    yield None
                    first = f"{rows} AND seq < ? ORDER BY seq LIMIT {_FIRST_ROWS}"
                    query = f"SELECT * FROM ({first}) ORDER BY seq DESC"
                    for row in db.execute(query, (chosen, seq)):
                        yield _record(*row[1:])
                    return
    except sqlite3.Error as error:
        raise InvalidInputError(
            f"Can't read {path} as OpenClaw's session store: {error}. "
            "Give the agent's openclaw-agent.sqlite, or a JSONL log."
        ) from None


def _named(db: sqlite3.Connection, session: str | None) -> str | None:
    for query in (
        "SELECT current_session_id FROM session_nodes WHERE session_key = ?",
        "SELECT session_id FROM transcript_events WHERE session_id = ? LIMIT 1",
    ):
        if session and (row := db.execute(query, (session,)).fetchone()):
            return str(row[0])
    return None


def _latest(db: sqlite3.Connection, rows: str) -> str | None:
    def last_active(session_id: str) -> str:
        for row in db.execute(f"{rows} ORDER BY seq DESC LIMIT 5", (session_id,)):
            with log.ignoring("date a record", ValueError, LookupError, TypeError, RecursionError):
                return str(json.loads(_record(*row[1:]))["timestamp"])
        return ""

    sessions = [row[0] for row in db.execute("SELECT DISTINCT session_id FROM transcript_events")]
    return max(sessions, key=last_active, default=None)


def _record(plain: bytes | None, frame: object) -> bytes:
    """A damaged or oversized row reads as an empty line."""
    if plain or not isinstance(frame, bytes):
        return plain if plain and len(plain) <= LINE_BYTES else b""
    import zstandard

    with log.ignoring("decompress a record", zstandard.ZstdError):
        return zstandard.ZstdDecompressor().stream_reader(frame).read(LINE_BYTES)
    return b""
