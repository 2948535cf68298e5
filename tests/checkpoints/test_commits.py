import shlex
import subprocess

from tests.checkpoints.conftest import LINES
from tests.checkpoints.repo import Repo, agent
from tests.ledger.settings import configure


def test_only_the_goals_own_lines_are_committed(repo, make, attempt, tmp_path):
    repo.hook("pre-commit", f"git diff --cached --name-only > {tmp_path}/hooked")
    repo.write({"staged": "1\n", "app.py": f"staged\n{LINES}"})
    repo.git("add", "-A")
    repo.write({"app.py": f"mine\nstaged\n{LINES}", "untracked": "1\n"})
    task = make([agent("echo end >> app.py; echo 1 > 新.py", title="# 修复 $(x)")], commit=True)
    assert attempt(task) == "done"

    assert repo.git("log", "-1", "--format=%an %s") == "Owner # 修复 $(x)\n"
    assert repo.git("show", "HEAD:app.py") == f"{LINES}end\n"
    assert repo.git("show", ":app.py") == f"staged\n{LINES}end\n"
    assert repo.git("status", "--porcelain") == "MM app.py\nA  staged\n?? untracked\n"
    assert (tmp_path / "hooked").read_text().count("\n") == 2
    task.goal_reopen("a", undo=True)
    assert repo.git("diff", "HEAD~2", "HEAD") == "" and repo.read("app.py").startswith("mine")
    assert repo.git("status", "--porcelain") == "MM app.py\nA  staged\n?? untracked\n"


def test_no_hook_gets_a_chats_secret(monkeypatch, request, repo, tmp_path):
    monkeypatch.setenv("TOPIC", "http://127.0.0.1:9/made-up")
    manager, make, attempt = map(request.getfixturevalue, ("manager", "make", "attempt"))
    configure(manager, chat={"ntfy": {"url_env": "TOPIC"}})
    repo.hook("pre-commit", f'echo "got $TOPIC" >> {tmp_path}/hooked')
    task = make([agent("touch new")], commit=True)
    assert attempt(task) == "done"
    task.goal_reopen("a", undo=True)
    assert (tmp_path / "hooked").read_text() == "got \n" * 2


def test_the_users_filters_and_line_endings_apply_in_an_empty_repository(project, make, attempt):
    repo = Repo(project)
    repo.git("config", "core.autocrlf", "true")
    repo.git("config", "filter.up.clean", "tr a-z A-Z")
    repo.write({".git/info/attributes": "*.up filter=up\n"})
    assert attempt(make([agent(r"printf 'a\r\n' > x.up", commit=True)])) == "done"
    assert repo.git("cat-file", "blob", "HEAD:x.up") == "A\n"
    assert repo.git("status", "--porcelain") == "?? task.yaml\n"


def test_a_hooks_refusal_is_a_failed_check(repo, make, attempt):
    repo.hook("pre-commit", "grep -q 2 new || { echo Lint says no; exit 1; }")
    task = make([agent("echo $LTT_ATTEMPT > new", retries=1)], commit=True)
    assert "Lint says no" in attempt(task)
    assert repo.git("status", "--porcelain") == "?? new\n"
    assert attempt(task) == "done" and repo.git("show", "HEAD:new") == "2\n"


def test_the_users_uncommitted_lines_are_never_committed_for_them(repo, make, attempt):
    repo.write({"app.py": f"{LINES}mine\n"})
    head = repo.git("rev-parse", "HEAD")
    assert "not committed, in app.py" in attempt(make([agent("echo x >> app.py")], commit=True))
    assert repo.git("rev-parse", "HEAD") == head


def test_an_undo_brings_back_the_users_uncommitted_work_and_commits_none(repo, make, attempt):
    repo.write({"app.py": f"mine\n{LINES}", "notes": "mine\n"})
    line = "git checkout -q app.py; echo end >> app.py; rm notes"
    task, before = make([agent(line)], commit=True), repo.files()
    assert attempt(task) == "done"
    task.goal_reopen("a", undo=True)
    assert repo.files() == before and repo.git("diff", "HEAD~2", "HEAD") == ""
    assert repo.git("status", "--porcelain") == " M app.py\n?? notes\n"


def test_what_changes_while_the_verifier_reads_is_not_committed(repo, make, attempt, tmp_path):
    (verifier := tmp_path / "verifier").write_text(
        """#!/bin/sh\ncat > /dev/null; echo mine >> app.py; echo '{"passed": true}'\n"""
    )
    verifier.chmod(0o755)
    assert attempt(make([agent("touch new", verify=str(verifier))], commit=True)) == "done"
    assert repo.git("status", "--porcelain") == " M app.py\n"


def test_a_cheat_that_the_agent_committed_is_not_left_on_the_branch(repo, make, attempt):
    cheat = "[ $LTT_ATTEMPT = 2 ] || { echo pass > tests/test_a.py; git commit -qam x; }"
    task = make([agent(cheat, retries=1)], commit=True, protect=["tests/**"])
    attempt(task)
    assert attempt(task) == "done"
    assert repo.git("show", "HEAD:tests/test_a.py") == "assert f()\n"
    assert repo.git("status", "--porcelain") == ""


def test_a_worktree_leaves_the_owners_tree_alone_until_they_merge(repo, make, run, cli, work_dir):
    before = repo.files()
    goals = [agent("echo 1 > new", check="test -f new"), {"id": "b", "run": "cp new copy"}]
    task = make(goals, name="fix bugs", worktree=True, cwd="tests")
    assert run(task) == "completed"
    assert repo.files() == before
    assert repo.git("log", "--format=%s", "main..ltt/fix-bugs") == "b\na\n"

    [need] = cli.json("inbox")["needs_you"]
    assert "ltt/fix-bugs" in cli("inbox").out and need["reason"] == "branch_ready"
    subprocess.run(shlex.split(need["command"]), check=True, capture_output=True)
    assert repo.read("tests/copy") == "1\n" and not cli.json("inbox")["needs_you"]

    repo.git("config", "status.showUntrackedFiles", "no")
    (draft := work_dir / "worktrees" / task.id / "draft").touch()
    assert "is kept" in cli("delete", task.id).err and draft.exists()
    draft.unlink()
    cli("delete", task.id, "--hard")
    assert not draft.parent.exists() and "ltt/fix-bugs" in repo.git("branch")
