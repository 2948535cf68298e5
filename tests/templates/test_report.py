"""The progress report, raw and rendered."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from long_term_task.operations import working
from long_term_task.templates.markdown import escape
from tests.support import AWKWARD_TITLE

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered(source):
    """The text of each paragraph, heading and list item. Only ltt's commands are markup."""
    blocks = [token.children for token in MARKDOWN.parse(source) if token.type == "inline"]
    marked = [part for block in blocks for part in block if part.type != "text"]
    assert all(part.type == "code_inline" and part.content.startswith("ltt ") for part in marked)
    return ["".join(part.content for part in block) for block in blocks]


def test_the_report_shows_progress_results_and_failures(make, clock):
    task = make(["Fetch", "Sum"])
    [held] = task.next(claim=True)
    clock.advance(90)
    task.done(claim=held["claim"], result=0)
    task.fail(error="offline")
    assert rendered(task.report()) == [
        "Progress: job",
        "Status: idle, cycle 1",
        "Done: 1 of 2 goals (50.0%)",
        f'“Sum” is yours to do. Report it with ltt done {task.id} g2 --result "…".',
        "1 done: 1 on the agent's word",
        "Elapsed: 1m30s",
        "Remaining: about 1m30s",
        "As of: 2026-01-05 00:01+00:00",
        "Goals",
        "✅ Fetch · the agent's word",
        "Result: 0",
        "⬜ Sum",
        "Last failure: offline",
    ]


def test_the_language_follows_the_text_unless_it_is_set(make):
    assert "状态：空闲，第 1 轮" in rendered(make(["写笔记"]).report())
    assert make(["写笔记"], lang="en").report().startswith("# Progress")
    assert make(["Notes"], lang="zh").report().startswith("# 进度报告")


def test_users_text_stays_text_in_both_languages(make):
    markup = "<script>x</script> **b** [a](b) `c` &amp; #"
    for lang in ("en", "zh"):
        plan = [{"title": markup, "goals": [AWKWARD_TITLE]}]
        task = make(plan, name=f"{lang} {markup}", description=f"# {markup}", lang=lang)
        task.done(result=markup)
        assert f"\n  - ✅ {AWKWARD_TITLE} · " in task.report()
        assert sum(block.endswith(markup) for block in rendered(task.report())) == 4


@settings(max_examples=500, deadline=None, database=None)
@given(
    st.text("\\`*_~[]()<>!&#;:@|=+-./ 1a中", min_size=1, max_size=12).map(str.strip).filter(bool)
)
@example("<1@a.a>")
def test_escaped_text_renders_as_itself(text):
    for before in ("", "# ", "- "):
        assert rendered(before + escape(text)) == [text]


PRINTED = "".join(f"\x1b[32mline {number}\x1b[0m of the log\r\n" for number in range(60))
BAR = "\x1b]0;title\x07 10%|#  |\r 50%|## |\x1b[2K\x1b[1G100%|###|\r\n"
TRACEBACK = "Traceback (most recent call last):\n  ```\n# <b>\nValueError: no price"


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_output_is_readable_and_keeps_its_end(make, lang):
    task = make(["a", "b", "c"], lang=lang)
    task.done(result=PRINTED + BAR + "Total: 42")
    task.done(result={"log": PRINTED + "Total: 43"})
    task.fail(error=PRINTED + TRACEBACK)
    result, error = [each.content for each in MARKDOWN.parse(task.report()) if each.type == "fence"]
    assert result.startswith("line 0 of the log\n") and result.endswith("\n100%|###|\nTotal: 42\n")
    assert error.endswith(f"line 59 of the log\n{TRACEBACK}\n")
    for report in (task.report(), task.report("html")):
        assert all(end in report for end in ("Total: 42", "Total: 43", "ValueError: no price"))
        assert not re.search(r"\x1b|u001b|\r|\[0m|10%\|", report)


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_description_keeps_its_paragraphs_and_lines(make, lang):
    task = make(["a"], description="One.\n\n- two\n===\n \n# Three.\n", lang=lang)
    assert "<p>One.</p>\n<p>- two<br />\n===</p>\n<p># Three.</p>" in MARKDOWN.render(task.report())
    assert '>One.</p>\n  <p class="soft lines">- two\n===</p>' in task.report("html")


@pytest.mark.parametrize("lang", ["en", "zh"])
def test_a_question_is_shown_while_it_is_open(make, lang):
    task = make(["a"], lang=lang)
    working.ask(task._workspace, task.id, "a", "Which <b>shop?", ["Near", "Cheap"])
    for page in (MARKDOWN.render(task.report()), task.report("html")):
        for part in ("Which &lt;b&gt;shop?", "Cheap</li>", f"<code>ltt answer {task.id} q1 "):
            assert part in page
    working.answer(task._workspace, task.id, "q1", "Near")
    assert "ltt answer" not in task.report() + task.report("html")
