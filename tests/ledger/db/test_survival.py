"""The ledger outlives the working tree, and a file that takes its place is noticed."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from long_term_task import TaskManager
from long_term_task.ledger.errors import LedgerError
from tests import servers
from tests.support import ltt_in
from tests.test_users_files import git

AUTHOR = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")


def commit(folder):
    git(folder, "init", "--quiet")
    (folder / "code.py").touch()
    git(folder, "add", "code.py")
    git(folder, *AUTHOR, "commit", "--quiet", "--message", "Begin")


def assert_survives(folder, *where):
    ltt_in(folder, *where, "create", "--name", "kept", "--goal", "One")
    git(folder, "add", "-A")
    assert ".ltt" not in git(folder, "status", "--porcelain", "--untracked-files=all")
    for command in (("clean", "-xfdq"), (*AUTHOR, "stash", "--all", "--quiet")):
        (folder / "litter").touch()
        git(folder, *command)
        assert not (folder / "litter").exists()
    assert "kept" in ltt_in(folder, *where, "list").out
    assert git(folder, "status", "--porcelain") == ""
    assert "git" not in [
        c["name"] for c in ltt_in(folder, *where, "--json", "doctor").json["checks"]
    ]


@pytest.mark.parametrize("place", ["root", "worktree", "older than the repository"])
def test_an_installed_ledger_survives_git(project, tmp_path, place):
    if place == "older than the repository":
        ltt_in(project, "install", "codex")
    commit(project)
    if place == "worktree":
        git(project, "worktree", "add", "--quiet", project := tmp_path / "tree")
    if place != "older than the repository":
        ltt_in(project, "install", "codex")
    assert_survives(project)


@pytest.mark.parametrize(
    ("name", "exists"), [(".", True), ("new/[状态] *", False), ("empty", True)]
)
def test_a_named_work_directory_survives_git(project, name, exists):
    commit(project)
    if exists:
        (project / name).mkdir(exist_ok=True)
    assert_survives(project, "--work-dir", name)


@pytest.mark.parametrize("cause", ["tracked", "let in"])
def test_where_git_cannot_be_kept_out_it_still_works_and_doctor_says_so(project, cause):
    commit(project)
    if cause == "tracked":
        (project / ".ltt").mkdir()
        (project / ".ltt/notes").touch()
        git(project, "add", ".ltt/notes")
    ltt_in(project, "--work-dir", ".ltt", "list")
    if cause == "let in":
        (project / ".gitignore").write_text("!*/\n")
    assert "`git clean -xfd` would delete" in ltt_in(project, "doctor", code=1).out
    git(project, "add", "-A")
    assert "ledger" not in git(project, "status", "--porcelain")


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_replaced_ledger_is_neither_written_nor_mixed_with_the_old_one(
    manager, store, cli, work_dir, tmp_path
):
    manager.create_task("saved", ["One"])
    file, backup = work_dir / "ledger.db", tmp_path / "backup"
    with closing(sqlite3.connect(file)) as live, closing(sqlite3.connect(backup)) as copy:
        live.backup(copy)
    manager.create_task("later", ["One"])
    content = backup.read_bytes()
    backup.rename(file)

    with pytest.raises(LedgerError, match="was replaced"):
        manager.create_task("lost", ["One"])
    assert "was replaced" in store.damage() and "was replaced" in cli("doctor", code=1).err
    store.close()
    assert "ledger.db-wal" in cli("list", code=1).err and file.read_bytes() == content
    for ending in ("wal", "shm"):
        (work_dir / f"ledger.db-{ending}").unlink()
    assert [each["name"] for each in cli.json("list")] == ["saved"]


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_copy_of_the_whole_folder_keeps_what_is_in_its_log(manager, cli, work_dir, tmp_path):
    manager.create_task("saved", ["One"])
    copy = shutil.copytree(work_dir, tmp_path / "copy")
    assert "saved" in cli("--work-dir", copy, "list").out


@pytest.mark.slow
def test_the_service_acknowledges_no_write_to_a_replaced_ledger(cold, work_dir, tmp_path):
    servers.skip_migration(work_dir)
    cold.apply(["One"])
    shutil.copy(work_dir / "ledger.db", tmp_path / "backup")
    cold("up")
    try:
        (tmp_path / "backup").rename(work_dir / "ledger.db")
        assert "was replaced" in cold("done", "job", code=1).err
        assert "was replaced" in "".join(
            vars(cold("doctor", code=1))[each] for each in ("out", "err")
        )
    finally:
        cold("down")
    for ending in ("wal", "shm"):
        (work_dir / f"ledger.db-{ending}").unlink()
    cold("done", "job")


@pytest.mark.parametrize("name", [".", "w"])
def test_a_tasks_files_survive_git_with_the_ledger(project, name):
    commit(project)
    (project / name).mkdir(exist_ok=True)
    task = TaskManager(project / name).create_task("kept", ["One"])
    (log := task.task_dir / "1.log").touch()
    git(project, "clean", "-xfdq")
    assert log.exists() and task.task_dir == log.parent
