"""What an agent is started with, and how its answer is read."""

import json
import tracemalloc

import pytest

from long_term_task.handlers.answer import read_answer
from long_term_task.ledger.execution.endings import Deferred
from tests.handlers.replay import answering, block, events_of, lines, recorded
from tests.support import AWKWARD_TITLE

ANSWER = block(success=True, result={"n": 3}, findings=["X is 3."], goals=["More"])
ENVELOPE = {"type": "result", "subtype": "success", "is_error": False, "result": ANSWER}
STREAM = "--add-dir DIR -p --output-format stream-json --verbose --json-schema SCHEMA"
CODEX = "exec --skip-git-repo-check"


def arguments_of(call):
    folder = call["env"]["LTT_INPUT"].rpartition("/")[0]
    words = ("SCHEMA" if '"success"' in word else word for word in call["argv"][1:])
    return " ".join(words).replace(folder, "DIR")


@pytest.mark.parametrize(
    ("agent", "arguments"),
    [
        ("claude", STREAM),
        ("claude --max-turns 5", f"{STREAM} --max-turns 5"),
        ("claude --output-format=text", "--add-dir DIR -p --output-format=text"),
        (
            "claude --output-format json",
            "--add-dir DIR -p --json-schema SCHEMA --output-format json",
        ),
        ("claude --json-schema {}", STREAM.replace("SCHEMA", "{}")),
        ("codex", f"{CODEX} --json --output-schema DIR/schema.json -"),
        ("codex -s read-only", f"{CODEX} -s read-only --json --output-schema DIR/schema.json -"),
        ("codex --json --output-schema own", f"{CODEX} --json --output-schema own -"),
        ("openclaw", "agent exec --message-file - --cwd CWD --timeout 300 --json"),
        (["mine", "$HOME"], "$HOME"),
    ],
)
def test_it_gets_only_these_arguments_and_the_prompt(replay, project, agent, arguments):
    output = replay(agent, {"stdout": ANSWER})
    (call,) = replay.calls
    assert arguments_of(call) == arguments.replace("CWD", str(project))
    assert AWKWARD_TITLE in call["prompt"] and "3 notes" in call["prompt"]
    assert output.result == {"n": 3}
    assert (output.findings[0].text, output.goals[0].title) == ("X is 3.", "More")


@pytest.mark.parametrize(
    ("agent", "stdout"),
    [
        ("claude", json.dumps(ENVELOPE)),
        ("claude", "Starting.\n" + json.dumps(ENVELOPE, indent=2)),
        ("claude", json.dumps({"result": ANSWER})),
        ("claude --output-format json --verbose", json.dumps([{"type": "system"}, ENVELOPE])),
        ("openclaw", json.dumps({"ok": True, "final": ANSWER}, indent=2)),
        (["mine"], json.dumps({"result": {"n": 3}, "usage": {"input_tokens": 4}})),
    ],
)
def test_an_answer_that_is_not_a_stream_is_understood(replay, agent, stdout):
    assert replay(agent, {"stdout": stdout}).result == {"n": 3}


def test_an_answer_in_the_users_own_schema_is_the_result(replay, client):
    option = {"claude": "--json-schema {}", "codex": "--output-schema own"}[client]
    plays = answering(client, rows=3), answering(client, success=True, result="Yes.")
    assert json.loads(replay(f"{client} {option}", *plays).result) == {"rows": 3}
    assert option.split()[1] not in replay.calls[1]["argv"]


def test_codexs_schema_is_strict_and_still_carries_any_result(replay):
    finding = {"text": "X is 3.", "key": "x", "source": None, "corrects": None, "confirms": None}
    finding |= {"value": None, "new": None, "quote": None}
    answer = dict.fromkeys(["error", "result", "retry_after", "skip_rest", "ask"]) | {
        "continue": None,
        "retract": [],
        "settle": [],
        "success": True,
        "result_json": '{"n": [3, null]}',
        "findings": [finding, "Y is 4."],
        "goals": [],
        "later": [],
        "drop": [],
    }
    output = replay("codex", answering("codex", **answer))
    assert output.result == {"n": [3, None]}
    assert [(each.text, each.key) for each in output.findings] == [
        ("X is 3.", "x"),
        ("Y is 4.", None),
    ]
    schema = replay.calls[0]["schema"]
    inner = schema["properties"]["findings"]["items"]["anyOf"][0]
    for part, given in ((schema, answer), (inner, finding)):
        assert set(part["required"]) == set(part["properties"]) == set(given)
        assert part["additionalProperties"] is False
        assert all(each.keys() & {"type", "anyOf"} for each in part["properties"].values())


def test_it_inherits_logins_but_no_session(replay):
    session = ["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID"]
    login = [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "CLAUDE_CODE_USE_BEDROCK",
        "CODEX_HOME",
    ]
    replay.env |= dict.fromkeys(session + login, "made-up")
    replay(["mine"], {"stdout": "Done."}, settings={"env": {"CLAUDE_EFFORT": "low"}})
    env = replay.calls[0]["env"]
    assert [name for name in session + login if name in env] == login
    assert env["CLAUDE_EFFORT"] == "low"


def test_steps_are_logged_as_readable_lines(replay, client):
    replay(client, recorded(client, "tool_call", stderr=""))
    called, got, _ = replay.log.splitlines()
    assert called.startswith("> ") and "cat input.txt" in called
    assert got == "  第三页 is next"


def test_a_giant_line_is_left_out_in_bounded_memory(replay):
    play = recorded("claude", "success")
    replay("claude", play)  # So that imports aren't counted.
    tracemalloc.start()
    try:
        output = replay("claude", play | {"giant_line_mib": 48, "stdout": "\n" + play["stdout"]})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert output.result == "Wrote notes.md."
    assert "50,331,649 bytes is left out" in replay.log and peak < 16 << 20


@pytest.mark.parametrize("secret", ["hunter2-hunter2", 'quo"ted\\密码密码'])
def test_a_secret_is_masked_in_the_log_the_notes_and_the_result(replay, client, secret):
    replay.env["HOOK_SECRET"] = secret
    notify = [{"apprise_env": "HOOK_SECRET"}]
    steps = lines(events_of(recorded(client, "tool_call"))[:-2])
    steps = steps.replace("第三页", json.dumps(secret)[1:-1])
    stdout = steps + answering(client, success=True, result=f"It is {secret}.")["stdout"]
    assert replay(client, {"stdout": stdout}, settings={"notify": notify}).result == "It is ***."
    assert "*** is next" in replay.log and "*** is next" in replay.recorder.sessions[-1]["notes"]


def test_an_agent_may_say_not_now(replay):
    assert replay(["mine"], {"exit_code": 75}) == Deferred()
    assert replay("codex", {"stdout": block(retry_after="2h")}) == Deferred("2h")
    assert replay("codex", answering("codex", success=False, retry_after="2h")) == Deferred("2h")


def test_goals_that_an_agent_adds_cannot_carry_commands(replay):
    goals = [{"title": "Outer", "goals": [{"title": "Inner", "run": "true"}]}]
    assert "can't carry commands" in replay("codex", {"stdout": block(goals=goals)}).error


def test_the_prompts_are_in_the_tasks_language(replay):
    plays = {"stdout": ANSWER}, {"stdout": block(passed=True)}
    replay("codex", *plays, title="整理论文笔记", verify=True, assigned={"done_so_far": "> ls"})
    work, verify = (call["prompt"] for call in replay.calls)
    assert (
        "验收标准：3 notes" in work and "目前已做的工作" in work and "验收标准：3 notes" in verify
    )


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
    assert "not valid JSON" in read_answer(block(success=True, result_json="{")).error


def test_an_argv_agent_can_give_its_usage_in_its_answer(make, run):
    said = json.dumps({"success": True, "usage": {"usd": 0.6, "tokens": 12}})
    task = make([{"id": "a", "agent": ["echo", said]}])
    assert run(task) == "completed"
    assert task.describe()["usage"] == {"usd": 0.6, "tokens": 12, "runs": 1}
