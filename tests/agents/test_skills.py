import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import skills_ref

from long_term_task import agents
from tests.agents.test_install import write
from tests.support import LTT, ltt_in

SKILLS = Path(agents.__file__).with_name("skills")
OWN_GOALS = "references/own-goals.md"
SCRIPT = "task-resume/scripts/task_resume_queue.py"


def blocks(skill, language, page="SKILL.md"):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (SKILLS / skill / page).read_text())


def commands(skill, page="SKILL.md"):
    lines = "".join(blocks(skill, "sh", page)).splitlines()
    assert len(lines) > 5
    return [shlex.split(line, comments=True) for line in lines]


def script(path, *arguments, search="/nowhere", **options):
    env = {"HOME": os.environ["HOME"], "PATH": search}
    argv = [sys.executable, path, *arguments]
    return subprocess.run(argv, env=env, capture_output=True, text=True, check=False, **options)


@pytest.mark.parametrize("skill", ["long-term-task", "task-resume"])
def test_the_skills_are_valid(skill):
    assert skills_ref.validate(SKILLS / skill) == []


def test_every_command_of_the_task_skill_works(project):
    ltt_in(project, "install", "codex")
    write(project, {"task.yaml": blocks("long-term-task", "yaml", OWN_GOALS)[0]})
    known = {}
    for program, *words in commands("long-term-task", OWN_GOALS):
        assert program == "ltt"
        answer = ltt_in(project, "--json", *(known.get(word, word) for word in words)).json
        if words[0] == "next" and "--claim" in words:
            known["TOKEN"] = answer[0]["claim"]
        elif words[:2] == ["finding", "list"]:
            known["ID"] = answer[0]["id"]
    assert "14 EUR" in ltt_in(project, "finding", "list", "price-watch").out


def test_the_recipes_apply_and_can_be_steered(project):
    subprocess.run(["git", "init", "-q"], check=True)
    for number, recipe in enumerate(blocks("long-term-task", "yaml")):
        write(project, {f"{number}.yaml": recipe})
        ltt_in(project, "apply", f"{number}.yaml")
    start, *others = commands("long-term-task")  # A test with the real client runs the first.
    assert start == ["ltt", "start", "task.yaml"]
    for _, *words in others:
        ltt_in(project, *words)


def test_the_pages_that_the_skill_links_are_installed(project):
    ltt_in(project, "install", "codex")
    skill = project / ".agents/skills/long-term-task"
    linked = re.findall(r"\]\((.*?)\)", (skill / "SKILL.md").read_text())
    assert {skill / each for each in linked} == set(skill.glob("references/*"))


def test_the_installed_skills_commands_work_in_a_login_shell(project):
    ltt_in(project, "install", "codex")
    text = "".join(path.read_text() for path in project.glob(".agents/skills/*/SKILL.md"))
    lines = "".join(re.findall(r"(?ms)^```sh\n(.*?)^```", text)).splitlines()
    assert {shlex.split(line)[0] for line in lines} == {LTT, "python3"}
    assert "`ltt " not in text and "\nltt keeps a task's plan" in text
    (line,) = (line for line in lines if line.endswith("queue status"))
    env = {"HOME": os.environ["HOME"], "PATH": "/usr/bin:/bin"}
    assert json.loads(subprocess.check_output(["bash", "-lc", line], env=env))["count"] == 0


def test_every_command_that_the_prose_names_exists(project):
    text = "".join(path.read_text() for path in SKILLS.rglob("*.md"))
    for name in set(re.findall(r"`ltt ([a-z]+)", text)):
        assert f"ltt {name}" in ltt_in(project, name, "--help").out


def test_every_command_of_the_resume_skill_works(project):
    ltt_in(project, "install", "claude-code")
    write(project, {"chat.log": "Next: migrate the orders table.\n"})
    known, statuses = {"SESSION": "s1", "LOG": "chat.log"}, []
    for program, *written in commands("task-resume"):
        words = [known.get(word, word) for word in written]
        if program == "ltt":
            answer = ltt_in(project, *words).json
        else:
            answer = json.loads(script(*words, cwd=project / ".claude/skills/task-resume").stdout)
        known.setdefault("ITEM", answer.get("item", {}).get("id"))
        statuses.append(answer["status"])
    assert statuses[:7] == [*["started"] * 3, "updated", "deferred", "cancelled", "restored"]
    assert statuses[-3:] == ["added", "added", "popped"]


def test_a_copied_script_creates_and_uses_the_workspaces_work_directory(project, tmp_path):
    shutil.copytree(SKILLS, project / "skills")
    write(tmp_path, {"chat.log": "Next: page 3.\n"})
    arguments = ["recover", "--log=chat.log", "--title", "Export"]
    ran = script(project / "skills" / SCRIPT, *arguments, search=os.path.dirname(LTT), cwd=tmp_path)
    assert json.loads(ran.stdout)["status"] == "added"
    assert (project / ".ltt").is_dir()
    assert "page 3" in ltt_in(project, "queue", "list").json["items"][0]["context"]


def test_the_script_does_not_trust_a_work_directory_from_a_clone(project):
    shutil.copytree(SKILLS, project / "skills")
    (project / ".ltt").mkdir()
    ran = script(project / "skills" / SCRIPT, "list")
    assert ran.returncode == 1 and "was not created by you" in ran.stderr
