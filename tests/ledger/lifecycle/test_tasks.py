"""Finding, pausing, deleting and pruning tasks, and the limits on them."""

import re

import pytest

from long_term_task.ledger import errors
from tests.support import events_named


def test_a_task_is_found_by_id_prefix_or_unique_name(manager):
    task = manager.create_task("job", ["Same", "Same"])
    assert re.fullmatch("[a-f][0-9a-f]{7}", task.id)
    assert {manager.get_task(each).id for each in (task.id, task.id[:3], "job")} == {task.id}
    assert [manager.get_task(each) for each in ("", "%", "_", "other")] == [None] * 4
    with pytest.raises(errors.AmbiguousError, match="g1, g2"):
        task.done("Same")
    manager.create_task("job", ["One"])
    with pytest.raises(errors.AmbiguousError, match=task.id):
        manager.get_task("job")


def test_tasks_are_listed_newest_first_and_by_status(manager, clock):
    manager.create_task("old", ["One"]).done()
    clock.advance(1)
    manager.create_task("new", ["One"])
    assert [task.name for task in manager.list_tasks()] == ["new", "old"]
    assert [task.name for task in manager.list_tasks("completed")] == ["old"]
    with pytest.raises(errors.InvalidInputError, match="Use one of"):
        manager.list_tasks("finished")


def test_a_pause_lets_the_claimed_goal_finish_and_starts_no_other(make, manager):
    task = make(["One", "Two"])
    [held] = task.next(claim=True)
    assert manager.pause_task(task.id) and manager.pause_task(task.id)
    task.done(claim=held["claim"])
    assert (task.status, task.next(), task.next(claim=True)) == ("paused", [], [])
    with pytest.raises(errors.PausedError):
        task.run()
    assert manager.resume_task(task.id)
    assert task.next()[0]["title"] == "Two"
    assert len(events_named(task, "task_paused")) == len(events_named(task, "task_resumed")) == 1


def test_a_soft_delete_can_be_undone_and_a_hard_one_cannot(make, manager):
    task = make(["One", "Two"])
    task.done()
    folder = task.task_dir
    assert manager.delete_task("job")
    assert (manager.list_tasks(), manager.get_task(task.id)) == ([], None)
    with pytest.raises(errors.NotFoundError, match="ltt restore"):
        task.done()
    assert manager.restore_task("job")
    assert manager.get_task("job").current_step == 1
    assert manager.delete_task("job", soft=False)
    assert not manager.restore_task(task.id) and not folder.exists()


def test_erasing_takes_the_name_or_four_characters_of_the_id(manager):
    task = manager.create_task("x", ["One"])
    for length in (1, 2, 3):
        with pytest.raises(errors.InvalidInputError, match=f"too short.*{task.id}"):
            manager.delete_task(task.id[:length], soft=False)
    assert manager.delete_task(task.id[0]) and manager.restore_task(task.id[0])
    assert manager.delete_task(task.id[:4], soft=False) and not manager.restore_task(task.id)
    task = manager.create_task("x", ["One"])
    assert manager.delete_task("x", soft=False) and not manager.restore_task(task.id)


def test_delete_hard_on_the_command_line_refuses_one_letter_of_an_id(cli):
    task_id = cli.apply(["One"])
    assert cli.json("delete", task_id[0], "--hard", code=1)["code"] == "invalid_input"
    erased = cli.json("delete", task_id[:4], "--hard")
    assert erased == {"task_id": task_id, "status": "deleted", "hard": True}
    cli("restore", task_id, code=1)


def test_prune_takes_only_old_completed_one_off_tasks(manager, clock):
    manager.create_task("old", ["One"]).done()
    manager.create_task("daily", ["One"], schedule="daily").done()
    manager.create_task("open", ["One", "Two"]).done()
    clock.advance(8 * 86400)
    manager.create_task("recent", ["One"]).done()
    for dry_run, left in ((True, 4), (False, 3)):
        assert [each["name"] for each in manager.prune("7d", dry_run=dry_run)] == ["old"]
        assert len(manager.list_tasks()) == left


def nested(levels):
    return [{"title": "level", "goals": nested(levels - 1)}] if levels else []


def test_a_limit_is_reached_but_not_passed(manager):
    for plan, limit in (
        (["x"] * 10_001, "10,000 goals"),
        (["x" * 1001], "1,000 characters"),
        (nested(51), "50 levels"),
    ):
        with pytest.raises(errors.LimitError, match=limit):
            manager.create_task("job", plan)
    assert manager.list_tasks() == []
    deep = manager.create_task("x" * 1000, nested(50))
    deep.done()
    assert deep.is_completed


def test_bad_arguments_store_nothing(manager):
    for bad in (
        *({"goals": each} for each in ("a,b", None, [], [" "], [7], {"title": "a"}, ["a\0"])),
        {"name": ""},
        {"schedule": None},
        {"report_interval_minutes": 0},
        {"milestones": [0]},
        {"metadata": {"key": object()}},
    ):
        with pytest.raises(errors.InvalidInputError):
            manager.create_task(**{"name": "job", "goals": ["One"]} | bad)
    assert manager.list_tasks() == []
