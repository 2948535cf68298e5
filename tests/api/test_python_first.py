"""Tasks that are made of a user's own functions."""

import functools
import re
import subprocess
import sys

import pytest

from long_term_task.ledger.errors import InvalidInputError
from tests.support import REPOSITORY


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def script(tmp_path):
    """The manual's example, outside the current folder."""
    page = (REPOSITORY / "docs/how-to/use-python.md").read_text()
    (path := tmp_path / "my-flow.py").write_text(
        re.search(r"```python\n(.*?)```", page, re.DOTALL)[1].replace("task.run(again=True)", "")
    )
    return path


def test_a_scripts_function_is_run_by_ltt_and_applying_twice_makes_one_task(manager, script, run):
    for _ in range(2):
        subprocess.run([sys.executable, script], check=True)
    (task,) = manager.list_tasks()
    assert (run(task), task.describe()["goals"][0]["result"]) == ("completed", 1)


def test_a_script_that_makes_its_task_on_import_is_told_so(manager, script, run):
    unguarded = script.read_text().replace('__name__ == "__main__"', "True")
    script.write_text(unguarded.replace('"call": count', '"call": count, "retries": 0'))
    subprocess.run([sys.executable, script], check=True)
    (task,) = manager.list_tasks()
    assert run(task) == "failed" and 'if __name__ == "__main__"' in task.state["last_error"]


def test_what_cannot_be_imported_is_refused(manager):
    def closure(_):
        return manager

    for function in (lambda _: 1, closure, functools.partial(print), manager.list_tasks):
        with pytest.raises(InvalidInputError, match="top of a module"):
            manager.apply({"name": "job", "goals": [{"id": "a", "call": function}]})


def test_the_interpreter_is_the_named_one_or_else_the_one_that_made_the_task(
    make, run, project, monkeypatch
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare"], check=True)
    (project / "steps.py").write_text("import sys\ndef where(_): return sys.prefix")
    plan = [{"id": "a", "call": "steps:where"}]
    tasks = [make(plan, name="named", python="bare/bin/python")]
    for name in ("bare", "gone"):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "executable", str(project / name / "bin/python"))
            tasks.append(make(plan, name=name))
    assert [run(task) for task in tasks] == ["completed"] * 3
    prefixes = [task.describe()["goals"][0]["result"] for task in tasks]
    assert prefixes == [str(project / "bare")] * 2 + [sys.prefix]


def test_a_name_means_the_module_in_the_tasks_folder_as_in_the_release(manager, run, project):
    (project / "tests.py").write_text("def f(_): return 'mine'")  # This process has one too.
    task = manager.create_task("job", [{"id": "a", "call": "tests:f"}])
    assert (run(task), task.describe()["goals"][0]["result"]) == ("completed", "mine")
