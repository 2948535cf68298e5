"""What an import brings does nothing until the user resumes it."""

import pytest

from long_term_task import LongTermTaskError, TaskManager
from long_term_task.ledger import outbox


def test_an_imported_task_runs_no_check_and_sends_nothing_until_resumed(cli, project, tmp_path):
    goals = [{"title": "a", "check": "touch checked"}]
    task_id = cli.apply(
        goals,
        notify=[{"block": "slack-webhook/team", "events": ["whiteboard_update", "task_completed"]}],
    )
    (project / "dump").write_text(cli("export").out)
    cli("import", "dump", "--work-dir", tmp_path / "other")
    manager = TaskManager(tmp_path / "other")
    task = manager.get_task(task_id)

    def waiting():
        with manager._workspace.store.read() as tx:
            return outbox.next_deliveries(tx)

    manager.pause_task(task_id)
    task.board("someone", {"step": 1})
    with pytest.raises(LongTermTaskError, match="was imported"):
        task.done()
    assert not (project / "checked").exists()
    assert not waiting()
    manager.resume_task(task_id)
    task.done()
    assert (project / "checked").exists()
    assert waiting()


@pytest.mark.parametrize(("goal", "status"), [({}, "paused"), ({"run": "true"}, "idle")])
def test_resuming_a_parent_vouches_for_its_subtasks_only_if_it_was_held_too(
    cli, project, tmp_path, goal, status
):
    parent_id = cli.apply([{"title": "Merge", **goal}])
    child = TaskManager().create_subtask(parent_id, {"title": "Part", "run": "true"})
    (project / "dump").write_text(cli("export").out)
    cli("import", "dump", "--work-dir", tmp_path / "other")
    manager = TaskManager(tmp_path / "other")
    manager.pause_task(parent_id)
    manager.resume_task(parent_id)
    assert manager.get_task(child.id).status == status
