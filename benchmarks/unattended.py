"""The sections of `speed.py` about runs that nobody waits on."""

from __future__ import annotations

import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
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
    for count in map(int, os.environ.get("BENCH_CROWDS", "60 600").split()):
        _crowd(Site(folder / f"crowd-{count}"), count)


def _crowd(site: Site, count: int) -> None:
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
        peak, target = 0.0, 45 * count / 60
        while len(journal.read_text().split()) < count and time.time() < due + 3 * target:
            peak = max(peak, megabytes(pid))
            time.sleep(0.5)
        while (
            done := len(site.manager.list_tasks("completed"))
        ) < count and time.time() < due + 3 * target:
            time.sleep(0.5)
        took = time.time() - due
        time.sleep(5)  # A second run of any would show by now.
    once = sum(times == 1 for times in Counter(journal.read_text().split()).values())
    verdict = "met" if done == once == count and took <= target and peak < 1000 else "MISSED"
    print(
        f"  {count:4} tasks: {done} done, {once} of them once, in {took:.0f} s and {peak:.0f} MB"
        f"   ≤ {target:.0f} s, < 1 GB  {verdict}"
    )


def idle(folder: Path) -> None:
    print("The idle service, with its server")
    site = Site(folder / "idle")
    site.add_task("steps", 100, run="echo 完成")

    def measure(pid: int, when: str) -> None:
        time.sleep(30)
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        before = sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(60)
        cpu = (sum(sum(process.cpu_times()[:2]) for process in family) - before) / 60
        size, own = megabytes(pid), family[0].memory_info().rss / 1e6
        verdict = "met" if size <= 420 and cpu <= 0.05 else "MISSED"
        print(
            f"  {when:34}{size:5.0f} MB resident ({own:.0f} of them ltt's own process), "
            f"{cpu:.1%} of a core   ≤ 420 MB, ≤ 5%  {verdict}"
        )

    with site.service() as pid:
        measure(pid, "just started")
        for _ in range(100):
            site.ltt("exec", "steps", "--step").run()
        for number in range(200):
            site.manager.create_task(f"task {number}", ["Look"], schedule="0 0 1 6 *")
        time.sleep(20)
        measure(pid, "100 steps, 200 scheduled tasks")
