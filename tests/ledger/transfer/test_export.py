import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from long_term_task import LongTermTaskError
from long_term_task.ledger.execution import attempts
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.ledger.transfer import dump
from tests.ledger.transfer.rich import SECRETS, exported, import_path, rows


def test_every_row_goes_to_the_other_database_and_back_unchanged(export, manager, ledger, project):
    original = rows(export.read_text())
    assert original.keys() == dump._TABLES.keys()
    import_path(manager, export)
    assert rows(exported(manager)) == original
    (project / "back").write_text(exported(manager))
    import_path(back := ledger("back"), project / "back")
    assert rows(exported(back)) == original

    again = import_path(manager, export)
    assert (again.tasks, again.queue_items, again.already_here) == ([], 0, 11)
    assert rows(exported(manager)) == original


def test_a_ledger_in_use_keeps_its_tasks_and_can_work_on_the_new(source, export, manager):
    own = manager.create_task("pool", ["One"])
    manager.queue.add("Mine", "first")
    before = own.describe()
    taken = import_path(manager, export)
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
    import_path(manager, project / "export")
    with manager._workspace.store.read() as tx:
        row = tasks.find(tx, task.id)
        keys = {
            attempts.idempotency_key(row, goal).split("-")[2] for goal in graph.all_goals(tx, row)
        }
    assert not keys & {"1", "2"}


def test_a_task_that_was_here_gets_no_results_from_its_copy(export, manager):
    lines = [
        line for line in export.read_text().split("\n")[:-2] if '"table": "records"' not in line
    ]
    (earlier := export.with_name("earlier")).write_text(
        "\n".join([*lines, json.dumps({"rows": len(lines) - 1})])
    )
    import_path(manager, earlier)
    import_path(manager, export)
    assert "records" not in rows(exported(manager))


def test_secrets_stay_behind_unless_asked_for(source, export, ledger):
    assert all(secret in export.read_text() for secret in SECRETS)
    export.write_text(text := exported(source, secrets=False))
    assert not any(secret in text for secret in SECRETS)
    assert '"REGION": "east"' in text and '"author": "me"' in text
    (warning,) = import_path(ledger("target"), export).warnings
    assert "env API_TOKEN" in warning and "metadata password" in warning


def test_only_tasks_with_commands_arrive_paused(source, export, ledger):
    taken = import_path(target := ledger("target"), export)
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
            import_path(manager, export)
        assert exported(manager) == before


def test_a_wrong_value_inside_a_column_is_refused(export, manager):
    before, text = exported(manager), export.read_text()
    for table, column, wrong, cause in [
        ("briefs", "content", {"changes": "none"}, "`content.changes` on line"),
        ("briefs", "content", {"changes": [[1, "odd", None]]}, "`content.changes.0.1` on line"),
        ("briefs", "content", {"earlier": ["1"]}, "`content.earlier.0` on line"),
        ("briefs", "content", {"unchanged": [999]}, "finding that is missing"),
        ("tasks", "settings", {"metadata": []}, "`settings.metadata` on line"),
        ("tasks", "settings", {"order": "any"}, "`settings.order` on line"),
        ("goals", "settings", {"needs": 3}, "`settings.needs` on line"),
        ("runs", "executor", {"pid": "1"}, "`executor.pid` on line"),
        ("events", "name", "brief_published", "`number` on line"),
        ("goals", "status", "half", "`status` on line"),
        ("goals", "result_json", "{", "`result_json` on line"),
        ("board", "data_json", "pages", "`data_json` on line"),
        ("records", "content", "A", "`content` on line"),
    ]:
        lines = [json.loads(line) for line in text.rstrip("\n").split("\n")]
        row = next(line["row"] for line in lines if line.get("table") == table)
        row[column] = row[column] | wrong if isinstance(wrong, dict) else wrong
        export.write_text("\n".join(map(json.dumps, lines)))
        with pytest.raises(LongTermTaskError, match=cause):
            import_path(manager, export)
    assert exported(manager) == before


def test_deep_data_and_a_huge_variable_make_the_trip(ledger, project):
    deep = json.loads("[" * 300 + "]" * 300)
    env = {"A": "a" * 1_000_000, "B": "://" * 300_000}  # Hours, if the search were quadratic.
    (project / "task.yaml").write_text(json.dumps({"name": "job", "goals": ["a"], "env": env}))
    (origin := ledger("origin")).apply(project / "task.yaml").done(result=deep)
    (project / "export").write_text(text := exported(origin, secrets=False))
    import_path(target := ledger("target"), project / "export")
    assert rows(exported(target)) == rows(text)
    assert rows(text)["tasks"][0]["settings"]["env"] == env


def test_the_ledger_can_be_written_while_an_import_waits_for_its_pipe(export, manager, project):
    os.mkfifo(pipe := project / "pipe")
    header, rest = export.read_bytes().split(b"\n", 1)
    with ThreadPoolExecutor() as pool, ExitStack() as stack:
        importing = pool.submit(import_path, manager, pipe)
        writer = stack.enter_context(pipe.open("wb"))
        writer.write(header + b"\n" * 200_000)  # More than a pipe holds, so it is being read.
        writer.flush()
        own = manager.create_task("own", ["One"])
        writer.write(rest)
    assert manager.get_task("own").id == own.id
    assert len(importing.result().tasks) == 8


def test_an_imported_queue_file_says_what_was_shortened(manager, project):
    (path := project / "queue.json").write_text(
        json.dumps([{"title": "A", "context": "x" * 80_000}])
    )
    taken = import_path(manager, path)
    assert taken.queue_items == 1
    assert taken.warnings == [f"Item 1: its context was shortened. The original is in {path}."]


@pytest.mark.slow
def test_an_export_that_powershell_saved_comes_in(export, ledger):
    text = export.read_text()
    export.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    import_path(target := ledger("target"), export)
    assert rows(exported(target)) == rows(text)


@pytest.mark.slow
def test_the_commands_move_a_ledger_through_a_pipe(source, cold, tmp_path, work_dir):
    shown = cold("export", "--json", "--work-dir", tmp_path / "source")
    assert "ltt_export" in shown.json[0] and "--secrets" in shown.err
    assert not any(secret in shown.out + shown.err for secret in SECRETS)
    assert "8 tasks and 3 queue items" in cold("import", "-", stdin=shown.out).out
    board = work_dir / "tasks" / f"task-{source.get_task('review').id}" / "whiteboard.json"
    assert json.loads(board.read_text()) == {"agents": {"writer": {"pages": 3}}}
