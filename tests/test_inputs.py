"""Files as people and their programs really save them: the clean result, or the cause."""

import json
import subprocess
import sys

import pytest

from long_term_task import LongTermTaskError, TaskManager
from long_term_task.handlers import call, verdict
from long_term_task.ledger import textfile
from long_term_task.ledger.knowledge.judging import same_request
from long_term_task.ledger.specs import taskfile
from long_term_task.templates.markdown import escape
from tests.transcripts.logs import EXPECTED, TALK, claude_log, summary_of

TASK = "name: 每日论文\ngoals:\n  - title: 下载列表\n    run: echo 你好\n    retry_delay: 5s\n"
saved_any_way = pytest.mark.parametrize(
    ("encoding", "line_end"),
    [
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-be", "\n"),
        ("gbk", "\r\n"),
        ("utf-8", "\r"),
    ],
)


def read_task(folder, text, encoding="utf-8"):
    (folder / "task.yaml").write_bytes(text.encode(encoding))
    with taskfile.reading(str(folder / "task.yaml")) as (spec, _):
        return spec


@saved_any_way
def test_a_task_file_reads_the_same_however_it_is_saved(project, encoding, line_end):
    assert read_task(project, TASK.replace("\n", line_end), encoding) == read_task(project, TASK)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-8", "测试 论文 €5 привет 🚀 ⚠️警告 █████░░░ Größe $$$%%%^^^ charset=gb18030中文"),
        ("utf-16", "测试 … 🚀 Größe job"),
        ("utf-16-le", "测试 论文 股票 🚀 job"),
        ("utf-16-be", "测试 论文 股票 🚀 job"),
        ("gbk", "每日论文摘要 下载今天的论文列表"),
        ("cp1252", "Müller café Größe año €5 São naïve don’t Überprüfung"),
    ],
)
def test_a_short_name_is_stored_as_written(project, encoding, names):
    for name in names.split():
        for rest in ("goals: [a]\n", f"goals:\n  - title: {name}\n    run: echo hi\n"):
            assert read_task(project, f"name: {name}\n{rest}", encoding).name == name


@pytest.mark.parametrize(("encoding", "lines"), [("utf-8", 10), ("utf-8", 30_000), ("gbk", 10)])
def test_a_file_may_have_its_only_chinese_at_the_end(project, encoding, lines):
    text = "# a comment\n" * lines + "goals: [a]\nname: 每日论文摘要\n"
    assert read_task(project, text, encoding).name == "每日论文摘要"


def test_a_file_in_no_known_encoding_is_refused_with_the_cause(project):
    text = "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\x81"
    with pytest.raises(LongTermTaskError, match=r"not UTF-8.*Save it as UTF-8"):
        read_task(project, text, "latin-1")


@pytest.mark.parametrize(
    ("printed", "text"),
    [
        (b"", ""),
        (b"\x1b[31mERROR\x1b[0m", "\x1b[31mERROR\x1b[0m"),
        ("\x1b[1;32m✓\x1b[0m 完成 🚀".encode(), "\x1b[1;32m✓\x1b[0m 完成 🚀"),
        ("前四章已翻译。\n接下来翻译第五章".encode()[:-1], "前四章已翻译。\n接下来翻译第五\ufffd"),
        ("前四章已翻译。\n接下来翻译第五章".encode()[:-2], "前四章已翻译。\n接下来翻译第五\ufffd"),
        ("下载".encode() + b" \xff ok", "下载 \ufffd ok"),
        ("论文.txt\0周报.txt\0".encode(), "论文.txt\ufffd周报.txt\ufffd"),
        ("Müller\r\n".encode("cp1252"), "M\ufffdller\n"),
        ("完成".encode("utf-8-sig"), "完成"),
    ],
)
def test_output_is_kept_whatever_it_holds(printed, text):
    assert textfile.decode_output(printed) == text


@pytest.mark.parametrize("word", ["测试", "论文", "股票", "巡检", "备份", "价格上涨", "没有数据"])
@pytest.mark.parametrize("cut", [1, 2])
def test_output_cut_inside_a_character_loses_only_that_one(word, cut):
    assert textfile.decode_output(f"已完成{word}".encode()[:-cut]) == f"已完成{word[:-1]}\ufffd"


def test_a_huge_run_of_one_sign_is_escaped():
    """In quadratic time, each of these would take hours."""
    size = 2_000_000
    assert escape("#" * size + "x") == "#" * size + "x"
    assert escape("x" + "#" * size) == "x" + r"\#" * size
    assert escape("<1" * size) == "<1" * size


@pytest.mark.parametrize("key", ["RETRY_DELAY", "Retry-Delay", "retryDelay", "retry delay"])
def test_a_key_may_be_spelled_loosely(project, key):
    assert read_task(project, TASK.replace("retry_delay", key)) == read_task(project, TASK)


@pytest.mark.parametrize("text", ["yes", "no", "1.10", "09:00", "010", "2025-01-02", "issue#12"])
def test_what_yaml_would_convert_stays_text(project, text):
    spec = read_task(project, f"name: {text} # 1 note\nenv:\n  A: {text}\ngoals:\n  - {text}\n")
    assert (spec.name, spec.env["A"], spec.goals[0].title) == (text, text, text)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("    run", "\trun", "line 4.*tabs"),
        ("    run", "\u3000\u3000run", "line 4.*full-width"),
        ("run: ", "run：", "line 4.*full-width"),
        ("name: ", "name：", "line 1.*full-width"),
        ("下载列表", "修复 bug #12", "line 3.*quotes"),
        ("echo 你好", "! grep x", "line 4.*quotes"),
        ("retry_delay: 5s", "Run: ls", "given twice"),
    ],
)
def test_a_task_file_that_would_be_misread_is_refused(project, old, new, cause):
    with pytest.raises(LongTermTaskError, match=cause):
        read_task(project, TASK.replace(old, new))


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n")])
def test_a_handlers_output_is_utf_8_with_loosely_spelt_keys(project, encoding, line_end):
    text = '{\n\t"Result": "结果",\n\t"FINDINGS": ["价格上涨"],\n\t"skipRest": true\n}\n'
    (project / "out").write_bytes(text.replace("\n", line_end).encode(encoding))
    output = verdict.read_output(project / "out", "")
    assert (output.result, output.findings[0].text, output.skip_rest) == ("结果", "价格上涨", True)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"result"：1}', "in place of '：'"),
        ("{“result”: 1}", "in place of '“'"),
        ('{"result": 1, "Result": 2}', "given twice"),
        ('{"findings": ["a"], "findings": ["b"]}', "given twice"),
        ('{"skip_rest": "no"}', "true or false"),
    ],
)
def test_a_handlers_output_that_would_be_misread_is_refused(project, text, cause):
    (project / "out").write_text(text)
    with pytest.raises(LongTermTaskError, match=cause):
        verdict.read_output(project / "out", "")


def test_a_function_may_spell_its_output_keys_in_another_case(project):
    (project / "steps.py").write_text("def go(_): return {'Findings': ['It is up']}")
    (project / "in").write_text("{}")
    env = {"LTT_INPUT": "in", "LTT_OUTPUT": "out"}
    subprocess.run([sys.executable, "-P", call.__file__, "steps:go"], env=env, check=True)
    assert verdict.read_output(project / "out", "").findings[0].text == "It is up"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "said",
    [
        '{"success": false, "error": "没有数据"}',
        '  {"Success": "False", "Error": "没有数据"}',
        '{\n\t"success": 0,\n\t"error": "没有数据"\n}',
        "{'success': False, 'error': '没有数据'}",
        '{"success"：false，"error"："没有数据"}',
    ],
)
def test_a_failure_on_stdout_is_never_taken_for_success(said, encoding):
    printed = f"working\r\n{said}\r\n".encode(encoding)
    assert "没有数据" in verdict.declared_failure(textfile.decode_output(printed)).error


@pytest.mark.parametrize(
    "said", ["", "success: false", '{"success": true, "last": {"success": false}}', '{"n": 0}']
)
def test_other_stdout_is_no_failure(said):
    assert verdict.declared_failure(said) is None


@saved_any_way
def test_a_queue_file_reads_the_same_however_it_is_saved(tmp_path, encoding, line_end):
    text = '[\n\t{"Title": "导出数据", "CONTEXT": {"页": 2}, "createdAt": 100}\n]\n'
    (tmp_path / "memory").mkdir()
    path = tmp_path / "memory" / "task-resume-queue.json"
    path.write_bytes(text.replace("\n", line_end).encode(encoding))
    item = (manager := TaskManager()).queue.pop()["item"]
    manager._workspace.store.close()
    assert (item["title"], item["context"], item["created_at"]) == ("导出数据", '{"页": 2}', 100)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    "text",
    [
        json.dumps(claude_log(TALK)),
        json.dumps(claude_log(TALK), indent=2).replace("\n", "\r\n"),
        json.dumps(claude_log(TALK))[:-1] + ', {"type": "us',
    ],
    ids=["array", "indented array", "cut array"],
)
def test_a_log_without_a_record_on_each_line_reads_the_same(project, text, encoding):
    assert summary_of(project, text.encode(encoding)) == EXPECTED


@pytest.mark.slow
def test_the_end_of_a_huge_array_is_found(project):
    earlier = claude_log([("user", "Say hello"), ("assistant", "Hello. " * 500)]) * 10_000
    assert EXPECTED in summary_of(project, json.dumps(earlier + claude_log(TALK)))


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("Export page 2, then email it", "export page 2 and then email it", True),
        ("Page 2 is done. Then send it", "page 2 done, and now just send it", True),
        ("Fix the test and also push", "actually fix the test, after that push", True),
        ("导出数据，然后发邮件", "导出数据，接着发邮件", True),
        ("export page 2, then 3", "export page 2 and then 4", False),
        ("test, then deploy", "deploy and then test", False),
        ("test and deploy", "test or deploy", False),
        ("it is ready, then push", "it isn't ready and then push", False),
        ("deploy now", "deploy later", False),
        ("edit docs/now.md", "edit docs/also.md", False),
        ("edit then.py", "edit and.py", False),
        ("run it with --now", "run it with --simply", False),
        ("email An today", "email today", False),
    ],
)
def test_only_filler_may_differ_between_requests(one, other, is_same):
    assert same_request(one, other) is is_same


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_a_failure_is_seen_in_utf_16_without_a_byte_order_mark(encoding):
    printed = 'working\n{"success": false, "error": "disk full"}\n'.encode(encoding)
    assert verdict.declared_failure(textfile.decode_output(printed)).error == "disk full"
