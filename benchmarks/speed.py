"""`speed.py [SECTION…]`: ltt's speed as ratios to other programs timed in the same run."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench import Command, Site, medians, show
from history import age, search
from inbox import inbox
from monitors import pages, planted, thousand
from repository import checkpoints
from unattended import BASELINES, crowd, disk, idle, trigger


def quick_commands(site: Site) -> dict[str, Command]:
    site.add_task("plan", 500)
    site.manager.queue.start("s1", "Export the orders", "Page 3 is next.")
    event = {"session_id": "s1", "hook_event_name": "UserPromptSubmit", "prompt": "Hello"}
    return {
        "check": site.ltt("check", "plan", "--json"),
        "next": site.ltt("next", "plan", "--json"),
        "queue add": site.ltt("queue", "add", "--title", "Tidy up", "--context", "Step 2 is next."),
        "hook": site.ltt("hook", stdin=json.dumps(event)),
    }


def cold(folder: Path) -> None:
    print('No service, against python -c "import sqlalchemy.orm"')
    site = Site(folder / "cold")
    site.add_task("few", 5)
    commands = quick_commands(site) | {
        "create": site.ltt("create", "--name", "new", "--goals", "a,b,c"),
        "status": site.ltt("status", "few", "--json"),
        "list": site.ltt("list", "--json"),
        "done": site.ltt("done", "plan"),
        "exec --step (caller's goal)": site.ltt("exec", "plan", "--step"),
    }
    times = medians(commands | {"": site.python("-c", "import sqlalchemy.orm")}, 9)
    for name in commands:
        show(name, times[name], times[""], 1.6)


def warm(folder: Path) -> None:
    print('Service up, against python -c "import argparse, json, sqlite3"')
    site = Site(folder / "warm")
    commands = quick_commands(site)
    with site.service():
        times = medians(commands | {"": site.python("-c", "import argparse, json, sqlite3")}, 60)
    for name in commands:
        show(name, times[name], times[""], 1.3)


def running(folder: Path) -> None:
    print("Running goals, service up, against bare scripts")
    site = Site(folder / "running")
    for name, goals in (("steps", 100), ("one", 1), ("many", 200)):
        site.add_task(name, goals, run="true")
    with site.service():
        time.sleep(10)
        commands = {
            "step": site.ltt("exec", "steps", "--step"),
            "ltt 1": site.ltt("exec", "one", "--again"),
            "ltt 200": site.ltt("exec", "many", "--again"),
        }
        in_prefect, in_dbos = str(BASELINES / "bare_prefect.py"), str(BASELINES / "bare_dbos.py")
        commands["dbos 1"] = site.python(in_dbos, "1")
        for count in ("1", "200"):
            commands[f"prefect {count}"] = site.python(in_prefect, count, **site.json("env"))
        # The server records task runs seconds later, and that must not count against the next one.
        times = medians({k: v for k, v in commands.items() if "200" not in k}, 9, pause=1)
        times |= medians({k: v for k, v in commands.items() if "200" in k}, 7, pause=8)
    each = {who: (times[f"{who} 200"] - times[f"{who} 1"]) / 199 for who in ("ltt", "prefect")}
    # A DBOS process lasts a whole number of its one-second polls, which hides 200 steps.
    each["dbos"] = median(float(site.python(in_dbos, "200").run()) for _ in range(7)) / 200
    show("exec --step / Prefect", times["step"], times["prefect 1"], 0.25)
    show("exec --step / DBOS", times["step"], times["dbos 1"], 0.35)
    show("each further goal / Prefect", each["ltt"], each["prefect"], 2.5)
    show("each further goal / DBOS", each["ltt"], each["dbos"], None)


def large(folder: Path) -> None:
    sites = {"small": Site(folder / "small"), "large": Site(folder / "large")}
    for site, goals in zip(sites.values(), (40, 10_000), strict=True):
        site.add_task("plan", goals)
        site.add_task("steps", goals, run="true")
    sites["large"].add_events(sites["large"].manager.get_task("plan"), 100_000)
    for number in range(998):
        sites["large"].add_task(f"other {number}", 2)

    def compare(rounds: int, pause: float, **arguments: tuple[str, ...]) -> None:
        for name, args in arguments.items():
            times = medians({size: site.ltt(*args) for size, site in sites.items()}, rounds, pause)
            show(name.replace("_", " --"), times["large"], times["small"], 1.5)

    reads = {name: (name, "plan") for name in ("check", "next", "context")}
    print("100,000 events, 10,000 goals a task and 1,000 tasks, against a small ledger: no service")
    compare(5, 0, **reads, done=("done", "plan"), exec_step=("exec", "plan", "--step"))
    compare(5, 0, create=("create", "--name", "new", "--goals", "a,b"), list=("list", "--json"))
    compare(5, 0, status=("status", "plan", "--json"))
    print("The same with the service up")
    with sites["small"].service(), sites["large"].service():
        time.sleep(10)
        compare(30, 0, **reads)
        compare(9, 1, exec_step=("exec", "steps", "--step"))


def batch(folder: Path) -> None:
    print("A batch of 2,000 items against one of 200, service up")
    site = Site(folder / "batch")
    commands = {}
    for size in ("200", "2000"):
        goals = [
            {"id": "list", "run": f"seq {size}"},
            {"id": "each", "for_each": "list", "run": "true"},
        ]
        site.manager.create_task(size, goals)
        commands[size] = site.ltt("exec", size, "--again")
    with site.service():
        time.sleep(10)
        times = medians(commands, 1, pause=10)
    show("exec", times["2000"], times["200"], 12)


def seen(folder: Path) -> None:
    print("Filtering 100 items with 100,000 seen, against 100 seen")
    times = {}
    for size in (100, 100_000):
        task = Site(folder / f"seen-{size}").manager.create_task(
            "feed", [{"id": "a", "only_new": True}]
        )
        known = [range(start, min(start + 10_000, size)) for start in range(0, size, 10_000)]
        samples = []
        for items in (*known, *[range(100)] * 9):
            began = time.perf_counter()
            task.done("a", [*items, f"new {len(samples)}"])
            samples.append(time.perf_counter() - began)
            task.run(again=True)
        times[size] = median(samples[-9:])
    show("done", times[100_000], times[100], 1.5)


def tenfold(folder: Path) -> None:
    print("Ten times the goals, findings and events, for commands that read them all")
    sites = {}
    for size in (1_000, 10_000):
        site = sites[str(size)] = Site(folder / f"times-{size}")
        task = site.add_task("plan", size)
        site.add_events(task, 10 * size)
        site.add_findings(task, size)
    for args in (
        ("status", "plan", "--json"),
        ("report", "plan"),
        ("goal", "edit", "plan", "g1", "--title", "Renamed"),
        ("events", "plan", "--json"),
        ("finding", "list", "plan"),
        ("finding", "add", "plan", "A new region has opened"),
        ("brief", "plan", "--full"),
        ("export",),
    ):
        times = medians({size: site.ltt(*args) for size, site in sites.items()}, 3)
        show(" ".join(args).partition(" plan")[0], times["10000"], times["1000"], 12)


SECTIONS = {
    each.__name__: each
    for each in (
        cold,
        warm,
        running,
        large,
        inbox,
        batch,
        seen,
        search,
        age,
        tenfold,
        trigger,
        crowd,
        idle,
        disk,
        pages,
        thousand,
        planted,
        checkpoints,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - SECTIONS.keys():
        sys.exit(f"There is no section {unknown.pop()!r}. Name some of: {', '.join(SECTIONS)}.")
    for section in sys.argv[1:] or SECTIONS:
        with tempfile.TemporaryDirectory(prefix="ltt-bench-") as scratch:
            SECTIONS[section](Path(scratch))
