"""Errors, as people get to see them."""

import subprocess
import sys

import pytest

from long_term_task import LongTermTaskError
from long_term_task.text import shorten, without_traceback


def failed_run(project, source):
    (project / "test_a.py").write_text(source)
    argv = [sys.executable, "-m", "pytest", "test_a.py"]
    env = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    printed = subprocess.run(argv, env=env, capture_output=True, text=True, check=False).stdout
    return f"The command exited with status 2.\n{printed[-2048:]}"


def test_the_inbox_gives_the_cause_of_a_failed_pytest_run(make, cli, project):
    task = make([{"title": "Test", "retries": 0}])
    task.fail(error=failed_run(project, "import absent"))
    cause = "ERROR test_a.py - ModuleNotFoundError: No module named 'absent'"
    shown = cli("inbox", code=None).out
    assert cause in shown and "_gcd_import" not in shown and "!!!" not in shown


def test_the_inbox_cuts_several_failed_tests_between_lines(make, cli, project):
    task = make([{"title": "Test", "retries": 0}])
    source = "".join(f"def test_{n}(): raise ValueError('no such row {n}')\n" for n in range(5))
    task.fail(error=failed_run(project, source))
    shown = [each.strip() for each in cli("inbox").out.splitlines() if "test_a.py" in each]
    assert shown == [
        "Test: FAILED test_a.py::test_0 - ValueError: no such row 0 …",
        "FAILED test_a.py::test_4 - ValueError: no such row 4",
    ]


def test_each_failed_test_gets_a_whole_line(project):
    source = (
        "def test_sum(): assert [1, 2] == [1, 3]\n"
        "class TestB:\n"
        "    def test_long(self): raise ValueError('far ' * 20 + 'too long')\n"
    )
    assert without_traceback(failed_run(project, source)).splitlines() == [
        "FAILED test_a.py::test_sum - assert [1, 2] == [1, 3]",
        f"FAILED test_a.py::TestB::test_long - ValueError: {'far ' * 20}too long",
    ]


@pytest.mark.parametrize("limit", range(80, 400, 13))
def test_an_error_is_cut_between_lines(limit):
    lines = ["The command exited with status 1.", *(f"step {n} of many" for n in range(99)), "Why"]
    short = shorten("\n".join(lines), limit)
    assert len(short) <= limit and set(short.splitlines()) <= {*lines, "…"}
    assert short.startswith(lines[0]) and short.endswith("\nWhy")
    assert len(shorten("x" * 999, limit)) == limit


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({"per": "day"}, "Unknown key `per`. A budget takes: usd, tokens"),
        ({"usd": "$2"}, "`usd` must be a number, such as 2.5."),
    ],
)
def test_a_wrong_budget_gets_a_plain_message(make, budget, message):
    with pytest.raises(LongTermTaskError, match=f"line [0-9]: {message}"):
        make(["a"], budget=budget)


@pytest.mark.parametrize(("key", "value"), [("verify", ["mine"]), ("fallback", {"a": 1})])
def test_a_key_with_several_forms_is_named_in_its_message(make, key, value):
    with pytest.raises(LongTermTaskError, match=f"`{key}` must be .* such as claude"):
        make([{"id": "a", "agent": "claude", key: value}])
