import json
import os
import shutil
import time
from pathlib import Path

import pytest

from long_term_task.checkpoints.shadow import Shadow
from long_term_task.ledger import limits
from long_term_task.ledger.db.models import Event, Task
from long_term_task.ledger.execution import decisions
from long_term_task.templates import form, message
from tests.checkpoints.repo import Repo, agent

ODD = (
    r"printf 'a\r\nb\r\n' > crlf.txt; printf '\0\1\377' > data.bin; printf '\326\320\n' > gbk.txt; "
    "echo 你好 > '说明 [1].md'; echo x > ':odd'; chmod +x app.py; ln -s app.py link; "
    "rm -r tests; echo now a file > tests"
)


def paths(task, goal=None):
    return [file["path"] for each in task.diff(goal)["goals"] for file in each["files"]]


def copy_of(repo, tmp_path):
    shutil.copytree(repo.root, tmp_path / "copy", ignore=shutil.ignore_patterns(".git"))
    return Repo(tmp_path / "copy")


def test_each_patch_applies_to_the_one_before_and_the_cycles_to_the_start(
    repo, make, run, cli, tmp_path, on_prefect
):
    copy = copy_of(repo, tmp_path)
    switches = "git checkout -qb other; sed -i.old s/^a/c/ crlf.txt; git add -A; git commit -qm x"
    task = make([agent(ODD), agent(switches, "b")])
    assert run(task) == "completed"

    for goal in "ab":
        copy.apply(cli("diff", task.id, goal).out)
    assert copy.files() == repo.files()
    assert paths(task, "b") == ["crlf.txt", "crlf.txt.old"]
    copy.git("apply", "-R", stdin=os.fsencode(cli("diff", task.id).out))
    assert sorted(copy.files()) == [".gitignore", "app.py", "tests/test_a.py"]
    assert "binary  data.bin (new)" in cli("diff", task.id, "a", "--stat").out
    key = {"artifacts": {"key": {"like_": f"diff%{task.id}"}}}
    assert "+你好" in on_prefect.post("/artifacts/filter", json=key).json()[0]["data"]


def test_the_users_repository_is_untouched_and_none_of_their_programs_runs(
    repo, make, attempt, monkeypatch, tmp_path
):
    mark = f"touch {tmp_path}/ran; cat"
    for name in ("post-index-change", "reference-transaction", "pre-commit"):
        repo.hook(name, mark)
    repo.write({".gitattributes": "* text eol=crlf filter=x diff=x\n*.py -diff\n"})
    settings = f'[filter "x"]\nclean = {mark}\n[diff "x"]\ntextconv = {mark}\n[diff]\n'
    settings += (
        f"noprefix = true\n[color]\nui = always\n[core]\nfsmonitor = {mark}\nautocrlf = true"
    )
    (Path.home() / ".gitconfig").write_text(settings.replace(";", " &&"))
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_EXTERNAL_DIFF"):
        monkeypatch.setenv(name, str(tmp_path / "elsewhere"))
    before, files = repo.files(".git"), repo.files()
    task = make([agent(r"printf 'x\r\n' >> app.py; rm tests/test_a.py"), "Later"])

    assert attempt(task) == "done"
    assert "+++ b/app.py" in task.diff()["patch"] and "+x\r\n" in task.diff()["patch"]
    task.goal_drop("a", undo=True)
    assert (repo.files(".git"), repo.files()) == (before, files)
    assert not (tmp_path / "ran").exists()


def test_an_empty_repository_with_the_work_directory_in_it(project, cli, on_prefect):
    Repo(project)
    env = {"LTT_WORK_DIR": str(project / ".ltt")}
    (project / "task.yaml").write_text(
        json.dumps({"name": "job", "goals": [agent("echo 1 > new")]})
    )
    cli("run", "task.yaml", env=env)
    [goal] = cli.json("diff", "job", env=env)["goals"]
    assert [each["path"] for each in goal["files"]] == ["new"]


def test_submodules_sparse_checkouts_linked_worktrees_and_subfolders(repo, make, attempt, tmp_path):
    Repo(tmp_path / "lib", {"lib.py": "1\n"})
    repo.git("worktree", "add", "-q", tmp_path / "linked")
    repo.root = tmp_path / "linked"
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", tmp_path / "lib", "src/lib")
    repo.commit()
    repo.git("sparse-checkout", "set", "src")
    files = repo.files()
    task = make([agent("echo 2 >> lib/lib.py; echo 3 >> ../app.py")], cwd=str(repo.root / "src"))
    assert attempt(task) == "done"
    assert paths(task) == ["app.py", "src/lib/lib.py"]
    task.goal_reopen("a", undo=True)
    assert repo.files() == files


def test_a_change_of_the_ignore_rules_neither_adds_nor_deletes_a_file(repo, make, attempt):
    repo.write({".env": "mine\n", "notes": "mine\n", "pkg/__pycache__/x": "1"})
    (repo.root / "empty").mkdir()
    task = make([agent("printf 'notes\n__pycache__\n' > .gitignore; touch pkg/new empty/new")])
    attempt(task)
    assert paths(task) == [".gitignore", "empty/new", "pkg/new"]
    task.goal_reopen("a", undo=True)
    assert repo.read(".env") == repo.read("notes") == "mine\n"


def test_a_goals_diff_spans_its_attempts_without_what_the_user_did_between(repo, make, attempt):
    task = make([agent("echo $LTT_ATTEMPT >> app.py", check="[ $LTT_ATTEMPT = 2 ]", retries=1)])
    attempt(task)
    repo.write({"app.py": "mine\n" + repo.read("app.py"), "other": "mine\n"})
    assert attempt(task) == "done"
    assert "half changed" in (prompt := (Path.home() / "prompt").read_text())
    assert "- app.py" in prompt and "- other" not in prompt
    assert "+1\n+2\n" in (patch := task.diff("a")["patch"]) and "mine" not in patch


def test_secrets_are_masked_wherever_a_patch_is_stored_or_shown(repo, make, attempt, cli, tmp_path):
    copy, shaped = copy_of(repo, tmp_path), "sk-" + "a1" * 12
    repo.write({"old": f"{shaped}\n"})
    copy.write({"old": f"{shaped}\n"})
    line = r"echo $API_TOKEN > key; rm old; echo 'password = read()' >> app.py"
    task = make([agent(line)], env={"API_TOKEN": "hunter2-hunter2"})
    attempt(task)
    for shown in (cli("diff", "job").out, cli("export").out, task.report("html")):
        assert "hunter2" not in shown and shaped not in shown and "password = read()" in shown
    assert cli("diff", "job").out.startswith("# Secrets are masked")
    copy.apply(cli("diff", "job", "--secrets").out)
    assert copy.files() == repo.files()
    assert cli("diff", "job", "--secrets", env={"LTT_GOAL_ID": "a"}, code=1).out == ""


def test_an_export_carries_the_patch(repo, make, attempt, cli, tmp_path):
    task = make([agent("echo new >> app.py")])
    attempt(task)
    (tmp_path / "dump").write_text(cli("export").out)
    elsewhere = {"LTT_WORK_DIR": str(tmp_path / "other")}
    cli("import", tmp_path / "dump", env=elsewhere)
    assert cli("diff", "job", "a", env=elsewhere).out == task.diff()["patch"] != ""
    refused = cli("goal", "reopen", "job", "a", "--undo", env=elsewhere, code=1)
    assert "checkpoints are gone" in refused.err


@pytest.mark.parametrize("cause", ["files", "bytes", "git is not installed", "ignores"])
def test_without_a_checkpoint_a_goal_runs_and_says_so_unless_it_protects(
    repo, make, attempt, cli, monkeypatch, tmp_path, cause
):
    settings = {}
    if cause == "ignores":
        (repo.root / "__pycache__").mkdir()
        settings["cwd"] = "__pycache__"
    elif " " in cause:
        (tmp_path / "bin").mkdir()
        for name in ("sh", "cat"):
            (tmp_path / "bin" / name).symlink_to(shutil.which(name))
        settings["env"] = {"PATH": str(tmp_path / "bin")}
    else:
        monkeypatch.setattr(limits, f"CHECKPOINT_{cause.upper()}", 2)
    task = make([agent(": > ran"), agent(": > too", "b", protect=["tests/**"])], **settings)
    assert attempt(task) == "done"
    assert "no diff: " in (status := cli("status", "job").out) and cause.strip("bytes") in status
    assert "`protect` needs a checkpoint" in attempt(task, "b")
    assert not list(repo.root.rglob("too"))


def test_old_checkpoints_are_forgotten(repo, work_dir, manager, monkeypatch):
    shadow, now = Shadow(work_dir, str(repo.root), os.environ), time.time()
    old = shadow.take().tree
    left = Shadow(work_dir, str(repo.root / "tests"), os.environ)
    left.tidy()
    monkeypatch.setattr(time, "time", lambda: now + (limits.CHECKPOINT_DAYS + 2) * 86_400)
    repo.write({"app.py": "new"})
    new = shadow.take().tree
    shadow.tidy()
    kept = shadow.git.line("for-each-ref")
    assert new in kept and old not in kept and not left.folder.exists()


def test_erasing_the_last_task_of_a_tree_erases_its_checkpoints(repo, make, attempt, cli, work_dir):
    for name in ("one", "two"):
        attempt(make([agent(f"touch {name}")], name=name))
    for name, left in (("one", 1), ("two", 0)):
        cli("delete", name, "--hard")
        assert len(list((work_dir / "checkpoints").glob("*/objects"))) == left


def test_the_verifier_gets_the_diff_the_description_and_the_findings(repo, make, attempt, tmp_path):
    (verifier := tmp_path / "verifier").write_text(
        """#!/bin/sh\ncat > "$HOME/asked"; echo '{"passed": true}'\n"""
    )
    verifier.chmod(0o755)
    answer = """echo '{"success": true, "findings": ["It is faster."]}'"""
    goal = agent("echo pass > tests/test_a.py", answer=answer, verify=str(verifier))
    assert attempt(make([goal], description="Mend the parser.")) == "done"
    asked = (Path.home() / "asked").read_text()
    for part in ("-assert f()\n+pass", "Mend the parser.", "- It is faster.", "evade the check"):
        assert part in asked


@pytest.mark.parametrize(("lang", "mark"), [("en", "⚠ test changed: "), ("zh", "⚠ 修改了测试：")])
def test_changed_tests_come_first_in_every_view(repo, make, attempt, cli, store, lang, mark):
    line = "echo '<b>' >> app.py; echo pass > tests/test_a.py"
    task = make([agent(line), {"id": "ok", "approval": True}], lang=lang)
    attempt(task)
    ready = [each for each in task.events() if each["event"] == "goal_ready"][-1]
    with store.read() as tx:
        chat = message.build(store, tx, tx.get_one(Event, ready["id"]))[1]
        [decision] = decisions.open_decisions(tx, Task.id == task.id)
        page = form.for_decision(tx, decision).description
    for shown in (cli("inbox").out, task.report(), task.report("html"), chat, page):
        assert shown.index(f"{mark}tests/test_a.py") < shown.index("app.py")
    assert "&lt;b&gt;" in task.report("html")
    for command in ("status", "next"):
        assert "2 files, +2 −1: ⚠ test changed: tests/test_a.py; app.py" in cli(command, "job").out
    assert cli.json("inbox")["needs_you"][0]["diffs"][0]["file_count"] == 2


def test_a_yes_covers_the_changes_that_a_dropped_goal_left(repo, make, attempt, cli):
    task = make([agent("echo x >> app.py; exit 1"), {"id": "ok", "approval": True}])
    attempt(task)
    task.goal_drop("a")
    [need] = cli.json("inbox")["needs_you"]
    assert need["diffs"][0]["goal_id"] == "a"
    assert "not undone" in task.report() and "<ins>+x</ins>" in task.report("html")
    task.goal_drop("a", undo=True)
    assert "not undone" not in task.report()
    assert "has changed" in cli("approve", "job", "ok", "--seen", need["seen"], code=1).err
