"""Real repositories, and agents that are shell lines."""

import os
import subprocess
from pathlib import Path

YES = """echo '{"success": true, "result": "Done."}'"""


def agent(line, goal_id="a", answer=YES, **keys):
    """It keeps its prompt in $HOME."""
    script = f'cat > "$HOME/prompt"; {line}; {answer}'
    return {"id": goal_id, "agent": ["sh", "-c", script], "retries": 0, "retry_delay": "0s"} | keys


class Repo:
    def __init__(self, root, files=None):
        self.root = Path(root)
        self.root.mkdir(exist_ok=True)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Owner")
        self.git("config", "user.email", "owner@example.com")
        if files:
            self.write(files)
            self.commit()

    def git(self, *args, stdin=None):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=self.root, input=stdin, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(os.fsencode(content))

    def read(self, name):
        return (self.root / name).read_text()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-qm", "By the owner")

    def apply(self, patch):
        self.git("apply", stdin=os.fsencode(patch))

    def hook(self, name, line):
        self.write({f".git/hooks/{name}": f"#!/bin/sh\n{line}\n"})
        (self.root / ".git/hooks" / name).chmod(0o755)

    def files(self, top="."):
        """Each file's bytes and whether it can be run, or a link's target."""
        found = {}
        for path in (self.root / top).rglob("*"):
            name = path.relative_to(self.root / top)
            if {".git", "task.yaml"} & {*name.parts}:
                continue
            if path.is_symlink():
                found[str(name)] = os.readlink(path)
            elif path.is_file():
                found[str(name)] = path.read_bytes(), bool(path.stat().st_mode & 0o100)
        return found
