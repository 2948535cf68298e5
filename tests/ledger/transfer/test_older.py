import itertools
import json
import sqlite3
from contextlib import closing
from dataclasses import astuple

import pytest

from long_term_task import LongTermTaskError, TaskLedger
from tests.ledger.transfer.rich import exported, import_path

STARTED = {"event": "task_started", "data": {"total_steps": 3}, "timestamp": "2025-01-02T03:04:06"}
ITEMS = [
    ("t1", "论文", "Survey", "todo", "", 1, "", 100.0, 110.0),
    ("t2", "论文", "Read", "done", "Three are new", 2, "t1", 101.0, 120.0),
    ("t3", "论文", "Write", "todo", "", 0, "t1", 102.0, 102.0),
    ("t4", "Prices", "Ask", "in_progress", "half", 1, "", 103.0, 130.0),
]


def write_folder(root, name, state, encoding="utf-8", **config):
    (folder := root / "tasks" / f"task-{name}").mkdir(parents=True)
    task_id = name.partition(".")[0]
    config = {"id": task_id, "name": f"任务 {task_id}", "goals": ["读", "b", "c"]} | config
    for file, data in (("config.json", config), ("state.json", state)):
        (folder / file).write_text(json.dumps(data, ensure_ascii=False), encoding)
    return folder


def write_work_dir(root):
    failed = {"status": "failed", "current_step": 1, "retry_count": 3, "last_error": "坏了"}
    write_folder(
        root,
        "11111111",
        failed | {"last_end": 1_700_000_000, "events": [STARTED]},
        schedule="weekly",
        report_interval_minutes=10,
        milestones=[50, 100],
        metadata={"goal_handler": "work.sh", "Owner": "me"},
        created_at="2025-01-02T03:04:05",
    )
    write_folder(root, "22222222", {"status": "paused"}, metadata={"parent_id": "11111111"})
    write_folder(root, "33333333.deleted", {"status": "completed"})
    write_folder(root, "44444444", {"status": "running", "current_step": 2})
    return contents(root)


def contents(root):
    return {path: path.read_bytes() for path in root.glob("tasks/*/*.json")}


def assert_came_whole(manager):
    task = manager.get_task("11111111")
    state, config = task.state, task.config
    assert (task.name, task.goals, task.current_step) == ("任务 11111111", ["读", "b", "c"], 1)
    assert (state["retry_count"], state["last_error"], state["last_end"]) == (3, "坏了", 1.7e9)
    assert state["events"][0]["timestamp"] == "2025-01-02T03:04:06+00:00"
    assert (config["schedule"], config["milestones"]) == ("weekly", [50, 100])
    assert config["created_at"] == "2025-01-02T03:04:05+00:00"
    assert (config["handler"], config["metadata"]["Owner"]) == ("work.sh", "me")
    assert len(state["subtasks"]) == 1
    assert [manager.get_task(each * 8).status for each in "24"] == ["paused", "orphaned"]
    assert manager.get_task("33333333") is None and manager.restore_task("33333333")
    assert manager.get_task("33333333").is_completed


def write_todos(path, items=ITEMS):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(
            "CREATE TABLE tasks (id, topic, title, status, result, run_count, parent_id, "
            "created_at, updated_at)"
        )
        database.executemany("INSERT INTO tasks VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", items)
    return path


def items_in(todos):
    return [astuple(item) for topic in ("论文", "Prices") for item in todos.get_tasks(topic)]


def test_an_older_work_directory_is_imported_whole_and_once(manager, project, clock):
    originals = write_work_dir(project)
    assert import_path(manager, project).paused == ["11111111"]
    assert_came_whole(manager)
    manager.delete_task("44444444", soft=False)
    before = exported(manager)
    assert import_path(manager, project).already_here == 4
    assert exported(manager) == before and contents(project) == originals


def test_an_older_work_directory_is_taken_in_when_first_opened(ledger, tmp_path, clock):
    originals = write_work_dir(tmp_path / "old")
    with pytest.warns(UserWarning, match="never updates the state.json") as warned:
        assert_came_whole(manager := ledger("old"))
    assert len(warned) == 1
    assert manager.get_task("11111111").status == "failed"
    manager.get_task("44444444").done()
    assert ledger("old").get_task("44444444").is_completed
    assert contents(tmp_path / "old") == originals


def test_a_broken_folder_stops_an_import_but_not_the_first_opening(ledger, tmp_path):
    write_work_dir(tmp_path / "old")
    write_folder(tmp_path / "old", "55555555", {"current_step": "n/a"})
    with pytest.raises(LongTermTaskError, match="task-55555555: `current_step` is 'n/a'"):
        import_path(target := ledger("target"), tmp_path / "old")
    assert target.list_tasks() == []
    with pytest.warns(UserWarning, match="task-55555555 was left out|state.json") as warned:
        assert len(ledger("old").list_tasks()) == 3
    assert "task-55555555 was left out" in str(warned[0].message)


def test_an_import_warns_once_that_polling_state_json_is_over(manager, project):
    write_work_dir(project)
    (warning,) = import_path(manager, project).warnings
    assert "state.json" in warning and "`ltt status TASK --json`" in warning
    assert import_path(manager, project).warnings == []


def test_a_task_with_a_short_id_is_erased_by_that_id(manager, project):
    write_folder(project, "1", {})
    import_path(manager, project)
    assert manager.delete_task("1", soft=False) and manager.list_tasks() == []


@pytest.mark.parametrize("more", [{}, {"goals": ["Read"], "milestones": [{"name": "Half"}]}])
@pytest.mark.parametrize("has_run", [True, False])
def test_a_folder_of_another_layout_is_refused_in_plain_words(ledger, tmp_path, more, has_run):
    (folder := tmp_path / "old" / "tasks" / "task-001-name").mkdir(parents=True)
    config = {"task_id": "task-001", "name": "Name", "schedule": {"daily": "09:00"}} | more
    (folder / "config.json").write_text(json.dumps(config))
    if has_run:
        (folder / "execution-state.json").write_text('{"status": "idle"}')
    originals = contents(tmp_path / "old")
    words = "task-001-name.* can't read this layout.*execution-state.json.*`ltt create`"
    with pytest.raises(LongTermTaskError, match=words):
        import_path(ledger("target"), tmp_path / "old")
    with pytest.warns(UserWarning, match=words) as warned:
        assert ledger("old").list_tasks() == []
    assert len(warned) == 1 and "ltt import" not in str(warned[0].message)
    assert contents(tmp_path / "old") == originals


def test_a_wrong_type_in_a_folder_is_named_or_does_no_harm(manager, project):
    config_keys = "name goals schedule milestones metadata created_at report_interval_minutes"
    state_keys = "status current_step retry_count last_error last_end events"
    places = [
        *(("config", key, lambda key, v: {key: v}) for key in config_keys.split()),
        *(("state", key, lambda key, v: {key: v}) for key in state_keys.split()),
        ("config", "reporter_config", lambda key, v: {key: v}),
        ("config", "url", lambda key, v: {"reporter_type": "webhook", "reporter_config": {key: v}}),
        ("config", "goal_handler", lambda key, v: {"metadata": {key: v}}),
        ("config", "parent_id", lambda key, v: {"metadata": {key: v}}),
        *(("state", key, lambda key, v: {"events": [{key: v}]}) for key in STARTED),
        ("whiteboard", "agents", lambda key, v: {key: v}),
    ]
    values = [True, 10**400, [7], [{"a": 1}], {"a": [1]}]
    refused = set()
    for number, ((file, key, holding), value) in enumerate(itertools.product(places, values)):
        folder = write_folder(root := project / str(number), f"t{number}", {})
        path = folder / f"{file}.json"
        before = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(before | holding(key, value)))
        try:
            import_path(manager, root)
        except LongTermTaskError as error:
            said = str(error)
            refused.add(key)
        else:
            assert manager.get_task(f"t{number}").describe()["goals"]
            continue
        assert f"`{key}`" in said and manager.get_task(f"t{number}") is None
    read_as_text = {"name", "schedule", "status", "last_error", "parent_id", "event"}
    assert {key for _, key, _ in places} - refused == read_as_text


@pytest.mark.parametrize("encoding", ["utf-16", "gbk"])
def test_an_edited_folder_is_read_in_any_encoding_and_letter_case(ledger, project, encoding):
    state = {"Status": "Failed ", "CurrentStep": "1", "Events": [{"Event": "task_started"}]}
    write_folder(project, "1", state, encoding, Metadata={"Goal_Handler": "work.sh"})
    import_path(manager := ledger("target"), project)
    task = manager.get_task("1")
    assert (task.goals[0], task.current_step, task.config["handler"]) == ("读", 1, "work.sh")
    assert task.events()[0]["event"] == "task_started"


def test_a_todo_ledger_is_imported_whole_and_once(manager, project):
    original = write_todos(project / "todo.db").read_bytes()
    assert len(import_path(manager, project / "todo.db").tasks) == 2
    assert import_path(manager, project / "todo.db").already_here == 4
    with closing((todos := TaskLedger())._workspace.store):
        assert items_in(todos) == ITEMS
    assert "Three are new" in manager.get_task("论文").finding_list()[0]["text"]
    assert (project / "todo.db").read_bytes() == original


def test_a_todo_ledger_is_taken_in_when_first_opened(project):
    path = write_todos(project / "todo.db")
    with closing((todos := TaskLedger(path))._workspace.store):
        assert items_in(todos) == ITEMS
        todos.update_status("t3", "done", "written")
    with closing((todos := TaskLedger(path))._workspace.store):
        assert len(items_in(todos)) == 4 and items_in(todos)[2][3:5] == ("done", "written")
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT * FROM tasks").fetchall() == ITEMS


def test_an_unknown_todo_status_is_named(ledger, project):
    path = write_todos(project / "todo.db", [("t1", "a", "b", "blocked", "", 0, "", 1, 1)])
    assert "'blocked'" in import_path(ledger("target"), path).warnings[0]


def test_a_queue_file_is_imported_whole_and_once(manager, project):
    item = {"id": "q1", "title": "导出", "context": "page 2", "acceptance": "sent"}
    item |= {"source": "chat", "session": "s1", "created_at": 100, "updated_at": 200}
    (path := project / "queue.json").write_text(text := json.dumps([item]))
    assert import_path(manager, path).queue_items == 1
    assert item.items() <= manager.queue.list()["items"][0].items()
    manager.queue.pop()
    assert import_path(manager, path).queue_items == 0 and path.read_text() == text
