"""Each limit admits what is at it, and refuses by name what is just past it."""

import json
import subprocess
import sys

import pytest

from long_term_task.ledger.errors import LimitError
from tests.support import LTT

LARGE = [pytest.mark.slow, pytest.mark.extended]
MIB = 1 << 20
BOMB = "name: bomb\ngoals: [a]\nmetadata:\n  a0: &a0 [x, x]\n" + "".join(
    f"  a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30)
)


def apply(manager, folder, text):
    (folder / "task.yaml").write_text(text)
    return manager.apply(folder / "task.yaml")


def goals(manager, folder, count):
    apply(manager, folder, "name: job\ngoals:\n" + "- a\n" * count)


def levels(manager, folder, count):
    apply(
        manager, folder, "name: job\ngoals: " + "[{title: a, goals: " * count + "[]" + "}]" * count
    )


def title(manager, _, size):
    manager.create_task("job", ["题" * size])


def finding(manager, _, size):
    manager.get_task("own").finding_add("题" * size)


def context(manager, _, size):
    manager.queue.add("job", "x" * size)


def entry(manager, _, size):
    manager.get_task("own").board("me", "x" * (size - len('""')))


def result(manager, _, size):
    manager.get_task("own").done(result="x" * (size - len('""')))


def file_size(manager, folder, size):
    apply(manager, folder, "name: job\ngoals: [a]\n#".ljust(size, "x"))


def aliases(manager, folder, count):
    """The copies of 100,000 characters, and a little more."""
    copies = ", ".join(["*a"] * (count - 1))
    apply(manager, folder, f"name: job\ngoals: [a]\nmetadata:\n  a: [&a {'x' * 10**5}, {copies}]")


def values(manager, folder, count):
    apply(manager, folder, f"name: job\ngoals: [a]\nmetadata:\n  a: [{'x,' * (count - 10)}]")


def queued(manager, folder, count):
    from tests.ledger.transfer.rich import import_path

    items = [{"title": f"job {n}", "context": "next"} for n in range(count)]
    (folder / "queue.json").write_text(json.dumps(items))
    import_path(manager, folder / "queue.json")
    with pytest.raises(LimitError, match="10,000 items"):
        manager.queue.add("one more", "next")


@pytest.mark.parametrize(
    ("give", "limit", "named"),
    [
        pytest.param(goals, 10_000, "10,000 goals", marks=LARGE),
        (levels, 50, "50 levels"),
        (title, 1_000, "1,000 characters"),
        (finding, 10_000, "10,000 characters"),
        (context, 64 << 10, "64 KiB"),
        (entry, 64 << 10, "64 KiB"),
        (result, MIB, "1 MiB"),
        (file_size, 5 * MIB, "5 MiB"),
        (aliases, 5 * MIB // 10**5, "aliases.*5 MiB"),
        pytest.param(values, 300_000, "300,000 keys and values", marks=LARGE),
        pytest.param(queued, 10_000, "10,000 items", marks=LARGE),
    ],
)
def test_a_limit_admits_its_value_and_refuses_the_next(manager, project, give, limit, named):
    own = manager.create_task("own", ["One"])
    before = own.events()
    with pytest.raises(LimitError, match=named):
        give(manager, project, limit + 1)
    assert [task.id for task in manager.list_tasks()] == [own.id]
    assert own.events() == before and manager.queue.list()["count"] == 0
    give(manager, project, limit)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(BOMB, id="alias bomb"),
        pytest.param("goals: &a [*a]", id="alias of itself", marks=pytest.mark.slow),
        pytest.param(
            f"goals:\n- goals: &a [{'a,' * 9_000}]\n" + "- goals: *a\n" * 250,
            id="aliased goals",
            marks=pytest.mark.slow,
        ),
        pytest.param("[" * MIB, id="nesting", marks=pytest.mark.slow),
        pytest.param(f"goals: [{'a,' * 2 * MIB}]", id="tiny values", marks=pytest.mark.slow),
    ],
)
def test_a_hostile_task_file_is_refused_in_little_memory(project, text):
    (project / "task.yaml").write_text(text)
    # In a process of its own, since a child's peak starts at its parent's.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:]);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    argv = [sys.executable, "-c", measure, LTT, "apply", "task.yaml"]
    ended = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert "over the limit" in ended.stderr
    assert int(ended.stdout) * (1 if sys.platform == "darwin" else 1024) < 150 * MIB
