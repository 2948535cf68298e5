"""Goals that continue, are told something or are denied a tool, and their next prompts."""

import shutil
import subprocess
from pathlib import Path

import pytest

from long_term_task.handlers.drivers import claude_rules
from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.execution import agents, attempts, endings
from long_term_task.operations.recording import AttemptRecorder
from tests.handlers.replay import answering, block, recorded, session_of
from tests.ledger.execution.turns import on_goal
from tests.ledger.helpers import statuses
from tests.support import events_named

GOAL = {"id": "a", "title": "Raise the coverage", "agent": "claude", "retries": 0}
DONE = answering("claude", success=True, result="Covered.")


def going_on(notes="Next: parser.py", **fields):
    return answering("claude", success=False, **{"continue": notes}, **fields)


@pytest.fixture
def turn(replay, store):
    """turn(task, play) makes one attempt, as the flow would. Returns the stand-in's call."""

    def turn(task, play, goal_id="a"):
        def claim(tx, row, goal):
            assert goal.status == "todo" and not (goal.question or goal.open_children)
            token = attempts.begin(tx, row, goal, agent_runs=1).token
            return token, Job(store, tx, row, goal, replay.starter)

        replay.script(play)
        token, job = on_goal(task, goal_id, claim)
        with ProcessGroup() as group:
            recorder = AttemptRecorder.of_task(task._workspace, task.id, token)
            ending = job.run(group, lambda _: None, recorder)
        with task._workspace.writing(task.id) as (tx, row):
            endings.record(tx, row, attempts.require_open(tx, token), ending, None)
        return replay.calls[-1]

    return turn


@pytest.fixture
def repository(project, replay):
    """The stand-in's own files are no work."""
    Path(replay.env["PATH"], "git").symlink_to(shutil.which("git"))
    subprocess.run(["git", "init", "-q"], check=True)
    (project / ".gitignore").write_text("calls\nscript.json\n")


def asked(task):
    return [each["question"] for each in task.describe()["questions"] if not each["answer"]]


def test_a_goal_continues_in_a_fresh_session_with_its_notes_and_diff(make, turn, repository):
    task = make([GOAL | {"check": "false"}])
    first = going_on("OLD NOTES", findings=["Coverage is 61%."])
    turn(task, first | {"files": {"./test_a.py": "assert first\n"}})
    turn(task, going_on() | {"files": {"./test_b.py": "assert second\n"}})
    call = turn(task, going_on())
    assert "--resume" not in call["argv"] and "OLD NOTES" not in call["prompt"]
    for text in ("Next: parser.py", "+assert first", "+assert second", "61%", "session 3"):
        assert call["prompt"].count(text) == 1
    assert statuses(task) == {"a": "todo"} and not events_named(task, "task_failed")
    assert [each["round"] for each in events_named(task, "goal_continued")] == [1, 2, 3]


def test_three_rounds_that_change_nothing_ask_the_owner(make, turn, repository):
    task, same = make([GOAL]), going_on(findings=["Coverage is 61%."])
    for play in (going_on(), going_on(), same, same, going_on() | {"files": {"./a.py": "1"}}):
        turn(task, play)
    for _ in range(3):
        assert not asked(task)
        turn(task, same)
    assert "last 3 sessions" in asked(task)[0]
    task.answer("q1", "yes")
    for _ in range(3):
        turn(task, same)
    task.answer("q2", "no")
    assert task.status == "failed"


def test_outside_a_repository_the_files_times_count(make, turn, project):
    (quiet := project / "quiet").mkdir()
    for name in ("calls", "script.json"):
        (quiet / name).symlink_to(project / name)
    task = make([GOAL], cwd="quiet")
    for play in (going_on(), going_on(), going_on() | {"files": {"./a": "1"}}, *[going_on()] * 3):
        assert not asked(task)
        turn(task, play)
    assert asked(task)


def test_thirty_rounds_ask_even_if_each_changes_something(make):
    def act(tx, row, goal):
        ending = endings.Deferred(notes="More.", changed_files=True)
        return endings.record(tx, row, attempts.begin(tx, row, goal), ending, None).outcome

    task = make([GOAL], lang="zh")
    assert [on_goal(task, "a", act) for _ in range(30)] == ["deferred"] * 29 + ["asked"]
    assert "30 次会话" in asked(task)[0]


@pytest.mark.parametrize("is_tasks_agent", [False, True])
def test_parts_come_first_and_then_the_goals_own_check(make, turn, is_tasks_agent):
    goal = GOAL | {"check": "echo Too low; exit 1"}
    task = make([goal], **{key: goal.pop(key) for key in ("agent", "check") if is_tasks_agent})
    turn(task, going_on(goals=["Cover the parser", "Cover the writer"]))
    for part in task.describe()["goals"][1:]:
        assert (part["parent_id"], part["kind"]) == ("a", "agent")
        prompt = turn(task, DONE, part["id"])["prompt"]
        assert "one part of: Raise the coverage" in prompt and "Next: parser.py" in prompt
    last = turn(task, DONE)["prompt"]
    assert last.count("Covered.") == 2 and "before the parts were done" in last
    assert task.status == "failed" and "Too low" in task.describe()["goals"][0]["last_error"]


@pytest.mark.parametrize(
    ("said", "status"),
    [
        (block(**{"continue": "More."}), "todo"),
        ('Half way. {"continue": "More."} Bye.', "todo"),
        (block(success=True, **{"continue": "More."}), "todo"),
        (block(success=True, **{"continue": None}), "done"),
        (block(**{"continue": True}), "failed"),
        ('```json\n{"continue": "More.",}\n```', "failed"),
    ],
)
def test_an_answer_with_work_left_is_never_done(make, turn, said, status):
    task = make([GOAL | {"agent": ["mine"]}])
    turn(task, {"stdout": said})
    assert statuses(task) == {"a": status}


def test_a_part_can_carry_no_command(make, turn):
    task = make([GOAL])
    turn(task, going_on(goals=[{"title": "Push", "run": "true"}]))
    assert statuses(task) == {"a": "failed"}


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_an_instruction_stays_in_the_prompts_and_the_verifiers(make, turn, replay, cli, lang):
    task = make([GOAL | {"verify": True}, GOAL | {"id": "b"}], lang=lang)
    turn(task, answering("claude", success=False, ask="Which style?"))
    task.answer("q1", "Tabs")
    cli("tell", "job", "Spaces after all")
    task.tell("Only for a", goal="a")
    turn(task, answering("claude", success=True, passed=True))
    _, resumed, verifier = (each["prompt"] for each in replay.calls)
    for prompt in (resumed, verifier):
        assert prompt.index("Tabs") < prompt.index("Spaces after all") < prompt.index("Only for a")
    later = turn(task, going_on(), "b")["prompt"]
    assert (later.count("Tabs"), later.count("Spaces after all")) == (1, 1)
    assert "Only for a" not in later and "Spaces after all" in task.context()


def test_a_resumed_session_is_given_a_changed_description(make, turn):
    task = make([GOAL], description="Use tabs.")
    turn(task, answering("claude", success=False, ask="Which file?"))
    make([GOAL], description="Use spaces.").answer("q1", "a.py")
    call = turn(task, DONE)
    assert "--resume" in call["argv"] and "Use spaces." in call["prompt"]


def test_work_that_awaits_its_verifier_is_taken_up_again_after_an_instruction(make, clock):
    task = make([GOAL | {"verify": True}])
    ending = endings.SetBack("verifier_failed", "Down.", unverified=attempts.Output("Covered."))
    on_goal(task, "a", lambda *at: endings.record(*at[:2], attempts.begin(*at), ending, None))
    assert on_goal(task, "a", agents.assign).unverified
    clock.advance(1)
    task.tell("Cover the writer too")
    assert not on_goal(task, "a", agents.assign).unverified


def test_a_denial_becomes_a_question_and_only_a_yes_grants_its_rule(make, turn, replay):
    task, denied = make([GOAL | {"verify": True}]), recorded("claude", "denied_gave_up")
    turn(task, denied)
    assert asked(task)[0].startswith("Allow `touch notes.md`?")
    assert events_named(task, "question_asked")[0]["rules"] == ["Bash(touch notes.md)"]
    with pytest.raises(InvalidInputError, match="takes yes or no"):
        task.answer("q1", "yes, but only once")
    task.answer("q1", "Yes")
    turn(task, answering("claude", success=True, passed=True))
    before, resumed, verifier = (" ".join(each["argv"]) for each in replay.calls)
    assert '"allow": ["Bash(touch notes.md)"]' in resumed and session_of(denied) in resumed
    assert "Bash(" not in before + verifier and task.status == "completed"


def test_a_question_begins_with_the_rule_if_that_is_wider_than_the_call(make):
    task = make([GOAL])
    ending = endings.Failed("Denied.", denied={"Edit(./**)": "Write /repo/a.py"})
    on_goal(task, "a", lambda *at: endings.record(*at[:2], attempts.begin(*at), ending, None))
    assert asked(task)[0].startswith("Allow `Edit(./**)` (`Write /repo/a.py`)?")


@pytest.mark.parametrize("answer", ["no", "yes"])
def test_a_rule_is_asked_for_once(make, turn, answer):
    task, denied = make([GOAL]), recorded("claude", "denied_gave_up")
    turn(task, denied)
    task.answer("q1", answer)
    call = turn(task, denied)
    assert (
        ("Not allowed" in call["prompt"]) == ("--settings" not in call["argv"]) == (answer == "no")
    )
    assert task.status == "failed"


@pytest.mark.parametrize(
    ("tool", "given", "rule"),
    [
        ("Bash", {"command": 'git commit -m "fix(a): b"'}, r'Bash(git commit -m "fix\(a\): b")'),
        ("Bash", {"command": "rm *"}, None),
        ("Bash", {"command": "ls\nrm a"}, None),
        ("Bash", {"command": "ls " + "a" * 200}, None),
        ("Bash", {}, None),
        ("Write", {"file_path": "/repo/a/b.py"}, "Edit(./**)"),
        ("Edit", {"file_path": "/repo/../etc/hosts"}, "Edit(//etc/hosts)"),
        ("Read", {"file_path": "/data/*"}, None),
        ("WebFetch", {"url": "https://example.org/a"}, "WebFetch(domain:example.org)"),
        ("mcp__db__query", {}, "mcp__db__query"),
        ("PowerShell", {"command": "ls"}, None),
    ],
)
def test_a_rule_allows_no_more_than_it_shows(tool, given, rule):
    found = claude_rules.for_denials([{"tool_name": tool, "tool_input": given}], "/repo")
    assert list(found) == [rule] * bool(rule)


def test_beside_the_users_own_settings_no_rule_can_become_two():
    rules = ["Bash(make test)", claude_rules.for_command("a) Bash b(")]
    given = claude_rules.as_arguments(rules, ["--settings", "mine.json"])
    assert given == ["--allowedTools=Bash(make test)"]
