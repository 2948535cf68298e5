import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.site import pdf
from tests.support import REPOSITORY

PAPERS = REPOSITORY / "examples" / "daily-papers"


@pytest.mark.slow
def test_fan_out_merges_its_counts(cli, on_prefect, project):
    (project / "a.md").write_text("Ledger ledger goal")
    (project / "it's $(b).md").write_text("ledger goal brief")
    (project / "z.md").write_bytes(b"\xff")
    file = REPOSITORY / "examples" / "fan-out" / "task.yaml"
    assert cli.json("run", file, env={"FOLDER": str(project)})["status"] == "completed"
    status = cli.status("fan-out")
    assert [each["item"] for each in status["failures"]] == [str(project / "z.md")]
    assert status["goals"][-1]["result"] == {"ledger": 3, "goal": 2, "brief": 1}


@pytest.mark.slow
@pytest.mark.extended
def test_agent_pool_does_each_goal_once(cli):
    script = REPOSITORY / "examples" / "agent-pool" / "agent_pool.py"
    subprocess.run([sys.executable, script], check=True, capture_output=True)
    status = cli.status("agent-pool")
    assert status["status"] == "completed" and status["goals"][-1]["result"] == 78_498
    assert {goal["run_count"] for goal in status["goals"][1:]} == {1}
    assert sum(each["done"] for each in status["whiteboard"]["agents"].values()) == 11


def test_repo_watch_inspects_a_repository(cli, on_prefect, project):
    (project / "requirements.txt").write_text("left-pad==1.0\n")
    (project / "main.py").write_text("# TODO: write it\n" + "pass\n" * 100)
    identity = ["-c", "user.name=Test Author", "-c", "user.email=test@example.invalid"]
    for args in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *identity, *args], check=True, capture_output=True)
    file = REPOSITORY / "examples" / "repo-watch" / "task.yaml"
    assert cli.json("run", file, env={"REPO": str(project)})["status"] == "completed"
    goals = cli.status("repo-watch")["goals"]
    results = {goal["id"]: json.dumps(goal["result"]) for goal in goals}
    assert "Test Author" in results["authors"] and "left-pad" in results["dependencies"]
    assert "main.py" in results["files"] and "main.py" in results["todos"]


STAND_IN = """#!/bin/sh
case "$LTT_GOAL_ID" in
top) grep -q 'JSON list' && echo '{"success": true, "result": [{"id": "2601.2"}]}';;
*) grep -q 'The whole paper' &&
echo '{"success": true, "result": "Notes.", "findings": [{"text": "It works.", "new": true}]}';;
esac
"""


@pytest.fixture
def papers(site, project):
    """A copy of the example, with a local server for Hugging Face and a script for the agent."""
    site.give([{"title": "A", "paper": {"id": f"2601.{n}", "upvotes": n}} for n in range(3)])
    site.give(pdf("The whole paper"), "application/pdf", at="pdf/2601.2")
    shutil.copytree(PAPERS, project, dirs_exist_ok=True)
    (agent := project / "agent").write_text(STAND_IN)
    agent.chmod(0o755)
    written = re.sub(r"https://[\w.]+/", site.url, (project / "task.yaml").read_text())
    (project / "task.yaml").write_text(written.replace("agent: claude", f"agent: {agent}"))


def test_daily_papers_has_notes_written_on_new_papers_only(cli, on_prefect, papers):
    assert "It works." in cli.json("run", "task.yaml")["brief"]["text"]
    assert cli.json("run", "task.yaml")["completed_goals"] == ["papers"]


@pytest.mark.slow
def test_daily_papers_runs_inside_a_users_flow(on_prefect, papers):
    done = subprocess.run(
        [sys.executable, "my_flow.py"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "- Notes." in done.stderr, done.stderr
