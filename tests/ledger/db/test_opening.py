"""Finding and trusting the work directory, and opening the ledger in it."""

import shutil
import subprocess
import sys

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from long_term_task import TaskManager
from long_term_task.ledger.db.models import Base
from long_term_task.ledger.db.store import SCHEMA_VERSION, VERSION_TABLE
from long_term_task.ledger.errors import LedgerError, WorkDirError


def new_task_in(folder, named=None):
    return TaskManager(named).create_task("job", ["One"]).task_dir.parent.parent == folder


def test_the_directory_is_the_named_then_the_variables_the_nearest_and_homes(
    project, work_dir, tmp_path, monkeypatch
):
    assert new_task_in(tmp_path / "home/named", "~/named")
    assert new_task_in(project / ".ltt", ".ltt")
    assert new_task_in(work_dir)
    monkeypatch.delenv("LTT_WORK_DIR")
    (project / "deep").mkdir()
    monkeypatch.chdir(project / "deep")
    assert new_task_in(project / ".ltt")
    shutil.rmtree(project / ".ltt")
    assert new_task_in(tmp_path / "home/.ltt")


def test_the_directory_is_private_and_ignored_by_git(work_dir):
    TaskManager()
    assert work_dir.stat().st_mode & 0o777 == 0o700
    assert (work_dir / ".gitignore").read_text() == "*\n"


def test_a_copied_directory_counts_only_once_it_is_named(project, work_dir, monkeypatch):
    TaskManager().create_task("theirs", ["One"])
    shutil.copytree(work_dir, project / ".ltt")
    monkeypatch.delenv("LTT_WORK_DIR")
    with pytest.raises(WorkDirError, match="--work-dir"):
        TaskManager()
    TaskManager(".ltt")
    assert TaskManager().get_task("theirs").goals == ["One"]


def test_a_link_to_a_trusted_directory_is_not_trusted(project, work_dir, monkeypatch):
    TaskManager()
    (project / ".ltt").symlink_to(work_dir)
    monkeypatch.delenv("LTT_WORK_DIR")
    with pytest.raises(WorkDirError, match="on each call"):
        TaskManager()


def test_the_migrations_build_the_models_tables(store):
    with store.read() as tx:
        context = MigrationContext.configure(tx.connection(), opts={"version_table": VERSION_TABLE})
        assert context.get_current_revision() == SCHEMA_VERSION
        assert compare_metadata(context, Base.metadata) == []


def test_a_newer_ledger_is_refused_untouched(make, store):
    make(["One"])

    def contents():
        with store.read() as tx:
            tables = [VERSION_TABLE, *Base.metadata.tables]
            return [tx.execute(sa.text(f"SELECT * FROM {table}")).all() for table in tables]

    with store.write() as tx:
        tx.execute(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    before = contents()
    with pytest.raises(LedgerError, match="Upgrade ltt"):
        TaskManager()
    assert contents() == before


def test_a_damaged_ledger_is_left_as_it_is(work_dir):
    work_dir.mkdir()
    (work_dir / "ledger.db").write_text("my notes\n" * 100)
    with pytest.raises(LedgerError, match="backup"):
        TaskManager()
    assert (work_dir / "ledger.db").read_text() == "my notes\n" * 100


def test_several_processes_can_open_a_new_ledger_at_once(database):
    script = (
        "import long_term_task.ledger.db.migrations; from long_term_task import TaskManager; "
        "print(flush=True); input(); TaskManager().create_task('job', ['One'])"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    children = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(3)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
    for child in children:
        child.communicate()
    assert [child.returncode for child in children] == [0, 0, 0]
    manager = TaskManager()
    assert len(manager.list_tasks()) == 3
    manager._workspace.store.close()
