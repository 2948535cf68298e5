"""`ltt start` and `ltt pause --now`."""

import asyncio
import os
import resource
import subprocess
import sys

import pytest

from long_term_task import TaskManager, confinement
from long_term_task.agents import server
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import attempts
from long_term_task.operations import starting
from long_term_task.operations.workspace import Workspace
from tests.ledger.execution.turns import on_goal
from tests.support import is_alive, row_of, wait_for

PLAN = "# Login\n\n- [x] T001 Table\n- [ ] T002 Form\n"


def program(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{lines}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def hand_over(manager, project, monkeypatch):
    """All of `start` but the service."""
    (project / "plan.md").write_text(PLAN)
    for client in ("claude", "codex"):
        program(project / "bin" / client, "exit 1")
    monkeypatch.setenv("PATH", str(project / "bin"))

    def hand_over(source, agent=None, check=None, user="person"):
        ws = Workspace(manager._workspace.store, manager._workspace.starter, user=user)
        return starting.start(ws, source, agent, check)

    return hand_over


def test_one_command_starts_the_service_and_the_plan_gets_done(own, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    (plan := project / "specs/001-login/tasks.md").parent.mkdir(parents=True)
    plan.write_text(PLAN)
    agent = program(project / "agent", "cat > /dev/null; touch form.py")
    said = own("start", plan, "--agent", agent, "--check", "test -f form.py").out
    for part in ("[x] g1  T001", "[ ] g2  T002", f"For 1 goal: {agent}", "Budget: none", "http://"):
        assert part in said
    wait_for(lambda: own.status("Login")["status"] == "completed")
    assert [each["confirmed_by"] for each in own.status("Login")["goals"]] == [None, "check"]
    assert (project / "form.py").exists()


def test_goals_get_the_callers_path_and_pause_now_spends_no_retry(warm, project):
    program(
        project / "venv/bin/work", 'echo "$$ $VIRTUAL_ENV" > seen; test -f go || exec sleep 600'
    )
    task = warm.apply([{"title": "a", "run": "work", "retries": 0}])
    venv = project / "venv"
    env = {"PATH": f"{venv}/bin:{os.environ['PATH']}", "VIRTUAL_ENV": str(venv)}
    warm("start", task, env=env)
    pid, seen = wait_for(
        lambda: (project / "seen").exists() and (project / "seen").read_text()
    ).split()
    assert seen == str(venv)
    assert warm.json("start", task, env=env)["status"] == "running"
    warm("pause", task, "--now")
    wait_for(lambda: not is_alive(int(pid)))
    assert [each["status"] for each in warm.status(task)["goals"]] == ["todo"]
    (project / "go").touch()
    warm("start", task, env=env)
    wait_for(lambda: warm.status(task)["status"] == "completed")


def test_python_and_mcp_hand_tasks_over_too(warm, project):
    (project / "plan.md").write_text("# Python\n- [ ] Build\n  run: touch built")
    manager = TaskManager(warm.service["work_dir"])
    ids = [manager.start("plan.md").id, warm.apply([{"title": "a", "run": "true"}])]
    tools = server.build(manager._workspace, allow_commands=False)
    asyncio.run(tools.call_tool("task_start", {"task": ids[1]}))
    wait_for(lambda: all(warm.status(each)["status"] == "completed" for each in ids))
    assert (project / "built").exists()


@pytest.mark.parametrize(
    ("given", "stored", "may_edit"),
    [
        ("claude", "claude --permission-mode acceptEdits", True),
        ("codex", "codex --sandbox workspace-write", True),
        ("claude --model opus", "claude --model opus", False),
    ],
)
def test_only_a_bare_client_is_let_edit(hand_over, given, stored, may_edit):
    (worker,) = hand_over("plan.md", given).workers
    assert (worker.name, "may edit" in worker.permissions) == (stored, may_edit)


def test_it_says_who_does_the_steps_of_a_batch(make):
    steps = [{"fetch": "http://127.0.0.1/${item}"}, {"title": "Notes", "agent": ["notes"]}]
    task = make([{"id": "list", "run": "ls"}, {"for_each": "list", "id": "each", "goals": steps}])
    workers = starting.start(task._workspace, task.id, None, None).workers
    assert [each.name for each in workers] == ["the task's commands", "ltt's own fetch", "notes"]


def test_later_applies_keep_the_options_until_they_are_withdrawn(hand_over, manager, project):
    task = manager.apply("plan.md")
    hand_over("Login", "codex", "make test")
    (project / "plan.md").write_text(f"---\ncheck: make lint\n---\n{PLAN}- [ ] T003 Mail")
    with pytest.warns(UserWarning, match="The file's `check` is not used"):
        manager.apply("plan.md")
    last = task.describe()["goals"][-1]
    assert (last["kind"], last["check"], row_of(task).intent) == ("agent", "make test", "end")
    assert hand_over("plan.md", check="").check == "make lint"
    assert len(hand_over("Login", check="").changes["gates_removed"]) == 3


def test_a_plan_that_nobody_would_do_is_refused_and_not_stored(hand_over, manager):
    with pytest.raises(RefusedError, match="--agent claude"):
        hand_over("plan.md")
    assert manager.list_tasks() == []


def test_a_task_whose_budget_is_spent_is_not_said_to_run(hand_over, make):
    task = make(["a"], agent=["true"], budget={"runs": 1})
    on_goal(task, "g1", lambda *at: attempts.stop(*at[:2], attempts.begin(*at, agent_runs=1)))
    with pytest.raises(RefusedError, match="1 of 1 runs"):
        hand_over(task.id)
    hand_over(make(["a"], agent=["true"], budget={"runs": 2}).id)
    assert row_of(task).intent == "end"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows another process's limits.")
@pytest.mark.parametrize(("kind", "counts"), [("RLIMIT_FSIZE", True), ("RLIMIT_NOFILE", False)])
def test_only_a_limit_that_is_set_on_purpose_keeps_a_caller_from_starting(kind, counts):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as caller:
        resource.prlimit(caller.pid, getattr(resource, kind), (100, 100))
        assert confinement.is_capped(caller.pid, os.getpid()) == counts
        assert not confinement.is_capped(os.getpid(), caller.pid)


def test_mcp_starts_a_stored_task_but_stores_no_command(hand_over, make):
    task = make([{"title": "a", "run": "true"}])
    for arguments in (["plan.md"], [task.id, "claude"], [task.id, None, ""]):
        with pytest.raises(RefusedError, match="--allow-commands"):
            hand_over(*arguments, user="agent")
    assert row_of(task).intent is None
    hand_over(task.id, user="agent")
    assert row_of(task).intent == "end"


@pytest.mark.parametrize(
    ("env", "cause"), [({"LTT_GOAL_ID": "g1"}, "running goal"), ({"CODEX_SANDBOX": "1"}, "sandbox")]
)
def test_neither_a_running_goal_nor_a_sandbox_starts_a_task(make, cli, env, cause):
    task = make(["a"], agent=["true"], check="false")
    env = {**env, "LTT_TASK_ID": task.id}
    assert cause in cli("start", task.id, "--check", "true", env=env, code=1).err
    assert (row_of(task).intent, row_of(task).spec.check) == (None, "false")
