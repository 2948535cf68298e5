"""What checkpoints cost in a large repository."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path
from statistics import median

from bench import show

from long_term_task.checkpoints.shadow import Shadow
from long_term_task.ledger import workdir

_FILES, _CHANGED, _GOALS, _TIMED = 50_000, 10, 100, 15


def checkpoints(folder: Path) -> None:
    print(f"A checkpoint of {_FILES:,} files with {_CHANGED} changed, against git status")
    root, env = folder.resolve() / "repository", {"PATH": os.environ["PATH"], "HOME": str(folder)}
    files = [root / f"p{n // 2500}" / f"m{n // 50 % 50}" / f"f{n}.py" for n in range(_FILES)]
    for number, file in enumerate(files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"value = {number}\n" * 50)

    def git(*arguments: str) -> float:
        began = time.perf_counter()
        subprocess.run(["git", *arguments], cwd=root, env=env, check=True, capture_output=True)
        return time.perf_counter() - began

    git("init")
    git("add", ".")
    git("-c", "gc.auto=0", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "-qm", "All")
    workdir.prepare(str(folder / "work"), named=True)
    shadow, began = Shadow(folder / "work", str(root), env), time.perf_counter()
    taken = [shadow.take()]
    first, size = time.perf_counter() - began, _stored(shadow)

    def work(goal: int) -> float:
        for file in files[goal :: _FILES // _CHANGED]:
            file.write_text(f"{file.read_text()}goal = {goal}\n")
        began = time.perf_counter()
        taken.append(shadow.take(taken[-1]))
        return time.perf_counter() - began

    ours, theirs = zip(*((work(goal), git("status")) for goal in range(_TIMED)), strict=True)
    show("checkpoint", median(ours), median(theirs), 3)
    show("the first checkpoint", first, median(theirs), None)
    for goal in range(_TIMED, _GOALS):
        work(goal)
    added = _stored(shadow) - size
    print(
        f"  {_GOALS} goals add {added / 1e6:.1f} MB to the first checkpoint's {size / 1e6:.1f} MB"
    )


def _stored(shadow: Shadow) -> int:
    return sum(each.stat().st_size for each in shadow.folder.rglob("*") if each.is_file())
