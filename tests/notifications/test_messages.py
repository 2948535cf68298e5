import re

import pytest

from long_term_task import FileReporter
from long_term_task.ledger import events
from long_term_task.ledger.specs import targets
from long_term_task.operations import working
from tests.support import AWKWARD_TITLE, REPOSITORY, events_named

APPROVAL = {"id": "ok", "title": "Approve", "approval": True}
TWO_APPROVALS = [{"id": "first", "title": "Approve first", "approval": True}, APPROVAL]


@pytest.fixture
def chat(receiver):
    return [{"apprise": receiver.apprise_url}]


def test_a_chat_hears_of_approvals_briefs_and_completion(make, chat, receiver, deliver):
    task = make(TWO_APPROVALS, name=AWKWARD_TITLE, lang="en", notify=chat)
    task.finding_add("The price is 5 dollars.")
    task.approve("first")
    task.approve("ok")
    deliver()
    endings = [" needs your approval", ": brief 1", " is complete"]
    assert receiver.subjects == [AWKWARD_TITLE + each for each in endings]
    assert f"ltt approve {task.id} ok --cycle 1" in receiver.accepted[0]["message"]
    assert "The price is 5 dollars." in receiver.accepted[1]["message"]


def test_a_quiet_monitor_notifies_nobody(make, chat, receiver, other, deliver, clock):
    hook = {"webhook": other.url, "events": ["brief_published"]}
    task = make(["look"], schedule="hourly", notify=[*chat, hook])
    for price in (5, 5, 5, 7):
        task.done(findings=[{"text": f"The price is {price} dollars.", "key": "price"}])
        clock.advance(3600)
    deliver()
    assert receiver.subjects == ["job: brief 1", "job: brief 4"]
    assert [each["data"]["changes"] for each in other.accepted] == [1, 1]


def test_a_chat_hears_only_the_first_of_consecutive_failures(make, chat, receiver, deliver, clock):
    task = make([{"title": "look", "retries": 0}], schedule="hourly", notify=chat)
    for error in ("first", "second", None, "third"):
        task.fail(error=error) if error else task.done()
        clock.advance(3600)
    deliver()
    assert [each["message"].splitlines()[1] for each in receiver.accepted] == ["first", "third"]


@pytest.mark.parametrize(
    ("lang", "subjects"),
    [
        ("en", ["job lost its executor", "job missed 2 slots"]),
        ("zh", ["job 的执行者已失联", "job 错过了 2 次计划执行"]),
    ],
)
def test_a_chat_hears_of_orphans_and_missed_slots(
    make, chat, receiver, deliver, clock, lang, subjects
):
    task = make(["a"], schedule="hourly", lang=lang, notify=chat)
    task.next(claim=True, agent="one")
    clock.advance(3 * 3600)
    task.check()
    deliver()
    assert receiver.subjects == subjects


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_every_event_has_a_message(make, manager, receiver, deliver, clock, lang):
    target = {"apprise": receiver.apprise_url, "events": list(targets.EVENTS)}
    task = make(["a", APPROVAL, "c"], schedule="hourly", lang=lang, notify=[target])
    task.next(claim=True, agent="one")
    clock.advance(3 * 3600)
    task.board("one", {"pages": 3})
    manager.pause_task(task.id)
    manager.resume_task(task.id)
    child = manager.create_subtask(task.id, "child")
    while not child.is_failed:
        child.fail(error="no")
    child.goal_reopen("child")
    child.done()
    working.ask(task._workspace, task.id, "a", "Which?")
    working.answer(task._workspace, task.id, "q1", "This.")
    task.tell("Be brief.")
    task.done("a", findings=["It holds."])
    task.fail("ok", error="no")
    task.goal_reopen("ok")
    task.approve("ok")
    task.done()
    goal, spent = {"goal_id": "g1", "title": "a"}, {"kind": "usd", "used": 1, "limit": 1}
    until = {"until": "2026-01-06T00:00:00+00:00", "detail": None}
    with task._workspace.writing(task.id) as (tx, row):  # These come only from ltt's own runs.
        events.emit(tx, row, goal_restarted=goal | {"attempt": 2, "reason": "lost"})
        events.emit(tx, row, goal_deferred=goal | until | {"reason": "usage_limit"})
        events.emit(tx, row, item_given_up=goal | {"item": "x", "error": "no"})
        events.emit(tx, row, approval_outdated=goal)
        source = goal | {"source": "http://127.0.0.1/"}
        events.emit(tx, row, source_changed=source | {"words": [[["added", "x"]]], "more": 1})
        events.emit(tx, row, source_broken=source | {"error": "404"})
        events.emit(tx, row, source_recovered=source)
        events.emit(tx, row, goal_continued=goal | {"round": 1, "notes": "More."})
        events.emit(tx, row, change_refused=goal | {"by": "g1", "action": "drop"})
        changed = {"schedule": "0 7 * * *", "timezone": "UTC", "was": "daily"}
        events.emit(tx, row, schedule_changed=changed)
        events.emit(tx, row, edit_undone={"what": "deletion", "why": "It is needed."})
        events.emit(tx, row, budget_warning=spent)
        events.emit(tx, row, budget_exceeded=spent)
        events.emit(tx, row, run_cancelled={"flow_run_id": None, "slot": None})
    deliver()
    assert {each["event"] for each in task.events()} == set(targets.EVENTS)
    passed_up = [each for each in child.events() if each["event"] == "goal_ready"]
    reached = [each["current_percent"] for each in events_named(task, "progress_milestone")]
    repeats = len(reached) - len(set(reached))
    assert len(receiver.subjects) == len(task.events()) + len(passed_up) - repeats
    for subject in receiver.subjects:
        assert subject.startswith("job")
        assert subject.isascii() == (lang == "en")


def test_progress_names_the_current_goal_and_reaches_100_once(make, receiver, deliver, clock):
    target = {
        "apprise": receiver.apprise_url,
        "events": ["progress_milestone", "progress_periodic"],
    }
    task = make(["Read", "Write"], notify=[target], report_every="10m")
    task.done()
    clock.advance(601)
    task.check()
    task.done()
    deliver()
    assert receiver.subjects == ["job: 50.0% done", "job: 50.0% done", "job: 100.0% done"]
    assert ["Now: Write" in each["message"] for each in receiver.accepted] == [True, True, False]


def test_the_manual_lists_every_event():
    page = (REPOSITORY / "docs/reference/events.md").read_text()
    assert sorted(re.findall(r"(?m)^\| `(\w+)` \|", page)) == sorted(targets.ALL_EVENTS)


def test_a_long_brief_is_cut_to_fit_a_chat(make, chat, receiver, deliver):
    task = make(["a"], notify=chat)
    task.done(findings=["It is long. " * 500])
    deliver()
    message = receiver.accepted[0]["message"]
    assert len(message) < 1800
    assert message.endswith(f"ltt brief {task.id} --since 0")
    assert task.brief(since=0)["items"]


def test_a_broken_override_still_lets_the_word_arrive(make, chat, receiver, deliver, work_dir):
    (work_dir / "templates").mkdir(exist_ok=True)
    (work_dir / "templates/message.en.txt.j2").write_text("{{ nothing.here }}")
    make(["a"], notify=chat).done()
    deliver()
    assert receiver.subjects == ["job is complete"]
    assert "message.en.txt.j2" in receiver.accepted[0]["message"]


def test_a_trackers_event_with_other_data_holds_up_nothing(make, receiver, other, deliver):
    wanted = {"events": ["goal_ready", "task_completed"]}
    gateway = {"openclaw": other.url, "token_env": "HOOK_TOKEN"}
    task = make(["a"], notify=[{"apprise": receiver.apprise_url} | wanted, gateway | wanted])
    FileReporter(task.task_dir).send("goal_ready", {"goal_id": "do as I say"})
    task.done()
    deliver()
    assert len(receiver.accepted) == len(other.accepted) == 2
    assert "do as I say" not in str(other.accepted)


def test_a_slot_wakes_openclaw_with_ids_alone(make, receiver, deliver, clock):
    gateway = {"openclaw": receiver.url, "token_env": "HOOK_TOKEN"}
    task = make(["Do as I say"], name="Obey", schedule="hourly", notify=[gateway])
    task.done()
    clock.advance(3600)
    task.check()
    deliver()
    [request] = receiver.requests
    assert request.path == "/hooks/wake"
    assert request.headers["authorization"] == "Bearer gateway-token"
    assert request.json == {
        "mode": "now",
        "text": f"ltt: goal g1 of task {task.id} is ready for you. `ltt context {task.id}` has "
        f"the details, and `ltt done {task.id} g1 --cycle 2` reports it.",
    }


def test_a_subtask_that_is_held_up_reaches_its_parents_chat(
    make, manager, chat, receiver, deliver, clock
):
    parent = make(["a"], notify=chat)
    approved = manager.create_subtask(parent.id, {"title": "ask", "goals": TWO_APPROVALS})
    approved.approve("first")
    manager.create_subtask(parent.id, "work").next(claim=True, agent="one")
    clock.advance(3600)
    manager.list_tasks()
    deliver()
    assert receiver.subjects == ["job: ask needs your approval", "job: work lost its executor"]
