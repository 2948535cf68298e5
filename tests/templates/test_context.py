"""What `context` keeps when the budget is short."""

import pytest

from long_term_task import LongTermTaskError


@pytest.mark.parametrize(
    ("lang", "first", "left_out"), [("en", "Next: ", "Left out: "), ("zh", "下一步：", "已省略：")]
)
def test_every_budget_is_kept_and_says_what_was_left_out(make, lang, first, left_out):
    long = {"title": "Compare latency " * 30, "acceptance": "A table. " * 90, "check": "true " * 50}
    later = [f"Later goal {n}" for n in range(30)]
    task = make(["Start", long, *later], name="A long name " * 8, lang=lang)
    facts = ["The latency is 9 ms.", *(f"Fact {n} is about another thing." for n in range(60))]
    task.done(result="two\nlines", findings=[{"text": each, "new": True} for each in facts])
    task.fail(error="offline")
    for budget in (200, 201, 260, 333, 500, 800, 1300, 2000, 4000):
        text = task.context(budget)
        assert len(text) <= budget and text.startswith(f"{first}Compare")
        assert text.splitlines()[-1].startswith(left_out)
    assert "offline" in text and text.index("[f1] The latency") < text.index("Fact")
    whole = task.context(20_000)
    assert left_out not in whole and all(each in whole for each in [*facts, *later, "two lines"])
    with pytest.raises(LongTermTaskError, match="at least 200"):
        task.context(10)


@pytest.mark.parametrize(
    ("lang", "count"), [("en", "4/7 goals done, 1 failed"), ("zh", "已完成 4/7 个目标，1 个失败")]
)
def test_a_failed_items_steps_are_not_counted_as_done(make, cli, lang, count):
    steps = [{"id": "get", "retries": 0}, {"id": "use"}]
    batch = {"id": "each", "for_each": ["x", "y"], "on_failure": "continue", "goals": steps}
    task = make([batch], lang=lang)
    task.fail("each.1.get", error="It is gone.")
    task.done("each.2.get")
    task.done("each.2.use")
    assert count in cli("context", task.id).out


def test_nothing_that_a_failure_skipped_is_counted_as_done_at_any_depth(make, cli):
    steps = [{"id": "a", "retries": 0}, {"id": "b", "goals": [{"id": "b1"}, {"id": "b2"}]}]
    task = make([{"id": "part", "on_failure": "continue", "goals": steps}, "Last"])
    task.fail("a", error="It is gone.")
    assert "0/6 goals done, 1 failed" in cli("context", task.id).out
