"""What the page shows, and what its forms do. No script runs here."""

import sqlite3
from contextlib import closing

import pytest
from selectolax.lexbor import LexborHTMLParser

from long_term_task.ledger import limits, page_address
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.execution import asking, decisions
from long_term_task.ledger.lifecycle import handover, tasks
from long_term_task.ledger.plans import graph
from long_term_task.templates import chat, form
from tests.checkpoints.repo import agent
from tests.support import events_named, row_of

MARKUP = '<script>x</script><img src="//a.test/b"> [a](javascript:b) {{ 7*7 }} "\'&amp;'
REVIEWED = [{"id": "draft"}, {"id": "ok", "title": "Publish?", "approval": True}, {"id": "send"}]
FAILING = {"id": "a", "run": "echo It broke.; exit 3", "retries": 0}


class Owner:
    def __init__(self, client):
        self.client = client
        client.get(client.link)

    def see(self, address="/", status=200, **headers):
        answer = self.client.get(address, headers=headers)
        assert answer.status_code == status, answer.text
        return LexborHTMLParser(answer.text)

    def button(self, label, address="/"):
        """Gives a function that clicks it as it was shown now, and returns what the page says."""
        shown = self.see(address)
        [(owning, button)] = [
            (f, b) for f in shown.css("main form") for b in f.css("button") if b.text() == label
        ]
        named = (*owning.css("input"), button)
        fields = {e.attrs["name"]: e.attrs["value"] for e in named if "name" in e.attrs}
        if chosen := owning.css_first("option[selected]"):
            fields["redo"] = chosen.attrs["value"]

        def click(status=200, **typed):
            origin = {"origin": self.client.origin}
            answer = self.client.post(owning.attrs["action"], data=fields | typed, headers=origin)
            self.notice = LexborHTMLParser(answer.text)
            assert answer.status_code == status, answer.text
            return self.notice.css_first("#outcome").text()

        return click


@pytest.fixture
def owner(browser):
    return Owner(browser)


def test_with_no_tasks_it_says_how_to_make_one(owner, cli, project):
    for address, lang in (("/", "en"), ("/tasks", "zh-CN")):
        shown = owner.see(address, **{"accept-language": lang})
        plan, command = (each.text() for each in shown.css("#empty pre"))
        assert shown.css_first("html").attrs["lang"] == lang
    assert command.startswith("ltt start plan.md")
    (project / "plan.md").write_text(plan)
    assert len(cli.status(cli.json("apply", "plan.md")["task_id"])["goals"]) == 2


def test_the_language_switch_outranks_the_browser_and_the_tasks(owner, make):
    make(["写周报"], name="周报")
    assert owner.see().css_first("h1").text() == "收件箱"

    headers = {"origin": owner.client.origin, "referer": f"{owner.client.origin}//a.test/?b=1"}
    answer = owner.client.post("/language", data={"lang": "en"}, headers=headers)

    assert answer.headers["location"] == "/a.test/?b=1"
    assert owner.see(**{"accept-language": "zh"}).css_first("h1").text() == "Inbox"


def test_a_late_decision_says_what_happened_instead(owner, make):
    task = make(REVIEWED)
    task.done("draft", result="First")
    approve, reject = owner.button("Approve"), owner.button("Reject")

    assert reject(400, reason=" ") == "A no needs a reason."
    assert reject(reason="Too\r\nlong") == "Rejected."
    assert approve(409).endswith(": Too\nlong")
    task.done("draft", result="First")
    assert "changed since it was shown" in approve(409)
    assert "changed since it was shown" in reject(409, reason="Keep <this>")
    assert owner.notice.css_first("textarea").text() == "Keep <this>"

    approve = owner.button("Approve")
    assert approve() == "Approved."
    assert approve(409).startswith("It was already approved")
    assert approve(409, cycle="9" * 5000).startswith("It was already approved")
    assert [each["goal_id"] for each in events_named(task, "goal_completed")].count("ok") == 1


def test_a_question_is_answered_once_even_in_a_paused_task(owner, make, cli):
    task = make([{"id": "a"}])
    task.ask("a", "Which?", options=["Tea", "Coffee"])
    cli("pause", task.id)
    tea, other = owner.button("Tea"), owner.button("Answer")

    assert other(400) == "Give an answer."
    assert tea(answer="Green") == "Answered."
    assert other(409, answer="Milk").endswith(": Tea\nGreen")
    assert len(events_named(task, "question_answered")) == 1


@pytest.mark.parametrize(("label", "answer"), [("Allow", "yes"), ("Don't allow", "no")])
def test_a_tool_is_allowed_or_not_with_one_click(owner, make, store, label, answer):
    task = make([agent("true")])
    with store.write() as tx:
        row, texts = tx.get_one(Task, task.id), ["Allow `echo `id``?"]
        asking.put_yes_or_no(tx, row, graph.find(tx, row, "a"), "permission", texts)

    assert owner.see().css_first(".ask").text() == texts[0]
    owner.button(label)()

    assert events_named(task, "question_answered")[0]["answer"] == answer


def test_a_retry_is_left_to_the_service_once_and_keeps_the_tasks_path(owner, make, store, attempt):
    task = make([FAILING])
    with store.write() as tx:
        handover.request(tx, tx.get_one(Task, task.id), {"PATH": "/bin:/usr/bin:/mine"})
    attempt(task)
    retry = owner.button("Retry")

    assert retry() == "The service will run it."
    row = row_of(task)
    assert (row.intent, row.run_id, row.failed_goals) == ("end", None, 0)
    assert row.shell["PATH"] == "/bin:/usr/bin:/mine"
    assert "moved on" in retry(409)
    attempt(task)
    assert "It broke." in retry(409) and row_of(task).failed_goals == 1


def test_start_pause_resume_and_run_again_each_work_once(owner, make, attempt):
    task = make([{"id": "a", "run": "true"}])
    own = f"/tasks/{task.id}"
    start = owner.button("Start")
    start()
    assert row_of(task).intent == "end"

    pause = owner.button("Pause")
    pause()
    assert "Paused" in pause(409)
    resume = owner.button("Resume", own)
    resume()
    for late in (start, pause, resume):
        late(409)
    assert row_of(task).paused_by is None

    attempt(task)
    again = owner.button("Run again", own)
    again()
    attempt(task)
    assert again(409) == "The task has since been completed." and row_of(task).cycle == 2


def test_an_instruction_is_sent_once(owner, make):
    task = make([agent("true")])
    send = owner.button("Send", f"/tasks/{task.id}/goals/a")

    send(text="Use tabs")

    assert send(409, text="Use tabs").startswith("That was already sent")
    assert send(409, text="Use spaces").endswith("Use tabs")
    assert [(e["goal_id"], e["text"]) for e in events_named(task, "owner_told")] == [
        ("a", "Use tabs")
    ]
    assert "Use tabs" in owner.see(f"/tasks/{task.id}").css_first("#tell").text()


def test_an_undo_takes_out_only_the_work_that_was_shown(owner, make, repo, attempt, cli):
    task = make([agent("echo more >> app.py"), "Later"])
    before, own = repo.files(), f"/tasks/{task.id}/goals/a"
    attempt(task)
    old = owner.button("Undo and drop the goal", own)
    cli("goal", "reopen", task.id, "a")
    attempt(task)

    assert "changed since" in old(409) and repo.read("app.py").count("more") == 2
    undo = owner.button("Undo and reopen the goal", own)
    assert undo() == "Undone." and repo.files() == before
    assert undo(409).startswith("It was already undone")


def test_a_diff_hides_no_line_and_no_secret_is_shown(owner, make, repo, attempt, monkeypatch):
    monkeypatch.setenv("MY_API_KEY", "a-long-secret-value")
    monkeypatch.setattr(limits, "PATCH_CHARS", 2000)
    line = r"""printf '++ x\nsafe\rhidden \342\200\256\n%s\n' $MY_API_KEY > 新.py; seq 900 > z"""
    task = make([agent(line), REVIEWED[1]])
    attempt(task)

    shown = owner.see()

    assert [each.text() for each in shown.css(".path")] == ["z", "新.py"]
    added = [each.text() for each in shown.css(".patch ins")]
    assert added == ["+++ x", "+safe<U+000D>hidden <U+202E>", "+***"]
    assert f"ltt diff {task.id} a" in shown.css_first(".cut").text()


def test_work_that_does_not_fit_is_decided_only_where_it_is_shown_whole(owner, make):
    task, long = make(REVIEWED), "word " * 50_000 + "end"
    task.done("draft", result=long)

    matter = owner.see().css_first(".matter")
    assert not matter.css("form")
    address = matter.css_first("a.main").attrs["href"]

    assert owner.see(address).css_first(".work").text() == long
    assert owner.button("Approve", address)() == "Approved."


def test_a_protected_file_that_was_put_back_is_a_diff_too(owner, make, repo, attempt):
    attempt(make([agent("echo cheat >> app.py; echo x > new", protect=["app.py"])]))
    entry = owner.see().css_first("#file_changes li")
    shown = owner.see(entry.css_first("a.more").attrs["href"])

    assert entry.text().count("put back") == 1 and "not shown" not in shown.text()
    assert [each.text() for each in shown.css(".path")] == ["⚠ app.py · put back", "new"]
    assert [each.text() for each in shown.css(".patch ins")] == ["+cheat", "+x"]


def test_a_diff_that_is_not_whole_says_so_beside_approve(owner, make, repo, attempt, monkeypatch):
    monkeypatch.setattr(limits, "PATCH_CHARS", 150)
    attempt(make([agent("for n in 1 2 3 4 5; do echo x > f$n; done"), REVIEWED[1]]))

    matter = owner.see().css_first(".matter")

    assert len(matter.css(".path")) < 5 and len(matter.css(".patch ins")) == 1
    assert "not shown: 4." in matter.text() and "too large" in matter.css_first(".sticky").text()


def test_an_approval_names_what_failed_before_it(owner, make, attempt, store):
    line = "echo did $LTT_ITEM; test $LTT_ITEM != y"
    batch = {"title": "Do", "for_each": [*"xy"], "on_failure": "continue", "run": line}
    task = make([FAILING | batch, REVIEWED[1]])
    attempt(task, "a.1")
    attempt(task, "a.2")

    matter = owner.see().css_first(".matter")

    assert [each.text() for each in matter.css(".work")] == ["did x"]
    assert [each.text() for each in matter.css("option")][1:3] == ["Do: x", "Do: y"]
    with store.read() as tx:
        [asked] = decisions.open_decisions(tx)
        elsewhere = (
            form.for_decision(tx, asked).description,
            next(chat.decision(tx, asked, "en"))[1],
        )
    for text in (matter.css_first(".warn").text(), *elsewhere):
        assert "missing from the work" in text and "did y" in text
    assert owner.see(f"/tasks/{task.id}/goals/a").css_first(".gate").text() == "the command's word"


def test_a_quote_that_was_not_checked_is_not_said_to_be_in_its_source(owner, make):
    task = make(["a"])
    task.done(findings=[{"text": "Tea is $4.", "quote": "Our tea costs four dollars a cup"}])
    shown = owner.see(f"/tasks/{task.id}/findings/f1").css_first("#quote").text()
    assert "four dollars" in shown and "the source says it" not in shown


def test_a_skipped_goal_is_not_called_done(owner, make, attempt):
    skip = """echo '{"skip_rest": true}' > "$LTT_OUTPUT" """
    attempt(task := make([{"id": "a", "run": skip}, {"id": "b", "run": "true"}]))
    assert owner.see(f"/tasks/{task.id}/goals/b").css_first("header .tag").text() == "skipped"


def test_a_pause_that_will_end_by_itself_says_so_and_can_be_kept(owner, make, store, clock):
    task = make(["a"])
    with store.write() as tx:
        tasks.pause(tx, tx.get_one(Task, task.id), until=tx.now + 300)
    for address in ("/", "/tasks", f"/tasks/{task.id}"):
        assert "resumes by itself at" in owner.see(address).text()
    before = owner.client.get("/stamp").text

    owner.button("Keep paused")()

    assert owner.client.get("/stamp").text != before
    clock.advance(600)
    assert task.status == "paused" and "by itself" not in owner.see().text()


def test_a_long_inbox_has_pages_and_a_link_to_a_matter_outlasts_it(owner, make, clock):
    task = make([{"id": f"g{n}", "needs": []} for n in range(22)])
    for n in range(22):
        task.ask(f"g{n}", "Which?")
        clock.advance(1)

    first, last = (owner.see(each).css(".matter") for each in ("/", "/?page=2"))

    assert [each.id for each in first + last] == [f"{task.id}-g{n}" for n in range(22)]
    link = page_address.path(task.id, "g21")
    owner.button("Answer", link)(answer="That")
    assert owner.see(link).css_first("h1").text() == "g21"


def test_every_link_leads_somewhere_changes_nothing_and_keeps_text_as_text(
    owner, make, manager, repo, attempt, database, work_dir
):
    (work_dir / "templates").mkdir()
    (work_dir / "templates" / "report.html.j2").write_text("<script>A goal wrote this.</script>")
    goals = [{"id": "a", "title": MARKUP, "deliver": True}, agent("echo '<img>' > '<i>'", "b")]
    task = make([*goals, REVIEWED[1] | {"acceptance": MARKUP}], name=MARKUP, description=MARKUP)
    found = {"text": MARKUP, "key": "k", "source": "javascript:alert(1)"}
    task.done("a", result={MARKUP: "\ud83d"}, findings=[found])
    task.brief(publish=True)
    task.finding_add(f"Now {MARKUP}", key="k")
    attempt(task, "b")
    asker = make([{"id": "a"}], name="asker")
    manager.create_subtask(asker.id, MARKUP).ask(MARKUP, MARKUP, options=[MARKUP])
    attempt(make([FAILING], name="broken"))
    batch = make([{"for_each": [MARKUP], **FAILING}], name="batch")

    def dump():
        if database != "sqlite":
            return task.events()
        with closing(sqlite3.connect(work_dir / "ledger.db")) as ledger:
            return list(ledger.iterdump())

    before, seen, wanted = dump(), set(), {"/", "/search?q=<script>"}
    while wanted:
        seen.add(address := wanted.pop())
        if "/logs/" in address:
            assert owner.client.get(address).headers["content-type"].startswith("text/plain")
            continue
        shown = owner.see(address)
        assert not shown.css("main script, main img, main i, [style]"), address
        for link in (each.attrs["href"].partition("#")[0] for each in shown.css("a")):
            assert link[:1] in "/?" and link[:2] != "//", (address, link)
            wanted |= {address.partition("?")[0] + link if link[:1] == "?" else link} - seen - {""}
        for each in shown.css("form[method=post]"):
            assert owner.client.get(each.attrs["action"]).status_code == 405

    assert {f"/tasks/{task.id}/findings/f1", f"/tasks/{batch.id}/goals/a.1"} <= seen
    assert dump() == before
    assert MARKUP in owner.see().css_first(".work").text()


@pytest.mark.parametrize(
    ("address", "status"),
    [
        ("/nothing", 404),
        ("/tasks/none", 404),
        ("/tasks/job/goals/none", 404),
        ("/tasks/job/findings/f9", 404),
        ("/tasks/job/logs/x", 404),
        ("/tasks/job?brief=7", 404),
        ("/?since=soon", 400),
        ("/tasks/job?page=99999999999999999999", 200),
    ],
)
def test_a_wrong_address_gets_a_page_that_says_so(owner, make, address, status):
    make(["a"])
    assert owner.see(address, status).css_first("nav")


def test_the_stamp_changes_with_what_a_page_shows_and_else_rests(owner, make, cli, clock):
    stamps = []

    def has_changed():
        stamps.append(owner.client.get("/stamp").text)
        return stamps[-1] not in stamps[:-1]

    assert has_changed() and not has_changed()
    task = make([{"id": "a", "run": "true"}])
    assert has_changed() and owner.see().css_first("main").attrs["data-stamp"] == stamps[-1]
    for change in (
        owner.button("Start"),
        lambda: task.finding_add("It is 4."),
        lambda: clock.advance(600),
        lambda: cli("delete", task.id),
    ):
        change()
        assert has_changed() and not has_changed()


def test_a_run_is_linked_only_until_it_expires(owner, make, run, clock):
    run(task := make([{"id": "a", "run": "true"}]))

    def linked():
        pages = (f"/tasks/{task.id}", f"/tasks/{task.id}/goals/a")
        return ["Prefect run" in owner.see(address).html for address in pages]

    assert linked() == [True, True]
    clock.advance((limits.FLOW_RUN_DAYS + 1) * 86_400)
    assert linked() == [False, False]
