"""The Prefect UI in Chromium, on a real `ltt up`.

With LTT_TEST_SCREENSHOTS naming a folder, the screenshots are kept there.
"""

import os
import shutil
import time
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

from tests.deployments.service.helpers import Api
from tests.support import NOTE, noting, ran, wait_for

pytestmark = [pytest.mark.browser, pytest.mark.timeout(600)]

STEPS = {
    "fetch": ("Download today's list", "echo 'Fetched 42 papers.'"),
    "pick": ("Pick the top three", "echo 'Picked three, with 212, 97 and 64 upvotes.'"),
    "notes": ("Write notes on them", "echo 'Three notes' > notes.md; echo 'Wrote notes.md.'"),
    "publish": ("Publish the notes", "cp notes.md site/ && echo 'Published site/notes.md.'"),
}

DRAFT = """
def write(job):
    first = "This week:\\n- <b>Tea</b> costs *$4*\\n  and is back\\n- New hours\\n- 茶会"
    return f"Redone after: {job['last_failure']}" if job['last_failure'] else first
"""
SEND = """
def send(job):
    if not job["answers"]:
        return {"ask": {"question": "Which list gets it?", "options": ["Everyone", "Members"]}}
    open("sent", "w").write(job["answers"][0]["answer"])
"""


@pytest.fixture
def service(own):
    return own.json("up") | own.in_process.json("env")


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.fail("This test needs `chromium` on PATH.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        # No name resolves, so the page can reach nothing but the service.
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[offline])
        page = browser.new_page(viewport={"width": 1280, "height": 1050})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@pytest.mark.extended
def test_retry_in_the_ui_continues_at_the_failed_goal(cold, service, page, project, tmp_path):
    from playwright.sync_api import expect

    shots = Path(os.environ.get("LTT_TEST_SCREENSHOTS") or tmp_path)
    goals = [
        {"id": key, "title": title, "run": f"{NOTE}; sleep 1; {line}", "retries": 0}
        for key, (title, line) in STEPS.items()
    ]
    task = cold.apply(goals, "daily-papers")
    cold("exec", task, code=1)
    password = service["PREFECT_API_AUTH_STRING"]
    with httpx.Client(base_url=service["api_url"], auth=tuple(password.split(":"))) as api:
        named = {"flow_runs": {"name": {"any_": ["daily-papers"]}}}
        (flow_run,) = api.post("/flow_runs/filter", json=named).json()
        ended = {"task_runs": {"state": {"type": {"any_": ["COMPLETED", "FAILED"]}}}}
        wait_for(lambda: api.post("/task_runs/count", json=named | ended).json() == 4)

    address = f"{service['ui_url']}/v2/runs/flow-run/{flow_run['id']}"
    page.goto(address)
    page.locator("input[type=password]").fill(password)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Fetched 42 papers.")).to_be_visible()

    page.get_by_role("tab", name="Task Runs").click()
    for title, _ in STEPS.values():
        expect(page.get_by_role("link", name=title)).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("3/4 goals", exact=True)).to_be_visible()
    page.screenshot(path=shots / "artifacts.png")
    page.get_by_role("tab", name="Task Runs").click()
    expect(page.get_by_text("1 Failed, 3 Completed")).to_be_visible()
    page.screenshot(path=shots / "failed.png")

    (project / "site").mkdir()
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Retry").click()
    page.get_by_role("alertdialog").or_(page.get_by_role("dialog")).get_by_role(
        "button", name="Retry"
    ).click()
    wait_for(lambda: cold.status(task)["status"] == "completed")
    assert ran(project) == [*STEPS, "publish"]

    page.goto(address)
    expect(page.get_by_text("Completed", exact=True).first).to_be_visible()
    page.get_by_role("tab", name="Artifacts").click()
    expect(page.get_by_text("4/4 goals", exact=True)).to_be_visible()
    page.screenshot(path=shots / "completed.png")


def test_the_owner_starts_rejects_approves_and_answers_with_no_terminal(
    cold, service, page, project, tmp_path
):
    from playwright.sync_api import expect

    shots, api = Path(os.environ.get("LTT_TEST_SCREENSHOTS") or tmp_path), Api(cold)
    (project / "draft.py").write_text(DRAFT)
    (project / "send.py").write_text(SEND)
    approval = {"id": "ok", "title": "Check the newsletter", "approval": True}
    goals = [
        {"id": "draft", "title": "Write the draft", "call": "draft:write"},
        approval | {"acceptance": "Three items, and no prices."},
        {"id": "send", "title": "Send it", "call": "send:send"},
    ]
    task = cold.apply(goals, "newsletter", description="The weekly letter to our *readers*.")
    api.trigger(task=cold.apply(noting("copy"), "backup"))
    api.trigger(task=cold.apply([{"title": "Fetch", "run": "exit 3", "retries": 0}], "prices"))
    cold.apply(noting("list"), "daily-papers", schedule="daily")
    cold.apply(["Sort the receipts"], "taxes")

    def answer(name, *shown, shot):
        """From the inbox to the form."""
        wait_for(lambda: name in api.call(f"/artifacts/{inbox_id}")["data"], pause=0.5)
        page.goto(service["inbox_url"])
        expect(link := page.get_by_role("link", name=name)).to_be_visible()
        page.screenshot(path=shots / f"{shot}-inbox.png")
        page.goto(link.get_attribute("href"))
        expect(page.get_by_text("choose Resume").first).to_be_visible()
        page.get_by_role("button", name="Open menu").click()
        page.get_by_role("menuitem", name="Resume").click()
        for text in shown:
            expect(dialog.get_by_text(text)).to_be_visible()

    def choose(field, option):
        dialog.get_by_label(field).click()
        page.get_by_role("option", name=option).click()

    def send(shot, ending):
        page.screenshot(path=shots / f"{shot}.png")
        dialog.get_by_role("button", name="Resume").click()
        assert api.ending(page.url.partition("?")[0].rpartition("/")[2])["name"] == ending

    dialog, inbox_id = (
        page.get_by_role("dialog").first,
        urlsplit(service["inbox_url"]).path.rpartition("/")[2],
    )
    page.goto(service["inbox_url"])  # A browser that has never signed in.
    page.locator("input[type=password]").fill(service["PREFECT_API_AUTH_STRING"])
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Your ltt page")).to_be_visible()
    wait_for(lambda: cold.status(task)["deployment"], pause=0.3)
    page.goto(f"{service['ui_url']}/v2/deployments")
    page.get_by_role("link", name=f"newsletter-{task}").click()
    page.get_by_role("tab", name="Description").click()
    expect(page.get_by_text("The weekly letter to our *readers*.")).to_be_visible()
    page.screenshot(path=shots / "deployment.png")
    page.get_by_role("button", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Quick run").click()

    name = "Approve: Check the newsletter (newsletter)"
    wait_for(lambda: api.runs(task, "PAUSED"), pause=0.5)
    page.goto(f"{service['ui_url']}/v2/runs")
    expect(page.get_by_role("link", name=name)).to_be_visible()
    page.screenshot(path=shots / "runs.png")
    answer(name, "Three items, and no prices.", "<b>Tea</b> costs *$4*", shot="no")
    expect(dialog.get_by_text("also if it is a no")).to_be_visible()
    link = dialog.get_by_role("link", name="on your ltt page").get_attribute("href")
    assert link.endswith(f"/tasks/{task}/goals/ok") and "?" not in link
    choose("Do you approve?", "No")
    choose("After a no, redo from", "Write the draft")
    dialog.get_by_role("button", name="Resume").click()
    expect(page.get_by_text("'reason' is a required property")).to_be_visible()
    dialog.get_by_label("Reason").fill("Leave out the price.")
    send("no", "Rejected")

    (second,) = wait_for(lambda: api.runs(task, "PAUSED"), pause=0.5)
    wait_for(lambda: second["id"] in api.call(f"/artifacts/{inbox_id}")["data"], pause=0.5)
    answer(name, "Redone after: Leave out the price.", shot="yes")
    choose("Do you approve?", "Yes")
    send("yes", "Approved")

    answer("Question: Which list gets it? (newsletter)", "Which list gets it?", shot="question")
    choose("Choose an answer", "Members")
    send("question", "Answered")
    wait_for(lambda: cold.status(task)["status"] == "completed", pause=0.3)
    assert (project / "sent").read_text() == "Members"
    page.reload()
    expect(page.get_by_text("Answered: Members")).to_be_visible()
    page.screenshot(path=shots / "answered.png")
    endings = [run["state_name"] for run in api.runs(task, "COMPLETED") if run["deployment_id"]]
    assert endings.count("Waiting") == 3
    upcoming = cold.status("daily-papers")["id"]
    wait_for(lambda: {r["name"] for r in api.runs(upcoming, "SCHEDULED")} == {"daily-papers"})


@pytest.mark.extended
def test_a_cancelled_run_and_a_switched_off_schedule_run_nothing(cold, service, page, project):
    from playwright.sync_api import expect

    api = Api(cold)
    page.goto(f"{service['ui_url']}/v2/dashboard")
    page.locator("input[type=password]").fill(service["PREFECT_API_AUTH_STRING"])
    page.keyboard.press("Enter")
    expect(page.locator("input[type=password]")).to_be_hidden()

    slot = (time.time() + 45) // 60 * 60 + 60
    cron = f"{time.gmtime(slot).tm_min} * * * *"
    tasks = {}
    for name in ("cancelled", "switched-off", "untouched"):
        tasks[name] = cold.apply(noting(name), name, schedule=cron, timezone="UTC")
        cold.in_process("done", name, name)

    def upcoming(name):
        runs = wait_for(lambda: api.runs(tasks[name], "SCHEDULED"), pause=0.5)
        return min(runs, key=lambda run: run["expected_start_time"])

    page.goto(f"{service['ui_url']}/v2/runs/flow-run/{upcoming('cancelled')['id']}")
    page.get_by_role("button", name="Open menu").click()
    page.get_by_role("menuitem", name="Cancel").click()
    dialog = page.get_by_role("alertdialog").or_(page.get_by_role("dialog"))
    dialog.get_by_role("button", name="Cancel Flow Run").click()
    wait_for(lambda: api.runs(tasks["cancelled"], "CANCELLED"), pause=0.3)

    deployment = upcoming("switched-off")["deployment_id"]
    page.goto(f"{service['ui_url']}/v2/deployments/deployment/{deployment}")
    switch = page.get_by_role("switch").last
    expect(switch).to_be_checked()
    wait_for(lambda: time.time() > slot - 5)
    switch.click()
    expect(switch).not_to_be_checked()

    def last_slot(name):
        (recorded,) = wait_for(lambda: cold.status(name)["slots"]["recent"], pause=0.3)
        return recorded["outcome"], recorded["reason"], cold.status(name)["cycle"]

    assert last_slot("untouched") == ("ran", None, 2)
    assert last_slot("cancelled") == ("skipped", "cancelled", 1)
    assert last_slot("switched-off") == ("skipped", "paused", 1)
    wait_for(lambda: cold.status("untouched")["status"] == "completed")
    assert cold.in_process.json("watchdog")["continued"] == [] and ran(project) == ["untouched"]
    assert len(cold.events("cancelled", "run_cancelled")) == 1
