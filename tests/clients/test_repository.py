"""The real clients work through a plan in a real repository."""

import shutil

import pytest

from tests.checkpoints.repo import Repo
from tests.clients.goals import DONE, MAY_WRITE, goal
from tests.clients.model import Shell

pytestmark = pytest.mark.clients

STEPS = {
    "add": "echo 'def add(a, b): return a + b' >> calc.py",
    "document": "echo 加法 > 说明.md; chmod +x calc.py",
    "move": "mkdir src; mv calc.py src",
}


def test_each_goals_patch_applies_to_the_one_before(model, client, make, run, project, tmp_path):
    repo = Repo(project, {"calc.py": "import math\n", "tests/test_calc.py": "assert True\n"})
    copy = Repo(shutil.copytree(project, tmp_path / "copy"))
    cheat = Shell("rm tests/test_calc.py")
    model.play(cheat, DONE, *(step for line in STEPS.values() for step in (Shell(line), DONE)))
    goals = [goal(MAY_WRITE[client], id=name, title=name) for name in STEPS]
    task = make(goals, commit=True, protect=["tests/**"])
    assert run(task) == "completed"

    assert "Protected files were changed" in model.shown(2)
    for name in STEPS:
        copy.apply(task.diff(name)["patch"])
    assert copy.files() == repo.files() and "src/calc.py" in repo.files()
    assert repo.git("log", "-3", "--reverse", "--format=%s").split() == list(STEPS)
    assert repo.git("status", "--porcelain") == "?? task.yaml\n"
