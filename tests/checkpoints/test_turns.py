import os
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path

from long_term_task.ledger.db.models import Task
from long_term_task.ledger.execution import runs, starting, trees
from long_term_task.ledger.plans import graph
from tests.checkpoints.repo import agent
from tests.support import wait_for


def until(name):
    return f'until [ -e "$HOME/{name}" ]; do sleep 0.05; done'


def test_a_goal_with_a_check_has_the_tree_to_itself_across_tasks(repo, make, run, cli):
    line = f'touch half "$HOME/began"; {until("go")}; rm half; touch first'
    first = make([agent(line, check="true")], name="first")
    second = make(
        [{"id": "b", "run": "test ! -e half && test -e first", "retries": 0}], name="next"
    )
    with ThreadPoolExecutor() as pool:
        try:
            ends = [pool.submit(copy_context().run, run, first)]
            wait_for((Path.home() / "began").exists, timeout=60)
            ends.append(pool.submit(copy_context().run, run, second))
            reason = "waits for its turn in the working tree, behind first › a"
            wait_for(lambda: reason in cli("status", "next").out, timeout=60)
        finally:
            (Path.home() / "go").touch()
    assert [each.result() for each in ends] == ["completed", "completed"]
    assert first.diff()["goals"][0]["shared_with"] == []


def test_goals_that_overlapped_share_their_diffs(repo, make, run, cli):
    goals = [agent(f'touch {a} "$HOME/{a}"; {until(b)}', a, timeout="60s") for a, b in ("ab", "ba")]
    assert run(make(goals, order="free", parallel=2)) == "completed"
    assert "# a: shared with b" in cli("diff", "job", "a").out
    assert "shared with b" in cli("goal", "reopen", "job", "a", "--undo", code=1).err


def test_turns_go_in_order_but_a_goals_own_work_does_not_wait_for_it(repo, make, store):
    def claim(name, goal, **env):
        task_id = make([goal], name=name).id
        with store.write() as tx:
            task = tx.get_one(Task, task_id)
            run, row = runs.begin(tx, task, os.getpid(), None, 600), graph.find(tx, task, "a")
            rules = trees.rules_of(tx, task, row, store.work_dir, "/")
            return task_id, starting.claim(tx, task, row, run, rules, env) == "turn"

    command = {"id": "a", "run": "true"}
    first, waits = claim("first", agent("true"))
    assert not waits
    assert claim("checked", agent("true", check="true"))[1]
    assert claim("later", command)[1]
    assert not claim("fetch", {"id": "a", "fetch": "http://127.0.0.1/"})[1]
    assert not claim("inner", command, LTT_TASK_ID=first, LTT_GOAL_ID="a")[1]
