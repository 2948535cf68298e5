"""A bad value spoils only its own attempt or event."""

import json
import shlex
import sys

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from long_term_task import FileReporter
from long_term_task.blocks import Ledger
from long_term_task.blocks.base import saved_block
from long_term_task.deployments import doctor
from long_term_task.flows import mirror
from long_term_task.handlers.job import Job
from tests.ledger.helpers import statuses
from tests.support import events_named, wait_for


def writing(output, **goal):
    return {"run": f'echo {shlex.quote(json.dumps(output))} > "$LTT_OUTPUT"', "retries": 0, **goal}


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


@pytest.fixture
def beside(make, run, project):
    """Runs a goal beside one that lasts until the first has failed. Gives the first's error."""

    def beside(goal):
        failed = f"{sys.executable} -m long_term_task events job | grep -q task_failed_final"
        other = {"id": "other", "run": f"touch began; until {failed}; do sleep 0.1; done"}
        goal |= {"id": "bad", "run": f"until [ -e began ]; do sleep 0.05; done; {goal['run']}"}
        task = make([other, goal], order="free", parallel=2)
        assert run(task) == "failed"
        assert statuses(task) == {"other": "done", "bad": "failed"}
        assert not events_named(task, "executor_orphaned")
        (failure,) = events_named(task, "task_failed")
        assert task.state["last_error"] == failure["error"]
        return failure["error"]

    return beside


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ({"findings": [{"text": "It is 2.", "corrects": "f9"}]}, "has no finding f9"),
        ({"retry_after": "9999-12-31T23:59:59-12:00"}, "9999-12-31"),
    ],
)
def test_bad_output_fails_its_own_goal_and_no_other(beside, output, cause):
    assert cause in beside(writing(output))


@pytest.mark.parametrize("where", ["__init__", "run"])
def test_an_unexpected_exception_is_the_goals_failure(make, run, monkeypatch, where):
    monkeypatch.setattr(Job, where, lambda *_: 1 / 0)
    task = make([{"id": "a", "run": "true", "retries": 1, "retry_delay": "0s"}])
    assert run(task) == "failed"
    assert [e["error"] for e in events_named(task, "task_failed")] == [
        "The attempt failed inside ltt: ZeroDivisionError: division by zero"
    ] * 2


def test_findings_outlast_a_not_now(make, run):
    output = {"retry_after": "1h", "findings": ["Tea is green."], "goals": ["More"]}
    task = make([writing(output, id="a")])
    assert run(task) == "waiting"
    assert [each["text"] for each in task.finding_list()] == ["Tea is green."]
    assert "New goals are not added" in task.logs()[0]["output"]


def test_a_check_that_sends_ltts_own_event_changes_nothing(cli, project):
    (project / "pose.py").write_text(
        "import os\nfrom long_term_task import FileReporter, TaskManager\n"
        "task = TaskManager().get_task(os.environ['LTT_TASK_ID'])\n"
        "assert FileReporter(task.task_dir).send('goal_completed', {})\n"
    )
    cli.apply([{"id": "a", "check": f"{sys.executable} pose.py"}])
    assert cli.json("exec", "job")["completed_goals"] == ["a"]


def test_an_event_that_prefect_refuses_is_skipped_and_shown_by_doctor(make, store, on_prefect):
    task = make(["a"])
    task.board("me", nested(300))
    FileReporter(task.task_dir).send("goal_completed", {"result_key": []})
    task.board("me", "later")
    mirror.catch_up(saved_block(Ledger, store))

    def in_prefect():
        body = {"filter": {"resource": {"id": [f"ltt.task.{task.id}"]}}}
        listed = on_prefect.post("/events/filter", json=body).json()["events"]
        return {(each["event"], each["resource"]["ltt.source"]) for each in listed}

    sent = {("ltt.whiteboard_update", "ltt"), ("ltt.goal_completed", "tracker")}
    wait_for(lambda: in_prefect() == sent)
    (shown,) = [check for check in doctor.examine(store, {}) if check.name == "events"]
    assert not shown.ok and f"event {task.events()[0]['id']} of task {task.id}" in shown.detail


_SCALARS = st.sampled_from(
    [None, True, False, 0, -1, 1.5, 10**400, 1e308, float("nan"), float("inf"), nested(300),
     nested(900), "", " ", "\0", "\ud800", "f1", "f999", "a", "1h", "tomorrow", "é中", "9" * 5000,
     "0001-01-01T00:00:00+12:00", "9999-12-31T23:59:59-12:00", "{{ 7*7 }}"]
)  # fmt: skip
_OUTPUT_KEYS = ["result", "findings", "goals", "retry_after", "skip_rest"]
_KEYS = st.sampled_from(
    [*_OUTPUT_KEYS, "text", "key", "source", "new", "corrects", "confirms", "title", "id", "needs",
     "retries", "timeout", "acceptance", "approval", "__class__", ""]
)  # fmt: skip
_VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)  # fmt: skip


def _entries(required):
    others = st.dictionaries(_KEYS, _VALUES, max_size=1)
    return st.lists(others.map(lambda entry: {required: "Some words", **entry}), max_size=2)


_OUTPUTS = st.one_of(
    _VALUES,
    st.dictionaries(st.sampled_from(_OUTPUT_KEYS), _VALUES, min_size=1, max_size=2),
    st.fixed_dictionaries({"findings": _entries("text")}),
    st.fixed_dictionaries({"goals": _entries("title")}),
)


@pytest.mark.slow
@pytest.mark.extended
def test_output_of_any_json_shape_never_crashes_the_run(make, manager, store, run, project):
    outcomes = set()

    @seed(11)
    @settings(
        max_examples=60, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    @given(_OUTPUTS)
    def feed(output):
        (project / "output.json").write_text(json.dumps(output))
        task = make([{"id": "a", "run": 'cp output.json "$LTT_OUTPUT"', "retries": 0}])
        try:
            task.finding_add("Tea is green.")
            outcomes.add(run(task, step=True))
            assert not events_named(task, "executor_orphaned")
            assert "inside ltt" not in (task.state["last_error"] or "")
            assert task.describe() and task.context() and task.report("html") and task.brief()
        finally:
            manager.delete_task(task.id, soft=False)

    feed()
    assert {"completed", "failed"} <= outcomes <= {"completed", "failed", "stepped", "waiting"}
