import json
import subprocess

from tests.support import REPOSITORY


def test_repo_watch_inspects_a_repository(cold, on_prefect, project):
    (project / "requirements.txt").write_text("left-pad==1.0\n")
    (project / "main.py").write_text("# TODO: write it\n" + "pass\n" * 100)
    identity = ["-c", "user.name=Test Author", "-c", "user.email=test@example.invalid"]
    for args in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *identity, *args], check=True, capture_output=True)
    file = REPOSITORY / "examples" / "repo-watch" / "task.yaml"
    assert cold.json("run", file, env={"REPO": str(project)})["status"] == "completed"
    goals = cold.json("status", "repo-watch")["goals"]
    results = {goal["id"]: json.dumps(goal["result"]) for goal in goals}
    assert "Test Author" in results["authors"] and "left-pad" in results["dependencies"]
    assert "main.py" in results["files"] and "main.py" in results["todos"]
