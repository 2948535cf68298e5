"""Several agents on one plan, and their whiteboard."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

from long_term_task import LongTermTaskError, TaskManager
from tests.support import AWKWARD_TITLE, events_named


def test_a_lease_that_runs_out_frees_the_goal_and_refuses_its_old_holder(make, clock):
    task = make(["Only"])
    (old,) = task.next(claim=True, agent="a", lease="1m")
    clock.advance(50)
    task.next(renew=old["claim"], lease="1m")
    clock.advance(50)
    assert task.next(claim=True, agent="b") == []
    clock.advance(11)
    (new,) = task.next(claim=True, agent="b")
    with pytest.raises(LongTermTaskError, match="claim"):
        task.done(result="late", claim=old["claim"])
    assert task.done(result="new", claim=new["claim"])["result"] == "new"
    assert [each["agent_id"] for each in events_named(task, "goal_completed")] == ["b"]


def test_parallel_writers_to_different_goals_lose_no_update(make):
    task = make([{"id": f"g{n}", "title": "Old"} for n in range(8)], order="free")

    def change(number):
        task.goal_edit(f"g{number}", title=f"New {number}")
        task.done(f"g{number}", result=number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(change, range(8)))
    goals = [(goal["title"], goal["result"]) for goal in task.describe()["goals"]]
    assert goals == [(f"New {n}", n) for n in range(8)] and task.is_completed


def test_an_entry_replaces_only_its_agents_and_shows_everywhere(make):
    task = make(["Only"])
    for agent, data in (("a", {"old": 1}), ("b", "halfway"), ("a", {"new": 2})):
        task.board(agent, data)
    expected = {"agents": {"a": {"new": 2}, "b": "halfway"}}
    assert json.loads((task.task_dir / "whiteboard.json").read_text()) == expected
    assert task.board() == task.describe()["whiteboard"] == expected
    assert "halfway" in task.report() and "halfway" in task.report("html")
    assert events_named(task, "whiteboard_update")[-1]["progress_data"] == {"new": 2}


def test_a_bad_entry_is_refused_and_the_old_one_stays(make):
    task = make(["Only"])
    task.board("a", 1)
    for agent, data in (("a", float("nan")), ("a", {1}), ("a", "x" * 70_000), (" ", 2)):
        with pytest.raises(LongTermTaskError):
            task.board(agent, data)
    assert task.board() == {"agents": {"a": 1}}


def test_board_takes_an_entry_as_an_argument_or_from_stdin(warm):
    task = warm.apply(["Only"])
    warm("board", task, "--agent", "a", "--data", '{"step": 1}')
    entry = json.dumps([AWKWARD_TITLE], ensure_ascii=False)
    warm("board", task, "--agent", "b", "--data", "-", stdin=entry)
    assert "not JSON" in warm("board", task, "--agent", "a", "--data", "-", stdin="{", code=1).err
    warm("board", task, "--agent", "a", code=2)
    assert warm.json("board", task) == {"agents": {"a": {"step": 1}, "b": [AWKWARD_TITLE]}}
    assert AWKWARD_TITLE in warm("status", task).out


def work(task_id, agent):
    """Any error, such as "database is locked", fails the test."""
    task, finished = TaskManager().get_task(task_id), []
    while claimed := task.next(claim=True, agent=agent):
        task.done(result=agent, claim=claimed[0]["claim"])
        finished.append(claimed[0]["id"])
        task.board(agent, finished)
        on_disk = json.loads((task.task_dir / "whiteboard.json").read_text())
        assert on_disk["agents"][agent] == finished
    return finished


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.extended
def test_16_processes_finish_500_goals_once_each_and_lose_no_write(make):
    task = make([f"Goal {number}" for number in range(500)], order="free")
    agents = [f"agent-{number}" for number in range(16)]
    with ProcessPoolExecutor(16, multiprocessing.get_context("fork")) as pool:
        lists = list(pool.map(work, [task.id] * 16, agents))
    finished = {agent: goals for agent, goals in zip(agents, lists, strict=True) if goals}
    assert sum(map(len, lists)) == 500 and len(finished) > 1
    assert json.loads((task.task_dir / "whiteboard.json").read_text()) == {"agents": finished}
    recorded = {g["id"]: (g["result"], g["run_count"]) for g in task.describe()["goals"]}
    assert recorded == {goal: (agent, 1) for agent, goals in finished.items() for goal in goals}
    for name, count in (("goal_completed", 500), ("whiteboard_update", 500), ("task_completed", 1)):
        assert len(events_named(task, name)) == count
