"""Exit codes, errors and the commands that run nothing."""

import re
import shlex
import subprocess

import pytest

from long_term_task.cli.app import app
from tests.support import noting, ran, write_task


def test_the_example_in_the_help_works(cli):
    start, *lines = re.findall(r"^ +ltt (.+)$", cli("--help").out, re.MULTILINE)
    assert "plan.md" in cli(*shlex.split(start), code=1).err  # It lacks only its file.
    shown = [cli(*shlex.split(line)).out for line in lines]
    assert re.search(r"^ID: [a-f][0-9a-f]{7}$", shown[0], re.MULTILINE)
    assert "1/3 goals" in shown[-1]


def test_the_help_leads_with_the_daily_commands_and_names_each_of_the_rest_once(cli):
    _, _, daily, more, *_ = cli("--help").out.split("\n\n")
    described = re.findall(r"^  (\w+)  +[A-Z].*\w\.$", daily, re.MULTILINE)
    assert described == ["start", "inbox", "approve", "answer", "status", "brief", "run"]
    named = re.findall(r"(?:  |, )([a-z]+)(?=,|$)", more, re.MULTILINE)
    assert sorted(described + named) == sorted(app.list_commands(None))


def test_exec_on_the_callers_goals_reports_them(cli):
    created = cli.json("create", "--name", "n", "--goals", "a，b,c")
    assert created["goals"] == ["a", "b", "c"]
    assert "Nothing was run" in cli("exec", "n", "--step").out
    assert cli.json("list")[0]["steps"] == "1/3"
    assert cli.json("exec", "n")["status"] == "completed"


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (["status", "absent", "--json"], 1),
        (["check", "absent", "--format", "json"], 1),
        (["--json", "apply", "absent.yaml"], 1),
        (["status", "--bogus", "--json"], 2),
        (["statsu", "--json"], 2),
    ],
    ids=str,
)
def test_an_error_is_short_and_is_json_on_request(cli, args, code):
    failed = cli(*args, code=code)
    assert failed.json.keys() == {"status", "code", "message"} and failed.json["status"] == "error"
    assert failed.err == f"Error: {failed.json['message']}\n"


def test_a_bad_task_file_names_the_line_and_stores_nothing(cli, project):
    (project / "task.yaml").write_text("name: job\ngoals:\n  - title: A\n    rnu: date\n")
    err = cli("run", "task.yaml", code=1).err
    assert re.search(r"(line |:)4\b", err) and "run" in err
    assert cli.json("list") == []


def test_a_work_directory_that_came_with_a_clone_runs_nothing(ltt, project, tmp_path):
    clone = tmp_path / "clone"
    ltt.in_process("apply", write_task(project, noting("a")), "--work-dir", ".ltt")
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for args in (["init"], ["add", "-f", "."], ["commit", "-m", "All"], ["clone", ".", clone]):
        subprocess.run(["git", *identity, *args], check=True, capture_output=True)
    assert "--work-dir" in ltt("exec", "job", cwd=clone, env={"LTT_WORK_DIR": ""}, code=1).err
    assert ran(project) == ran(clone) == []


def test_the_quick_commands_do_not_import_prefect(cold):
    create = ["create", "--name", "n", "--goals", "a,b,c"]
    on_task = [[name, "n"] for name in ("check", "status", "next", "done", "exec")]
    for args in (create, ["list"], *on_task):
        imports = cold(*args, env={"PYTHONPROFILEIMPORTTIME": "1"}).err
        packages = set(re.findall(r"\| +(\w+)", imports))
        assert "sqlalchemy" in packages and "prefect" not in packages, args
