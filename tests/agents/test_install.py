import json
import os
import subprocess
import tomllib

import pytest

from tests.support import LTT, ltt_in

THEIR_HOOK = {"matcher": "x", "hooks": [{"type": "command", "command": "ltt hook && say done"}]}
THEIR_SETTINGS = {"model": "中文", "hooks": {"Stop": [THEIR_HOOK]}}
THEIRS = {
    ".claude/settings.json": json.dumps(THEIR_SETTINGS, indent=4, ensure_ascii=False) + "\n",
    ".codex/hooks.json": json.dumps(THEIR_SETTINGS, indent=2, ensure_ascii=False) + "\n",
    ".mcp.json": json.dumps({"mcpServers": {"db": {"command": "db"}}}, indent=2) + "\n",
    ".codex/config.toml": '# Mine\nmodel = "m"  # fast\n\n[mcp_servers.db]\ncommand = "db"\n',
    "skills/task-resume/SKILL.md": "My own skill\n",
}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def files_in(folder):
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(path): (folder / path).read_text() for path in found if path.parts[0] != ".ltt"}


@pytest.mark.parametrize("before", [{}, THEIRS], ids=["empty", "in use"])
@pytest.mark.parametrize("agent", ["claude-code", "codex", "openclaw"])
def test_installing_is_safe_to_repeat_and_removing_undoes_it(project, agent, before):
    write(project, before)
    paths = set(project.rglob("*"))
    shown = ltt_in(project, "install", agent, "--json").json
    installed = files_in(project)
    changed = {name for name, text in installed.items() if before.get(name) != text}
    assert {each["path"] for each in shown["changes"]} == changed
    assert "Nothing to change" in ltt_in(project, "install", agent).out
    assert files_in(project) == installed
    ltt_in(project, "install", agent, "--remove")
    assert files_in(project) == before
    ours = project / ".ltt"
    assert {path for path in project.rglob("*") if not path.is_relative_to(ours)} == paths


def test_removing_keeps_the_empty_folders_and_settings_that_were_there(project):
    write(project, empty := {".codex/hooks.json": "{}\n", ".codex/config.toml": ""})
    (project / ".agents/skills").mkdir(parents=True)
    ltt_in(project, "install", "codex")
    ltt_in(project, "install", "codex", "--remove")
    assert files_in(project) == empty and os.listdir(project / ".agents/skills") == []


def test_the_users_settings_stay_beside_ours(project):
    write(project, THEIRS)
    (project / ".codex/config.toml").chmod(0o600)
    assert "/hooks" in ltt_in(project, "install", "codex").out
    hooks = json.loads((project / ".codex/hooks.json").read_text())
    assert hooks["model"] == "中文" and hooks["hooks"]["Stop"][0] == THEIR_HOOK
    assert set(hooks["hooks"]) == {"SessionStart", "UserPromptSubmit", "Stop", "SessionEnd"}
    config = project / ".codex/config.toml"
    assert config.read_text().startswith(THEIRS[".codex/config.toml"])
    assert tomllib.loads(config.read_text())["mcp_servers"]["ltt"]["command"] == LTT
    assert config.stat().st_mode & 0o777 == 0o600


def test_an_earlier_installation_is_updated_and_keeps_the_users_choices(project):
    hook = {"type": "command", "command": "'/old env/ltt' hook --work-dir /old", "timeout": 5}
    old = {"command": "ltt", "args": ["mcp", "--allow-commands"], "env": {"A": "1"}}
    write(project, {".claude/settings.json": json.dumps({"hooks": {"Stop": [{"hooks": [hook]}]}})})
    write(project, {".mcp.json": json.dumps({"mcpServers": {"ltt": old}})})
    ltt_in(project, "install", "claude-code")
    (group,) = json.loads((project / ".claude/settings.json").read_text())["hooks"]["Stop"]
    assert group["hooks"] == [hook | {"command": f"{LTT} hook --work-dir {project}/.ltt"}]
    arguments = ["mcp", "--work-dir", f"{project}/.ltt", "--allow-commands"]
    servers = json.loads((project / ".mcp.json").read_text())["mcpServers"]
    assert servers == {"ltt": old | {"command": LTT, "args": arguments}}


def test_the_hook_works_with_no_ltt_on_the_path_in_an_awkward_folder(project):
    (folder := project / "it's $HOME 中文").mkdir()
    ltt_in(folder, "install", "claude-code")
    hooks = json.loads((folder / ".claude/settings.json").read_text())["hooks"]
    output = subprocess.check_output(
        ["/bin/sh", "-c", hooks["SessionStart"][0]["hooks"][0]["command"]],
        input=json.dumps({"hook_event_name": "SessionStart", "session_id": "s1"}),
        env={"PATH": "/nowhere", "HOME": os.environ["HOME"]},
        text=True,
    )
    assert "ltt session id: s1" in output


@pytest.mark.parametrize(
    ("agent", "name", "text"),
    [
        ("claude-code", ".mcp.json", '{"mcpServers": {,}}'),
        ("claude-code", ".mcp.json", '{"mcpServers": {"ltt": {"command": "other"}}}'),
        ("claude-code", ".claude/settings.json", "[]"),
        ("claude-code", ".claude/settings.json", '{"hooks": {"Stop": "true"}}'),
        ("codex", ".codex/config.toml", "[mcp_servers"),
        ("codex", ".codex/config.toml", 'mcp_servers.db.command = "db"\nmodel = "m"\n'),
        ("codex", ".agents", "a file"),
    ],
)
def test_a_broken_file_is_refused_and_nothing_changes(project, agent, name, text):
    write(project, {name: text})
    error = ltt_in(project, "install", agent, code=1).err
    assert name in error and "Nothing was changed" in error
    assert files_in(project) == {name: text} and not (project / ".ltt").exists()


@pytest.mark.parametrize("link", [".claude", ".mcp.json", ".ltt"])
def test_nothing_is_written_through_a_link(project, tmp_path, link):
    (outside := tmp_path / "outside").mkdir()
    (project / link).symlink_to(outside / "new.json" if link == ".mcp.json" else outside)
    assert link in ltt_in(project, "install", "claude-code", code=1).err
    assert os.listdir(outside) == [] and os.listdir(project) == [link]


def test_a_work_directory_from_a_clone_is_not_trusted_by_installing(project):
    (project / ".ltt").mkdir()
    assert "was not created by you" in ltt_in(project, "install", "codex", code=1).err


def test_removing_keeps_a_skill_that_the_user_edited(project):
    ltt_in(project, "install", "codex")
    write(project, edited := {".agents/skills/task-resume/SKILL.md": "Edited\n"})
    assert "Kept: .agents" in ltt_in(project, "install", "codex", "--remove").out
    assert files_in(project) == edited
