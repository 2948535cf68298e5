import json

import pytest

from tests.transcripts import logs
from tests.transcripts.logs import (
    ASIDE,
    EXPECTED,
    REPLY,
    REQUEST,
    TALK,
    claude,
    claude_call,
    claude_log,
    claude_result,
    summary_of,
)

FORMS = {
    "claude": claude_log(TALK),
    "codex": logs.codex_log(TALK),
    "old codex": logs.codex_log(TALK, old=True),
    "oldest codex": [logs.codex_item(*said)["payload"] for said in TALK],
    "openclaw": logs.openclaw_log(TALK),
    "old openclaw": logs.openclaw_log(TALK, old=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_format_gives_the_same_context(tmp_path, form):
    assert summary_of(tmp_path, FORMS[form]) == EXPECTED


@pytest.mark.parametrize(
    "talk",
    [
        [REQUEST, REPLY, "Please continue."],
        [REQUEST, REPLY, ASIDE, "It is noon."],
        [REQUEST, REPLY, ASIDE, "I'll park the translation and look it up."],
        [REQUEST, REPLY, ASIDE, "It is noon.", "ok, go on", "Chapter 5 is translated."],
        [REQUEST, "Formal or informal?", "Formal", REPLY],
        [REQUEST, "Halfway through chapter 2.", ASIDE],
        ["Fix the typo.", "Fixed. Anything else?", REQUEST],
        [ASIDE, "It is noon.", REQUEST],
        ["Sort the photos.", "Half are sorted. Next I'll do the rest.", REQUEST, REPLY],
    ],
)
def test_the_unfinished_request_is_not_an_aside_a_nudge_or_finished_work(tmp_path, talk):
    records = [claude("assistant" if n % 2 else "user", text) for n, text in enumerate(talk)]
    assert summary_of(tmp_path, records).startswith(f"Unfinished request: {REQUEST}\n")


STOPPED = claude("user", "[Request interrupted by user for tool use]")


def working(calls):
    return [claude_call("Edit", f"c{n}") for n in range(calls)]


@pytest.mark.parametrize(
    ("before", "asked"),
    [
        ([*working(1), STOPPED], "Scrap that. Proofread the preface."),
        ([claude("assistant", REPLY)], "Never mind, proofread the preface."),
        ([claude("assistant", "Formal or informal?")], "Forget it. Proofread the preface."),
        ([claude("assistant", REPLY), STOPPED], "算了，校对一下前言。"),
    ],
)
@pytest.mark.parametrize("after", [[], working(1), [claude("assistant", "I found two typos.")]])
def test_a_withdrawn_request_is_not_revived(tmp_path, before, asked, after):
    text = summary_of(tmp_path, [claude("user", REQUEST), *before, claude("user", asked), *after])
    assert asked in text.splitlines()[0] and "handbook" not in text


@pytest.mark.parametrize("asked", ["No, into Dutch.", "Use the Dutch glossary."])
def test_a_redirected_request_is_only_what_the_new_one_refers_to(tmp_path, asked):
    records = [claude("user", REQUEST), *working(1), STOPPED, claude("user", asked), *working(1)]
    assert summary_of(tmp_path, records).startswith(
        f"Unfinished request: {asked}\nIt refers to: {REQUEST}\n"
    )


@pytest.mark.parametrize(
    "asked",
    [
        ASIDE,
        "Restart the printer first.",
        "Cancel that meeting with Sales, quickly.",
        "我计算了一下，对吗？",
    ],
)
def test_stopping_the_agent_for_an_aside_ends_nothing(tmp_path, asked):
    records = [claude("user", REQUEST), *working(1), STOPPED, claude("user", asked), *working(1)]
    assert summary_of(tmp_path, records).startswith(f"Unfinished request: {REQUEST}\n")


@pytest.mark.parametrize(("calls", "expected"), [(1, REQUEST), (6, "Sort the photos.")])
def test_a_log_cut_in_the_middle_of_real_work_gives_that_work(tmp_path, calls, expected):
    records = [*claude_log(TALK[:2]), claude("user", "Sort the photos."), *working(calls)]
    assert summary_of(tmp_path, records).startswith(f"Unfinished request: {expected}\n")


@pytest.mark.parametrize(
    ("answer", "is_finished"),
    [
        ("It is done. Next.js serves the German pages.", True),
        ("The handbook is in German now. Anything else?", True),
        ("I am halfway through.", False),
        ("I couldn't open chapter 2.", False),
        ("Chapter 1 is done. Shall I keep the screenshots?", False),
        ("Chapter 1 is done. Next: chapter 2.", False),
    ],
)
def test_work_that_looks_finished_is_called_so(tmp_path, answer, is_finished):
    text = summary_of(tmp_path, [claude("user", REQUEST), *working(1), claude("assistant", answer)])
    assert ("Next step: None. The work looks finished" in text) == is_finished
    assert text.startswith("Unfinished") != is_finished


@pytest.mark.parametrize(
    "before",
    [
        claude_log(
            [
                ("user", "<bash-input>spell de/</bash-input>"),
                (
                    "user",
                    "<bash-stdout>intro.md:4: Hanbuch</bash-stdout><bash-stderr></bash-stderr>",
                ),
            ]
        ),
        logs.codex_log([("user", "<user_shell_command>intro.md:4: Hanbuch</user_shell_command>")]),
        claude_log([("user", "Look for typos."), ("assistant", "One typo, intro.md:4: Hanbuch")]),
    ],
)
def test_what_a_request_refers_to_is_kept(tmp_path, before):
    text = summary_of(tmp_path, [*before, claude("user", "correct those"), *working(1)])
    assert text.startswith("Unfinished request: correct those\nIt refers to: ")
    assert "intro.md:4: Hanbuch" in text and "<" not in text


def test_a_subagents_own_log_is_read(tmp_path):
    assert summary_of(tmp_path, [claude(*said, isSidechain=True) for said in TALK]) == EXPECTED


def test_tool_output_and_injected_text_are_left_out(tmp_path):
    noise = [
        claude_call("Bash", command="ls"),
        claude_result("output"),
        claude_result("output" * 1000),
        claude("user", "meta", isMeta=True),
        claude("assistant", "a subagent", isSidechain=True),
        claude("assistant", [{"type": "thinking", "thinking": "hmm"}]),
        claude("user", "<command-name>/model</command-name>"),
        claude("user", "Stop hook feedback: go"),
        claude("user", "[Request interrupted by user]"),
        {"type": "user", "message": {"content": [7]}},
    ]
    prompt = f"<system-reminder>note</system-reminder>{ASIDE}"
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}
    assert summary_of(tmp_path, [*claude_log(TALK[:2]), *noise, queued]) == EXPECTED


def test_heartbeats_stamps_and_abandoned_branches_are_left_out(tmp_path):
    stamped = "[Mon 2026-03-02 10:00 UTC] Sender (untrusted metadata):\n```json\n{}\n```\n" + ASIDE
    beat = [("user", "[OpenClaw heartbeat poll]"), ("assistant", "NO_REPLY")]
    records = logs.openclaw_log([*TALK[:2], *beat, ("user", stamped), ("user", "Wrong chat")])
    records.append({"type": "leaf", "id": "x", "parentId": "m5", "targetId": "m4"})
    assert summary_of(tmp_path, records) == EXPECTED


def test_nothing_before_a_reset_is_used(tmp_path):
    before = logs.openclaw_log([("user", "Sort the photos."), ("assistant", "I'll start.")], True)
    records = [*before, {"type": "reset"}, *logs.openclaw_log([("user", REQUEST)], True)]
    assert "photos" not in summary_of(tmp_path, records)


STEPS = [{"step": "Glossary", "status": "completed"}, {"step": "Index", "status": "pending"}]
CODEX_PLAN = {"type": "function_call", "name": "update_plan"}
TODO_LISTS = [
    [
        claude_call(
            "TodoWrite", todos=[{"content": s["step"], "status": s["status"]} for s in STEPS]
        )
    ],
    [{"type": "response_item", "payload": CODEX_PLAN | {"arguments": json.dumps({"plan": STEPS})}}],
    logs.openclaw_log(
        [
            (
                "assistant",
                [{"type": "toolCall", "name": "progress_card", "arguments": {"plan": STEPS}}],
            )
        ]
    ),
    [
        claude_call("TaskCreate", "a", subject="Glossary"),
        claude_call("TaskCreate", "b", subject="Index"),
        claude_result("ok", "b", toolUseResult={"task": {"id": "2"}}),
        claude_result("ok", "a", toolUseResult={"task": {"id": "1"}}),
        claude_call("TaskUpdate", taskId="1", status="completed"),
    ],
]


@pytest.mark.parametrize("todos", TODO_LISTS)
def test_a_todo_list_gives_what_is_done_and_what_is_next(tmp_path, todos):
    text = summary_of(tmp_path, [claude("user", REQUEST), *todos])
    assert text.endswith("Done so far:\n- Glossary\nNext step:\n- Index")


@pytest.mark.parametrize(
    "compaction",
    [
        claude("user", "A handbook is being translated.", isCompactSummary=True),
        {"type": "compacted", "payload": {"message": "A handbook is being translated."}},
        {"type": "compaction", "summary": "A handbook is being translated."},
    ],
)
def test_a_compaction_summary_stands_in_for_a_lost_request(tmp_path, compaction):
    text = summary_of(tmp_path, [compaction, *claude_log(TALK[1:])])
    assert "Earlier summary: A handbook is being translated." in text
    assert "Next step:\n- Next I'll translate chapter 5." in text


def test_the_context_stays_short_however_long_the_messages(tmp_path):
    words = "word " * 20_000
    todos = [
        {"content": f"{n} {words}", "status": ("completed", "pending")[n % 2]} for n in range(6)
    ]
    records = [
        claude("user", words),
        claude("user", words, isCompactSummary=True),
        claude_call("TodoWrite", todos=todos),
        claude("assistant", f"{words[:9000]}. Next I'll {words}"),
        claude("user", f"Also {words}"),
    ]
    assert 3_000 < len(summary_of(tmp_path, records)) <= 4_000
