"""Running a parent runs its subtasks."""

import json
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.support import GATED, LTT, NOTE, events_named, is_alive, noting, ran, row_of, wait_for

MERGE = f'{NOTE}; cp "$LTT_INPUT" input.json'


@pytest.fixture
def family(make, manager):
    """family(a=LINE, …) gives a parent whose goal `merge` waits for a subtask of each line."""

    def family(**lines):
        parent = make(noting("merge", merge=MERGE), name=uuid4().hex)
        goals = [goal | {"retries": 0} for goal in noting(*lines, **lines)]
        return parent, *(manager.create_subtask(parent.id, goal) for goal in goals)

    return family


def flow_runs(api, *tasks):
    named = {"flow_runs": {"name": {"any_": [task.name for task in tasks]}}}
    return api.post("/flow_runs/filter", json=named).raise_for_status().json()


def given(project):
    return [each["result"] for each in json.loads((project / "input.json").read_text())["subtasks"]]


def test_subtasks_run_side_by_side_as_subflows_and_feed_the_parent(
    family, run, on_prefect, project
):
    meet = "touch {0}; until [ -e {1} ]; do sleep 0.05; done; printf {0}"
    parent, *children = family(a=meet.format("a", "b"), b=meet.format("b", "a"))
    assert run(parent) == "completed" and given(project) == ["a", "b"]
    subflows = flow_runs(on_prefect, *children)
    assert len(subflows) == 2 and all(each["parent_task_run_id"] for each in subflows)


@pytest.mark.slow
def test_a_failed_subtask_fails_the_run_and_only_it_is_tried_again(family, run, project):
    parent, *_ = family(a=f"{NOTE}; test -e fixed", b=NOTE)
    assert run(parent) == "failed" and "status 1" in parent.state["last_error"]
    (project / "fixed").touch()
    assert run(parent) == "completed" and sorted(ran(project)) == ["a", "a", "b", "merge"]


@pytest.mark.slow
@pytest.mark.extended
def test_a_goal_that_says_not_now_runs_again_after_its_subtasks(make, run, project):
    (project / "work.sh").write_text(
        f"""echo "$2" >> ran
        [ "$2" = Split ] || exit 0
        '{LTT}' create --name part --goal Part --parent "$1" > /dev/null
        [ "$LTT_ATTEMPT" = 2 ] || exit 75"""
    )
    parent = make(["Split"], handler="sh work.sh")
    assert run(parent) == "completed" and ran(project) == ["Split", "Part", "Split"]
    assert len(parent.state["subtasks"]) == 1 and not events_named(parent, "task_failed")


@pytest.mark.slow
@pytest.mark.extended
def test_finishing_a_nested_subtask_continues_the_top_with_no_service(
    make, manager, run, on_prefect, project
):
    parent = make(noting("merge"))
    split = f"'{LTT}' create --name leaf --goal Mine --parent $LTT_TASK_ID"
    manager.create_subtask(parent.id, {"title": "Split", "run": split})
    assert run(parent) == "waiting"
    manager.get_task("leaf").run()
    assert parent.is_completed and ran(project) == ["merge"]


@pytest.mark.slow
@pytest.mark.extended
def test_a_pause_lets_running_subtasks_finish_and_holds_the_parent(family, manager, run, project):
    parent, child = family(a=GATED)
    with ThreadPoolExecutor() as pool:
        pool.submit(
            lambda: (
                wait_for(lambda: ran(project)),
                manager.pause_task(parent.id),
                (project / "go").touch(),
            )
        )
        assert run(parent) == "paused"
    manager.resume_task(parent.id)
    assert child.is_completed and ran(project) == ["a"]
    assert run(parent, is_wake_up=True) == "completed"


@pytest.mark.slow
def test_cancel_stops_the_subtasks_and_nothing_runs_on(family, run, on_prefect, project):
    parent, child = family(a="echo $$ > ran; sleep 100")

    def cancel():
        (flow_run,) = wait_for(lambda: ran(project) and flow_runs(on_prefect, parent))
        path = f"/flow_runs/{flow_run['id']}/set_state"
        on_prefect.post(path, json={"state": {"type": "CANCELLING"}}).raise_for_status()

    with ThreadPoolExecutor() as pool:
        pool.submit(cancel)
        assert run(parent) == "cancelled"
    wait_for(lambda: not is_alive(ran(project)[0]), 10)
    assert (child.state["retry_count"], row_of(child).intent, row_of(parent).intent) == (
        0,
        None,
        None,
    )


@pytest.mark.slow
def test_one_exec_recovers_the_subtasks_of_a_killed_parent(family, cold, on_prefect, project):
    parent, _ = family(a=GATED)
    process = cold.start("exec", parent.id)
    wait_for(lambda: ran(project))
    process.kill()
    process.communicate()
    assert parent.status == "orphaned"
    (project / "go").touch()
    assert cold.json("exec", parent.id)["status"] == "completed"
    assert ran(project) == ["a", "a", "merge"]


@pytest.mark.slow
def test_an_approval_waits_across_a_restart_and_siblings_do_not_run_again(
    family, manager, cli, on_prefect, project
):
    parent, _ = family(a=NOTE)
    child = manager.create_subtask(parent.id, {"id": "ok", "title": "Agree", "approval": True})
    assert cli.json("exec", parent.id)["status"] == "waiting"
    assert [each["kind"] for each in events_named(child, "goal_ready")] == ["approval"]
    cli("approve", child.id, "ok")
    assert cli.json("exec", parent.id)["status"] == "completed" and ran(project) == ["a", "merge"]
