"""Runs tasks under random faults, once for each seed, and then checks ltt's guarantees.

The seed fixes the faults and their pauses; where each lands also depends on the machine.
Run it from the repository's root, as `python -m benchmarks.chaos`. It needs Linux, git and `cc`.
"""

import argparse
import itertools
import json
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.chaos_checks import violations
from benchmarks.chaos_faults import Faults
from benchmarks.chaos_review import Reviewer
from benchmarks.chaos_site import Site
from benchmarks.chaos_workload import SLOT_SECONDS, Workload
from long_term_task.ledger.db.models import Attempt, Run, Slot
from tests.chat.telegram import Telegram

_DATABASES = ["sqlite", "postgres"]
_ROUTES = ("cli", "sdk", "sdk", "unattended")
_WAIT_SECONDS = 240


def run(folder, database, seed, count, seconds):
    """The evidence. The faults may take `seconds`, the start and the end four minutes each."""
    deadline = time.monotonic() + _WAIT_SECONDS
    with ExitStack() as stack:
        site = stack.enter_context(Site.opened(folder, database))
        workload = Workload(site)
        reviewer = Reviewer(site, workload, stack.enter_context(closing(Telegram())))
        faults = Faults(site, workload, seed)
        pool = stack.enter_context(ThreadPoolExecutor(len(_ROUTES) + 2))
        for step in (site.kill_all, workload.over.set, workload.calm.set):
            stack.callback(step)

        def serve_until(condition):
            while not (site.keep_service() and condition()) and time.monotonic() < deadline:
                faults.thaw()
                time.sleep(0.3)

        serve_until(lambda: True)
        users = [pool.submit(reviewer.work)]
        workload.schedule_tasks()
        site.sleep(SLOT_SECONDS)
        # The reviewer's too, or it may have to start a Prefect server of its own.
        serve_until(lambda: {"long", "edit"} <= {n.get("goal") for n in workload.journal.notes()})
        users += [
            pool.submit(workload.write),
            *(pool.submit(workload.run_tasks, r) for r in _ROUTES),
        ]
        faults.storm(count, time.monotonic() + seconds)

        # Just past a slot that is later than the clock has ever been, and an hour before the next.
        last_slot = (int(max(faults.latest_time, site.time())) // SLOT_SECONDS + 1) * SLOT_SECONDS
        site.sleep(last_slot + 1 - site.time())
        workload.calm_down()
        deadline = time.monotonic() + _WAIT_SECONDS
        serve_until(lambda: not site.suspended and all(user.done() for user in users))
        serve_until(lambda: all(_has_settled(site, task, last_slot) for task in workload.scheduled))
        workload.over.set()
        for user in users:
            if user.done():
                user.result()
        evidence = _evidence(site, workload, faults)
        return evidence | {"last_slot": last_slot, "reviews": reviewer.reviews}


def _has_settled(site, task, last_slot):
    is_recorded = site.rows(Slot, Slot.task_id == task, Slot.due_at == last_slot)
    return is_recorded and site.ltt("status", task)["status"] == "completed"


def _evidence(site, workload, faults):
    notes = site.ltt("status", "notes")["goals"]
    return {
        "faults": dict(faults.counts),
        "journal": workload.journal.notes(),
        "frozen": faults.frozen,
        "complaints": site.complaints,
        "acknowledged": workload.acknowledged,
        "stored": {
            "item": [item["title"] for item in site.ltt("queue", "list")["items"]],
            "finding": [each["text"] for each in site.ltt("finding", "list", "notes")],
            "goal": [goal["title"] for goal in notes],
            "result": [goal["result"] for goal in notes],
        },
        "tasks": {task: site.ltt("status", task) for task in workload.tasks},
        "events": {task: site.ltt("events", task) for task in workload.tasks},
        "slots": {task: site.rows(Slot, Slot.task_id == task) for task in workload.scheduled},
        "attempts": site.rows(Attempt, Attempt.task_id.in_(workload.tasks)),
        "runs": site.rows(Run),
    }


def _summary(evidence):
    events = [event for listed in evidence["events"].values() for event in listed]
    restarts = Counter(e["data"]["reason"] for e in events if e["event"] == "goal_restarted")
    slots = Counter(slot["outcome"] for listed in evidence["slots"].values() for slot in listed)
    undone = sum("undone" in each for each in evidence["reviews"])
    return (
        f"  faults {evidence['faults']}\n"
        f"  {len(evidence['tasks'])} tasks, {len(evidence['attempts'])} attempts "
        f"({len(evidence['frozen'])} frozen), {len(evidence['acknowledged'])} acknowledged writes\n"
        f"  {len(evidence['reviews'])} reviews ({undone} undone)\n"
        f"  restarts {dict(restarts)}, slots {dict(slots)}"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--seed", type=int, nargs="+", default=random.sample(range(10**6), 3), help="a run each")
    add("--database", nargs="+", choices=_DATABASES, default=_DATABASES, help="taken in turn")
    add("--faults", type=int, default=340, help="for each seed, at least")
    add("--seconds", type=int, default=600, help="the time limit for each seed's faults")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it cleans up.
    report, total, has_failed = [], 0, False
    for seed, database in zip(options.seed, itertools.cycle(options.database)):
        folder, began = Path(tempfile.mkdtemp(prefix="ltt-chaos-")), time.monotonic()
        print(f"Seed {seed} on {database}, in {folder}", flush=True)
        evidence = run(folder, database, seed, options.faults, options.seconds)
        found, count = list(violations(evidence)), sum(evidence["faults"].values())
        if count < options.faults:
            found.append(f"too few faults: time ran out after {count}. Raise --seconds.")
        if found:
            (folder / "evidence.json").write_text(json.dumps(evidence))
            found.append(f"The logs and the evidence are kept in {folder}.")
        else:
            shutil.rmtree(folder)
        took = time.monotonic() - began
        report += [f"Seed {seed} on {database}: {count} faults in {took:.0f} s"]
        report += [_summary(evidence), *found]
        total, has_failed = total + count, has_failed or bool(found)
    print(*report, sep="\n")
    if has_failed:
        sys.exit("A guarantee was broken.")
    print(f"Every guarantee held through {total} faults.")


if __name__ == "__main__":
    main()
