"""ltt deletes, overwrites or changes the mode of only what it made."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from long_term_task import FileReporter, TaskLedger, TaskManager
from long_term_task.deployments import connection
from long_term_task.deployments.service import state_file
from long_term_task.handlers import scratch
from long_term_task.ledger import taskfolder, workdir
from tests.agents.test_install import write
from tests.deployments.service.helpers import Api, processes_of, reach
from tests.support import GATED, ltt_in, noting, ran, wait_for, write_task

pytestmark = pytest.mark.filterwarnings("ignore:.*older task folders")

OLDER = "tasks/task-11111111"
THEIRS = {
    ".gitignore": "*.pyc\n",
    "installed.json": '["left-pad"]',
    "prefect/prefect.toml": "# Mine\n",
    "service/service.json": '{"port": 80}',
    "service/server.log": "Mine\n",
    "tasks/todo.md": "Mine\n",
    "templates/index.html": "{{ mine }}",
    "tmp/mydata/results.csv": "1,2\n",
    f"{OLDER}/config.json": json.dumps({"id": "11111111", "name": "older", "goals": ["a"]}),
    f"{OLDER}/state.json": "{}",
    f"{OLDER}/whiteboard.json": '{"agents": {"a": {"n": 1}}}',
    f"{OLDER}/logs/1/run.log": "Mine\n",
}


def paths_in(folder):
    return {path for path in (folder, *folder.rglob("*")) if ".git" not in path.parts}


def state_of(path):
    return path.exists() and (path.stat().st_mode, path.is_file() and path.read_bytes())


def snapshot(folder):
    return {path: state_of(path) for path in paths_in(folder)}


def changed(before):
    """ltt's own files are not read, since SQLite's come and go."""
    return [path for path in before if state_of(path) != before[path]]


def added(before):
    folder = min(before)
    return {path.relative_to(folder).parts[0] for path in paths_in(folder) - before.keys()}


def git(folder, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True)


def untracked(folder):
    return set(git(folder, "ls-files", "--others", "--exclude-standard").split())


def fill(folder, files=THEIRS):
    write(folder, files)
    folder.chmod(0o755)
    for path in folder.glob("tmp/*"):
        os.utime(path, (0, 0))
    git(folder, "init", "--quiet")
    return snapshot(folder)


@pytest.fixture
def theirs(work_dir):
    """The work directory is a project of the user's. Gives its snapshot."""
    return fill(work_dir)


@pytest.fixture(params=["named", "in the variable"])
def used_by_the_release(request, work_dir, tmp_path):
    """Such a project, in which the first release has left its ledger. Gives their snapshot."""
    before = fill(work_dir)
    manager = TaskManager(tmp_path / "made")
    manager.create_task("stored", ["One"])
    manager._workspace.store.close()
    marks = [".seal", ".trusted"] if request.param == "named" else []
    for name in ("ledger.db", "ledger.lock", *marks):
        shutil.copy(tmp_path / "made" / name, work_dir)
    return before


def test_in_a_project_ltt_keeps_to_private_folders_that_git_ignores(theirs, work_dir, project):
    ltt_in(project, "--work-dir", str(work_dir), "install", "codex")
    manager = TaskManager(work_dir)
    task = manager.create_task("job", ["One"])
    task.done(findings=["It rains."])
    assert FileReporter(task.task_dir).send("seen", {})
    assert (task.task_dir / "briefs/brief-0001.md").exists()
    assert changed(theirs) == [] and added(theirs) == {".ltt-data"}
    assert (work_dir / ".ltt-data").stat().st_mode & 0o777 == 0o700
    assert untracked(work_dir) == set(THEIRS)


def test_a_project_with_no_gitignore_gets_none(work_dir):
    write(work_dir, {"notes.md": "Mine\n"})
    before = snapshot(work_dir)
    TaskManager()
    assert changed(before) == [] and added(before) == {".ltt-data"}


def test_down_makes_nothing_in_a_project(theirs, work_dir, project):
    assert "not up" in ltt_in(project, "--work-dir", str(work_dir), "down").out
    assert snapshot(work_dir) == theirs


def test_an_empty_folder_keeps_its_mode_and_git_sees_what_the_user_adds(work_dir):
    work_dir.mkdir(mode=0o755)
    before = snapshot(work_dir)
    task = TaskManager().create_task("job", ["One"])
    task.done(findings=["It rains."])
    state_file.log_path(work_dir, "service").touch()
    assert changed(before) == [] and task.task_dir.parent == work_dir / "tasks"
    for name in ("ledger.db", "ledger.db-wal", "tasks", "service"):
        assert (work_dir / name).stat().st_mode & 0o077 == 0, name
    fill(work_dir, later := {"notes.md": "Mine\n", "tmp/mydata/a.csv": "1\n"})
    assert untracked(work_dir) == set(later)
    assert TaskManager().get_task("job").task_dir == task.task_dir


def test_a_project_that_the_release_used_keeps_its_layout(used_by_the_release, work_dir, project):
    assert TaskManager().get_task("stored").task_dir.parent == work_dir / "tasks"
    ltt_in(project, "--work-dir", str(work_dir), "install", "codex")
    scratch.sweep(work_dir)
    assert state_file.folder(work_dir) == work_dir / ".ltt-service"
    assert connection.prefect_home(work_dir) == work_dir / ".ltt-prefect"
    assert changed(used_by_the_release) == []


def test_a_folder_that_the_release_used_is_recognised_only_once(used_by_the_release, work_dir):
    TaskManager()._workspace.store.close()
    (work_dir / "ledger.lock").unlink()
    assert workdir.own_folder(work_dir) == str(work_dir)


def test_a_ledger_db_of_the_users_is_not_taken_for_ltts(theirs, work_dir):
    with closing(sqlite3.connect(work_dir / "ledger.db")) as database:
        database.execute("CREATE TABLE accounts (name)")
    before = snapshot(work_dir)
    TaskManager().create_task("job", ["One"])
    assert changed(before) == [] and added(before) == {".ltt-data"}


def test_a_ledger_named_in_a_project_is_also_the_work_directorys(theirs, work_dir):
    TaskLedger(work_dir / "ledger.db").add_task("topic", "One")
    assert TaskManager().get_task("topic").goals == ["One"]
    assert changed(theirs) == []


def test_erasing_an_older_tools_task_leaves_its_folder(theirs):
    assert TaskManager().delete_task("11111111", soft=False)
    assert changed(theirs) == []


def test_erasing_a_task_in_a_folder_that_both_tools_used_leaves_the_older_files(
    used_by_the_release,
):
    manager = TaskManager()
    task = manager.get_task("stored")
    task.done(findings=["It rains."])
    folder = task.task_dir
    assert manager.delete_task(task.id, soft=False) and not folder.exists()
    assert manager.delete_task("11111111", soft=False)
    assert changed(used_by_the_release) == []


def test_only_ltts_files_are_discarded_from_a_tasks_folder(theirs, work_dir):
    write(work_dir / OLDER, dict.fromkeys(["logs/1/7.log", "briefs/brief-0001.md"], "ltt's"))
    taskfolder.discard(work_dir / OLDER)
    assert snapshot(work_dir) == theirs
    ours = ["logs/1/7.log", "briefs/brief-0001.md", "whiteboard.json", ".whiteboard.lock"]
    write(work_dir / "tasks/task-2", dict.fromkeys(ours, "ltt's"))
    taskfolder.discard(work_dir / "tasks/task-2")
    assert snapshot(work_dir) == theirs


def test_only_the_scratch_folders_of_killed_processes_are_swept(work_dir):
    TaskManager()
    script = (
        "import os, pathlib, sys; from long_term_task.handlers import scratch\n"
        "with scratch.folder(pathlib.Path(sys.argv[1])): os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", script, work_dir], check=True)
    (left,) = work_dir.glob("tmp/tmp*")
    copy = shutil.copytree(left, work_dir / "tmp/tmpcopy")
    os.utime(copy, (0, 0))
    with scratch.folder(work_dir) as in_use:
        scratch.sweep(work_dir)
        assert set(work_dir.glob("tmp/tmp*")) == {copy, in_use}


def test_a_file_that_ltt_keeps_current_keeps_its_mode(project):
    (path := project / "task-resume-queue.json").touch()
    path.chmod(0o664)
    workdir.write_atomically(path, "[]")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("[]", 0o664)


@pytest.fixture
def own(cold):
    yield cold
    cold.in_process("down")


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_main_commands_and_the_service_change_no_file_of_the_project(
    theirs, own, work_dir, project
):
    own("--work-dir", ".", "run", write_task(project, noting("cold"), "first"), cwd=work_dir)
    own("install", "claude-code")
    own("up")
    assert "sqlalchemy" not in own("list", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    own("exec", own.apply(noting("warm", warm="echo said"), "second"))
    assert "said" in own("logs", "second").out
    Api(own).trigger(task=own.apply(noting("unattended"), "third"))
    reach(own, "third", status="completed")
    own("done", "older", "--finding", "It rains.")
    TaskManager().get_task("older").board("b", {"n": 2})
    own("queue", "add", "--title", "Later", "--context", "Some")
    for command in ("brief", "report", "context", "status"):
        own(command, "older")
    for command in ("watchdog", "doctor", "export", "prune"):
        own(command)
    for task in ("older", "first", "second", "third"):
        own("delete", task, "--hard")
    own("install", "claude-code", "--remove")
    own("down")
    assert changed(theirs) == [] and added(theirs) <= {".ltt-data", "tasks"}
    assert untracked(work_dir) == set(THEIRS)


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("how", "database"),
    [
        ("rm -rf", "sqlite"),
        ("git clean", "sqlite"),
        pytest.param("rm -rf", "postgres", marks=pytest.mark.postgres),
    ],
    indirect=["database"],
)
@pytest.mark.extended
def test_the_service_ends_with_its_work_directory(database, own, work_dir, project, how):
    if how == "git clean":
        fill(work_dir)
        git(work_dir, "add", ".")
    own("up")
    task = own.apply(noting("a", a=GATED))
    client = own.start("exec", own.apply(noting("b", b=GATED), "attended"))
    Api(own).trigger(task=task)
    wait_for(lambda: len(ran(project)) == 2)
    if how == "git clean":
        git(work_dir, "clean", "-xffdq")
    else:
        shutil.rmtree(work_dir)
    try:
        wait_for(lambda: not processes_of(work_dir), 60)
    finally:
        for process in processes_of(work_dir):
            process.kill()
    client.communicate()
    assert client.returncode == 1
    assert not os.path.exists(work_dir / ".ltt-data" if how == "git clean" else work_dir)


def test_a_tasks_files_are_at_their_released_path_outside_a_repository(work_dir):
    write(work_dir, {"notes.md": "Mine\n"})
    theirs = snapshot(work_dir)
    manager = TaskManager()
    task = manager.create_task("job", ["Write"])
    task.done(findings=["Tea is green."])
    folder = work_dir / "tasks" / f"task-{task.id}"
    assert "Tea is green." in (folder / "briefs" / "brief-0001.md").read_text()
    assert folder.stat().st_mode & 0o777 == 0o700 and (folder / ".gitignore").read_text() == "*\n"
    manager.delete_task(task.id, soft=False)
    assert changed(theirs) == [] and not folder.exists()


def test_a_lone_ledger_db_of_the_users_is_left_alone(work_dir):
    work_dir.mkdir()
    with closing(sqlite3.connect(work_dir / "ledger.db")) as database:
        database.execute("CREATE TABLE money (amount)")
    before = snapshot(work_dir)
    TaskManager(work_dir).create_task("job", ["One"])
    assert changed(before) == []


def test_the_usual_name_leads_to_a_projects_ledger(theirs, work_dir):
    TaskManager(work_dir).create_task("topic", ["One"])
    assert not TaskLedger(work_dir / "ledger.db").is_first_run("topic")
