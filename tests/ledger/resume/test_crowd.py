"""Many processes at once."""

import json
import subprocess
import sys

import pytest

from tests.ledger.resume.helpers import titles

# The forking is done in a fresh interpreter, since pytest's may have threads.
CROWD = """
import json, multiprocessing
from long_term_task import TaskManager

queue, forking = TaskManager().queue, multiprocessing.get_context("fork")
together, taken = forking.Barrier(25, timeout=200), forking.SimpleQueue()
queue.list()

def member(n):
    together.wait()
    queue.add(f"Work {n}", "next")
    queue.add("Everyone's", "the same next step")
    together.wait()
    taken.put(queue.pop([None, "shared", f"own {n}"][n % 3])["item"]["title"])

crowd = [forking.Process(target=member, args=(n,)) for n in range(25)]
for each in crowd:
    each.start()
for each in crowd:
    each.join()
assert not any(each.exitcode for each in crowd)
print(json.dumps([taken.get() for _ in crowd]))
"""


@pytest.mark.slow
@pytest.mark.extended
def test_25_processes_lose_no_item_and_never_get_the_same_one(queue, work_dir):
    (file := work_dir.parent / "memory" / "task-resume-queue.json").parent.mkdir()
    file.write_text("[]")
    taken = json.loads(subprocess.check_output([sys.executable, "-c", CROWD]))
    mirrored = json.loads(file.read_text())
    assert len(set(taken)) == 25
    assert sorted(titles(queue, all=True)) == sorted(
        ["Everyone's", *map("Work {}".format, range(25))]
    )
    assert mirrored == queue.list()["items"]
