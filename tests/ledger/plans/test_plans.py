"""Which goals are ready, and what applying a changed file keeps."""

import uuid

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from long_term_task.ledger.errors import InvalidInputError, LeaseLostError, RefusedError
from tests.ledger.helpers import claim, goals, ready, statuses
from tests.support import events_named


def test_a_goal_follows_its_sibling_unless_it_has_needs(make):
    task = make([*goals("a", "b"), {"id": "c", "needs": []}, {"id": "d", "needs": ["a", "c"]}])
    assert ready(task) == ["a", "c"]
    with pytest.raises(RefusedError, match="waits for other goals"):
        task.done("d")
    task.done("a")
    assert ready(task) == ["b", "c"]
    task.done("c")
    assert ready(task) == ["b", "d"]


def test_children_finish_first_and_a_bare_parent_finishes_with_them(make):
    task = make([{"id": "a"}, {"id": "p", "goals": goals("x", "y")}, {"id": "z"}])
    for goal in "axyz":
        assert ready(task) == [goal]
        task.done(goal)
    assert [each["goal_id"] for each in events_named(task, "goal_completed")] == list("axypz")
    assert task.is_completed


@pytest.mark.parametrize(
    "plan",
    [
        [{"id": "a", "needs": ["a"]}],
        [{"id": "a", "needs": ["b"]}, {"id": "b"}],
        [{"id": "p", "goals": [{"id": "x", "needs": ["p"]}]}],
        [{"id": "p", "needs": ["x"], "goals": goals("x")}],
    ],
)
def test_a_plan_that_could_never_finish_is_refused(make, manager, plan):
    with pytest.raises(InvalidInputError, match="in a cycle"):
        make(plan)
    assert manager.list_tasks() == []


@st.composite
def plans(draw):
    """A tree in which a goal needs only goals that end before it starts in plan order."""
    top, path, ended = [], [], []
    for number in range(draw(st.integers(1, 8))):
        depth = draw(st.integers(0, len(path)))
        ended += [goal["id"] for goal in path[depth:]]
        del path[depth:]
        goal = {"id": f"n{number}", "goals": []}
        if ended and draw(st.booleans()):
            goal["needs"] = draw(st.lists(st.sampled_from(ended), unique=True, max_size=3))
        (path[-1]["goals"] if path else top).append(goal)
        path.append(goal)
    return top


def ready_from_scratch(plan, order, done):
    def finished(siblings):
        for goal in siblings:
            below = set(finished(goal["goals"]))
            yield from below
            children = {child["id"] for child in goal["goals"]}
            if goal["id"] in done or (children and children <= below):
                yield goal["id"]

    over = set(finished(plan))

    def startable(siblings):
        for index, goal in enumerate(siblings):
            implied = [siblings[index - 1]["id"]] if index and order == "sequence" else []
            if goal["id"] not in over and over.issuperset(goal.get("needs", implied)):
                yield from startable(goal["goals"]) if goal["goals"] else [goal["id"]]

    return list(startable(plan))


@settings(max_examples=25, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(plans(), st.sampled_from(["sequence", "free"]), st.data())
def test_stored_readiness_equals_a_computation_from_scratch(make, plan, order, data):
    name, done = uuid.uuid4().hex, set()
    task = make(plan, name=name, order=order)
    while expected := ready_from_scratch(plan, order, done):
        assert ready(task) == expected
        done.add(task.done(data.draw(st.sampled_from(expected)))["id"])
        if data.draw(st.booleans()):
            make(plan, name=name, order=order)
    assert task.is_completed


def test_applying_the_same_file_changes_nothing(make):
    task = make(["One", "Two"])
    task.done()
    before = task.events()
    assert make(["One", "Two"]).id == task.id
    assert (task.events(), task.current_goal) == (before, "Two")


def test_a_renamed_goal_keeps_its_result(make):
    task = make([{"id": "a", "title": "Old", "run": "work"}, "Two"])
    task.done("a", result=7)
    make([{"id": "a", "title": "New", "run": "work"}, "Two"])
    make([{"id": "z", "title": "New", "run": "work"}, "Two"])
    first = task.describe()["goals"][0]
    assert (first["id"], first["title"], first["result"]) == ("z", "New", 7)
    assert (task.current_step, task.total_steps) == (1, 2)


def test_reordering_keeps_progress_and_the_sequence(make):
    task = make(["A", "B", "C"])
    task.done()
    make(["C", "A", "B"])
    assert [goal["title"] for goal in task.next()] == ["C"]
    assert task.current_step == 1


def test_removed_goals_come_back_as_they_were(make):
    task = make(goals("a", "b", "c"))
    task.done("a")
    make(goals("c"))
    assert statuses(task) == {"a": "done", "b": "dropped", "c": "todo"}
    make(goals("a", "b", "c"))
    assert statuses(task) == {"a": "done", "b": "todo", "c": "todo"}
    assert ready(task) == ["b"]


def test_a_task_completes_once_however_its_plan_changes(make):
    task = make(goals("a", "b"))
    task.done("a")
    assert make(goals("a")).is_completed
    assert not make(goals("a", "c")).is_completed
    task.done("c")
    assert len(events_named(task, "task_completed")) == 1


def test_a_claimed_goal_that_is_split_is_not_done_before_its_children(make):
    task = make(goals("a", "b"))
    token = claim(task)
    make([{"id": "a", "goals": goals("x")}, {"id": "b"}])
    with pytest.raises(LeaseLostError):
        task.done(claim=token)
    assert ready(task) == ["x"]


def test_a_refused_update_leaves_the_task_as_it_was(make, clock):
    task = make(goals("a", "b"))
    task.done()
    before = task.describe()
    with pytest.raises(InvalidInputError):
        make([{"id": "c", "needs": ["nothing"]}], description="changed")
    assert task.describe() == before


def test_a_task_that_gains_a_handler_stops_waiting_for_the_caller(make):
    plan = [{"id": "ok", "approval": True}, {"id": "a"}]
    task = make(plan)
    task.approve("ok")
    assert task.status == "waiting"
    assert make(plan, handler="./work").status == "idle"
