"""Setting a project up for an agent, and undoing that."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TypedDict

from long_term_task.ledger import gitguard, textfile, workdir
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.errors import RefusedError, WorkDirError
from long_term_task.ledger.task_store import TaskStore
from long_term_task.operations import agent_settings as settings
from long_term_task.operations import allowed_calls, launcher, workspace
from long_term_task.starter import Starter

_SHIPPED = Path(__file__).parent.with_name("agents")
_SKILLS = {"claude-code": ".claude/skills", "codex": ".agents/skills", "openclaw": "skills"}
_PLUGIN = ".openclaw/ltt-plugin"
# Codex gives SessionEnd 3 seconds at most.
_HOOK_TIMEOUTS = {"SessionStart": 20, "UserPromptSubmit": 20, "Stop": 20, "SessionEnd": 3}
_LARGEST_BYTES = 16 << 20
_SET_ASIDE = ".before-ltt"
_RULES = ".claude/settings.local.json"
# Entries in the record of what ltt added.
_ALLOWED, _DESCRIPTIONS = "--allow", "skill descriptions"
_SKILL_CODE = re.compile(r"```sh\n.*?```|`ltt [^`]*`", re.DOTALL)
_DIGEST = re.compile("[0-9a-f]{64}")


class Installed(TypedDict):
    status: str
    agent: str
    work_dir: str
    changes: list[dict[str, str]]
    next_steps: list[str]


def install(
    starter: Starter, named: str | None, agent: str, *, remove: bool, allow: bool = False
) -> Installed:
    """Set up the starter's folder, which gets a work directory of its own unless one is named."""
    work_dir = Path(starter.cwd, workdir.NAME)
    if named or starter.env.get("LTT_WORK_DIR") or (work_dir.is_dir() and not remove):
        work_dir = workspace.locate(named, starter)  # This refuses a .ltt that came with a clone.
    installation = _Installation(agent, Path(starter.cwd), work_dir, remove=remove, allow=allow)
    if not remove:
        workdir.prepare(str(work_dir), named=bool(named))
        gitguard.protect(Path(workdir.own_folder(work_dir)), starter.env)
        TaskStore(
            work_dir, starter.env.get("LTT_DATABASE_URL")
        ).close()  # A hook creates no ledger.
    return {
        "status": "removed" if remove else "installed",
        "agent": agent,
        "work_dir": str(work_dir),
        "changes": installation.apply(),
        "next_steps": installation.steps_left(starter),
    }


class _Installation:
    """Making one reads and checks every file, so a refusal comes before any change."""

    def __init__(
        self, agent: str, project: Path, work_dir: Path, *, remove: bool, allow: bool
    ) -> None:
        self._allow = allow
        self._agent, self._project, self._work_dir, self._remove = agent, project, work_dir, remove
        self._record, self._digests = _record_in(Path(workdir.own_folder(work_dir)))
        """Of the texts that ltt wrote and the paths that it created, to tell the user's apart."""
        self._files = {self._inside(name): text for name, text in self._own_files()}
        self._settings = dict(self._edited(name, edit) for name, edit in self._edits())
        self._changes: list[dict[str, str]] = []

    def apply(self) -> list[dict[str, str]]:
        for path, text in self._files.items():
            (self._take_out if self._remove else self._put_in)(path, text)
        for path, (before, after) in self._settings.items():
            if after == before:
                continue
            if not after and self._path_digest(path) in self._digests:
                self._delete(path)
            else:
                self._write(path, after or ("{}\n" if path.suffix == ".json" else ""))
        if self._remove:
            self._digests -= set(map(self._entry_digest, (_ALLOWED, _DESCRIPTIONS)))
        else:
            self._digests |= {_digest(text.encode()) for text in self._files.values()}
            if self._allow:
                self._digests.add(self._entry_digest(_ALLOWED))
        if not self._remove or (self._changes and self._record.exists()):
            workdir.write_atomically(self._record, json.dumps(sorted(self._digests)))
        return self._changes

    def steps_left(self, starter: Starter) -> list[str]:
        if self._remove:
            registered = f"In openclaw.json, remove the plugin ltt, its path {_PLUGIN}, and "
            return [f"{registered}mcp.servers.ltt."] if self._agent == "openclaw" else []
        steps = [*self._approvals(), *self._denials(), *self._second_ledger(starter)]
        if not find_spec("mcp"):
            steps.append(
                "For the MCP server, run `pip install 'prefect-long-term-task[mcp]'`, and then "
                "this command again."
            )
        if self._work_dir != _found_from(self._project, starter):
            named = shlex.quote(str(self._work_dir))
            steps.append(f"Start the agent with LTT_WORK_DIR={named}, so that it sees these tasks.")
        return [*steps, "These files hold this machine's paths. Install again in another checkout."]

    def _approvals(self) -> list[str]:
        if self._agent == "claude-code":
            return ["Start Claude Code here, and approve the MCP server ltt when it asks."]
        if self._agent == "codex":
            return ["Start Codex here, trust the project, and trust ltt's hooks with /hooks."]
        program, *arguments = self._command("mcp")
        server = shlex.join(["--command", program, *(f"--arg={each}" for each in arguments)])
        plugin = shlex.quote(str(self._project / _PLUGIN))
        return [
            f"Run: openclaw plugins install --link {plugin} --force --accept-capabilities",
            "In openclaw.json, set plugins.entries.ltt.hooks.allowConversationAccess to true.",
            f"Run: openclaw mcp add ltt {server}",
            "Restart the Gateway. It finds the skills if this folder is the agent's workspace.",
        ]

    def _denials(self) -> Iterator[str]:
        if self._agent == "openclaw":
            if self._allow:
                yield "--allow added nothing: OpenClaw's tool policy is in your openclaw.json."
        elif not self._allow and self._entry_digest(_ALLOWED) not in self._digests:
            denied = "`claude -p` is denied every call of ltt"
            if self._agent == "codex":
                denied = "`codex exec` is denied ltt's tools that need an approval"
            yield (
                f"With nobody to ask, {denied}. Install with --allow to permit the calls that can "
                "run no new command."
            )

    def _second_ledger(self, starter: Starter) -> Iterator[str]:
        if self._work_dir != self._project / workdir.NAME or starter.env.get("LTT_DATABASE_URL"):
            return
        other = _found_from(self._project.parent, starter)
        if other and other.resolve() != self._work_dir.resolve() and Store.exists(other, {}):
            sharing = shlex.join(["ltt", "install", self._agent, "--work-dir", str(other)])
            yield (
                f"This folder has a second ledger, apart from the one in {other}. A service that "
                "is up for that one runs none of this one's schedules, so run `ltt up` here too. "
                f"To share that one instead, run `ltt install {self._agent} --remove`, move "
                f"{self._work_dir} away, and run `{sharing}`."
            )

    def _command(self, name: str) -> list[str]:
        return [*launcher.argv(), name, "--work-dir", str(self._work_dir)]

    def _own_files(self) -> Iterator[tuple[str, str]]:
        skills, ltt = _SKILLS[self._agent], shlex.join(launcher.argv())
        for name, text in _shipped("skills", skills):
            yield name, _with_program(text, ltt) if name.endswith(".md") else text
        for skill in ("long-term-task", "task-resume"):
            yield f"{skills}/{skill}/scripts/ltt", f'#!/bin/sh\nexec {ltt} "$@"\n'
        if self._agent == "openclaw":
            yield from _shipped("openclaw", _PLUGIN)
            yield f"{_PLUGIN}/command.json", json.dumps(self._command("hook")) + "\n"

    def _edits(self) -> Iterator[tuple[str, Callable[[settings.Settings], None]]]:
        hook, mcp = (None, None) if self._remove else (self._command("hook"), self._command("mcp"))
        hooks = partial(settings.set_hooks, command=hook, timeouts=_HOOK_TIMEOUTS)
        if self._agent == "claude-code":
            yield ".claude/settings.json", hooks
            yield ".mcp.json", partial(settings.set_server, command=mcp, section="mcpServers")
            if self._allow or (self._remove and self._entry_digest(_ALLOWED) in self._digests):
                yield _RULES, self._set_rules
        elif self._agent == "codex":
            yield ".codex/hooks.json", hooks
            yield ".codex/config.toml", partial(self._set_codex_config, command=mcp)

    def _set_codex_config(self, data: settings.Settings, command: list[str] | None) -> None:
        is_required = bool(find_spec("mcp"))  # Codex won't start if a required server fails.
        approved = allowed_calls.TOOLS if self._allow else ()
        settings.set_codex_server(data, command, is_required, approved)
        if self._remove and self._entry_digest(_DESCRIPTIONS) in self._digests:
            settings.reset_skill_descriptions(data)
        elif not self._remove and settings.show_skill_descriptions(data):
            self._digests.add(self._entry_digest(_DESCRIPTIONS))

    def _set_rules(self, data: settings.Settings) -> None:
        """A rule that the user had already is theirs, and outlasts --remove."""
        present = settings.allowed_rules(data)
        wanted = [] if self._remove else allowed_calls.claude_code_rules()
        stale = {rule for rule in present if self._entry_digest(rule) in self._digests} - {*wanted}
        added = [rule for rule in wanted if rule not in present]
        settings.set_allowed_rules(data, [rule for rule in present if rule not in stale] + added)
        self._digests -= set(map(self._entry_digest, stale))
        self._digests |= set(map(self._entry_digest, added))

    def _entry_digest(self, entry: str) -> str:
        """Of a setting that ltt added, where nothing in the file says whose it is."""
        return _digest(f"entry:{self._agent}:{self._path_digest(self._project)}:{entry}".encode())

    def _edited(
        self, name: str, edit: Callable[[settings.Settings], None]
    ) -> tuple[Path, tuple[str, str]]:
        path = self._inside(name)
        before = textfile.read(path, _LARGEST_BYTES, str(path)) if path.exists() else ""
        try:
            return path, (before, settings.edited(name, before, edit))
        except (ValueError, RecursionError) as error:
            raise RefusedError(
                f"{path} can't be edited: {error}. Nothing was changed. Fix it and try again."
            ) from None

    def _inside(self, name: str) -> Path:
        """A cloned repository can supply a link to any file of the user's."""
        path = target = self._project / name
        while path != self._project:
            kind = "file" if path == target else "folder"
            is_right = path.is_file() if path == target else path.is_dir()
            if path.is_symlink() or (path.exists() and not is_right):
                raise RefusedError(
                    f"{path} is {'a symbolic link' if path.is_symlink() else f'not a {kind}'}. "
                    f"Nothing was changed. Replace it with a real {kind} and try again."
                )
            path = path.parent
        return target

    def _put_in(self, path: Path, text: str) -> None:
        if path.exists() and path.read_bytes() == text.encode():
            return
        if path.exists() and not self._is_ours(path, text):
            aside = Path(f"{path}{_SET_ASIDE}")
            while os.path.lexists(aside):
                aside = Path(f"{aside}~")
            path.rename(aside)
            self._note("saved", aside)
        self._write(path, text)

    def _take_out(self, path: Path, text: str) -> None:
        if not path.exists():
            return
        if not self._is_ours(path, text):
            self._note("kept", path)
        elif (aside := Path(f"{path}{_SET_ASIDE}")).exists():
            aside.replace(path)
            self._note("restored", path)
        else:
            self._delete(path)

    def _is_ours(self, path: Path, text: str) -> bool:
        return _digest(path.read_bytes()) in {_digest(text.encode()), *self._digests}

    def _write(self, path: Path, text: str) -> None:
        existed = path.exists()
        new = [each for each in (path, *path.parents) if not each.exists()]
        self._digests |= set(map(self._path_digest, new))
        path.parent.mkdir(parents=True, exist_ok=True)
        workdir.write_atomically(path, text)
        if not existed:
            path.chmod(0o755 if text.startswith("#!") else 0o644)
        self._note("updated" if existed else "created", path)

    def _delete(self, path: Path) -> None:
        path.unlink()
        self._note("removed", path)
        self._digests.discard(self._path_digest(path))
        with suppress(OSError):  # The first folder that still holds something ends it.
            for folder in path.parents:
                if (digest := self._path_digest(folder)) not in self._digests:
                    break
                folder.rmdir()
                self._digests.remove(digest)

    def _path_digest(self, path: Path) -> str:
        """Relative, so that it holds when a project moves with its work directory."""
        return _digest(b"path:" + os.fsencode(os.path.relpath(path, self._work_dir)))

    def _note(self, action: str, path: Path) -> None:
        self._changes.append({"action": action, "path": str(path.relative_to(self._project))})


def _record_in(own_dir: Path) -> tuple[Path, set[str]]:
    """The record and its digests. An `installed.json` that holds anything else is the user's."""
    usual, spare = own_dir / "installed.json", own_dir / ".ltt-installed.json"
    for path in (spare, usual):
        with suppress(OSError, ValueError, TypeError):
            digests = json.loads(path.read_bytes())
            if digests and isinstance(digests, list) and all(map(_DIGEST.fullmatch, digests)):
                return path, set(digests)
    return spare if os.path.lexists(usual) else usual, set()


def _found_from(folder: Path, starter: Starter) -> Path | None:
    """The work directory of a command in that folder that names none."""
    try:
        return Path(workdir.locate(None, str(folder), {**starter.env, "LTT_WORK_DIR": ""}))
    except WorkDirError:
        return None


def _with_program(skill: str, ltt: str) -> str:
    """The skill with `ltt` as the start of each command."""
    return _SKILL_CODE.sub(
        lambda code: re.sub(r"(?m)^(`?)ltt ", lambda start: f"{start[1]}{ltt} ", code[0]), skill
    )


def _shipped(folder: str, destination: str) -> Iterator[tuple[str, str]]:
    for path in sorted((_SHIPPED / folder).rglob("*")):
        if path.is_file() and path.suffix != ".pyc":
            yield f"{destination}/{path.relative_to(_SHIPPED / folder)}", path.read_text("utf-8")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
