"""The sections of `speed.py` about runs that nobody waits on."""

from __future__ import annotations

import math
import os
import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median

import httpx
import psutil
from bench import Site, medians, show

BASELINES = Path(__file__).absolute().with_name("baselines")


def api_of(site: Site) -> httpx.Client:
    env = site.json("env")
    auth = tuple(env["PREFECT_API_AUTH_STRING"].split(":"))
    return httpx.Client(base_url=env["PREFECT_API_URL"], auth=auth, timeout=120)


def trigger_path(api: httpx.Client, name: str = "advance") -> str:
    found = api.get(f"/deployments/name/long-term-task/{name}").json()
    return f"/deployments/{found['id']}/create_flow_run"


def megabytes(pid: int) -> float:
    total = 0
    for process in (psutil.Process(pid), *psutil.Process(pid).children(recursive=True)):
        try:
            total += process.memory_info().rss
        except psutil.NoSuchProcess:
            continue
    return total / 1e6


def _start_delay(site: Site, api: httpx.Client, path: str, rounds: int) -> float:
    started = Path(site.env["HOME"], "started")
    site.manager.create_task("one", [{"title": "Start", "run": f"touch '{started}'"}])
    delays = []
    for _ in range(rounds + 1):
        time.sleep(1 + random.random())  # At any moment of the worker's polling.
        started.unlink(missing_ok=True)
        asked = time.time()
        api.post(path, json={"parameters": {"task": "one"}}).raise_for_status()
        while not started.exists():
            time.sleep(0.02)
        delays.append(started.stat().st_mtime - asked)
        while not site.manager.get_task("one").is_completed:
            time.sleep(0.1)
    return median(delays[1:])


def trigger(folder: Path) -> None:
    print("From an API trigger to the goal's start, against a bare Prefect script's whole run")
    site, plain = Site(folder / "trigger"), Site(folder / "plain")
    with site.service(), api_of(site) as api:
        server = {k: v for k, v in site.json("env").items() if k.startswith("PREFECT_")}
        bare = site.python(str(BASELINES / "bare_prefect.py"), "1", **server)
        baseline = medians({"": bare}, 5, pause=1)[""]
        show("the service", _start_delay(site, api, trigger_path(api), 11), baseline, 0.5)

        plain.env |= server | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
        deployed = plain.json("deploy")
        argv = [sys.executable, "-m", "prefect", "worker", "start", "-p", "ltt"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [*argv, "-q", deployed["work_queue"]], env=plain.env, **quiet
        ) as worker:
            try:
                path = trigger_path(api, deployed["deployments"][0].partition("/")[2])
                delay = _start_delay(plain, api, path, 3)
                show("Prefect's process worker", delay, baseline, None)
            finally:
                worker.terminate()

        tasks = [site.add_task(f"client {n}", 1, run="true") for n in range(8)]
        path = trigger_path(api)

        def client(task_id: str) -> list[int]:
            with api_of(site) as own:
                body = {"parameters": {"task": task_id}}
                return [own.post(path, json=body).status_code for _ in range(10)]

        with ThreadPoolExecutor(8) as pool:
            codes = Counter(c for some in pool.map(client, [t.id for t in tasks]) for c in some)
        verdict = "met" if codes[201] == 80 else f"MISSED {dict(codes)}"
        print(f"  8 clients, 80 triggers, no retry: {80 - codes[201]} refused  {verdict}")


def crowd(folder: Path) -> None:
    print("One-goal tasks that are due in the same minute")
    few, usual, many = map(int, os.environ.get("BENCH_CROWDS", "60 200 600").split())
    took = {n: _crowd(Site(folder / f"crowd-{n}"), n) for n in dict.fromkeys((few, usual, many))}
    site = Site(folder / "bare")
    with site.service():
        server = {k: v for k, v in site.json("env").items() if k.startswith("PREFECT_")}
        prefect = site.python(str(BASELINES / "bare_prefect_crowd.py"), str(usual), **server).run()
    dbos = site.python(str(BASELINES / "bare_dbos_crowd.py"), str(usual)).run()
    show(f"{usual}, against bare Prefect runs", took[usual], float(prefect), 1.25)
    show(f"{usual}, against DBOS workflows", took[usual], float(dbos), None)
    show(f"{many}, against {few}", took[many], took[few], 11)


def _crowd(site: Site, count: int) -> float:
    journal = Path(site.env["HOME"], "ran")
    journal.touch()
    with site.service() as pid:
        # Far enough ahead for the deployments and their runs to have been made.
        due = (time.time() + 10 + count / 4) // 60 * 60 + 60
        site.env["TZ"] = os.environ["TZ"] = "UTC"
        cron = datetime.fromtimestamp(due, UTC).strftime("%M %H * * *")
        goal = {"title": "Note", "run": f"echo $LTT_TASK_ID >> '{journal}'"}
        for number in range(count):
            site.manager.create_task(f"task {number}", [goal], schedule=cron)
        time.sleep(max(due - time.time(), 0))
        peak, end = 0.0, due + 30 + 2 * count
        while len(journal.read_text().split()) < count and time.time() < end:
            peak = max(peak, megabytes(pid))
            time.sleep(0.5)
        while (done := len(site.manager.list_tasks("completed"))) < count and time.time() < end:
            time.sleep(0.5)
        took = time.time() - due
        time.sleep(5)  # A second run of any would show by now.
    once = sum(times == 1 for times in Counter(journal.read_text().split()).values())
    verdict = "met" if done == once == count and peak < 1000 else "MISSED"
    print(
        f"  {count:4} tasks: {done} done, {once} of them once, in {took:.0f} s and {peak:.0f} MB"
        f"   < 1 GB  {verdict}"
    )
    return took if done == once == count else math.nan


def idle(folder: Path) -> None:
    print("The idle service, with its server")
    site = Site(folder / "idle")
    site.add_task("steps", 100, run="echo 完成")

    def measure(pid: int, when: str) -> None:
        time.sleep(30)
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        before = sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(120)
        cpu = (sum(sum(process.cpu_times()[:2]) for process in family) - before) / 120
        size, own = megabytes(pid), family[0].memory_info().rss / 1e6
        verdict = "met" if size <= 420 and cpu <= 0.02 else "MISSED"
        print(
            f"  {when:34}{size:5.0f} MB resident ({own:.0f} of them ltt's own process), "
            f"{cpu:.1%} of a core   ≤ 420 MB, ≤ 2%  {verdict}"
        )

    with site.service() as pid:
        measure(pid, "just started")
        for _ in range(100):
            site.ltt("exec", "steps", "--step").run()
        for number in range(200):
            site.manager.create_task(f"task {number}", ["Look"], schedule="0 0 1 6 *")
        time.sleep(60)
        measure(pid, "100 steps, 200 scheduled tasks")
        (plan := Path(site.env["HOME"], "plan.md")).write_text("# Plan\n- [ ] Look")
        site.json("apply", str(plan))
        print(f"  {'once it has read a task file':34}{megabytes(pid):5.0f} MB resident")
        _switch_off(site, "task 100")


def _switch_off(site: Site, name: str) -> None:
    with api_of(site) as api:
        found = api.get(f"/deployments/name/{site.json('status', name)['deployment']}").json()
        path = f"/deployments/{found['id']}/schedules/{found['schedules'][0]['id']}"
        api.patch(path, json={"active": False}).raise_for_status()
    started = time.monotonic()
    while site.json("check", name)["status"] != "paused" and time.monotonic() < started + 120:
        time.sleep(0.2)
    took = time.monotonic() - started
    verdict = "met" if took <= 10 else "MISSED"
    print(f"  {'a schedule is off, after':34}{took:5.1f} s   ≤ 10 s  {verdict}")


class _Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def disk(folder: Path) -> None:
    print("Prefect's database, for a monitor whose page doesn't change")
    site, cycles = Site(folder / "disk"), int(os.environ.get("BENCH_CYCLES", "50"))
    file = folder / "disk" / "work" / "prefect" / "prefect.db"
    (folder / "page.html").write_text("<h1>Prices</h1><p>Team: $50</p>")

    def query(statement: str) -> int:
        with closing(sqlite3.connect(file, isolation_level=None, timeout=60)) as database:
            return (database.execute(statement).fetchone() or [0])[0]

    def run_cycles(count: int) -> float:
        """Returns the kB in use. SQLite keeps the pages that it has freed, and uses them again."""
        with site.service(), api_of(site) as api:
            while not (name := site.json("status", "monitor")["deployment"]):
                time.sleep(0.5)
            path = trigger_path(api, name.partition("/")[2])
            for _ in range(count):
                run = f"/flow_runs/{api.post(path, json={}).json()['id']}"
                while not (found := api.get(run).json())["end_time"]:
                    time.sleep(0.3)
                assert found["state_type"] == "COMPLETED", found["state"]
            time.sleep(10)  # For the events to be stored, and the old runs to be deleted.
        pages = query("PRAGMA page_count") - query("PRAGMA freelist_count")
        return pages * query("PRAGMA page_size") / 1000

    def pass_a_month() -> None:
        for table, column in (
            ("flow_run", "end_time"),
            ("flow_run", "expected_start_time"),
            ("events", "occurred"),
            ("event_resources", "occurred"),
        ):
            query(f"UPDATE {table} SET {column} = datetime({column}, '-31 days') || '.000000'")

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_Files, directory=folder)) as web:
        threading.Thread(target=web.serve_forever, daemon=True).start()
        goal = {"title": "Look", "fetch": f"http://127.0.0.1:{web.server_port}/page.html"}
        site.manager.create_task("monitor", [goal], schedule="0 0 1 6 *")
        before, after = run_cycles(2), run_cycles(cycles)
        pass_a_month()
        later = run_cycles(cycles)
        web.shutdown()
    for what, size, target in (
        ("one cycle", (after - before) / cycles, 40),
        ("one cycle, once runs expire", (later - after) / cycles, 4),
    ):
        print(f"  {what:34}{size:8.1f} kB   ≤ {target} kB  {'met' if size <= target else 'MISSED'}")
