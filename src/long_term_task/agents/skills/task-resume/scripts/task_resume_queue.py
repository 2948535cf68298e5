#!/usr/bin/env python3
"""`ltt queue`, on the `.ltt` of the workspace that holds this skill. Any Python 3 can run it."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(os.path.abspath(__file__))


def find_ltt() -> str:
    places = [str(SCRIPT.parent), *os.get_exec_path(), os.path.dirname(sys.executable)]
    found = shutil.which("ltt", path=os.pathsep.join(places))
    if not found:
        sys.exit("Error: ltt is not installed. In a clone of its repository, run: pip install .")
    return os.path.abspath(found)


def find_workspace() -> Path:
    skills = SCRIPT.parents[2]
    if skills.name != "skills" or (skills.parent / "__init__.py").exists():  # Not installed.
        return Path.cwd()
    return skills.parents[1] if skills.parent.name in (".claude", ".agents") else skills.parent


def main() -> None:
    ltt = find_ltt()
    arguments = [part for word in sys.argv[1:] for part in split_log_option(word)]
    is_named = any(word.partition("=")[0] == "--work-dir" for word in arguments)
    if not is_named and not os.environ.get("LTT_WORK_DIR"):
        for index in range(1, len(arguments)):
            if arguments[index - 1] == "--log":
                arguments[index] = os.path.abspath(os.path.expanduser(arguments[index]))
        # Left to find `.ltt` by itself, ltt refuses one that came with a cloned repository.
        os.chdir(find_workspace())
        with SCRIPT.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # A half-made one would look like such a clone's.
            if not os.path.isdir(".ltt"):
                create = [ltt, "--work-dir", ".ltt", "list"]
                if subprocess.call(create, stdout=subprocess.DEVNULL):
                    sys.exit(1)
    os.execv(ltt, [ltt, "queue", *arguments])


def split_log_option(word: str) -> "list[str]":
    return word.split("=", 1) if word.startswith("--log=") else [word]


if __name__ == "__main__":
    main()
