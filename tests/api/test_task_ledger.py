"""`TaskLedger`, on the work directory's ledger and on a file of its own."""

import pytest

from long_term_task import LongTermTaskError, TaskLedger, compare_findings


@pytest.fixture(params=["sqlite", "db_path", pytest.param("postgres", marks=pytest.mark.postgres)])
def ledger(request, monkeypatch):
    if request.param == "postgres":
        monkeypatch.setenv("LTT_DATABASE_URL", request.getfixturevalue("postgres_url"))
    ledger = TaskLedger("~/notes/todo.db" if request.param == "db_path" else None)
    yield ledger
    ledger._workspace.store.close()


def titles(items):
    return [item.title for item in items]


def test_a_plan_is_made_once_and_worked_through(ledger):
    assert ledger.is_first_run("t") and ledger.get_tasks("t") == ledger.next_actions("t") == []
    a, b = plan = ledger.plan_from_topic("t", ["A", "B"])
    assert ledger.plan_from_topic("t", ["Other"]) == plan and not ledger.is_first_run("t")
    child = ledger.add_task("t", "B1", parent_id=b.id)
    assert (child.topic, child.parent_id, a.parent_id) == ("t", b.id, "")
    ledger.update_status(a.id, "in_progress")
    assert titles(ledger.next_actions("t")) == ["B1", "A"]
    for item in (a, child):
        ledger.update_status(item.id, "done", f"Found {item.title}")
    assert ledger.next_actions("t") == []
    assert {item.status for item in ledger.get_tasks("t")} == {"done"}


def test_any_status_can_follow_any_other_and_each_call_counts(ledger):
    item, _ = ledger.plan_from_topic("t", ["A", "B"])
    path = ["done", "done", "in_progress", "todo", "failed", "in_progress", "done", "todo"]
    for count, status in enumerate([*path, "dropped", "done", "failed"], start=1):
        ledger.update_status(item.id, status, "Found" if count == 1 else "")
        now = ledger.get_tasks("t")[0]
        assert (now.status, now.run_count, now.result) == (status, count, "Found")
    for bad in ((item.id, "finished"), ("nothing", "done")):
        with pytest.raises(LongTermTaskError):
            ledger.update_status(*bad)
    assert ledger.get_tasks("t")[0] == now


def test_a_brief_stores_nothing_unless_asked(ledger):
    first = ledger.generate_incremental_brief("调研", ["入门版每月 180 元"])
    assert first.startswith("# 增量简报：调研\n\n## 首次研究") and ledger.is_first_run("调研")
    ledger.update_status(ledger.add_task("调研", "价格").id, "done", "入门版每月 180 元")
    found = ["入门版每月 210 元", "法兰克福区域已经开放"]
    text = ledger.generate_incremental_brief("调研", found)
    assert all(f"## {name}\n" in text for name in ("历史结论（已确认）", "本次新增", "不变项"))
    assert f"- 🆕 {found[1]}\n\n## 本次修正\n\n- ✏️ {found[0]}\n  - 原为：入门版每月 180 元" in text
    assert ledger.generate_incremental_brief("调研", found, record=True) == text
    assert ledger.generate_incremental_brief("调研", found).count("➡️") == 2


def test_a_topic_is_a_task_and_ids_are_unique_in_the_ledger(manager):
    tasks = [manager.create_task(name, ["A"]) for name in ("one", "two")]
    ledger = TaskLedger()
    ledger.update_status(ledger.get_tasks("two")[0].id, "done", "It rains.")
    assert [task.is_completed for task in tasks] == [False, True]
    assert [each["text"] for each in tasks[1].finding_list()] == ["It rains."]
    ledger._workspace.store.close()


def test_findings_can_be_compared_without_a_ledger(work_dir):
    (view,) = compare_findings(["It rains.", "It costs $25."], ["It costs $29."])
    assert (view.mark, view.of, view.certain) == ("corrected", 1, True)
    assert not work_dir.exists()
