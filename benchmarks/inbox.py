"""The section of `speed.py` about the inbox: in a terminal, and as a page."""

from __future__ import annotations

import shutil
from pathlib import Path
from statistics import median

import httpx
import psutil
from bench import Call, Command, Site, medians, show
from playwright.sync_api import sync_playwright

_WINDOWS, _WINDOW_SECONDS = 5, 10
_SETTLED_PERCENT = 5


def inbox(folder: Path) -> None:
    """Of each 100 tasks, 2 wait for a decision, 1 failed, 5 have news and 10 have a schedule."""
    site = Site(folder / "inbox")
    site.add_events(site.add_task("plan", 5), 100_000)
    for number in range(999):
        share = number % 100
        goals = [{"id": "draft", "retries": 0}, {"id": "review", "approval": share == 0}]
        schedule = "0 0 1 1 *" if share >= 90 else "manual"
        task = site.manager.create_task(f"other {number}", goals, schedule)
        if share == 1:
            task.ask("draft", "Which region?")
        elif share == 2:
            task.fail("draft", error="The source is gone.")
        elif share < 50:
            task.done("draft", result="A draft", findings=["It costs 5 EUR."] * (3 <= share < 8))
            if 3 <= share < 30:
                task.done("review")
    commands: dict[str, Command | Call] = {
        "check": site.ltt("check", "plan"),
        "inbox": site.ltt("inbox"),
        "inbox --json": site.ltt("inbox", "--json"),
    }

    def compare(rounds: int) -> None:
        times = medians(commands, rounds)
        for name in [*commands][1:]:
            show(name, times[name], times["check"], 3)

    print("The inbox of 1,000 tasks, against check: no service")
    compare(7)
    print("The same with the service up")
    with site.service() as pid:
        # Its first minutes go to making the tasks' deployments and passing on their events.
        service = psutil.Process(pid)
        while service.cpu_percent(10) > _SETTLED_PERCENT:
            continue
        link = site.json("up")["page_url"]
        with httpx.Client(follow_redirects=True, trust_env=False) as browser:
            address = browser.get(link).raise_for_status().url
            commands["the page"] = Call(lambda: browser.get(address).raise_for_status())
            compare(30)
        _open_tab(service, link)


def _open_tab(service: psutil.Process, link: str) -> None:
    def share_of_a_core() -> float:
        """The median, since now and then the service spends seconds on reading all deployments."""
        return median(service.cpu_percent(_WINDOW_SECONDS) for _ in range(_WINDOWS)) / 100

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        without = share_of_a_core()
        browser.new_page().goto(link)
        added = share_of_a_core() - without
    verdict = "met" if added < 0.01 else "MISSED"
    print(f"  An open tab adds {added:.2%} of a core to ltt's {without:.2%}   < 1%  {verdict}")
