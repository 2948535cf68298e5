"""A full disk, a read-only or damaged ledger and a flood of output never cost progress."""

import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager, suppress

import pytest

from long_term_task import TaskManager
from tests.support import LTT, Result, noting, ran


@pytest.fixture
def task(work_dir):
    """The id of a task with one goal of three done, in a ledger that nobody has open."""
    manager = TaskManager()
    made = manager.create_task("job", ["a", "b", "c"])
    made.done(result="kept")
    manager._workspace.store.close()
    return made.id


def results(task, work_dir=None):
    manager = TaskManager(work_dir)
    with closing(manager._workspace.store):
        return [goal["result"] for goal in manager.get_task(task).describe()["goals"]]


def ltt(*args, prefix=(), **options):
    argv = [*prefix, LTT, "--json", *map(str, args)]
    ended = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    return Result(ended.returncode, ended.stdout, ended.stderr)


def assert_explained(result, remedy):
    assert result.code == 1, result
    assert remedy in result.json["message"]
    assert "Traceback" not in result.err


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    argv = ["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", disk]
    if subprocess.run(argv, capture_output=True, check=False).returncode:
        pytest.skip("Mounting a tmpfs needs root on Linux.")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@contextmanager
def filled(disk, leaving):
    with (disk / "filler").open("wb", buffering=0) as file:
        with suppress(OSError):
            while True:
                file.write(bytes(4096))
        file.truncate(file.tell() - leaving)
    yield
    (disk / "filler").unlink()


@pytest.mark.parametrize("room", [0, 64 << 10], ids=["on opening", "in a transaction"])
def test_a_full_disk_is_named_and_costs_nothing(task, work_dir, small_disk, room):
    moved = shutil.copytree(work_dir, small_disk / "work")
    assert results(task, moved) == ["kept", None, None]
    report = ("--work-dir", moved, "done", task, "--result", "x" * 100_000)
    with filled(small_disk, room):
        assert_explained(ltt(*report), "Free some disk space")
    assert results(task, moved) == ["kept", None, None]
    assert ltt(*report).code == 0
    assert results(task, moved) == ["kept", "x" * 100_000, None]


def test_a_write_that_the_system_cuts_short_costs_nothing(task):
    """RLIMIT_FSIZE stands in for a full disk, since it needs no privileges."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (64 << 10, 64 << 10))

    refused = ltt("done", task, "--result", "x" * 100_000, preexec_fn=limit)
    assert_explained(refused, "Free some disk space")
    assert results(task) == ["kept", None, None]


@pytest.mark.slow
def test_a_disk_that_fills_during_a_run_costs_no_finished_goal(cold, on_prefect, small_disk):
    cold.env = cold.env | {"LTT_WORK_DIR": str(small_disk / "work"), "LTT_LEASE": "5s"}
    fill = f"[ $LTT_ATTEMPT != 1 ] || cat /dev/zero > {small_disk}/filler; true"
    task = cold.apply(noting("a", "b", "c", b=fill))
    assert_explained(cold("--json", "exec", task, code=1), "space")
    (small_disk / "filler").unlink()
    cold("exec", task)
    assert ran(cold.cwd) == ["a", "c"]


@pytest.fixture
def unprivileged():
    """Root may write to any file, so its commands run without that capability."""
    if os.getuid():
        return ()
    if not shutil.which("setpriv"):
        pytest.skip("As root, this needs setpriv.")
    return ("setpriv", "--bounding-set=-all", "--inh-caps=-all")


@pytest.mark.parametrize("folder_too", [False, True], ids=["file", "folder"])
def test_a_read_only_ledger_says_so_and_works_again_once_writable(
    task, work_dir, unprivileged, folder_too
):
    (work_dir / "ledger.db").chmod(0o400)
    work_dir.chmod(0o500 if folder_too else 0o700)
    assert_explained(ltt("done", task, prefix=unprivileged), "writable")
    if not folder_too:
        assert ltt("status", task, prefix=unprivileged).json["current_step"] == 1
    work_dir.chmod(0o700)
    (work_dir / "ledger.db").chmod(0o600)
    assert ltt("done", task, "--result", "next", prefix=unprivileged).code == 0
    assert results(task) == ["kept", "next", None]


def without_goals_page(file):
    with closing(sqlite3.connect(file)) as database:
        query = "SELECT rootpage FROM sqlite_master WHERE name = 'ltt_goals'"
        (page,), (size,) = (database.execute(q).fetchone() for q in (query, "PRAGMA page_size"))
    data = file.read_bytes()
    return data[: (page - 1) * size] + b"\xff" * size + data[page * size :]


DAMAGE = {
    "header": lambda file: b"garbage!" * 4 + file.read_bytes()[32:],
    "page": without_goals_page,
    "truncated": lambda file: file.read_bytes()[:20_000],
    "emptied": lambda _: b"",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_ledger_is_reported_and_left_as_it_is(cli, task, work_dir, damage):
    file = work_dir / "ledger.db"
    backup = file.read_bytes()
    file.write_bytes(damaged := DAMAGE[damage](file))
    assert_explained(cli("--json", "done", task, code=1), "backup")
    assert file.read_bytes() == damaged
    file.write_bytes(backup)
    assert results(task) == ["kept", None, None]


def test_deleting_the_ledger_starts_a_new_one(cli, task, work_dir):
    (work_dir / "ledger.db").unlink()
    assert cli.json("list") == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["yes 'a line of output'", "cat /dev/zero"])
@pytest.mark.extended
def test_a_gigabyte_of_output_takes_little_memory_or_disk(cold, on_prefect, work_dir, source):
    task = cold.apply(noting("a", "b", "c", b=f"{source} | head -c {1 << 30}; echo; echo last"))
    # A process of its own, since the peak is that of all the children it has ever had.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
    )
    ended = ltt("exec", task, prefix=(sys.executable, "-c", measure))
    assert ended.code == 0, ended
    peak = int(ended.err.split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    print(f"Peak memory: {peak >> 20} MiB")
    assert 50 << 20 < peak < 300 << 20  # Below that, the executor was not among those measured.
    assert sum(path.stat().st_size for path in work_dir.rglob("*")) < 20 << 20
    assert results(task)[1].endswith("last")
    assert ran(cold.cwd) == ["a", "c"]
