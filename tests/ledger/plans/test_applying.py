"""Whose task a file may update, which ticks outlast a change, and what `apply` says."""

import os
import shutil

import pytest

from long_term_task import TaskManager
from long_term_task.ledger import limits
from long_term_task.ledger.errors import InvalidInputError, LeaseLostError, RefusedError
from long_term_task.ledger.execution import attempts, novelty
from long_term_task.ledger.specs.spec import GoalSpec
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import claim, goals, ready, statuses
from tests.ledger.plans.test_batches import EACH, cycle, result, work
from tests.support import write_task


@pytest.fixture
def theirs(tmp_path):
    """Another project's file with the same name and goals."""
    (tmp_path / "other").mkdir()
    return write_task(tmp_path / "other", goals("a", "b"))


@pytest.fixture
def mine(make):
    task = make(goals("a", "b"))
    task.done("a")
    return task


@pytest.mark.parametrize("command", ["apply", "run"])
def test_another_file_takes_a_name_only_if_told_to_and_inherits_no_tick(mine, theirs, cli, command):
    assert "`ltt apply FILE --replace`" in cli(command, theirs, code=1).err
    assert mine.current_step == 1
    changes = cli.json("apply", theirs, "--replace")["changes"]
    assert statuses(mine) == {"a": "todo", "b": "todo"}
    assert [each["key"] for each in changes["settings"]] == ["cwd", "file"]
    assert str(theirs) in cli("apply", "task.yaml", code=1).err


def test_a_task_is_not_taken_from_under_its_worker(mine, theirs, manager):
    token = claim(mine)
    with pytest.raises(RefusedError, match="is running"):
        manager.apply(theirs, replace=True)
    assert mine.done(claim=token)["status"] == "done"


def test_a_file_that_has_moved_keeps_its_progress(mine, manager, project, tmp_path):
    (project / "task.yaml").rename(project / "new.yaml")
    assert manager.apply("new.yaml").current_step == 1
    (tmp_path / "link").symlink_to(project)
    assert manager.apply(tmp_path / "link/new.yaml").current_step == 1
    project.rename(tmp_path / "moved")
    assert manager.apply(tmp_path / "moved/new.yaml").id == mine.id and mine.current_step == 1


def test_a_name_whose_file_has_gone_is_free_but_its_ticks_are_not(mine, theirs, manager, project):
    (project / "task.yaml").unlink()
    assert manager.apply(theirs).current_step == 0


def test_a_task_of_an_earlier_release_belongs_to_its_folder(mine, theirs, manager, project):
    on_goal(mine, "a", lambda tx, row, _: setattr(row, "file", None))
    with pytest.raises(RefusedError, match="works in"):
        manager.apply(theirs)
    assert manager.apply("task.yaml").current_step == 1
    with pytest.raises(RefusedError, match="belongs to"):
        manager.apply(shutil.copy("task.yaml", project / "copy.yaml"))


def test_a_mapping_updates_only_its_own_projects_task(mine, manager, tmp_path, monkeypatch):
    written = {"name": "job", "goals": goals("a", "b")}
    with pytest.raises(RefusedError, match="replace=True"):
        manager.apply(written)
    assert manager.apply(written, replace=True).current_step == 1
    assert manager.apply(written).current_step == 1
    monkeypatch.chdir(tmp_path / "home")
    with pytest.raises(RefusedError, match="works in"):
        TaskManager().apply(written)


def test_a_piped_file_belongs_to_the_folder_that_it_is_applied_in(cli, theirs):
    def pipe(**options):
        reading, writing = os.pipe()
        with open(reading):
            with open(writing, "w") as file:
                file.write(theirs.read_text())
            return cli.json("apply", f"/dev/fd/{reading}", **options)

    assert pipe()["task_id"] == pipe()["task_id"]
    assert f"works in {cli.cwd}" in str(pipe(cwd=theirs.parent, code=1))


@pytest.mark.parametrize(
    ("was", "now", "status"),
    [
        ({"title": "Test"}, {"title": "Deploy"}, "todo"),
        ({"run": "deploy staging"}, {"run": "deploy production"}, "todo"),
        ({}, {"check": "false"}, "todo"),
        ({}, {"verify": "claude"}, "todo"),
        ({}, {"approval": True}, "todo"),
        ({}, {"for_each": ["x"]}, "todo"),
        ({}, {"timeout": "2h", "agent": "claude", "acceptance": "Notes."}, "done"),
        ({"check": "true"}, {"check": "false"}, "done"),
    ],
)
def test_a_report_counts_only_for_the_work_that_it_was_about(make, was, now, status):
    task = make([{"id": "a"} | was, "Later"])
    task.done("a", 7)
    make([{"id": "a"} | now, "Later"])
    assert (statuses(task)["a"], result(task, "a")) == (status, 7 if status == "done" else None)
    assert on_goal(task, "a", lambda tx, row, goal: goal.confirmed_by) is None


def test_a_claim_does_not_complete_other_work(make):
    task = make([{"id": "a", "title": "Test"}])
    token = claim(task)
    make([{"id": "a", "title": "Deploy"}])
    with pytest.raises(LeaseLostError):
        task.done(claim=token)
    assert ready(task) == ["a"]


@pytest.mark.parametrize(
    "plan", [[{"id": "p", "approval": True, "goals": goals("x")}], goals("x", "p")]
)
def test_a_finished_group_that_gets_work_of_its_own_is_open(make, plan):
    task = make([{"id": "p", "goals": goals("x")}])
    task.done("x")
    assert ready(make(plan)) == ["p"]


def test_a_goal_changed_between_cycles_keeps_its_previous_result(make):
    task = make([{"id": "a", "title": "Count"}])
    task.done("a", 7)
    make([{"id": "a", "title": "Count again"}]).run(again=True)
    assert on_goal(task, "a", lambda tx, row, goal: goal.previous_json) == "7"


def test_a_changed_source_has_the_later_goals_work_on_what_it_finds(make):
    task = make([{"id": "list", "title": "Old", "only_new": True}, EACH, *goals("merge")])
    cycle(task, ["a"])
    make([{"id": "list", "title": "New", "only_new": True}, EACH, *goals("merge")])
    task.done("list", ["b"])
    assert work(task) == ["b"] and task.is_completed


def test_apply_says_what_it_did(cli, manager):
    plan = [{"id": "a", "check": "true"}, {"id": "b"}, {"id": "ok", "approval": True}]
    cli.apply(plan, budget={"runs": 2}, env={"KEY": "first-value"})
    assert "Nothing changed." in cli("apply", "task.yaml").out
    cli("done", "job"), cli("done", "job")
    write_task(cli.cwd, [{"id": "a"}, {"id": "b", "title": "Bake"}, "New"], env={"KEY": "second"})
    assert cli("apply", "task.yaml").out.splitlines()[2:-1] == [
        "Added g1 (New)",
        "Changed a: check",
        "Changed b (Bake): title",
        "Dropped ok",
        "Reopened b (Bake)",
        "Removed the check of a",
        "Removed the approval of ok",
        "Changed the task's env",
        "Changed the task's budget: runs 2 → none",
    ]


def test_a_gate_that_leaves_a_batchs_step_is_named(cli, manager):
    cli.apply([{"id": "each", "for_each": ["x"], "goals": [{"id": "ok", "approval": True}]}])
    file = write_task(cli.cwd, [{"id": "each", "for_each": ["x"], "goals": goals("ok")}])
    removed = cli.json("apply", file)["changes"]["gates_removed"]
    assert removed == [{"id": "each", "title": "ok", "gate": "approval"}]


@pytest.mark.parametrize("is_finished", [False, True])
@pytest.mark.parametrize("is_literal", [False, True])
def test_a_batch_follows_its_list(make, is_literal, is_finished):
    def give(items):
        task = make([*goals("list"), EACH | ({"for_each": items} if is_literal else {})])
        if statuses(task)["list"] == "done":
            task.goal_reopen("list")
        task.done("list", items)
        return task

    task = give(["a", "b"])
    task.done("each.1", "A")
    if is_finished:
        task.done("each.2", "B")
    give(["c", "a", "d"])
    assert [(each["id"], each["item"]) for each in task.next()] == [
        ("each.3", "c"),
        ("each.4", "d"),
    ]
    task.done("each.3", "C"), task.done("each.4", "D")
    assert task.is_completed and result(task, "each") == ["C", "A", "D"]


def test_a_claim_on_an_item_that_left_the_list_ends(make):
    task = make([EACH | {"for_each": ["a"]}])
    token = claim(task)
    make([EACH | {"for_each": ["b"]}])
    with pytest.raises(LeaseLostError):
        task.done(claim=token)
    assert work(task) == ["b"]


@pytest.mark.parametrize(
    ("now", "left"),
    [
        ({"title": "Other work"}, ["each.1", "each.2"]),
        ({"check": "true"}, ["each.1", "each.2"]),
        ({"for_each": None}, ["each"]),
        ({"retries": 1}, ["each.2"]),
    ],
)
def test_a_finished_item_counts_only_for_the_same_work(make, now, left):
    batch = {"id": "each", "for_each": ["a", "b"]}
    make([batch]).done("each.1")
    assert ready(make([{k: v for k, v in (batch | now).items() if v}])) == left


def test_unfinished_items_gain_and_lose_steps(make):
    task = make([{"id": "e", "for_each": ["a", "b"], "goals": goals("draft", "old", "send")}])
    for step in ("1.draft", "1.old", "1.send", "2.draft"):
        task.done(f"e.{step}")
    make([{"id": "e", "for_each": ["a", "b"], "goals": goals("draft", "new", "send")}])
    for step in ("e.2.new", "e.2.send"):
        assert ready(task) == [step]
        task.done(step)
    assert task.is_completed


@pytest.mark.parametrize("first", ["[2024] song.wav", "[live]", "[1999, 2000] x", "{draft} a.txt"])
def test_lines_may_begin_with_a_bracket(make, first):
    assert cycle(make([*goals("list"), EACH]), f"{first}\nb.wav\n") == [first, "b.wav"]


@pytest.mark.parametrize("text", ['["a", "b"', "[\n1,\n", "[1, 2]\nDone", "['a']", '{"a": 1}'])
def test_json_that_is_no_list_is_not_taken_for_lines(make, text):
    with pytest.raises(InvalidInputError, match="must be a list"):
        make([*goals("list"), EACH]).done("list", text)


def test_a_backlog_is_worked_off_in_portions(make):
    def items(names):
        return [{"id": name, "text": "长" * 100_000} for name in names]

    task = make(
        [{"id": "list", "only_new": True}, {"id": "use", "retries": 0}], on_failure="continue"
    )
    offered = []
    for new in ("ab", "cd", "ef", "", ""):
        if task.is_completed:
            task.run(again=True)
        offered.append("".join(each["id"] for each in task.done("list", items(new))["result"]))
        if new == "ab":
            task.fail("use", error="Not now.")
        elif ready(task):
            task.done("use")
    assert offered == ["ab", "abc", "def", "", ""]


def test_a_portion_fits_in_the_plan(make, monkeypatch):
    monkeypatch.setattr(limits, "GOALS", 4)
    task = make([{"id": "list", "only_new": True}, EACH])
    assert [cycle(task, new) for new in (["a", "b", "c"], [], [])] == [["a", "b"], ["c"], []]


def test_an_item_that_could_never_fit_is_not_kept(make):
    task = make([{"id": "list", "only_new": True}, EACH])
    found = ["a", "x" * limits.RESULT_BYTES]
    with pytest.raises(InvalidInputError, match="An item is over the limit"):
        on_goal(task, "list", lambda *args: novelty.keep_new(*args, found))
    assert cycle(task, ["a"]) == ["a"]


@pytest.mark.parametrize("needs", [False, True])
def test_added_goals_stay_behind_their_adder_also_when_it_is_renamed(make, needs):
    def plan(name):
        review = {"id": "review", "approval": True} | ({"needs": [name]} if needs else {})
        return [{"id": name, "title": "Draft"}, review, {"id": "send"}]

    task, output = make(plan("draft")), attempts.Output(goals=[GoalSpec("X"), GoalSpec("Y")])
    on_goal(task, "draft", lambda *at: attempts.complete(*at[:2], attempts.begin(*at), output))
    for name in ("draft", "write"):
        make(plan(name))
        assert list(statuses(task)) == [name, "g1", "g2", "review", "send"]
        assert ready(task) == ["g1"]


@pytest.mark.parametrize("by", ["apply", "edit"])
def test_a_done_goal_that_becomes_an_approval_is_open(mine, make, cli, by):
    if by == "apply":
        make([{"id": "a", "approval": True}, *goals("b")])
    else:
        cli("goal", "edit", "job", "a", "--approval")
    assert ready(mine) == ["a"]
