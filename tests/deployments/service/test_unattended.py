"""What the shared service and its worker do with nobody waiting."""

import time

import httpx
import pytest

from tests.deployments.service.helpers import prefect, reach
from tests.support import GATED, NOTE, is_alive, noting, ran, wait_for

TRACED = f"echo $$ > pids; {GATED}"


def test_the_api_answers_401_without_the_password(api):
    assert api.url.startswith("http://127.0.0.1:")
    for auth in (None, ("ltt", "wrong")):
        assert httpx.post(f"{api.url}/flows/count", json={}, auth=auth).status_code == 401
    assert api.call("/flows/count", {}) == 1


@pytest.mark.slow
def test_a_plain_http_client_reports_a_callers_goal_and_triggers_one_step(warm, api, project):
    reading = 'cp "$LTT_INPUT" input'
    task = warm.apply([{"id": "mine", "title": "Mine"}, *noting("a", "b", a=f"{reading}; {NOTE}")])
    report = api.trigger(task=task, goal="mine", result="forty-two", step=True)
    assert api.ending(report)["type"] == "COMPLETED"
    assert warm.json("status", task)["goals"][0]["result"] == "forty-two" and not ran(project)
    assert api.ending(api.trigger(task=task, step=True))["type"] == "COMPLETED"
    assert ran(project) == ["a"] and "forty-two" in (project / "input").read_text()
    assert warm.json("status", task)["current_step"] == 2


@pytest.mark.slow
def test_prefect_deployment_run_completes_a_task_and_then_its_next_cycle(warm, project):
    task = warm.apply(noting("a", "b"))
    watch = ["--watch", "--watch-interval", "1"]
    prefect(warm, "deployment", "run", "long-term-task/advance", "-p", f"task={task}", *watch)
    assert reach(warm, task, status="completed")["cycle"] == 1
    its_own = wait_for(lambda: warm.json("status", task)["deployment"])
    prefect(warm, "deployment", "run", its_own, *watch)
    assert reach(warm, task, status="completed")["cycle"] == 2
    assert ran(project) == list("abab")


@pytest.mark.slow
def test_a_schedule_fires_by_itself_and_leaves_callers_goals_and_approvals_alone(warm, api):
    def scheduled(name, *goals):
        return warm.apply(list(goals), name, schedule="* * * * *")

    (first,), approval = noting("a"), {"title": "Agree", "approval": True}
    waiting = {
        scheduled("only-callers", "Mine"): 0,
        scheduled("only-approval", approval): 0,
        scheduled("then-callers", first, "Mine"): 1,
        scheduled("then-approval", first, approval): 1,
    }
    automatic = scheduled("automatic", first)
    assert reach(warm, automatic, status="completed")["slots"]["ran"] >= 1
    for task in (automatic, *waiting):
        wait_for(lambda task=task: api.runs(task, "COMPLETED"), pause=0.5)
    for task, steps in waiting.items():
        status = warm.json("status", task)
        assert (status["status"], status["current_step"]) == ("waiting", steps)
        assert warm.events(task, "goal_ready")
    assert "5 active" in warm("doctor").out


@pytest.mark.slow
def test_done_approve_resume_and_retry_after_continue_a_task_and_a_step_does_not(warm, project):
    stepped = warm.apply(noting("step", "never"), "stepped")
    warm("exec", stepped, "--step")
    reported = warm.apply(["Mine", *noting("nor-this")], "reported")
    warm("exec", reported, "--step")

    not_yet = """[ -e asked ] || { touch asked; echo '{"retry_after": "33s"}' > "$LTT_OUTPUT"; }"""
    delayed = warm.apply(noting("later", later=not_yet), "delayed")
    assert warm.json("exec", delayed)["status"] == "waiting"

    done = warm.apply(["Mine", *noting("done")], "done")
    warm("done", done)
    approved = warm.apply([{"title": "Agree", "approval": True}, *noting("approved")], "approved")
    warm("approve", approved, "Agree")
    resumed = warm.apply(noting("gate", "resumed", gate=GATED), "resumed")
    process = warm.start("exec", resumed)
    wait_for(lambda: "gate" in ran(project))
    warm("pause", resumed)
    (project / "go").touch()
    process.communicate()
    assert "resumed" not in ran(project)
    warm("resume", resumed)

    for task in (done, approved, resumed, delayed):
        reach(warm, task, status="completed")
    assert sorted(ran(project)) == ["approved", "done", "gate", "resumed", "step"]
    assert warm.events(delayed, "task_failed") == []


@pytest.mark.slow
def test_a_lost_executor_is_continued_and_its_run_marked_crashed(warm, api, project):
    task = warm.apply(noting("a", "b", "c", b=TRACED))
    client = warm.start("exec", task)
    wait_for(lambda: "b" in ran(project))
    (lost,) = api.runs(task, "RUNNING")
    handler = (project / "pids").read_text()
    client.kill()
    wait_for(lambda: ran(project).count("b") == 2, 60)
    assert not is_alive(handler)
    (project / "go").touch()
    reach(warm, task, status="completed")
    assert api.ending(lost["id"])["type"] == "CRASHED"
    assert ran(project) == list("abbc") and len(warm.events(task, "executor_orphaned")) == 1


@pytest.mark.parametrize("route", [pytest.param("worker", marks=pytest.mark.slow), "warm"])
def test_cancel_stops_the_handler_and_its_children_and_spends_no_retry(warm, api, project, route):
    task = warm.apply(noting("a", "b", a=f"sleep 300 & echo $$ $! > pids; {GATED}"))
    client = warm.start("exec", task) if route == "warm" else None
    if not client:
        api.trigger(task=task)
    wait_for(lambda: ran(project))
    (run,) = api.runs(task, "RUNNING")
    api.call(f"/flow_runs/{run['id']}/set_state", {"state": {"type": "CANCELLING"}})
    assert api.ending(run["id"])["type"] == "CANCELLED"
    wait_for(lambda: not any(map(is_alive, (project / "pids").read_text().split())), 30)
    if client:
        assert "cancelled" in client.communicate()[1] and client.returncode == 1
    assert reach(warm, task, status="idle")["state"]["retry_count"] == 0
    assert warm.json("watchdog")["continued"] == [] and ran(project) == ["a"]


@pytest.mark.slow
def test_the_standing_watchdog_and_prune_deployments_run(warm, api):
    old, unfinished = warm.apply(["Mine"], "old"), warm.apply(["Mine"], "unfinished")
    warm("done", old)
    old_enough = time.time() + 1
    wait_for(lambda: time.time() > old_enough)
    pruning = api.trigger("long-term-task/prune", older_than="1s")
    for run in (api.trigger("long-term-task/watchdog"), pruning):
        assert api.ending(run)["type"] == "COMPLETED"
    assert [each["id"] for each in warm.json("list")] == [unfinished]
