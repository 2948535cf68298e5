"""Four processes share one plan. Arithmetic stands in for an agent's work."""

import math
import re
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from long_term_task import Task, TaskManager


def agent(task_id: str, name: str) -> None:
    """Leaves when nothing is ready. Whoever finishes the last range finds the total ready."""
    task = TaskManager().get_task(task_id)
    assert task is not None
    done = 0
    while claimed := task.next(claim=True, agent=name, lease="1m"):
        (goal,) = claimed
        task.done(result=work_on(task, goal), claim=goal["claim"])
        done += 1
        task.board(name, {"done": done, "last": goal["title"]})
        print(f"{name}: {goal['title']}")


def work_on(task: Task, goal: Mapping[str, Any]) -> int:
    if goal["id"] == "total":
        goals = task.describe()["goals"]
        return sum(int(each["result"]) for each in goals if each["parent_id"] == "ranges")
    start, end = map(int, re.findall(r"\d+", goal["title"]))
    composite = {
        multiple
        for factor in range(2, math.isqrt(end) + 1)
        for multiple in range(max(factor, math.ceil(start / factor)) * factor, end, factor)
    }
    return end - max(start, 2) - len(composite)


def main() -> None:
    task = TaskManager().apply(Path(__file__).with_name("task.yaml"))
    with ProcessPoolExecutor(4) as pool:
        for future in [pool.submit(agent, task.id, f"agent-{n}") for n in range(1, 5)]:
            future.result()
    print(f"The task is {task.status}. Total: {task.describe()['goals'][-1]['result']}")


if __name__ == "__main__":
    main()
