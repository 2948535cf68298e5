import json

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger import attempts, plan, tasks
from long_term_task.ledger.transfer import dump
from tests.transfer.rich import SECRETS, exported, rows, take_in


def test_every_row_goes_to_the_other_database_and_back_unchanged(export, manager, ledger, project):
    original = rows(export.read_text())
    assert original.keys() == dump._TABLES.keys()
    take_in(manager, export)
    assert rows(exported(manager)) == original
    (project / "back").write_text(exported(manager))
    take_in(back := ledger("back"), project / "back")
    assert rows(exported(back)) == original

    again = take_in(manager, export)
    assert (again.tasks, again.queue_items, again.already_here) == ([], 0, 10)
    assert rows(exported(manager)) == original


def test_a_ledger_in_use_keeps_its_tasks_and_can_work_on_the_new(source, export, manager):
    own = manager.create_task("pool", ["One"])
    manager.queue.add("Mine", "first")
    before = own.describe()
    taken = take_in(manager, export)
    assert own.describe() == before
    assert len(taken.warnings) == 1 and "named 'pool'" in taken.warnings[0]
    for theirs in source.list_tasks():
        ours = manager.get_task(theirs.id)
        assert ours.describe()["goals"] == theirs.describe()["goals"]
        assert ours.finding_list(all=True) == theirs.finding_list(all=True)
        assert [e["data"] for e in ours.events()] == [e["data"] for e in theirs.events()]
    (claim,) = [a for a in rows(export.read_text())["attempts"] if a["outcome"] is None]
    assert manager.get_task(claim["task_id"]).done(claim=claim["token"])
    review = manager.get_task("review")
    manager.get_task("review: Find a source").done()
    review.done("b")
    review.approve("ok")
    assert review.is_completed
    assert manager.create_task("new", ["Two"]).done() and manager.queue.add("More", "work")


def test_a_goal_never_inherits_the_idempotency_key_of_another(ledger, project, manager):
    task = (origin := ledger("origin")).create_task("job", [{"id": "a"}, {"id": "b"}])
    task.done("a")
    task.done("b")
    task.goal_reopen("a")
    (project / "export").write_text(exported(origin))
    manager.create_task("own", ["One"])
    take_in(manager, project / "export")
    with manager._workspace.store.read() as tx:
        row = tasks.find(tx, task.id)
        keys = {
            attempts.idempotency_key(row, goal).split("-")[2] for goal in plan.all_goals(tx, row)
        }
    assert not keys & {"1", "2"}


def test_a_task_that_was_here_gets_no_results_from_its_copy(export, manager):
    lines = [
        line for line in export.read_text().split("\n")[:-2] if '"table": "records"' not in line
    ]
    (earlier := export.with_name("earlier")).write_text(
        "\n".join([*lines, json.dumps({"rows": len(lines) - 1})])
    )
    take_in(manager, earlier)
    take_in(manager, export)
    assert "records" not in rows(exported(manager))


def test_secrets_stay_behind_unless_asked_for(source, export, ledger):
    assert all(secret in export.read_text() for secret in SECRETS)
    export.write_text(text := exported(source, secrets=False))
    assert not any(secret in text for secret in SECRETS)
    assert '"REGION": "east"' in text and '"author": "me"' in text
    (warning,) = take_in(ledger("target"), export).warnings
    assert "env API_TOKEN" in warning and "metadata password" in warning


def test_only_tasks_with_commands_arrive_paused(source, export, ledger):
    taken = take_in(target := ledger("target"), export)
    assert taken.paused == [source.get_task("commands").id]
    with pytest.raises(LongTermTaskError, match="paused"):
        target.get_task("commands").run()
    target.resume_task("commands")
    statuses = [{task.id: task.status for task in each.list_tasks()} for each in (source, target)]
    assert statuses[0] == statuses[1]


def test_a_damaged_export_changes_nothing(export, manager):
    manager.create_task("own", ["One"])
    before, text = exported(manager), export.read_text()
    lines = text.split("\n")
    for damaged, cause in [
        (text[: len(text) // 2], "not a JSON object"),
        ("\n".join(lines[:-2]), "cut short"),
        ("\n".join(lines[:20] + lines[21:]), "lines are missing"),
        ("\n".join([*lines[:2], lines[1], *lines[3:]]), "don't fit together"),
        (text.replace('"retry_count": 0', '"retry_count": "none"', 1), "`retry_count` on line"),
        (text.replace('"name": "pool"', r'"name": "\u0000"', 1), "`name` on line"),
        (text.replace('"order": "free"', '"colour": "red"', 1), "not valid"),
        (text.replace(rows(text)["tasks"][0]["id"], "../up"), "can't be a task's id"),
        (text.replace('"ltt_export": "0', '"ltt_export": "9'), "newer release"),
        ("\n".join(lines[1:]), "is not an export"),
    ]:
        export.write_text(damaged)
        with pytest.raises(LongTermTaskError, match=cause):
            take_in(manager, export)
        assert exported(manager) == before


@pytest.mark.slow
def test_an_export_that_powershell_saved_comes_in(export, ledger):
    text = export.read_text()
    export.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    take_in(target := ledger("target"), export)
    assert rows(exported(target)) == rows(text)


@pytest.mark.slow
def test_the_commands_move_a_ledger_through_a_pipe(source, cold, tmp_path, work_dir):
    shown = cold("export", "--json", "--work-dir", tmp_path / "source")
    assert "ltt_export" in shown.json[0] and "--secrets" in shown.err
    assert not any(secret in shown.out + shown.err for secret in SECRETS)
    assert "7 tasks and 3 queue items" in cold("import", "-", stdin=shown.out).out
    board = work_dir / "tasks" / f"task-{source.get_task('review').id}" / "whiteboard.json"
    assert json.loads(board.read_text()) == {"agents": {"writer": {"pages": 3}}}
