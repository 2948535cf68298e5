"""The workspace's memory/task-resume-queue.json."""

import json
import re
from pathlib import Path

import pytest

from long_term_task import LongTermTaskError
from long_term_task.agents import hook
from tests.ledger.resume.helpers import add, titles

OLD = {
    "id": "1",
    "title": "导出订单",
    "context": "page 3",
    "acceptance": "all pages",
    "source": "chat",
    "session": "s",
    "created_at": 1_700_000_000,
    "updated_at": 1_700_000_100,
}


@pytest.fixture
def file(work_dir):
    (work_dir.parent / "memory").mkdir()
    return work_dir.parent / "memory" / "task-resume-queue.json"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_its_items_are_taken_in_once_and_it_then_mirrors_the_queue(queue, file, work_dir, encoding):
    file.write_bytes(original := json.dumps([OLD], ensure_ascii=False).encode(encoding))
    add(queue, "New")
    assert json.loads(file.read_text()) == queue.list()["items"]
    assert queue.list()["items"][0].items() >= OLD.items()
    queue.pop()
    file.write_bytes(original)
    assert titles(queue) == [item["title"] for item in json.loads(file.read_text())] == ["New"]
    assert (work_dir / "task-resume-queue.original.json").read_bytes() == original


def test_items_that_share_an_id_or_lack_one_are_all_kept(queue, file):
    entries = [OLD, OLD | {"context": "page 4"}, {"title": "No id", "context": None}]
    for _ in range(2):
        file.write_text(json.dumps(entries))
        assert [item["context"] for item in queue.list()["items"]] == ["page 3", "page 4", ""]
    queue.clear()
    file.write_text(json.dumps([OLD | {"title": "The id again"}]))
    assert titles(queue) == ["The id again"]


def test_an_older_scripts_update_is_taken_in_but_an_old_copy_is_not(queue, file):
    for context, at in [("page 3", 0), ("page 4", 1_700_000_200), ("page 2", 1_600_000_000)]:
        file.write_text(json.dumps([OLD | {"context": context, "updated_at": at}]))
        (item,) = queue.list()["items"]
    assert item["context"] == "page 4"


def test_a_long_context_comes_in_shortened_and_each_original_is_kept(queue, file):
    for number in (1, 2):
        context = f"Start {number}. {'页' * 27_000} Next: page 3."
        file.write_text(text := json.dumps([OLD | {"id": number, "context": context}]))
        item = queue.pop()["item"]
        kept, _, original = item["context"].partition(" The original is in ")
        assert kept.startswith(f"Start {number}. 页") and len(item["context"].encode()) > 65_000
        assert kept.endswith("Next: page 3.\n\n[From the queue file: its context was shortened.")
        assert Path(original.removesuffix(".]")).read_text() == text
        assert titles(queue) == []


@pytest.mark.parametrize(
    ("bad", "title", "said"),
    [
        ({"context": "Next: row 4"}, "Untitled", "Next: row 4.*no title"),
        ("Call the bank", "Untitled", "Call the bank.*could not be read"),
        ({"title": "A", "Title": "B"}, "Untitled", '"Title": "B".*could not be read'),
        ({"title": "A", "created_at": "noon"}, "A", "created_at was not a time"),
        ({"title": "A", "context": "x\0y"}, "A", "x\ufffdy.*were replaced"),
        ({"title": "A", "id": "7" * 300}, "A", "id was shortened"),
        ({"title": "A", "source": "源" * 900}, "A", "source was shortened"),
        ({"title": "A" * 2000}, "A" * 250 + " … " + "A" * 747, "title was shortened"),
    ],
    ids=range(8),
)
def test_a_bad_item_comes_in_once_with_a_note_and_spoils_no_other(queue, file, bad, title, said):
    for _ in range(2):
        file.write_text(json.dumps([bad, OLD]))
        good, mended = queue.list()["items"]
        assert good.items() >= OLD.items()
        assert mended["title"] == title and re.search(said, mended["context"], re.DOTALL)


def test_a_faulty_file_is_named_and_left_as_it_is(queue, file):
    for text, message in [
        ("[{", "not JSON"),
        ("{}", "list of items"),
        (json.dumps([{"title": str(n)} for n in range(10_001)]), "10,000 items"),
    ]:
        file.write_text(text)
        with pytest.raises(LongTermTaskError, match=message):
            add(queue, "A")
        assert file.read_text() == text
    file.unlink()
    assert titles(queue, all=True) == [] and not file.exists()


def test_a_hook_takes_nothing_in_but_keeps_the_mirror_current(queue, manager, file):
    prompt = {"hook_event_name": "UserPromptSubmit", "session_id": "me"}
    file.write_text(text := json.dumps([OLD]))
    hook.answer(manager._workspace, prompt)
    assert file.read_text() == text
    file.write_text("")
    queue.start("me", "A", "a")
    hook.answer(manager._workspace, prompt)
    assert [item["title"] for item in json.loads(file.read_text())] == titles(queue) == ["A"]


def test_looking_does_not_rewrite_it(queue, file):
    file.write_text("[]")
    add(queue, "A")
    inode = file.stat().st_ino
    queue.status()
    assert file.stat().st_ino == inode


def test_a_link_is_not_followed(queue, file, project):
    (target := project / "other.json").write_text(text := json.dumps([OLD]))
    file.symlink_to(target)
    add(queue, "A")
    assert titles(queue) == ["A"] and target.read_text() == text


def test_the_file_is_current_after_a_task_completes(manager, make, work_dir):
    file = work_dir.parent / "memory" / "task-resume-queue.json"
    file.parent.mkdir(exist_ok=True)
    file.write_text("[]")
    task = make(["Export"])
    manager.queue.add("Export the orders", "Next: page 3.", task=task.id)
    assert [item["state"] for item in json.loads(file.read_text())] == ["queued"]
    task.done()
    assert json.loads(file.read_text()) == []
