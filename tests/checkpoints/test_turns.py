from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.checkpoints.repo import agent
from tests.support import LTT, wait_for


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
            ends = [pool.submit(run, first)]
            wait_for((Path.home() / "began").exists, timeout=60)
            ends.append(pool.submit(run, second))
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


def test_work_that_the_goal_waits_for_does_not_wait_for_the_goal(repo, make, run):
    make([{"id": "b", "run": "touch made"}], name="inner")
    assert (
        run(make([agent(f"{LTT} exec inner", check="test -e made", timeout="60s")])) == "completed"
    )
