import os
import sqlite3
from contextlib import closing

import pytest
import zstandard

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.transcripts import summarize
from tests.transcripts import logs
from tests.transcripts.logs import EXPECTED, TALK, claude_log, jsonl, summary_of

CLEAN = jsonl(claude_log(TALK))
CHINESE = [("user", "把手册翻译成德语"), ("assistant", "前四章已翻译。接下来翻译第五章。")]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_chinese_log_reads_the_same_however_it_is_saved(tmp_path, encoding, line_end):
    text = jsonl(claude_log([*CHINESE, ("user", "继续")])).replace("\n", line_end)
    assert summary_of(tmp_path, text.encode(encoding)) == (
        "未完成的请求：把手册翻译成德语\n已完成：\n- 前四章已翻译。\n下一步：\n- 接下来翻译第五章。"
    )


def test_chinese_is_read_after_megabytes_of_english(tmp_path):
    earlier = [("user", "Say hello"), ("assistant", "Hello. " * 500)] * 1_000
    text = jsonl(claude_log([*earlier, *CHINESE]))
    assert "把手册翻译成德语" in summary_of(tmp_path, text.encode())


def test_a_half_written_last_line_is_skipped(tmp_path):
    assert summary_of(tmp_path, CLEAN + CLEAN[:70]) == EXPECTED


def test_a_last_line_cut_inside_a_character_is_skipped(tmp_path):
    assert summary_of(tmp_path, (CLEAN + '{"type": "user", "text": "继').encode()[:-1]) == EXPECTED


def test_an_archive_of_several_frames_is_read(tmp_path):
    frames = (zstandard.compress(part.encode()) for part in (CLEAN[:99], CLEAN[99:]))
    assert summary_of(tmp_path, b"".join(frames)) == EXPECTED


def test_a_giant_line_is_passed_over(tmp_path):
    assert summary_of(tmp_path, CLEAN + "x" * 9_000_000) == EXPECTED


@pytest.mark.parametrize("pack", [bytes, zstandard.compress])
def test_endless_tool_output_gives_the_first_request_and_says_so(tmp_path, pack):
    data = (CLEAN + jsonl([logs.claude_result("ok" * 400)]) * 32_000).encode()
    text = summary_of(tmp_path, pack(data))
    assert text.startswith(EXPECTED) and "middle of this long log was not read" in text


def test_an_unknown_format_gives_its_last_lines(tmp_path):
    text = summary_of(tmp_path, "".join(f"\x1b[1mline {n}\n" for n in range(500)))
    assert text.splitlines() == ["Last lines of the log:", *(f"line {n}" for n in range(460, 500))]


def test_unknown_json_gives_its_words(tmp_path):
    text = summary_of(tmp_path, [{"at": 1, "entry": {"text": "Row 40 is next"}}])
    assert text == "Last lines of the log:\nRow 40 is next"


def test_a_missing_log_is_left_to_the_caller(tmp_path):
    with pytest.raises(FileNotFoundError):
        summarize(str(tmp_path / "gone"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no readable conversation"),
        ([logs.claude_result("output")], "no readable conversation"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "is not UTF-8 text"),
        (CLEAN.encode("utf-16"), "is not UTF-8 text"),
        (b"\x28\xb5\x2f\xfd" + b"\xff" * 50, "damaged Zstandard"),
        (b"SQLite format 3\0" + b"\xff" * 200, "session store"),
    ],
)
def test_an_unusable_log_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(InvalidInputError, match=cause):
        summary_of(tmp_path, content)


def test_a_folder_or_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(InvalidInputError, match="not a file"):
            summarize(str(path))


def test_the_store_gives_the_named_session_or_the_latest_and_is_not_changed(tmp_path):
    path = tmp_path / "odd ?#name.sqlite"
    older = logs.openclaw_log([("user", "Sort the photos.")])
    store = logs.write_store(path, {"a": older, "b": logs.openclaw_log(TALK, day=2), "c": older})
    before = path.read_bytes()
    assert summarize(store).text == summarize(store, "unheard of").text == EXPECTED
    assert (
        "photos" in summarize(store, "a").text and "photos" in summarize(store, "agent:main:c").text
    )
    assert path.read_bytes() == before


def test_a_store_is_read_while_its_agent_writes(tmp_path):
    store = logs.write_store(tmp_path / "store", {"a": logs.openclaw_log(TALK)})
    with closing(sqlite3.connect(store)) as db:
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("DELETE FROM transcript_events")
        assert summarize(store).text == EXPECTED
