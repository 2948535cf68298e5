"""The progress report, raw and rendered."""

from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from long_term_task.templates.markdown import escape
from tests.support import AWKWARD_TITLE

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered(source):
    """The text of each paragraph, heading and list item. None of them may hold markup."""
    blocks = [token.children for token in MARKDOWN.parse(source) if token.type == "inline"]
    assert {part.type for block in blocks for part in block} <= {"text"}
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
        "Elapsed: 1m30s",
        "Remaining: about 1m30s",
        "As of: 2026-01-05 00:01+00:00",
        "Goals",
        "✅ Fetch",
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
        assert f"\n  - ✅ {AWKWARD_TITLE}\n" in task.report()
        assert sum(block.endswith(markup) for block in rendered(task.report())) == 4


@settings(max_examples=500, deadline=None, database=None)
@given(
    st.text("\\`*_~[]()<>!&#;:@|=+-./ 1a中", min_size=1, max_size=12).map(str.strip).filter(bool)
)
@example("<1@a.a>")
def test_escaped_text_renders_as_itself(text):
    for before in ("", "# ", "- "):
        assert rendered(before + escape(text)) == [text]
