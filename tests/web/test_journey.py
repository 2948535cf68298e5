"""An owner's morning in Chromium, on a real `ltt up`, from the link that it prints."""

import json
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.checkpoints.repo import Repo, agent
from tests.support import wait_for

pytestmark = [pytest.mark.browser, pytest.mark.timeout(900)]

DRAFT = "\n".join(f"Line {n}: tea costs <b>$4</b>, and 茶会 is back." for n in range(1, 151))
QUOTE = "Pro costs $25 a month"
# It adds 40 lines, or, once it has been told why not, says that it has listened.
WRITER = (
    'if grep -q "Too long" "$HOME/prompt"; then echo short > post.md; '
    "else seq -f 'row %g' 40 > post.md; fi"
)
GOES_ON = {"retries": 0, "on_failure": "continue"}
SORTER = 'seq 99; for f in go end; do until [ -e $f ]; do sleep 0.1; done; echo "<b>$f"; done'


def ten_tasks(ltt, folder, site):
    """The service does their work."""
    folder.mkdir()
    post, parser = Repo(folder / "post", {"a": "a\n"}), Repo(folder / "parser", {"a.py": "a\n"})
    answer = folder / "answer.json"
    answer.write_text(json.dumps({"success": True, "result": DRAFT}))
    site.give(f"<p>Our plans are simple. {QUOTE}, billed yearly.</p>", "text/html")
    finding = {"text": "Pro is $25.", "source": site.url, "quote": QUOTE}
    report = f"echo {shlex.quote(json.dumps({'success': True, 'findings': [finding]}))}"
    item = "echo $LTT_ITEM >> ran; test $LTT_ITEM != b -o -e mended"
    plans = {
        "post": [
            agent(WRITER, "draft", f"cat {answer}", title="Write the post"),
            {"id": "ok", "title": "Publish it?", "approval": True},
            {"id": "send", "run": "echo sent >> ../sent"},
        ],
        "batch": [{"id": "each", "for_each": [*"abc"], "run": item, **GOES_ON}],
        "parser": [agent("echo b >> a.py", title="Edit the parser"), {"id": "later"}],
        "prices": [{"id": "read", "fetch": site.url}, agent("true", answer=report, title="Note")],
    }
    tasks = {}
    for name, goals in plans.items():
        cwd = folder / name if (folder / name).exists() else folder
        tasks[name] = ltt.apply(goals, name, cwd=str(cwd))
        ltt("start", tasks[name])
        if name in ("post", "parser"):  # The agents share a file for their prompts.
            wait_for(lambda name=name: ltt.status(tasks[name])["current_step"], pause=0.5)
    quick = ltt.in_process
    for name in ("survey", "menu", "notes", "old"):
        tasks[name] = ltt.apply([{"id": "a"}], name)
    tasks["photos"] = ltt.apply([{"title": "Sort", "run": SORTER}], "photos", cwd=str(folder))
    tasks["papers"] = ltt.apply([{"title": "Read", "run": "true"}], "papers", schedule="weekly")
    quick("ask", tasks["survey"], "a", "Which town?")
    quick("ask", tasks["menu"], "a", "Which drink?", "--option", "Tea", "--option", "Coffee")
    quick("pause", tasks["old"])
    for name in ("batch", "prices"):
        wait_for(lambda name=name: ltt.status(tasks[name])["status"] == "completed", pause=0.5)
    return SimpleNamespace(**tasks, ids=tasks.values(), folder=folder, repos=(post, parser))


def test_the_owner_reads_and_decides_on_a_phone_and_at_a_desk(own, chromium, project, site):
    link = own.json("up")["page_url"]
    for width in (375, 1200):
        tasks = ten_tasks(own, project / str(width), site)
        context = chromium.new_context(viewport={"width": width, "height": 740})
        context.set_default_timeout(60_000)
        page, errors = context.new_page(), []
        page.on("pageerror", errors.append)
        page.goto(link)
        assert "?" not in page.url

        reject_and_approve(own, page, tasks, width)
        answer_questions(own, page, tasks, restart=width == 1200)
        retry_undo_and_follow_a_quote(page, tasks)
        start_and_follow_the_log(page, tasks)

        assert not errors
        context.close()
        for each in tasks.ids:
            own.in_process("delete", each)


def click(button):
    """A person's pointer travels, and that is what frees a button that came to lie under it."""
    button.page.mouse.move(0, 0)
    button.click()


def reject_and_approve(ltt, page, tasks, width):
    from playwright.sync_api import expect

    matter = page.locator(f"[id='{tasks.post}-ok']")
    expect(matter.locator(".work")).to_have_text(DRAFT)
    expect(matter.locator("ins")).to_have_text([f"+row {n}" for n in range(1, 41)])
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert matter.locator(".work").evaluate("e => e.scrollHeight <= e.clientHeight")
    other_tab = page.context.new_page()
    other_tab.route("**/stamp", lambda route: route.abort())  # As if it were hidden.
    other_tab.goto(page.url)
    page.bring_to_front()
    matter.locator("h2").scroll_into_view_if_needed()
    expect(matter.get_by_role("button", name="Approve")).to_be_in_viewport(ratio=1)

    click(matter.get_by_text("Reject…"))  # 1
    expect(matter.get_by_label("What is wrong?")).to_be_focused()
    page.keyboard.type("Too long")
    click(matter.get_by_role("button", name="Reject", exact=True))  # 2
    expect(matter.locator("ins")).to_have_text(["+short"])
    expect(matter.get_by_text("New version")).to_be_visible()
    expect(matter.get_by_text("Too long")).to_be_visible()

    old = other_tab.locator(f"[id='{tasks.post}-ok']")
    old.get_by_role("button", name="Approve").click()
    expect(other_tab.locator("#toast")).to_contain_text("has changed since it was shown")
    assert ltt.status(tasks.post)["current_step"] == 1
    other_tab.close()

    page.mouse.move(0, 0)
    matter.get_by_role("button", name="Approve").dblclick()  # 3
    expect(matter.locator(".receipt")).to_have_text("Approved.")
    wait_for(lambda: ltt.status(tasks.post)["status"] == "completed", pause=0.5)
    assert (tasks.folder / "sent").read_text() == "sent\n"
    assert not ltt.events(tasks.survey, "question_answered")


def answer_questions(ltt, page, tasks, *, restart):
    from playwright.sync_api import expect

    matter = page.locator(f"[id='{tasks.survey}-a']")
    click(matter.get_by_label("Your answer"))  # 1
    page.keyboard.type("杭州")
    if restart:
        ltt("down")
        expect(page.locator("#offline")).to_be_visible()
        ltt("up")
        expect(page.locator("#offline")).to_be_hidden()
    click(matter.get_by_role("button", name="Answer"))  # 2
    expect(matter.locator(".receipt")).to_have_text("Answered.")
    click(page.get_by_role("button", name="Tea"))
    expect(page.locator(f"[id='{tasks.menu}-a'] .receipt")).to_have_text("Answered.")
    answers = (ltt.events(each, "question_answered") for each in (tasks.survey, tasks.menu))
    assert [each["answer"] for told in answers for each in told] == ["杭州", "Tea"]


def retry_undo_and_follow_a_quote(page, tasks):
    from playwright.sync_api import expect

    ran = Path(tasks.folder, "ran")
    (tasks.folder / "mended").touch()
    click(page.get_by_role("button", name="Retry the failures"))
    wait_for(lambda: len(ran.read_text().split()) > 3)
    assert sorted(ran.read_text().split()) == [*"abbc"]

    click(page.locator("#file_changes li", has_text="parser").get_by_role("link", name="Diff"))
    expect(page.locator("ins")).to_have_text("+b")
    assert "/flow-run/" in page.get_by_role("link", name="Prefect run").first.get_attribute("href")
    click(page.get_by_text("Undo…"))
    click(page.get_by_role("button", name="Undo and drop the goal"))
    expect(page.locator("#diff")).to_contain_text("undone; saved in")
    assert tasks.repos[1].read("a.py") == "a\n"

    click(page.get_by_role("link", name="Inbox"))
    click(page.locator("#changes").get_by_role("link", name="Read"))
    click(page.get_by_role("link", name="Quote"))
    expect(page.locator("blockquote mark")).to_have_text(QUOTE)
    expect(page.locator("blockquote")).to_contain_text("billed yearly")


def start_and_follow_the_log(page, tasks):
    from playwright.sync_api import expect

    click(page.get_by_role("link", name="Tasks"))
    click(page.get_by_role("link", name="photos"))
    click(page.get_by_role("button", name="Start"))
    click(page.get_by_role("link", name="Sort"))
    log = page.locator(".log")
    expect(log).to_contain_text("99")
    (tasks.folder / "go").touch()
    expect(log).to_contain_text("<b>go")
    assert log.evaluate("e => e.scrollTop > 0 && e.scrollTop + e.clientHeight + 8 > e.scrollHeight")
    (tasks.folder / "end").touch()
    expect(page.locator("header .tag")).to_have_text("done")
