"""Calls as programs for the older tools write them."""

from contextlib import closing

from long_term_task import TaskManager


def test_the_manager_names_its_work_directory(manager, work_dir, project):
    assert manager.work_dir == work_dir
    with closing((named := TaskManager("here"))._workspace.store):
        assert named.work_dir == project / "here"
        assert named.create_task("job", ["One"]).task_dir.parent == named.work_dir / "tasks"


def test_a_subtask_can_have_a_webhook_of_its_own(manager):
    parent, hook = manager.create_task("job", ["One"]), {"url": "http://127.0.0.1:9/"}
    child = manager.create_task(
        "part",
        ["A"],
        reporter_type="webhook",
        reporter_config=hook,
        metadata={"parent_id": parent.id},
    )
    assert child.config["reporter_config"] == hook and parent.state["subtasks"] == [child.id]


def test_a_subtask_takes_a_report_interval(manager):
    parent = manager.create_task("job", ["One"])
    assert manager.create_subtask(parent.id, "A", 5).config["report_interval_minutes"] == 5
