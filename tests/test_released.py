"""What the first release stored still works once this code has taken its place."""

import json
import os
import plistlib
import shlex
import shutil
import subprocess
import sys
import tomllib

import pytest

from tests.support import REPOSITORY, Cli, noting, ran, write_task

RELEASE = "a1480db"
FOLDERS = ("blocks", "deployments", "flows", "ledger", "templates")
HOOKS = {".claude/settings.json": ".claude/skills", ".codex/hooks.json": ".agents/skills"}


def run(*argv, **options):
    ended = subprocess.run(argv, capture_output=True, text=True, check=False, **options)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


class Installation:
    """An environment with this one's dependencies, in which ltt's source can be replaced."""

    def __init__(self, folder):
        run(sys.executable, "-m", "venv", "--without-pip", folder)
        self.python, self.script = folder / "bin/python", folder / "bin/ltt"
        (site,) = folder.glob("lib/*/site-packages")
        # A path in a .pth file is only appended, so the editable install there stays inactive.
        borrowed = [path for path in sys.path if path.endswith("-packages")]
        (site / "dependencies.pth").write_text("\n".join(borrowed))
        self._package = site / "long_term_task"

    def install(self, source):
        shutil.rmtree(self._package, ignore_errors=True)  # It removes links, and follows none.
        self._package.mkdir()
        for path in (*source.glob("src/long_term_task/*"), *(source / name for name in FOLDERS)):
            (self._package / path.name).symlink_to(path)
        project = tomllib.loads((source / "pyproject.toml").read_text())["project"]
        module, function = project["scripts"]["ltt"].split(":")
        self.script.write_text(f"#!{self.python}\nimport {module}\n{module}.{function}()\n")
        self.script.chmod(0o755)
        where = "import os, long_term_task as ltt; print(os.path.realpath(ltt.__file__))"
        assert run(self.python, "-c", where).startswith(str(source.resolve()))


def command_lines(systemd, launchd):
    (line,) = [each for each in systemd.splitlines() if each.startswith("ExecStart=")]
    return (
        shlex.split(line.removeprefix("ExecStart=")),
        plistlib.loads(launchd.encode())["ProgramArguments"],
    )


@pytest.fixture
def deployments(on_prefect):
    """deployments(names) reads them from the shared server, which loses them after the test."""
    found = []

    def read(names):
        answers = (on_prefect.get(f"/deployments/name/{name}") for name in names)
        found.extend(answer.raise_for_status().json() for answer in answers)
        return found

    yield read
    for each in found:
        on_prefect.delete(f"/deployments/{each['id']}")


@pytest.fixture
def installation(database, tmp_path, monkeypatch):
    """An installation of the release."""
    monkeypatch.delenv("LTT_WORK_DIR")
    (release := tmp_path / "release").mkdir()
    if run("git", "-C", REPOSITORY, "rev-parse", "--is-shallow-repository").strip() == "true":
        pytest.skip("A shallow clone doesn't have the released commit.")
    run("git", "-C", REPOSITORY, "archive", "--output", tmp_path / "release.tar", RELEASE)
    run("tar", "-xf", tmp_path / "release.tar", "-C", release)
    installation = Installation(tmp_path / "venv")
    installation.install(release)
    return installation


@pytest.mark.slow
def test_what_the_release_stored_works_after_an_upgrade(deployments, installation, project):
    from prefect.flows import load_flow_from_entrypoint

    from long_term_task.blocks import Ledger, ResumeQueue

    ltt = Cli(project, os.environ, script=installation.script)
    for agent in ("claude-code", "codex"):
        ltt("install", agent)
    goals = [{"id": "one", "title": "One"}, {"id": "two", "title": "Two"}, *noting("last")]
    task = ltt.json("apply", write_task(project, goals, schedule="0 0 29 2 *"))["task_id"]
    ltt("done", task, "--result", "first", "--finding", "The plan costs $20 a month")
    brief = ltt.json("brief", task)
    (claimed,) = ltt.json("next", task, "--claim", "--agent", "early")
    ltt("queue", "add", "--title", "导出", "--context", "第 3 页")
    units = [ltt("up", "--port", 4321, "--print-unit", kind).out for kind in ("systemd", "launchd")]
    deployed = ltt.json("deploy")
    stored = deployments(deployed["deployments"])

    installation.install(REPOSITORY)

    # Block documents.
    assert Ledger.load(deployed["work_queue"]).results(task)["one"] == "first"
    assert ResumeQueue.load(deployed["work_queue"]).list()["items"][0]["title"] == "导出"

    assert ltt.json("brief", task)["text"] == brief["text"]

    # The ledger: the claim holds, and the open cycle goes on to its end.
    ltt("done", task, "two", "--claim", claimed["claim"], "--result", "second")
    assert len(stored) == 4
    for deployment in stored:
        flow = load_flow_from_entrypoint(deployment["entrypoint"])
        accepted = flow.parameters.properties.keys()
        assert deployment["parameter_openapi_schema"]["properties"].keys() <= accepted
        if deployment["parameters"].get("task") == task:
            flow(**deployment["parameters"])
    status = ltt.json("status", task)
    assert (status["status"], status["cycle"], ran(project)) == ("completed", 1, ["last"])
    assert [goal["result"] for goal in status["goals"][:2]] == ["first", "second"]
    assert "The plan costs $20 a month" in ltt("brief", task).out

    # Hooks and skills, with no ltt on the PATH.
    kept = {name: os.environ[name] for name in ("HOME", "LTT_DATABASE_URL") if name in os.environ}
    bare = {"env": kept | {"PATH": "/nowhere"}}
    event = json.dumps({"hook_event_name": "SessionStart", "session_id": "s1"})
    for settings, skills in HOOKS.items():
        (group,) = json.loads((project / settings).read_text())["hooks"]["SessionStart"]
        command = group["hooks"][0]["command"]
        assert command.startswith(str(installation.script))
        assert "ltt session id: s1" in run("/bin/sh", "-c", command, input=event, **bare)
        script = project / skills / "task-resume/scripts/task_resume_queue.py"
        (item,) = json.loads(run(installation.python, script, "list", **bare))["items"]
        assert (item["title"], item["context"]) == ("导出", "第 3 页")

    # Boot units. With --print-unit, `up` parses its options and starts nothing.
    for argv in command_lines(*units):
        assert argv[0] == str(installation.python) and "--foreground" in argv
        again = plistlib.loads(run(*argv, "--print-unit", "launchd").encode())["ProgramArguments"]
        assert {str(project / ".ltt"), "4321"} <= set(again)


@pytest.mark.slow
@pytest.mark.extended
def test_an_upgrade_under_the_older_service_is_refused_until_it_is_down(
    on_prefect, installation, project
):
    ltt = Cli(project, os.environ, script=installation.script)
    task = ltt.json("apply", write_task(project, [{"id": "one"}, *noting("last")]))["task_id"]
    ltt("up")
    try:
        installation.install(REPOSITORY)
        assert "Run `ltt down`" in ltt("done", task, "one", code=1).err
    finally:
        ltt("down")
    ltt("done", task, "one")
    assert ltt.json("exec", task)["success"] and ran(project) == ["last"]
