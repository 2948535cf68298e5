"""Sections of `speed.py` on a long history: searching it, and what goals are given of it."""

from __future__ import annotations

import time
from pathlib import Path

from bench import Site, medians, show
from sqlalchemy import insert

from long_term_task.ledger.db import models
from long_term_task.ledger.execution import results
from long_term_task.ledger.plans import graph

NOTE = 6 * "Note {0} compares server {0}, which has {1} users. 第 {0} 篇笔记比较了各种方案。"


def search(folder: Path) -> None:
    site = Site(folder / "search")
    site.add_task("plan", 5)
    task = site.add_task("notes", 1)
    common = {"task_id": task.id, "goal_id": "g1", "cycle": 1}
    attempt = common | {"goal_key": 0, "goal_title": "Notes", "number": 1, "idempotency_key": ""}
    attempt |= {"outcome": "done", "started_at": 1}
    finding = common | {"mark": "new", "certain": True, "status": "standing", "created_at": 1}
    finding |= {"added_tick": 1, "checked_tick": 1, "checked_at": 1}
    notes = {n: NOTE.format(n, n % 97) for n in range(1, 50_001)}
    with site.manager._workspace.store.write() as tx:
        rows = [attempt | {"token": str(n), "result_json": f'"{t}"'} for n, t in notes.items()]
        tx.connection().execute(insert(models.Attempt), rows)
        rows = [
            finding | {"number": n, "digest": str(n), "text": t[:100]} for n, t in notes.items()
        ]
        tx.connection().execute(insert(models.Finding), rows)
    commands = {"check": site.ltt("check", "plan")}
    commands |= {f"search {text}": site.ltt("search", text) for text in ("4321", "笔记", "absent")}

    def compare(rounds: int) -> None:
        times = medians(commands, rounds)
        for name in list(commands)[1:]:
            show(name, times[name], times["check"], 10)

    print("Searching 50,000 results and 50,000 findings, against check: no service")
    compare(3)
    print("The same with the service up")
    with site.service():
        time.sleep(10)
        compare(9)


def age(folder: Path) -> None:
    print("Characters given to a goal in cycle 300, against cycle 30, with 10 conclusions in each")
    goals = [{"id": "feed", "only_new": True}, {"id": "notes", "deliver": True}]
    task, sizes = Site(folder / "age").manager.create_task("tracker", goals), {}
    for cycle in range(1, 301):
        task.done("feed", [f"item {cycle:03}"])
        if cycle in (30, 300):
            with task._workspace.reading(task.id) as (tx, row):
                given = results.handler_input(tx, row, graph.find(tx, row, "notes"))
            sizes[cycle] = {"input": len(given), "context": len(task.context(100_000))}
        found = [{"text": f"{n} is {cycle:03}", "key": str(n)} for n in range(10)]
        task.done("notes", NOTE.format(f"{cycle:03}", 1), findings=found)
        task.run(again=True)
    for name, young in sizes[30].items():
        old = sizes[300][name]
        # Ids and the cycle's number gain a digit.
        verdict = "met" if old <= young + 11 else "MISSED"
        print(f"  {name:34}{old:8} /{young:8}  no growth  {verdict}")
