import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import REPOSITORY

PAPERS = REPOSITORY / "examples" / "daily-papers"


@pytest.mark.slow
def test_fan_out_merges_what_its_subtasks_counted(cli, on_prefect, project):
    (project / "a.md").write_text("Ledger ledger goal")
    (project / "it's $(b).md").write_text("ledger goal brief")
    file = REPOSITORY / "examples" / "fan-out" / "task.yaml"
    assert cli.json("run", file, env={"FOLDER": str(project)})["status"] == "completed"
    status = cli.status("fan-out")
    assert len(status["subtasks"]) == 2
    assert status["goals"][-1]["result"] == {"ledger": 3, "goal": 2, "brief": 1}


@pytest.mark.slow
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


@pytest.fixture
def papers(monkeypatch, project):
    """A local stand-in for Hugging Face. Set its `status` and `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.send_header("Retry-After", "3600")
            self.end_headers()
            self.wfile.write(json.dumps(server.body).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status = 200
        server.body = [
            {
                "title": f"Paper\n  {votes}",
                "publishedAt": "2026-01-05T08:00:00.000Z",
                "paper": {
                    "id": f"2601.{votes:05}",
                    "summary": f"Abstract {votes}.",
                    "upvotes": votes,
                    "authors": [{"name": "Test Author"}],
                },
            }
            for votes in (9, 120, 3, 45)
        ]
        monkeypatch.setenv("PAPERS_URL", f"http://127.0.0.1:{server.server_port}/api/daily_papers")
        monkeypatch.setenv("NOTES_DIR", str(project / "notes"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        yield server
        server.shutdown()


def test_daily_papers_writes_notes_on_the_top_three(cli, on_prefect, papers, project):
    assert cli.json("run", PAPERS / "task.yaml")["status"] == "completed"
    (notes,) = [path.read_text() for path in (project / "notes").iterdir()]
    headings = [line for line in notes.splitlines() if line.startswith("## ")]
    assert headings == ["## Paper 120", "## Paper 45", "## Paper 9"]
    assert "Abstract 120." in notes and "Test Author" in notes
    items = cli.json("brief", "daily-papers")["items"]
    assert [each["text"].rpartition(": ")[2] for each in items] == [h[3:] for h in headings]


@pytest.mark.slow
def test_daily_papers_runs_inside_a_users_flow(on_prefect, papers):
    done = subprocess.run(
        [sys.executable, PAPERS / "my_flow.py"], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0 and "120 upvotes: Paper 120" in done.stderr, done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("status", "ends_as"), [(429, "waiting"), (200, "completed")])
def test_daily_papers_takes_a_quota_or_an_empty_day_calmly(
    cli, on_prefect, papers, project, status, ends_as
):
    papers.status, papers.body = status, []
    assert cli.json("run", PAPERS / "task.yaml")["status"] == ends_as
    assert not cli.events("daily-papers", "task_failed") and not (project / "notes").exists()
