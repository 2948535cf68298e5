"""`agent:` goals. The agents are stand-ins that follow each program's documented contract."""

import json
import os
import sys

import pytest

from long_term_task.handlers.answer import read_answer
from long_term_task.handlers.group import ProcessGroup
from long_term_task.handlers.job import Job
from long_term_task.handlers.verdict import Deferred, Failed
from long_term_task.ledger.lifecycle import tasks
from long_term_task.ledger.plans import graph
from long_term_task.starter import Starter
from tests.handlers.recorder import Recorded
from tests.support import AWKWARD_TITLE

STAND_IN = """
import json, os, sys

name, code = os.path.basename(sys.argv[0]), int(os.environ.get("EXIT", 0))
with open("calls", "a") as calls:
    print(json.dumps({"argv": sys.argv[1:], "prompt": sys.stdin.read()}), file=calls)
text = os.environ.get("ANSWER", "Done.")
print("progress", file=sys.stderr)
claude = {"type": "result", "subtype": "success", "is_error": code > 0, "result": text}
openclaw = {"ok": not code, "status": "error" if code else "ok", "final": text}
print({"claude": json.dumps(claude), "openclaw": json.dumps(openclaw, indent=2)}.get(name, text))
sys.exit(code)
"""


def block(**fields):
    return f"I did it.\n\n```json\n{json.dumps(fields, indent=2)}\n```\n"


@pytest.fixture
def database():
    return "sqlite"


@pytest.fixture
def agents(tmp_path):
    """An environment whose PATH has the stand-ins and nothing else."""
    (folder := tmp_path / "bin").mkdir()
    for name in ("claude", "codex", "openclaw", "mine"):
        (folder / name).write_text(f"#!{sys.executable} -S\n{STAND_IN}")
        (folder / name).chmod(0o755)
    return {"PATH": str(folder)}


@pytest.fixture
def calls(project):
    return lambda: [json.loads(line) for line in (project / "calls").read_text().splitlines()]


@pytest.fixture
def attempt(make, store, project, agents):
    def attempt(agent, title=AWKWARD_TITLE, **env):
        goal = {"id": "a", "title": title, "agent": agent, "acceptance": "3 notes", "timeout": "5m"}
        made = make([goal])
        with store.read() as tx:
            task = tasks.find(tx, made.id)
            (row := graph.find(tx, task, "a")).status = "in_progress"
            with tx.no_autoflush:
                job = Job(store, tx, task, row, Starter(str(project), agents | env, os.getpid()))
        with ProcessGroup() as group:
            return job.run(group, lambda _: None, Recorded())

    return attempt


@pytest.mark.parametrize(
    ("agent", "arguments"),
    [
        ("claude", "-p --output-format json"),
        ("claude --max-turns 5", "-p --output-format json --max-turns 5"),
        ("codex", "exec --skip-git-repo-check -"),
        ("codex -m small", "exec --skip-git-repo-check -m small -"),
        ("openclaw", "agent exec --message-file - --cwd {} --timeout 300 --json"),
        (["mine", "$HOME"], "$HOME"),
    ],
)
def test_it_gets_only_these_arguments_and_the_prompt(attempt, calls, project, agent, arguments):
    output = attempt(agent, ANSWER=block(result={"n": 3}, findings=["X is 3."], goals=["More"]))
    (call,) = calls()
    assert call["argv"] == [word.format(project) for word in arguments.split()]
    assert AWKWARD_TITLE in call["prompt"] and "3 notes" in call["prompt"]
    assert output.result == {"n": 3}
    assert (output.findings[0].text, output.goals[0].title) == ("X is 3.", "More")


@pytest.mark.parametrize("agent", ["claude", "codex", "openclaw"])
def test_an_agents_error_is_the_failure(attempt, agent):
    assert "Not logged in" in attempt(agent, EXIT="1", ANSWER="Not logged in").error


def test_a_missing_agent_is_named(attempt):
    assert "could not start (claude" in attempt("claude", PATH="/nonexistent").error


def test_an_agent_may_say_not_now(attempt):
    assert attempt(["mine"], EXIT="75") == Deferred()
    assert attempt("codex", ANSWER=block(retry_after="2h")) == Deferred("2h")


def test_goals_that_an_agent_adds_cannot_carry_commands(attempt):
    goals = [{"title": "Outer", "goals": [{"title": "Inner", "run": "true"}]}]
    assert "can't carry commands" in attempt("codex", ANSWER=block(goals=goals)).error


def test_the_prompt_is_in_the_tasks_language(attempt, calls):
    attempt("codex", "整理今天的论文笔记")
    assert "验收标准：3 notes" in calls()[0]["prompt"]


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("Just prose.", "Just prose."),
        ('{"rows": 3}', '{"rows": 3}'),
        ('Done.\n{"result": 1}', 1),
        (block(result=1) + "That is all.", 1),
        (block(result=1) + block(result=2), 2),
        ("```python\nprint(1)\n```\n" + block(result=1), 1),
        (block(result=1) + "```sh\nls\n```", 1),
        (block(result="```\ncode\n```", confidence="high"), "```\ncode\n```"),
    ],
)
def test_the_last_json_block_is_the_answer_or_else_all_of_it(text, result):
    assert read_answer(text).result == result


def test_a_declared_failure_or_a_broken_block_is_no_success():
    assert "no access" in read_answer(block(success=False, error="no access")).error
    assert "not valid JSON" in read_answer('```json\n{"success": false,}\n```').error


def test_arguments_that_change_an_agents_output_are_understood():
    message = {"type": "item.completed", "item": {"type": "agent_message", "text": "Hi"}}
    assert Agent("codex --json").final_text(f'{json.dumps(message)}\n{{"type": "x"}}') == "Hi"
    assert isinstance(Agent("codex --json").final_text('{"type": "turn.failed"}'), Failed)
    assert Agent("claude --verbose").final_text('[{"type": "system"}, {"result": "Hi"}]') == "Hi"
    assert "max_turns" in Agent("claude").final_text('{"subtype": "error_max_turns"}').error


def test_the_check_decides_and_its_output_reaches_the_next_attempt(make, run, agents, calls):
    check = '[ "$LTT_ATTEMPT" = 2 ] || { echo "only $((1 + 1)) notes"; false; }'
    notes = {"title": "Notes", "agent": "claude", "check": check, "retry_delay": "0s"}
    task = make([{"title": "Fetch", "run": "echo paper-$((6 * 7))"}, notes])
    answer = block(result="written", findings=["X is 3."], goals=["Tell the team"])
    assert run(task, agents | {"ANSWER": answer}) == "waiting"
    first, second = (call["prompt"] for call in calls())
    assert "paper-42" in first and "only 2 notes" not in first and "only 2 notes" in second
    goals = task.describe()["goals"]
    assert [goal["result"] for goal in goals[1:]] == ["written", None]
    assert [each["text"] for each in task.finding_list()] == ["X is 3."]
