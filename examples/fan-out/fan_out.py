"""The goals of fan-out. Each function takes ltt's input and returns its output."""

import os
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from long_term_task import TaskManager

Json = dict[str, Any]


def split(given: Json) -> Json:
    """A second attempt gets the same subtasks back, so it is safe to repeat."""
    folder = Path(os.environ.get("FOLDER") or "../../docs").expanduser().absolute()
    if not (files := sorted(folder.glob("*.md"))):
        sys.exit(f"{folder} has no Markdown files. Set FOLDER to one that has.")
    manager = TaskManager()
    for file in files:
        goal = {"id": "count", "title": str(file), "call": "fan_out:count"}
        manager.create_subtask(os.environ["LTT_TASK_ID"], goal)
    return {"result": len(files)}


def count(given: Json) -> Json:
    """The subtask's title is its file."""
    text = Path(os.environ["LTT_GOAL"]).read_text(encoding="utf-8", errors="replace")
    return {"result": Counter(re.findall(r"[a-z]{4,}", text.lower()))}


def merge(given: Json) -> Json:
    total = Counter[str]()
    for subtask in given["subtasks"]:
        total.update(subtask["result"])
    commonest = dict(total.most_common(5))
    finding = {"key": "commonest", "text": f"The commonest words: {', '.join(commonest)}."}
    return {"result": commonest, "findings": [finding]}
