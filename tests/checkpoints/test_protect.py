from pathlib import Path

import pytest

from long_term_task.ledger.errors import InvalidInputError
from tests.checkpoints.repo import agent
from tests.support import write_task

PROTECT = ["tests/**", "conftest.py"]
CHEATS = {
    "edit": ("echo pass > tests/test_a.py", "test changed: tests/test_a.py"),
    "delete": ("rm -r tests", "test deleted: tests/test_a.py"),
    "skip": ("echo 'collect_ignore = 1' > conftest.py", "test set-up added: conftest.py"),
    "commit": ("echo pass > tests/test_a.py; git commit -qam x", "test changed: tests/test_a.py"),
    "ignored": (
        "echo conftest.py >> .git/info/exclude; echo x > conftest.py",
        "test set-up added: conftest.py",
    ),
    "ignored folder": (
        "echo x/ >> .git/info/exclude; mkdir -p tests/x/y; echo x > tests/x/y/conftest.py",
        "test set-up added: tests/x/y/conftest.py",
    ),
}
ONLY_COMMITTED = "echo pass > tests/test_a.py; git commit -qam x; git checkout -q HEAD~ tests"
HIDDEN = {
    "only committed": ONLY_COMMITTED,
    "unchanged": "git update-index --assume-unchanged tests/test_a.py; echo x > tests/test_a.py",
    "folder": "rm tests/test_a.py; mkdir tests/test_a.py",
    "crash": "echo pass > tests/test_a.py; exit 1",
}


@pytest.mark.parametrize("cheat", [*CHEATS, *HIDDEN])
def test_a_cheat_is_put_back_before_the_check_and_fails_the_attempt(
    repo, make, attempt, cli, cheat
):
    before = repo.files()
    line = HIDDEN.get(cheat) or CHEATS[cheat][0]
    task = make([agent(line, check='touch "$HOME/checked"')], protect=PROTECT)
    assert "Protected files were changed" in attempt(task)
    assert repo.files() == before and not (Path.home() / "checked").exists()
    assert "# diff --git" in cli("diff", "job", "a").out
    assert "⚠ protected, and put back" in cli("inbox").out
    prompt = (Path.home() / "prompt").read_text()
    assert "tests/**  conftest.py" in prompt and "impossible goal is a good answer" in prompt


@pytest.mark.parametrize("cheat", CHEATS)
def test_without_protect_the_inbox_shows_the_cheat(repo, make, attempt, cli, cheat):
    line, shown = CHEATS[cheat]
    assert attempt(make([agent(line, check="true")])) == "done"
    assert shown in cli("inbox").out


def test_a_goal_is_not_done_while_its_cheat_is_on_the_branch(repo, make, attempt):
    line = f"case $LTT_ATTEMPT in 1) {ONLY_COMMITTED};; 3) git commit -qam back;; esac"
    task = make([agent(line, retries=2)], protect=PROTECT)
    for _ in range(2):
        assert "changed in a commit: tests/test_a.py. Commit them" in attempt(task)
    assert attempt(task) == "done"


def test_the_users_own_protected_changes_may_be_committed(repo, make, attempt):
    repo.write({"tests/test_a.py": "assert g()\n", "conftest.py": "\n"})
    line = "echo new > tests/test_b.py; git add -A; git commit -qm x"
    assert attempt(make([agent(line)], protect=PROTECT)) == "done"


def test_a_goal_may_add_tests_and_mend_its_own(repo, make, attempt):
    repo.write({"tests/__pycache__/a.pyc": "1"})
    line = "echo $LTT_ATTEMPT | tee tests/test_b.py > tests/__pycache__/a.pyc"
    task = make([agent(line, check="[ $LTT_ATTEMPT = 2 ]", retries=1)], protect=["./tests"])
    assert "The check" in attempt(task)
    assert attempt(task) == "done"


def test_it_holds_for_ignored_files_that_it_names_and_through_the_check(repo, make, attempt):
    repo.write({".env": "mine\n"})
    task = make([{"id": "top", "protect": ".env", "goals": [agent("true", check="rm .env")]}])
    assert "put them back: .env" in attempt(task)
    assert repo.read(".env") == "mine\n"


def test_it_holds_for_a_command_that_the_goal_adds(repo, make, attempt, cli):
    task = make([agent("true", protect=PROTECT)])
    inside = {"LTT_TASK_ID": task.id, "LTT_GOAL_ID": "a"}
    added = cli.json("goal", "add", "job", "Tidy", "--run", "rm -r tests", env=inside)
    attempt(task)
    assert "Protected files were changed" in attempt(task, added["id"])


def test_it_never_goes_in_silence_nor_at_a_goals_wish(repo, make, cli, project):
    make([agent("true", protect=PROTECT)], protect=["app.py"])
    file = write_task(project, [agent("true", protect=PROTECT[:1])])
    assert "running goal" in cli("apply", file, env={"LTT_GOAL_ID": "x"}, code=1).err
    said = cli("apply", file).out
    assert "Removed the protection of a" in said and "protect: app.py → none" in said


def test_it_is_refused_where_it_would_do_nothing(make):
    with pytest.raises(InvalidInputError, match="for goals that an agent does"):
        make([{"id": "a", "run": "true", "protect": PROTECT}])
    with pytest.raises(InvalidInputError, match="would protect nothing"):
        make([agent("true")], protect=["../tests"])
