"""One attempt's commands, as real child processes."""

import json
import os
import tracemalloc
from contextlib import closing

import pytest

from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.handlers.logs import Log
from long_term_task.ledger.execution.endings import Deferred, Failed
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.starter import Starter
from tests.handlers.recorder import Recorded
from tests.support import AWKWARD_TITLE, is_alive, wait_for


@pytest.fixture
def attempt(make, store, project):
    def attempt(settings=None, env=None, log=lambda _: None, **goal):
        made = make([{"id": "only", "title": AWKWARD_TITLE, **goal}], **settings or {})
        starter = Starter(str(project), os.environ | (env or {}), os.getpid())
        with store.read() as tx:
            task = tasks.find(tx, made.id)
            job = Job(store, tx, task, graph.find(tx, task, "only"), starter)
        with ProcessGroup() as group:
            return job.run(group, log, Recorded())

    return attempt


@pytest.mark.parametrize(
    ("line", "result"),
    [
        ("echo out; echo err >&2", "out"),
        ('printf %s "$LTT_GOAL"', AWKWARD_TITLE),
        ("""echo out; echo '{"result": [1]}' > "$LTT_OUTPUT" """, [1]),
        ("cat; echo no stdin", "no stdin"),
        ("sleep 600 & echo not held by a background child", "not held by a background child"),
        ("""echo '{"success": false}'""", '{"success": false}'),
    ],
)
def test_the_result_is_the_output_file_or_else_stdout(attempt, line, result):
    assert attempt(run=line).result == result


@pytest.mark.parametrize(
    ("goal", "words"),
    [
        ({"run": "echo why >&2; exit 3"}, "status 3.\nwhy"),
        ({"run": "kill -9 $$"}, "signal 9"),
        ({"run": r"printf 'bad \377 byte'; exit 1"}, "byte"),
        ({"run": "true", "check": "echo no proof; false"}, "check exited with status 1.\nno proof"),
        ({"run": 'echo { > "$LTT_OUTPUT"'}, "not JSON"),
        ({"run": """echo '{"reslt": 1}' > "$LTT_OUTPUT" """}, "unknown key 'reslt'"),
        ({"run": """echo '{"skip_rest": "no"}' > "$LTT_OUTPUT" """}, "true or false"),
        ({"run": 'mkdir "$LTT_OUTPUT"'}, "Is a directory"),
        ({"call": "absent:main"}, "No module named 'absent'"),
        ({"settings": {"handler": "./absent"}}, "could not start"),
    ],
)
def test_a_failure_says_why(attempt, goal, words):
    assert words in attempt(**goal).error


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("def main(given): return {'seen': given['results']}", {"seen": {}}),
        ("def main(given): return {'result': 0}", 0),
        ("async def main(given): return '中文'", "中文"),
    ],
)
def test_a_function_returns_the_output_or_a_bare_result(attempt, project, source, result):
    (project / "work.py").write_text(source, encoding="utf-8")
    assert attempt(call="work:main").result == result


def test_a_handler_program_gets_the_task_and_the_title(attempt, manager, project):
    (project / "my handler.py").write_text("import json, sys; print(json.dumps(sys.argv[1:]))")
    result = attempt({"handler": "my handler.py"}).result
    assert json.loads(result) == [manager.get_task("job").id, AWKWARD_TITLE]


def test_a_handler_program_can_declare_failure_on_stdout(attempt, project):
    (project / "h.sh").write_text("""echo trying; echo '{"success": false, "error": "no key"}'""")
    assert attempt({"handler": "sh h.sh"}) == Failed("no key")


def test_exit_75_means_not_now(attempt):
    assert attempt(run="exit 75") == Deferred()


def test_a_handler_gets_its_environment_without_prefect_credentials(attempt):
    secrets = ("PREFECT_API_KEY", "PREFECT_API_AUTH_STRING", "PREFECT_SERVER_API_AUTH_STRING")
    env = dict.fromkeys(secrets, "hunter2") | {"MINE": "kept", "BOTH": "starter"}
    seen = attempt({"env": {"BOTH": "task"}}, env, run="env").result
    assert "hunter2" not in seen
    expected = {"MINE=kept", "BOTH=task", "LTT_GOAL_ID=only", "LTT_CYCLE=1", "LTT_ATTEMPT=1"}
    assert expected <= set(seen.splitlines())


def test_a_password_inside_the_api_url_is_withheld_too(attempt):
    env = {"PREFECT_API_URL": "http://me:hunter2@127.0.0.1:4200/api"}
    assert "hunter2" not in attempt(env=env, run="env").result


def test_a_time_out_ends_the_command_and_its_children(attempt, project):
    line = "(trap '' TERM; exec sleep 600) & echo $! > pid; wait"
    assert "timed out after 1s" in attempt(run=line, timeout="1s").error
    wait_for(lambda: not is_alive((project / "pid").read_text()), 10)


def test_huge_output_takes_bounded_memory_and_keeps_both_ends(attempt, tmp_path):
    attempt(run="true")  # So that imports aren't counted.
    forwarded = []
    tracemalloc.start()
    try:
        with closing(Log(tmp_path / "log", forwarded.append)) as log:
            line = "echo first; yes 0123456789 | head -c 110000000; echo last"
            result = attempt(run=line, log=log.write).result
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    kept = (tmp_path / "log").read_text()
    assert peak < 20e6 and len(kept) < 6e6 and sum(map(len, forwarded)) < 1e6
    assert kept.startswith("first") and kept.endswith("last\n") and "bytes left out" in kept
    assert result.endswith("last")


def test_long_stdout_is_cut_at_a_line(attempt, project):
    lines = [f"line {number}: 上海的结果" for number in range(9000)]
    (project / "printed").write_bytes("\r\n".join([*lines, ""]).encode())
    kept = attempt(run="cat printed").result.split("\n")
    assert 500 < len(kept) < len(lines) and kept == lines[-len(kept) :]
