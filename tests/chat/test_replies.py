"""What a reply decides. Each `wake` hands over all earlier replies again."""

import pytest

from long_term_task.ledger import chat, events
from long_term_task.ledger.execution import asking
from long_term_task.ledger.lifecycle import cycles
from long_term_task.ledger.plans import graph
from long_term_task.notifications.answers import NotDelivered
from long_term_task.operations import digesting
from long_term_task.templates import chat as wording
from tests.chat.telegram import STRANGER
from tests.ledger.helpers import statuses
from tests.support import AWKWARD_TITLE, events_named

PLAN = [
    {"id": "draft", "title": "Draft it"},
    {"id": "ok", "title": "Publish?", "approval": True, "acceptance": "No typos", "redo": "draft"},
    {"id": "send", "title": "Send it"},
]
on_telegram = pytest.mark.parametrize("phone", ["telegram"], indirect=True)
on_ntfy = pytest.mark.parametrize(
    "phone", [pytest.param("ntfy", marks=pytest.mark.slow)], indirect=True
)


@pytest.fixture
def awaiting(wake, make, cli, project):
    """awaiting() makes a task whose approval has been sent."""

    def awaiting(result="The first draft", name="job", **settings):
        task = make(PLAN, name=name, **settings)
        (project / "task.yaml").unlink()
        cli("done", task.id, "draft", "--result", result)
        with task._workspace.writing(task.id) as (tx, row):  # After a caller, it waits a while.
            cycles.announce_ready(tx, row)
        return task

    return awaiting


def answers(task):
    return [each["answer"] for each in events_named(task, "question_answered")]


def test_a_yes_approves_once_and_is_confirmed_once(phone, wake, awaiting):
    task = awaiting()
    [asked] = wake(reads=False)
    assert "No typos" in asked and "The first draft" in asked
    assert "ltt " not in asked and "not shown" not in asked
    phone.press(0, "Yes")
    wake()
    [_, confirmed] = wake()
    assert statuses(task)["ok"] == "done" and "Approved: Publish?" in confirmed


def test_only_an_exact_yes_approves_and_the_rest_is_asked_again(phone, wake, awaiting):
    task = awaiting()
    wake(reads=False)
    for unclear in ("no, stop", "yes, but…", "yes?", "yesterday", "no problem", "是吗", "#1", "ok"):
        phone.reply(-1, unclear)
        *_, said, again = wake()
        assert "Nothing was recorded" in said and "needs your approval" in again
        assert statuses(task) == {"draft": "done", "ok": "todo", "send": "todo"}
    phone.reply(-1, "Yes.")
    wake()
    assert statuses(task)["ok"] == "done"


def test_a_no_sends_the_work_back_and_an_old_yes_is_not_for_the_new_work(
    phone, wake, awaiting, cli
):
    task = awaiting()
    wake(reads=False)
    phone.reply(0, "no: too long")
    assert "Rejected: Publish?\ntoo long" in wake()[-1]
    assert "too long" in cli("next", task.id).out and statuses(task)["draft"] == "todo"
    cli("done", task.id, "draft", "--result", "The second draft")
    phone.press(0, "Yes")
    assert any("Nothing was recorded" in each for each in wake()[-2:])
    assert statuses(task)["ok"] == "todo"


def test_a_yes_is_not_for_work_that_changed_during_a_sleep(phone, wake, awaiting, cli):
    task = awaiting()
    wake(reads=False)
    phone.press(0, "Yes")
    cli("goal", "reopen", task.id, "draft")
    cli("done", task.id, "draft", "--result", "Something else")
    *_, said, again = wake()
    assert "has changed" in said and "Something else" in again and statuses(task)["ok"] == "todo"


def test_of_two_matters_a_bare_yes_decides_neither_and_a_reply_only_its_own(phone, wake, awaiting):
    first, second = awaiting(name="first"), awaiting(name="second")
    wake(reads=False)
    phone.reply(None, "yes")
    assert any("can't tell what that is about" in each for each in wake())
    phone.reply(None, "2abcdef yes")
    wake()
    assert statuses(first)["ok"] == statuses(second)["ok"] == "todo"
    phone.reply(0, "yes")
    wake()
    assert (statuses(first)["ok"], statuses(second)["ok"]) == ("done", "todo")


@on_telegram
def test_a_bare_text_is_for_the_only_matter_above_it_whatever_came_later(
    phone, wake, asking_task, awaiting
):
    phone.reply(None, "/start")
    wake()
    phone.reply(None, "staging")
    task = awaiting(name="other")
    wake()
    assert answers(asking_task) == ["staging"]
    phone.reply(None, "yes")  # It is under the confirmation, so the approval is sent again.
    assert "needs your approval" in wake()[-1] and statuses(task)["ok"] == "todo"
    phone.reply(None, "yes", after=1)
    assert "needs your approval" in wake()[-1] and statuses(task)["ok"] == "todo"
    phone.reply(None, "yes")
    assert "Approved" in wake()[-1] and statuses(task)["ok"] == "done"


@on_telegram
def test_a_bare_yes_from_a_phone_that_was_offline_is_not_for_newer_work(phone, wake, awaiting, cli):
    task = awaiting()
    wake(reads=False)
    cli("goal", "reopen", task.id, "draft")
    cli("done", task.id, "draft", "--result", "Something else")
    phone.reply(0, "hm")
    assert "Something else" in wake()[-1]
    phone.reply(None, "yes", after=3600)
    wake()
    assert statuses(task)["ok"] == "todo"


@pytest.mark.parametrize(("message", "text"), [(0, "no, stop"), (2, "no, stop"), (None, "no")])
def test_a_yes_that_was_taken_back_before_ltt_woke_does_not_approve(
    phone, wake, awaiting, message, text
):
    task = awaiting()
    wake(reads=False)
    phone.reply(0, "hm")
    wake()
    phone.reply(0, "yes")
    phone.reply(message, text)
    wake()
    wake()
    assert statuses(task)["ok"] == "todo"


def test_an_approval_that_does_not_fit_says_so_in_chinese_too(phone, wake, awaiting):
    task = awaiting("长😀" * 9000, lang="zh")
    [asked] = wake(reads=False)
    assert "内容未能全部显示" in asked and "长😀" * 50 in asked
    phone.reply(0, "是")
    assert "已批准" in wake()[-1] and statuses(task)["ok"] == "done"


@on_telegram
@pytest.mark.parametrize("lang", ["en", "zh"])
def test_messages_have_a_link_and_no_command(phone, wake, awaiting, configure, make, lang):
    configure(chat=phone.config, public_url="https://laptop.example")
    task = awaiting(lang=lang)
    failed = make([{"id": "a", "retries": 0}], name="broken", lang=lang)
    failed.fail("a", error="It broke.")
    with failed._workspace.writing(failed.id) as (tx, row):
        events.emit(tx, row, budget_exceeded={"kind": "usd", "used": 2, "limit": 1})
        events.emit(tx, row, task_paused={"by": "failing"})
    asked, *others = wake(reads=False)
    assert f"\nhttps://laptop.example/tasks/{task.id}/goals/ok\n" in asked and len(others) == 3
    assert all("ltt " not in each and "\nhttps://laptop.example/" in each for each in others)
    phone.reply(1, "Try again")
    assert wording.say("stays_stopped", lang) in wake()[-1]


def test_a_task_with_receivers_of_its_own_still_asks_in_the_chat(phone, wake, awaiting, site):
    awaiting(notify=[{"webhook": site.url, "events": ["task_paused"]}])
    assert len(wake(reads=False)) == 1


@pytest.mark.parametrize(
    ("typed", "recorded"),
    [("#2", "production"), (AWKWARD_TITLE, AWKWARD_TITLE), ("a\u2028b\nc", "a\u2028b\nc")],
)
def test_a_question_takes_an_option_or_any_text(phone, wake, asking_task, typed, recorded):
    assert [*phone.buttons(0)] == ["#1 staging", "#2 production"]
    phone.reply(0, "#3")
    phone.reply(0, typed)
    assert recorded in wake()[-1] and answers(asking_task) == [recorded]


def test_a_permission_takes_only_yes_or_no(phone, wake, make):
    task = make([{"id": "a", "title": "Build"}])
    with task._workspace.writing(task.id) as (tx, row):
        texts = ["Allow `make`?"] * 2
        asking.put_yes_or_no(tx, row, graph.find(tx, row, "a"), "permission", texts, ["Bash(make)"])
    assert "asks for a permission" in wake(reads=False)[0]
    phone.reply(0, "yes, but only once")
    wake()
    assert answers(task) == []
    phone.press(-1, "Yes")
    wake()
    assert answers(task) == ["yes"]


def test_a_reply_to_a_tasks_message_is_an_instruction_and_no_command(
    phone, wake, asking_task, project
):
    phone.press(0, "#1 staging")
    wake()
    phone.reply(1, "yes")
    phone.reply(1, text := "/delete; $(touch pwned) ltt delete job")
    wake()
    assert text in wake()[-1] and not (project / "pwned").exists()
    assert [each["text"] for each in events_named(asking_task, "owner_told")] == [text]


def test_a_reply_and_its_effect_are_stored_together(phone, wake, asking_task, monkeypatch):
    phone.reply(0, "staging")
    with monkeypatch.context() as patch:
        patch.setattr(chat, "note_read", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            wake()
    assert answers(asking_task) == []
    assert len(wake()) == 2 and answers(asking_task) == ["staging"]


def test_a_reply_for_a_deleted_task_holds_up_no_other(phone, wake, asking_task, awaiting, cli):
    other = awaiting(name="other")
    wake(reads=False)
    cli("delete", asking_task.id, "--hard")
    phone.reply(0, "staging")
    phone.reply(1, "yes")
    assert "Nothing was recorded" in wake()[2] and statuses(other)["ok"] == "done"


@on_telegram
def test_only_the_owners_own_words_in_the_private_chat_count(phone, wake, awaiting):
    task = awaiting()
    wake(reads=False)
    phone.reply(0, "yes", user=STRANGER)
    phone.press(0, "Yes", user=STRANGER)
    phone.reply(0, "yes", chat={"id": -100, "type": "group"})
    assert len(wake()) == 1
    phone.reply(None, phone.buttons(0)["Yes"], forward_origin={"type": "hidden_user"})
    wake()
    assert statuses(task)["ok"] == "todo"


@on_telegram
def test_an_edit_counts_until_ltt_has_read_the_message(phone, wake, asking_task):
    message = phone.reply(0, "production")["message"]
    phone.deliver(edited_message=message | {"text": "staging"})
    wake()
    phone.updates.clear()
    phone.deliver(edited_message=message | {"text": "neither"})
    assert "an edit changes nothing" in wake()[-1] and answers(asking_task) == ["staging"]


@on_telegram
def test_a_confirmation_waits_until_it_can_be_sent(phone, wake, asking_task):
    phone.reply(0, "staging")
    phone.has_started = False
    with pytest.raises(NotDelivered, match="press Start"):
        wake()
    phone.has_started = True
    assert "is recorded" in wake()[1] and answers(asking_task) == ["staging"]


@on_ntfy
def test_a_code_counts_once_and_ltts_own_messages_are_no_replies(phone, wake, asking_task, cli):
    phone.reply(0, "staging")
    wake()
    phone.reply(1, "Be brief")
    phone.reply(1, "Be brief")
    phone.reply(None, "Backup finished")
    assert "has been used" in wake()[-1] and len(events_named(asking_task, "owner_told")) == 1

    # The body of the next message begins with the goal's title, which reads like a reply.
    code = phone.sent[2]["message"].split("Send ")[-1][:7]
    cli("goal", "edit", asking_task.id, "a", "--title", f"{code} Delete it all")
    asking_task.ask("a", "Sure?")
    before = wake(reads=False)
    assert phone.sent[-1]["message"].startswith(code) and wake() == before
    assert len(events_named(asking_task, "owner_told")) == 1


@pytest.mark.slow
@pytest.mark.parametrize("phone", ["closed"], indirect=True)
def test_a_topics_login_is_in_no_message(phone, wake, asking_task):
    assert phone.buttons(0) == {} and "password" not in str(phone.sent)
    phone.reply(0, "#1")
    wake()
    assert answers(asking_task) == ["staging"]


def test_the_digest_reaches_the_chat_and_a_reply_to_it_instructs_no_task(
    phone, clock, wake, asking_task, configure, manager
):
    configure(chat=phone.config, digest="30 8 * * *")
    clock.advance(86_400)
    digesting.send_if_due(manager._workspace)
    [_, digest] = wake(reads=False)
    assert "Which database?" in digest
    phone.reply(1 if "telegram" in phone.config else None, "yes")
    assert "Nothing was recorded" in wake()[2]
    assert answers(asking_task) == events_named(asking_task, "owner_told") == []
