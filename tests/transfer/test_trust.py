"""What an import brings does nothing until the user resumes it."""

import pytest

from long_term_task import LongTermTaskError, TaskManager
from long_term_task.ledger import outbox


def test_an_imported_task_runs_no_check_and_sends_nothing_until_resumed(cold, project, tmp_path):
    goals = [{"title": "a", "check": "touch checked"}]
    task_id = cold.apply(
        goals,
        notify=[{"block": "slack-webhook/team", "events": ["whiteboard_update", "task_completed"]}],
    )
    (project / "dump").write_text(cold("export").out)
    cold("import", "dump", "--work-dir", tmp_path / "other")
    manager = TaskManager(tmp_path / "other")
    task = manager.get_task(task_id)

    def waiting():
        with manager._workspace.store.read() as tx:
            return outbox.heads(tx)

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
