"""`ltt hook`, given the events that Claude Code and Codex document."""

import json
import os
import re
import shlex
import sqlite3
import subprocess
from contextlib import closing

import pytest

from long_term_task import TaskManager
from long_term_task.agents import hook
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.specs.spec import GoalSpec, TaskSpec
from tests.ledger.resume.helpers import add, titles
from tests.support import AWKWARD_TITLE, ltt_in

RESUMING = "Resuming previously interrupted task: "


class Conversation:
    """Each method sends an event, and returns the text that would reach the agent."""

    def __init__(self, deliver, session):
        self._deliver, self._session = deliver, session

    def send(self, name, **fields):
        output = self._deliver({"hook_event_name": name, "session_id": self._session, **fields})
        if output is None:
            return None
        if name == "Stop" and "decision" in output:
            assert output.keys() == {"decision", "reason"} and output["decision"] == "block"
            return output["reason"]
        assert output.keys() == {"hookSpecificOutput"}
        assert output["hookSpecificOutput"]["hookEventName"] == name
        return output["hookSpecificOutput"]["additionalContext"]

    def starts(self, source="startup"):
        return self.send("SessionStart", source=source)

    def hears(self, prompt="Something else first.", **fields):
        return self.send("UserPromptSubmit", prompt=prompt, **fields)

    def stops(self, saying="Done."):
        return self.send("Stop", last_assistant_message=saying)


@pytest.fixture
def queue(manager):
    return manager.queue


@pytest.fixture
def talk(manager):
    return lambda session: Conversation(
        lambda event: hook.answer(manager._workspace, event), session
    )


@pytest.fixture
def chat(talk, queue):
    """A conversation that is working on A."""
    queue.start("s", "A", "step of A", "criteria of A")
    return talk("s")


def test_a_message_parks_the_work_once_whatever_it_says(chat, queue):
    told = chat.hears("Cancel that, forget it. 取消")
    (item,) = queue.list()["items"]
    assert len(told.splitlines()) == 2
    assert all(f"queue {verb} {item['id']}" in told for verb in ("cancel", "defer", "priority"))
    assert chat.hears() is None and titles(queue, all=True) == ["A"]


def test_the_command_in_the_notice_unparks_the_work(talk, queue):
    queue.start("it's", title := f"{AWKWARD_TITLE} 'x'", "step")
    words = shlex.split(re.search(r"`(\S+ queue start .*)` unparks", talk("it's").hears())[1])
    assert words[3:] == ["--session", "it's", "--title", title]
    assert queue.start(words[4], words[6])["item"]["context"] == "step"
    assert talk("it's").stops() is None


def test_an_item_holds_the_agent_once_for_each_user_message(chat):
    for _ in range(2):
        chat.hears()
        reason = chat.stops()
        assert reason.startswith(f"{RESUMING}A\nNext step: step of A\nDone when: criteria of A")
        assert chat.hears(reason) is None  # Codex sends it back as a prompt.
        assert chat.stops() is None


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({"transcript_path": "/log.jsonl", "prompt_id": "p"}, "hookSpecificOutput"),
        ({"transcript_path": "/log.jsonl", "turn_id": "1"}, "decision"),
        ({"transcript_path": None, "turn_id": "1"}, "decision"),
        ({}, "decision"),
    ],
    ids=["Claude Code", "Codex", "Codex with no log", "OpenClaw"],
)
def test_each_harness_is_continued_in_its_own_form(chat, manager, fields, key):
    chat.hears()
    event = {"hook_event_name": "Stop", "session_id": "s", **fields}
    output = hook.answer(manager._workspace, event)
    assert output.keys() - {"reason"} == {key} and RESUMING in str(output)


@pytest.mark.parametrize("hours", [0, 13])
def test_work_whose_resumption_was_dropped_comes_with_the_next_prompt(chat, queue, clock, hours):
    assert "step of A" not in chat.hears()
    for _ in range(2):
        chat.stops()  # The model never sees this.
        clock.advance(hours * 3600)
        assert f"{RESUMING}A\nNext step: step of A\nDone when: criteria of A" in chat.hears()
    chat.stops()
    queue.start("s", "A")
    assert RESUMING not in chat.hears()


def test_after_a_message_parked_work_is_finished_by_its_id_and_not_by_mistake(chat, queue):
    chat.hears("What time is it?")
    answer = queue.done("s")
    a = answer["item"]["id"]
    assert answer["finished"] is None and f"{a} was parked" in answer["reason"]
    chat.hears("Go on, and use tabs.")
    answer = queue.done("s", a)
    assert (answer["status"], answer["finished"]["state"]) == ("empty", "done")
    assert chat.stops() is None


def test_the_advice_works_in_a_login_shell_outside_the_project(project, tmp_path):
    work = ["--work-dir", str(tmp_path / "it's here")]
    ltt_in(project, *work, "queue", "start", "--session", "s", "--title", "A", "--context", "a")
    told = json.loads(ltt_in(project, *work, "hook", stdin=PROMPT).out)["hookSpecificOutput"]
    line = re.search(r"`([^`]*)` finishes it", told["additionalContext"])[1]
    env = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"}
    output = subprocess.check_output(["bash", "-lc", line], env=env, cwd=tmp_path)
    assert json.loads(output)["finished"]["title"] == "A"


def test_work_that_was_never_marked_done_is_not_lost_and_does_not_loop(chat, queue):
    chat.hears()
    queue.start("s", "B", "step of B")
    assert "“B” was not marked done" in chat.stops()
    assert chat.stops() is None and titles(queue) == ["B"]


def test_a_question_to_the_user_is_not_talked_over(chat):
    chat.hears()
    assert chat.stops("Which branch should I use?") is None
    chat.hears("main")
    assert chat.stops(None).startswith(RESUMING)


def test_cancelled_and_deferred_work_does_not_hold_the_agent(chat, queue, clock):
    chat.hears()
    queue.cancel(add(queue, "B", session="s")[0])
    queue.defer(queue.list()["items"][0]["id"], "2h")
    assert chat.stops() is None
    clock.advance(7200)
    chat.hears()
    assert chat.stops().startswith(f"{RESUMING}A")


def test_retried_messages_subagents_and_other_events_park_nothing(chat, queue):
    chat.hears(message_id="m1")
    queue.start("s", "A")
    assert chat.hears(message_id="m1") is chat.hears(agent_id="sub") is None
    assert chat.hears("<task-notification>built") is chat.send("PreCompact") is None
    assert titles(queue) == []


def test_after_a_compaction_it_gives_the_goal_the_next_step_and_the_criteria(talk, queue, make):
    task = make([{"title": "Export page 3", "acceptance": "300 rows"}])
    queue.start("s", "Export", "Open page 3", "Every page is in", task.id)
    told = talk("s").starts("compact")
    assert told.splitlines()[1:3] == ["Next step: Open page 3", "Done when: Every page is in"]
    assert "Next: Export page 3" in told and "300 rows" in told


@pytest.mark.parametrize("letter", ["x", "文"])
def test_the_longest_work_fits_the_harnesses_limits(talk, queue, make, letter):
    task = make([{"title": f"{n} {letter * 900}", "acceptance": letter * 900} for n in range(9)])
    for n in range(9):
        queue.start("s", f"{n}{letter * 999}", letter * 20_000, letter * 20_000, task.id)
    chat = talk("s")
    for told in (chat.starts("resume"), chat.hears(), chat.stops()):
        assert len(told.encode()) < 8000


def test_with_1000_tasks_the_output_stays_short_with_the_next_action_first(chat, talk, store):
    with store.write() as tx:
        for n in range(1000):
            tasks.create(tx, TaskSpec(f"Task {n}", [GoalSpec("goal")], timezone="UTC"))
    own, other = chat.starts("compact"), talk("new").starts()
    assert own.splitlines()[1] == "Next step: step of A" and "tasks: 1000" in other
    assert len(own + other) < 1000


def test_an_unrelated_conversation_is_not_held_or_handed_anothers_work(chat, talk, queue, make):
    chat.hears()
    make(["goal"])
    add(queue, "Nobody's")
    other = talk("other")
    note = other.starts()
    assert len(note.splitlines()) == 3 and "session id: other" in note and "sessions: 1" in note
    assert "step of" not in note
    assert other.hears() is other.stops() is None
    assert titles(queue) == ["A", "Nobody's"]


def test_a_long_turn_is_not_silence_but_an_hour_after_it_is(clock, talk, queue):
    chat = talk("s")
    for end_turn in (chat.stops, lambda: chat.starts("resume")):
        chat.hears()
        queue.start("s", "A", "step")
        chat.starts("compact")
        clock.advance(5 * 3600)
        assert titles(queue) == []
        end_turn()
        clock.advance(3600)
        assert titles(queue) == ["A"]


@pytest.mark.parametrize(
    "message",
    [
        "I found two configs. Which one should I edit?",
        "**Shall I delete the old rows?**",
        "Is it https://example.org/a?",
        "Do you want me to run `make`? It takes an hour.",
        "Which database?\r\n\r\n1. SQLite\r\n   no server\r\n2. PostgreSQL",
        "Which database?\n\n- SQLite\n- PostgreSQL\n\nI would take the first.",
        "Which plan?\n\n| Plan | Cost |\n|---|---|\n| A | 1 |",
        "Which way?\n\nOption A: rewrite.\n\nOption B: patch.",
        "Can I run this?\n\n```sh\nrm -r build\n\nmake\n```",
        "Should I go on?\n\nI'll wait for your answer.",
        "The migration drops a table. Please confirm before I run it.",
        "Let me know which you prefer.",
        "I need your API key to go on.",
        "Tests pass. Should I push now",
        "你想用哪个数据库？",
        "要继续吗",
        "要继续吗?我可以先备份。",
        "请确认是否删除旧数据。",
        "你想用 SQLite 还是 PostgreSQL。",
        "用哪个方案？\n\n方案一：重写\n方案二：打补丁",
        "脚本已就绪，等你确认后再执行。",
    ],
)
def test_these_closing_messages_ask_a_question(message):
    assert hook.asks_a_question(message)


@pytest.mark.parametrize(
    "message",
    [
        "",
        "Done. Let me know if you need anything else.",
        "Done. If you need more, please tell me.",
        "Why did it fail? A stale cache.\n\nI cleared it, and the tests pass.",
        "See https://example.org/a?b=1 and /search?q=x.",
        "It now uses `a?.b`, user?.name and ok ? 1 : 2.",
        "Fixed:\n\n```py\nask('Sure?')\n```",
        'I added the section "What is ltt?" to the FAQ.',
        "Changes:\n- one\n- two\n\nAll tests pass.",
        "已完成，共导出 300 行。",
        "已完成。如有问题请告诉我。",
        "已新增“如何安装？”一节。",
        "已检查文件是否存在，结果正常。",
    ],
)
def test_these_closing_messages_do_not(message):
    assert not hook.asks_a_question(message)


class TestRealProcesses:
    @pytest.fixture
    def database(self):
        return "sqlite"

    @pytest.fixture
    def talk(self, cold, project):
        def talk(session, **harness):
            def deliver(event):
                stdin = json.dumps(event | harness | {"cwd": str(project)})
                return json.loads(cold("hook", stdin=stdin).out or "null")

            return Conversation(deliver, session)

        return talk

    def test_a_is_interrupted_by_b_and_b_by_c_and_both_come_back(self, talk, queue):
        chat = talk("s")
        for name, following in ("AB", "BC"):
            queue.start("s", name, f"step of {name}", f"criteria of {name}")
            assert f"“{name}”" in chat.hears(f"Do {following} first.")
        queue.start("s", "C", "step of C")
        for name in "AB":
            queue.done("s")
            assert chat.stops().splitlines()[:3] == [
                f"{RESUMING}{name}",
                f"Next step: step of {name}",
                f"Done when: criteria of {name}",
            ]
        assert queue.done("s")["finished"]["title"] == "B"
        assert chat.stops() is None and titles(queue) == []

    def test_work_parked_under_one_agent_resumes_under_another(self, talk, queue):
        claude = talk("claude", transcript_path="/log.jsonl")
        codex = talk("codex", turn_id="1", transcript_path=None)
        queue.start("claude", "导出", "第 3 页", "全部导出")
        claude.hears()
        assert claude.send("SessionEnd", reason="logout") is None
        assert "other sessions: 1" in codex.starts()
        queue.pop("codex")
        assert codex.stops(None).startswith(f"{RESUMING}导出\nNext step: 第 3 页\nDone when: 全部")


PROMPT = json.dumps({"hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "Hi"})


@pytest.fixture
def ledger(work_dir):
    """The file of a ledger in which PROMPT would park some work."""
    manager = TaskManager()
    manager.queue.start("s", "A", "step")
    manager._workspace.store.close()
    return work_dir / "ledger.db"


@pytest.mark.parametrize("stdin", ["{", "[]", '{"hook_event_name": "Stop", "session_id": 1}'])
def test_bad_input_is_passed_over(cli, ledger, stdin):
    assert cli("hook", stdin=stdin).out == ""


@pytest.mark.parametrize("flags", [["--work-dir"], ["--json=1"]])
def test_bad_flags_do_not_block_the_prompt(cold, ledger, flags):
    assert cold("hook", *flags, stdin=PROMPT).out == ""


def test_it_is_silent_inside_a_goal(cold, ledger):
    assert cold("hook", stdin=PROMPT, env={"LTT_GOAL_ID": "g1"}).out == ""
    assert "parked" in cold("hook", "--unknown", stdin=PROMPT).out


@pytest.mark.parametrize("fault", ["damaged", "newer"])
def test_an_unusable_ledger_is_left_as_it_is(cold, ledger, fault):
    if fault == "damaged":
        ledger.write_bytes(b"not a database" * 500)
    else:
        with closing(sqlite3.connect(ledger, isolation_level=None)) as connection:
            connection.execute("UPDATE ltt_schema SET version_num = '9999'")
    before = ledger.read_bytes()
    assert cold("hook", stdin=PROMPT).out == "" and ledger.read_bytes() == before


def test_it_creates_no_work_directory(cold, tmp_path):
    for named in (str(tmp_path / "work"), ""):
        assert cold("hook", stdin=PROMPT, env={"LTT_WORK_DIR": named}).out == ""
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["home", "project"]


def test_it_does_not_use_an_untrusted_work_directory(cold, ledger, project):
    (project / ".ltt").mkdir()
    (project / ".ltt" / "ledger.db").write_bytes(ledger.read_bytes())
    assert cold("hook", stdin=PROMPT, env={"LTT_WORK_DIR": ""}).out == ""
    assert [path.name for path in (project / ".ltt").iterdir()] == ["ledger.db"]


@pytest.mark.slow
def test_it_gives_up_on_a_locked_ledger_and_on_stdin_that_never_closes(cold, ledger):
    with closing(sqlite3.connect(ledger, isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        starved = cold.start("hook", stdin=subprocess.PIPE)
        locked = cold.start("hook", stdin=subprocess.PIPE)
        assert locked.communicate(PROMPT, timeout=60)[0] == "" and locked.returncode == 0
        assert starved.wait(60) == 0 and starved.communicate()[0] == ""


@pytest.mark.slow
def test_through_the_service_it_answers_and_lets_go_of_the_pipes(warm, work_dir):
    warm("queue", "start", "--session", "s", "--title", "A", "--context", "step")
    with closing(sqlite3.connect(work_dir / "ledger.db", isolation_level=None)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        never_closed, ours = os.pipe()
        starved = warm.start("hook", stdin=never_closed)
        locked = warm.start("hook", stdin=subprocess.PIPE)
        try:
            # A harness reads to the end of the output, so the service too must close it.
            assert locked.communicate(PROMPT, timeout=30)[0] == "" and locked.returncode == 0
            assert starved.communicate(timeout=30)[0] == "" and starved.returncode == 0
        finally:
            os.close(ours)
            os.close(never_closed)
    assert "parked" in warm("hook", stdin=PROMPT).out  # The call that gave up parked nothing.
    warm("queue", "clear")
