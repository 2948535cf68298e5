"""The page's script in Chromium, with the page served from this process."""

import pytest

from tests.support import events_named

pytestmark = pytest.mark.browser

REVIEWED = [{"id": "draft"}, {"id": "ok", "title": "Publish?", "approval": True}, {"id": "send"}]


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def page(chromium, browser):
    page, errors = chromium.new_page(viewport={"width": 375, "height": 700}), []
    page.on("pageerror", errors.append)
    yield page
    assert not errors


@pytest.fixture
def awaiting(make):
    def awaiting(name, result="A draft"):
        task = make(REVIEWED, name=name)
        task.done("draft", result=result)
        return task

    return awaiting


def test_an_update_keeps_typing_focus_and_place_and_swaps_no_work(
    page, browser, awaiting, make, cli, expect
):
    above, task = awaiting("above", "line\n" * 60), awaiting("post", "First")
    awaiting("below", "line\n" * 60)
    page.goto(browser.link)
    matter = page.locator(f"[id='{task.id}-ok']")
    reason = matter.get_by_label("What is wrong?")
    matter.get_by_text("Reject…").click()
    reason.press_sequentially("Half a thou")
    matter.get_by_label("Redo from").evaluate("e => e.value = ''")
    top = reason.bounding_box()["y"]

    cli("approve", above.id, "ok")
    cli("goal", "reopen", task.id, "draft")
    task.done("draft", result="Second")
    make([{"id": "a"}], name="new").ask("a", "Which?")
    expect(page.get_by_text("Which?")).to_be_attached()

    expect(page.locator(f"[id='{above.id}-ok'] .receipt")).to_have_text("No longer waiting here.")
    expect(reason).to_be_focused()
    assert abs(reason.bounding_box()["y"] - top) < 2
    assert matter.locator(".work").inner_text() == "First"
    expect(matter.get_by_role("button", name="Reject", exact=True)).to_be_disabled()

    matter.get_by_role("button", name="Show it as it is now").click()
    expect(matter.locator(".work")).to_have_text("Second")
    expect(reason).to_have_value("Half a thou")
    expect(matter.get_by_label("Redo from")).to_have_value("")
    assert page.title() == "Inbox (3)"


def test_a_button_that_moves_under_a_resting_pointer_takes_no_click(
    page, browser, awaiting, cli, expect
):
    page.set_viewport_size({"width": 375, "height": 1200})
    # The first folds up, and the second then has its button about where the first's was.
    first, second = awaiting("first", "line\n" * 4), awaiting("second", "line")
    page.goto(browser.link)
    was, moves = (
        page.get_by_role("button", name="Approve").nth(n).element_handle() for n in (0, 1)
    )
    box = was.bounding_box()
    x, y = box["x"] + 20, box["y"] + box["height"] / 2
    page.mouse.move(x, y)

    cli("approve", first.id, "ok")
    expect(page.locator(".settled")).to_have_count(1)
    assert moves.evaluate("(e, [x, y]) => document.elementFromPoint(x, y) === e", [x, y])
    page.wait_for_timeout(1200)  # The hold that any moved button gets has passed.
    with page.expect_response("**/stamp"):
        page.mouse.down()
        page.mouse.up()
    assert len(events_named(second, "goal_completed")) == 1

    page.mouse.click(x + 5, y)
    expect(page.locator(f"[id='{second.id}-ok'] .receipt")).to_have_text("Approved.")


@pytest.mark.parametrize("has_script", [True, False])
def test_the_keyboard_alone_rejects_with_or_without_the_script(
    chromium, browser, awaiting, expect, has_script
):
    task = awaiting("post")
    page = chromium.new_page(java_script_enabled=has_script)
    page.goto(browser.link)

    for key in ("Tab", "Enter", "Tab", "Tab", "Tab", "Tab"):  # Skip, the task, the goal, Approve.
        page.keyboard.press(key)
    expect(page.get_by_text("Reject…")).to_be_focused()
    page.keyboard.press("Enter")
    if not has_script:
        page.keyboard.press("Tab")
    expect(page.get_by_label("What is wrong?")).to_be_focused()
    page.keyboard.type("Too long")
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)

    expect(page.get_by_text("Rejected.")).to_be_visible()
    assert events_named(task, "task_failed")[0]["error"] == "Too long"


def test_typing_outlasts_work_of_another_shape_and_a_slip_onto_a_link(
    page, browser, awaiting, cli, expect
):
    task = awaiting("post")
    page.goto(browser.link)
    page.get_by_text("Reject…").click()
    page.get_by_label("What is wrong?").fill("Half a thought")
    cli("goal", "reopen", task.id, "draft")
    task.done("draft")  # With no result, there is one block fewer above the form.

    page.get_by_role("button", name="Show it as it is now").click()

    expect(page.locator(".work")).to_have_count(0)
    assert page.locator(".sticky textarea").input_value() == "Half a thought"
    page.on("dialog", lambda dialog: dialog.dismiss())
    with page.expect_event("dialog"):
        page.get_by_role("button", name="中文").click(no_wait_after=True)
    expect(page.get_by_label("What is wrong?")).to_have_value("Half a thought")
