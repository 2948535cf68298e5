import json
import os
import subprocess
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from long_term_task.operations import allowed_calls
from tests.support import LTT, ltt_in

THEIR_HOOK = {"matcher": "x", "hooks": [{"type": "command", "command": "ltt hook && say done"}]}
THEIR_SETTINGS = {"model": "中文", "hooks": {"Stop": [THEIR_HOOK]}}
RULES = ".claude/settings.local.json"
THEIRS = {
    ".claude/settings.json": json.dumps(THEIR_SETTINGS, indent=4, ensure_ascii=False) + "\n",
    ".codex/hooks.json": json.dumps(THEIR_SETTINGS, indent=2, ensure_ascii=False) + "\n",
    RULES: json.dumps({"permissions": {"allow": ["Bash(ltt list *)"]}}, indent=2) + "\n",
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
@pytest.mark.parametrize("flags", [[], ["--allow"]], ids=["plain", "allow"])
def test_installing_is_safe_to_repeat_and_removing_undoes_it(project, agent, before, flags):
    write(project, before)
    paths = set(project.rglob("*"))
    shown = ltt_in(project, "install", agent, *flags, "--json").json
    installed = files_in(project)
    changed = {name for name, text in installed.items() if before.get(name) != text}
    assert {each["path"] for each in shown["changes"]} == changed
    for again in (flags, []):
        assert "Nothing to change" in ltt_in(project, "install", agent, *again).out
    assert files_in(project) == installed
    ltt_in(project, "install", agent, "--remove")
    assert files_in(project) == before
    ours = project / ".ltt"
    assert {path for path in project.rglob("*") if not path.is_relative_to(ours)} == paths


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_it_says_that_headless_agents_are_denied_until_they_are_allowed(project, agent):
    assert "is denied" in ltt_in(project, "install", agent).out
    settings = [text for name, text in files_in(project).items() if "skills" not in name]
    assert "allow" not in str(settings) and "approve" not in str(settings)
    for flags in (["--allow"], []):
        assert "is denied" not in ltt_in(project, "install", agent, *flags).out


def test_the_rules_permit_no_call_that_can_store_or_release_a_command(project):
    ltt_in(project, "install", "claude-code", "--allow")
    rules = json.loads((project / RULES).read_text())["permissions"]["allow"]

    def permits(call):
        return any(fnmatchcase(call, rule) for rule in rules)

    for program in ("ltt", LTT):
        assert permits(f"Bash({program} queue done --session s)")
        for command in (
            *("create", "apply", "run", "exec", "import", "goal add", "goal edit", "resume"),
            *("restore", "approve", "delete", "up", "env", "install", "mcp", "queue recover"),
        ):
            assert not permits(f"Bash({program} {command} x)")
    for command in allowed_calls.COMMANDS:
        assert f"ltt {command} " in ltt_in(project, *command.split(), "--help").out
    assert permits("mcp__ltt__context")
    assert not any(
        permits(f"mcp__ltt__{x}") for x in ("task_create", "task_control", "plan_change")
    )


def test_codex_waits_for_the_server_and_the_users_own_approvals_stay(project):
    theirs = '[mcp_servers.ltt]\ncommand = "ltt"\nargs = ["mcp"]\n'
    theirs += '\n[mcp_servers.ltt.tools.brief]\napproval_mode = "prompt"\n'
    write(project, {".codex/config.toml": theirs})
    ltt_in(project, "install", "codex", "--allow")
    entry = tomllib.loads((project / ".codex/config.toml").read_text())["mcp_servers"]["ltt"]
    modes = {name: tool["approval_mode"] for name, tool in entry["tools"].items()}
    assert entry["required"] is True
    assert modes == dict.fromkeys(allowed_calls.TOOLS, "approve") | {"brief": "prompt"}


@pytest.mark.parametrize(
    ("theirs", "is_omitted"),
    [
        ("", False),
        ("[features]\nother = true\n", False),
        ("features.other = true\n", False),
        ("[features]\nomit_skill_descriptions = false\n", False),
        ("[features]\nomit_skill_descriptions = true\n", True),
    ],
)
def test_codex_describes_skills_unless_the_user_chose_otherwise(project, theirs, is_omitted):
    write(project, before := {".codex/config.toml": theirs})
    ltt_in(project, "install", "codex")
    features = tomllib.loads((project / ".codex/config.toml").read_text())["features"]
    assert features["omit_skill_descriptions"] is is_omitted
    ltt_in(project, "install", "codex", "--remove")
    assert files_in(project) == before


def test_the_printed_openclaw_command_needs_no_terminal(project):
    (line,) = (
        step
        for step in ltt_in(project, "install", "openclaw", "--json").json["next_steps"]
        if "plugins install" in step
    )
    assert line.endswith("--force --accept-capabilities")


def test_a_second_ledger_is_pointed_out_with_a_way_to_share_the_first(project, tmp_path):
    ltt_in(project, "create", "--name", "first", "--goals", "A")
    shared = Path(os.environ["HOME"], ".ltt")
    told = ltt_in(project, "install", "codex").out
    assert "second ledger" in told and f"`ltt install codex --work-dir {shared}`" in told
    ltt_in(project, "install", "codex", "--remove")
    (project / ".ltt").rename(tmp_path / "away")
    told = ltt_in(project, "install", "codex", "--work-dir", str(shared)).out
    assert "second ledger" not in told and "LTT_WORK_DIR" not in told
    assert "first" in ltt_in(project, "list").out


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
