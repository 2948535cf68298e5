"""Calls as programs for the older tools write them, beside the released forms."""

from contextlib import closing

import pytest

from long_term_task import LongTermTaskError, TaskLedger, TaskManager


def test_the_manager_names_its_work_directory(manager, work_dir, project):
    assert manager.work_dir == work_dir
    with closing((named := TaskManager("here"))._workspace.store):
        assert named.work_dir == project / "here"
        assert named.create_task("job", ["One"]).task_dir.parent == named.work_dir / "tasks"


def test_a_subtask_takes_a_reporter(manager):
    parent, url = manager.create_task("job", ["One"]), "http://127.0.0.1:9/"
    filed = manager.create_subtask(parent.id, "A", 5, reporter_type="file").config
    assert (filed["report_interval_minutes"], filed["notify"]) == (5, [])
    posting = manager.create_subtask(parent.id, "B", None, "webhook", {"url": url})
    assert posting.config["reporter_config"] == {"url": url}
    for bad, cause in (("webhook", "needs an address"), ("mail", "not a reporter")):
        with pytest.raises(LongTermTaskError, match=cause):
            manager.create_subtask(parent.id, "C", reporter_type=bad)
    assert [manager.get_task(each).goals for each in parent.state["subtasks"]] == [["A"], ["B"]]


def test_an_items_id_goes_by_position_or_either_name():
    with closing((ledger := TaskLedger())._workspace.store):
        a, b, c = (item.id for item in ledger.plan_from_topic("t", ["A", "B", "C"]))
        ledger.update_status(a, "done", "first")
        ledger.update_status(id=b, status="failed", result="second")
        ledger.update_status(task_id=c, status="done", result="third")
        for bad in ({"status": "todo"}, {"task_id": a}, {"id": a, "task_id": b, "status": "todo"}):
            with pytest.raises(LongTermTaskError, match="Give one item"):
                ledger.update_status(**bad)
        assert [(item.status, item.result) for item in ledger.get_tasks("t")] == [
            ("done", "first"),
            ("failed", "second"),
            ("done", "third"),
        ]
