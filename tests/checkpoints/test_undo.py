import itertools
import random
import shlex
import subprocess
import time
from contextlib import suppress

import pytest

from long_term_task.checkpoints import pulse
from long_term_task.handlers.tree import Tree
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.errors import RefusedError
from long_term_task.ledger.execution import runs
from tests.checkpoints.conftest import LINES
from tests.checkpoints.repo import agent
from tests.checkpoints.test_diffs import ODD
from tests.support import wait_for


def test_it_takes_out_one_goal_and_its_findings_and_that_can_be_got_back(repo, make, attempt, cli):
    answer = """echo '{"success": true, "findings": [{"text": "It is 5.", "corrects": "f1"}]}'"""
    task = make([agent(f"{ODD}; echo end >> app.py", answer=answer), "Later"])
    task.finding_add("It is 4.")
    expected = repo.files() | {"app.py": (f"mine\n{LINES}".encode(), False)}
    attempt(task)
    repo.write({"app.py": "mine\n" + repo.read("app.py")})
    with_it = repo.files()

    said = cli("goal", "drop", "job", "a", "--undo").out
    assert repo.files() == expected and said.startswith("Dropped")
    assert [each["text"] for each in cli.json("finding", "list", "job")] == ["It is 4."]
    command = said.partition("To get that back: ")[2].partition("\n")[0]
    subprocess.run(shlex.split(command), check=True, capture_output=True)
    assert repo.files() == with_it


@pytest.mark.parametrize(
    ("line", "mine", "named"),
    [
        ("echo theirs > new", {"new": "theirs\nmine\n"}, "new"),
        ("echo theirs >> app.py", {"app.py": f"{LINES}mine\n"}, "app.py"),
        ("rm app.py", {"app.py/.env": "mine"}, "app.py/.env"),
        ("rm app.py", {"app.py/seen": "mine"}, "app.py/seen"),
    ],
)
def test_a_conflict_changes_nothing_and_names_the_files(
    repo, make, attempt, cli, line, mine, named
):
    task = make([agent(f"touch other; {line}")])
    attempt(task)
    repo.write(mine)
    before = repo.files()
    assert f"lines, in {named}." in cli("goal", "reopen", "job", "a", "--undo", code=1).err
    assert repo.files() == before and cli.status("job")["status"] == "completed"


def test_a_running_goal_undoes_nothing(repo, make, attempt, cli):
    attempt(task := make([agent("touch new")]))
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "b"}
    assert "undo" in cli("goal", "reopen", "job", "a", "--undo", env=inside, code=1).err
    assert (repo.root / "new").exists()


def test_after_a_kill_the_protected_files_are_back_and_the_next_attempt_is_told(
    repo, make, cold, on_prefect, tmp_path
):
    first = "echo half >> app.py; rm tests/test_a.py; touch $HOME/cut; sleep 60"
    make([agent(f"[ $LTT_ATTEMPT = 2 ] || {{ {first}; }}", retries=1)], protect=["tests/"])
    process = cold.start("exec", "job")
    wait_for((tmp_path / "home/cut").exists)
    assert "+half" in cold.in_process("diff", "job").out
    assert "at work" in cold.in_process("goal", "reopen", "job", "a", "--undo", code=1).err
    process.kill()
    process.wait()
    cold("exec", "job")
    assert "half changed" in (prompt := (tmp_path / "home/prompt").read_text())
    assert "- app.py" in prompt and repo.read("tests/test_a.py") == "assert f()\n"


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(4))
def test_no_byte_of_the_users_is_lost(repo, make, attempt, store, monkeypatch, seed):
    """Each of the user's lines stays in its file, unless an agent's own command removed it."""
    chance, numbers, undos = random.Random(seed), itertools.count(), 0
    refusals = []
    names = ["app.py", "b.txt", "dir/c.txt", "说明.md"]
    # The seed decides on which side of the last beat an edit falls, and not the machine's speed.
    monkeypatch.setattr(pulse, "_BEAT_SECONDS", 3600)
    monkeypatch.setattr(pulse, "_DYING_SECONDS", 3600 if seed % 2 else -1)

    repo.write(dict.fromkeys(names, LINES * 2))

    def edit(number):
        name, at = chance.choice(names), chance.randint(1, 40)
        lines = f"head -n {at} {name}; echo agent {number}; tail -n +{at + 1} {name}"
        insert = f'mkdir -p dir; {{ {lines}; }} > "$HOME/t"; cp "$HOME/t" {name}'
        return chance.choice([insert] * 6 + [f"rm -f {name}"])

    def mine():
        found = ((name, repo.files().get(name, (b"",))[0]) for name in names)
        return {
            (name, line) for name, text in found for line in text.split(b"\n") if b"user" in line
        }

    def die(tree, _):
        if chance.random() < 0.7:
            time.sleep(0.02)  # File times move in ticks.
            tree.watch.pulse._file.touch()
        raise Killed

    goals = [agent(f"{edit(n)}; {edit(n)}", f"g{n}", retries=99) for n in range(5)]
    task = make(goals, order="free")
    for _ in range(30):
        action, before = chance.choice(["agent", "user", "undo"] * 2 + ["kill"]), mine()
        goals = task.describe()["goals"]
        changed = [each for each in goals if action == "undo" and each.get("diff", {}).get("files")]
        to_do = [each for each in goals if each["status"] == "todo"]
        goal = chance.choice(changed or to_do or goals)
        if action == "user":
            name = chance.choice(names)
            lines = repo.files().get(name, (b"",))[0].splitlines(keepends=True)
            lines.insert(chance.randint(0, len(lines)), b"user %d \xff\r\n" % next(numbers))
            repo.write({name: b"".join(lines)})
        elif action == "undo":
            files = repo.files()
            try:
                undone = (task.goal_drop if goal["status"] == "todo" else task.goal_reopen)(
                    goal["id"], undo=True
                )
                undos += bool(undone["undone"]["files"])
            except RefusedError as error:
                refusals.append(str(error))
                assert repo.files() == files
            assert mine() >= before
        elif goal["status"] == "todo" and action == "agent":
            attempt(task, goal["id"])
        elif goal["status"] == "todo":
            with monkeypatch.context() as patched, suppress(Killed):
                patched.setattr(Tree, "close", die)
                attempt(task, goal["id"])
            with store.write() as tx:
                runs.end(tx, tx.get_one(Task, task.id), "lost")
    assert undos, refusals
