"""What the commands say when a user's likely belief is wrong."""

import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support import GATED, LTT, REPOSITORY, noting, ran, wait_for


def test_a_killed_clients_terminal_hears_no_more_from_the_service(warm, project):
    process = warm.start("exec", warm.apply(noting("a", a=GATED)))
    wait_for(lambda: ran(project))
    process.kill()
    assert process.communicate() == ("", "")


def test_a_task_file_in_place_of_a_task_points_to_run(cli):
    assert "ltt run" in cli("exec", "task.yaml", code=1).err
    assert "ltt run" not in cli("exec", "task", code=1).err


def test_a_reporter_and_an_address_that_disagree_name_the_flag(cli):
    create = ("create", "--name", "n", "--goals", "a", "--reporter")
    assert "--webhook-url URL" in cli(*create, "webhook", code=2).err
    assert "ignores --webhook-url" in cli(*create, "file", "--webhook-url", "http://127.0.0.1").err


def test_a_second_task_of_one_name_is_told_to_use_its_id(cli):
    create = ("create", "--name", "n", "--goals", "a", "--json")
    assert cli(*create).err == ""
    second = cli(*create)
    assert second.json["task_id"] in second.err


def test_up_says_when_the_port_is_not_the_one_asked_for(warm):
    port = urlsplit(warm.service["api_url"]).port
    assert warm.in_process("up", "--port", str(port)).err == ""
    assert "ltt down" in warm.in_process("up", "--port", str(port - 1)).err


def test_no_time_is_promised_while_a_person_is_awaited(warm):
    task = warm.apply([*noting("a", a="sleep 0.2"), {"title": "Agree", "approval": True}])
    warm("exec", task)
    assert warm.json("status", task)["estimated_remaining_seconds"] is None
    for command in (["status"], ["report"], ["report", "--format", "html"]):
        assert not re.search(r"about \d", warm(*command, task).out)


def test_the_manuals_monitor_acts_on_a_change_and_says_what_it_skipped(warm, project, site):
    page = (REPOSITORY / "docs/how-to/watch-a-page.md").read_text()
    task_file = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    task_file = re.sub(r"\[https://.*\]", f"[{site.url}]", task_file).replace("notify:", "# ")
    task_file = task_file.replace("schedule:", "# ")
    task_file += "  - {id: rebuild, run: echo rebuilt >> rebuilds.log}\n"
    (project / "task.yaml").write_text(task_file)
    for version, is_skipped in (("1.0", False), ("1.0", True), ("1.1", False)):
        site.give(version, "text/plain")
        said = warm("run", "task.yaml").err
        assert ("Skipped after pages.1: rebuild" in said) == is_skipped, said
    assert (project / "rebuilds.log").read_text().split() == ["rebuilt"] * 2


@pytest.mark.slow
@pytest.mark.skipif(not all(map(shutil.which, ("curl", "jq"))), reason="needs curl and jq")
def test_the_manuals_api_calls_work_when_pasted_at_once(warm, project):
    page = (REPOSITORY / "docs/how-to/use-the-prefect-api.md").read_text()
    section = page.partition("## The API")[2]
    script = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1]
    goals = [*noting("a"), "Write the notes", *noting("b")]
    task = warm.apply(goals, name="weekly-notes")
    env = {key: value for key, value in os.environ.items() if not key.startswith("PREFECT_API")}
    env["PATH"] = f"{Path(LTT).parent}:{env['PATH']}"
    env["LTT_WORK_DIR"] = str(warm.service["work_dir"])
    subprocess.run(["bash", "-ec", script], env=env, check=True, timeout=120)
    wait_for(lambda: ran(project) == ["a", "b"])
    assert warm.json("status", task)["goals"][1]["result"] == "notes.md"
