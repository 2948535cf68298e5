"""`for_each`, `on_failure` and `only_new`, with the caller doing the goals."""

import json

import pytest

from long_term_task.ledger.errors import InvalidInputError, RefusedError
from long_term_task.ledger.execution import attempts, results
from long_term_task.ledger.lifecycle import cycles
from long_term_task.ledger.plans import edits
from long_term_task.ledger.views import watchdog as watchdog_view
from long_term_task.templates import waits, watchdog
from tests.ledger.execution.turns import on_goal, prompt_of
from tests.ledger.helpers import goals, ready, statuses
from tests.support import AWKWARD_TITLE, events_named, noting, ran

STEPS = [{"id": "get", "retries": 0}, {"id": "put"}]
EACH = {"id": "each", "for_each": "list", "on_failure": "continue", "retries": 0}


def given(task, goal_id):
    return json.loads(on_goal(task, goal_id, results.handler_input))


def work(task, bad=()):
    """Does all that is open. Returns the items that it was given."""
    items = []
    while open_goals := task.next():
        goal = open_goals[0]
        items += [goal["item"]] if "item" in goal else []
        if goal.get("item", object()) in bad:
            task.fail(goal["id"], error="It is broken.")
        else:
            task.done(goal["id"], [goal["id"], goal.get("item")])
    return items


def result(task, goal_id):
    return next(each["result"] for each in task.describe()["goals"] if each["id"] == goal_id)


def test_each_item_has_its_own_steps_and_the_parent_lists_their_results(make, store):
    task = make([*goals("list"), EACH | {"goals": STEPS}, *goals("merge")], lang="en")
    task.done("list", [AWKWARD_TITLE, {"id": 2}])
    assert ready(task) == ["each.1.get", "each.2.get"]
    task.done("each.2.get", "second")
    task.done("each.1.get", "first")
    seen = given(task, "each.2.put")
    assert (seen["item"], seen["results"]["get"], len(seen["results"])) == ({"id": 2}, "second", 2)
    asked = prompt_of(task, "each.2.put")
    assert '{"id": 2}' in asked.partition("# Your item")[2] and "first" not in asked
    task.done("each.2.put", "B")
    task.done("each.1.put", "A")
    assert given(task, "merge")["results"] == {
        "list": [AWKWARD_TITLE, {"id": 2}],
        "each": ["A", "B"],
    }
    task.done("merge")
    task.run(again=True)
    assert list(statuses(task)) == ["list", "each", "merge"]


def test_a_literal_list_starts_at_once_and_an_empty_result_is_passed(make):
    assert ready(make([{"id": "a", "for_each": ["x", "y"]}], name="literal")) == ["a.1", "a.2"]
    task = make([*goals("list"), EACH, *goals("merge")])
    with pytest.raises(InvalidInputError, match="must be a list"):
        task.done("list", {"a": 1})
    task.done("list", "[]")
    assert (ready(task), result(task, "each")) == (["merge"], [])


def test_failed_items_are_counted_everywhere_and_retried_alone(make, manager, cli):
    task = make([*goals("list"), EACH | {"goals": STEPS}, *goals("merge")], lang="en")
    task.done("list", "\n".join(f"file{n}" for n in range(12)))
    work(task, bad=["file3", "file7"])
    assert task.status == "completed" and not events_named(task, "task_failed_final")
    assert [each["item"] for each in given(task, "merge")["failures"]] == ["file3", "file7"]
    assert [n for n, each in enumerate(result(task, "each")) if each is None] == [3, 7]
    shown = [cli(*args).out for args in (["status", "job"], ["inbox"], ["brief", "job"])]
    for text in (*shown, task.report(), task.report("html"), task.context()):
        assert "10 done, 2 failed" in text and "file7" in text and "It is broken." in text
        assert "each.5" not in text.partition("Latest results")[0]
    with pytest.raises(RefusedError, match="goal reopen"):
        task.done("each.4.get")

    task.run(failed=True)
    assert work(task) == ["file3", "file3", "file7", "file7"]
    assert task.is_completed and all(result(task, "each"))
    assert task.brief()["tally"] is None and not manager.inbox()["needs_you"]


def test_a_changed_file_reaches_the_items_that_failed(make, run):
    def plan(line):
        return [EACH | {"for_each": ["ok", "$(bad)"], "run": line}]

    task = make(plan('test "$LTT_ITEM" = ok && echo old'))
    assert (run(task), result(task, "each")) == ("completed", ["old", None])
    make(plan('echo "$LTT_ITEM"'))
    on_goal(task, "each", lambda tx, row, _: edits.retry_failed(tx, row))
    assert (run(task), result(task, "each")) == ("completed", ["old", "$(bad)"])


def test_without_it_independent_goals_finish_and_then_the_task_fails(make, run, project):
    bad = {"id": "bad", "run": "echo Boom; false", "retries": 0}
    task = make([bad, *noting("after"), noting("other")[0] | {"needs": []}])
    assert (run(task), ran(project)) == ("failed", ["other"])
    assert statuses(task) == {"bad": "failed", "after": "todo", "other": "done"}
    assert "Boom" in task.run()["error"]


def test_the_tasks_default_passes_over_a_goal_but_not_a_rejection(make):
    plan = [{"id": "a", "retries": 0}, {"id": "ok", "approval": True}, *goals("send")]
    task = make(plan, on_failure="continue")
    task.fail("a", error="No luck.")
    task.fail("ok", error="No.")
    assert (task.status, ready(task)) == ("failed", [])


def test_redoing_the_source_makes_the_items_anew(make):
    task = make([*goals("list"), EACH, {"id": "ok", "approval": True, "redo": "list"}])
    task.done("list", ["a", "b"])
    task.done("each.1"), task.done("each.2")
    task.fail("ok", error="Others, please.")
    task.done("list", ["c"])
    assert [each["item"] for each in task.next()] == ["c"] and task.total_steps == 4


@pytest.mark.parametrize(
    "keys",
    [
        {"for_each": "missing"},
        {"for_each": "a"},
        {"for_each": []},
        {"for_each": {"x": 1}},
        {"for_each": [1], "goals": [{"id": "b", "for_each": [2]}]},
        {"for_each": [1], "goals": [{"id": "b", "needs": ["missing"]}]},
        {"only_new": "paper..id"},
        {"on_failure": "ignore"},
        {"select": "p"},
    ],
)
def test_a_bad_key_is_refused_with_its_line(make, keys):
    with pytest.raises(InvalidInputError, match=r"line \d"):
        make([{"id": "a"} | keys])


def cycle(task, listed, bad=()):
    if task.is_completed:
        task.run(again=True)
    task.done("list", listed)
    return work(task, bad)


def test_an_item_is_new_once_and_a_quiet_cycle_skips_the_rest(make):
    a, b, c = ({"paper": {"id": name}} for name in "abc")
    task = make([{"id": "list", "only_new": "paper.id"}, EACH, *goals("merge")])
    assert cycle(task, [a, b, a]) == [a, b]
    assert cycle(task, [c, b | {"votes": 9}, a]) == [c]
    assert cycle(task, [b, c]) == [] and task.describe()["goals"][-1]["skipped"]
    assert [each["nothing_new"] for each in events_named(task, "task_completed")] == [
        False,
        False,
        True,
    ]
    with pytest.raises(InvalidInputError, match="finds nothing"):
        cycle(task, [{"id": "d"}])


def test_a_failing_item_comes_back_without_its_feed_until_it_is_given_up(make, manager):
    task = make([{"id": "list", "only_new": True}, EACH])
    tried = [cycle(task, listed, bad=["x"]) for listed in (["x", "a"], ["b"], [], ["x"])]
    assert tried == [["x", "a"], ["x", "b"], ["x"], []]
    assert [each["item"] for each in events_named(task, "item_given_up")] == ["x"]
    assert [each["kind"] for each in manager.inbox()["needs_you"]] == ["given_up"]


@pytest.mark.parametrize(("pick", "back"), [({"paper": "b"}, ["b"]), ("The second", ["a", "b"])])
def test_a_failed_pick_brings_back_the_item_that_it_came_from(make, pick, back):
    task = make([{"id": "list", "only_new": True}, *goals("top"), EACH | {"for_each": "top"}])
    task.done("list", [{"id": "a"}, {"id": "b"}])
    task.done("top", [pick])
    work(task, bad=[pick])
    task.run(again=True)
    assert [each["id"] for each in task.done("list", [])["result"]] == back


def test_a_restarted_cycle_loses_nothing(make, clock):
    task = make([{"id": "list", "only_new": True}, EACH], schedule="hourly", unfinished="restart")
    task.done("list", ["a"])
    clock.advance(3601)
    assert cycle(task, ["b"]) == ["a", "b"]


def test_a_value_is_compared_with_the_last_one_and_every_source_must_be_quiet(make):
    task = make(
        [{"id": "list", "only_new": True}, {"id": "other", "only_new": True}, *goals("act")]
    )

    def acts(page, other):
        task.run(again=True)
        task.done("list", page)
        task.done("other", other)
        return bool(ready(task)) and bool(task.done("act"))

    pages = [("A", []), ("A", []), ("B", []), ("A", []), ("A", [1]), ("A", [1])]
    assert [acts(*each) for each in pages] == [True, False, True, True, True, False]


def test_in_a_batch_each_item_has_its_own_history(make):
    def news(pages):
        task = make([{"id": "a", "for_each": list(pages), "only_new": True}, *goals("act")])
        task.run(again=True)
        for goal in task.next():
            task.done(goal["id"], pages[goal["item"]])
        return bool(ready(task)) and bool(task.done("act"))

    assert [news(each) for each in ({"x": 1, "y": 2}, {"y": 2, "x": 1}, {"x": 2, "y": 2})] == [
        True,
        False,
        True,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.extended
def test_two_hundred_items_of_two_steps_with_three_bad_ones(make, run, cli):
    steps = [
        {"id": "get", "run": 'case "$LTT_ITEM" in 7|38|200) echo Bad; false;; esac', "retries": 0},
        {"id": "put", "run": 'echo "$LTT_ITEM"'},
    ]
    merge = {"id": "merge", "run": 'cat "$LTT_INPUT"'}
    task = make([{"id": "list", "run": "seq 200"}, EACH | {"goals": steps}, merge], parallel=4)
    assert run(task) == "completed"
    merged = json.loads(result(task, "merge"))
    assert merged["results"]["each"] == [
        None if n in (7, 38, 200) else str(n) for n in range(1, 201)
    ]
    assert [each["item"] for each in merged["failures"]] == ["7", "38", "200"]
    shown = cli("status", "job").out
    assert "197 done, 3 failed" in shown and len(shown.splitlines()) < 15


def test_an_item_with_no_news_skips_its_own_steps(make):
    steps = [{"id": "look", "only_new": True}, {"id": "tell"}]
    task = make([{"id": "a", "for_each": ["x", "y", "z"], "goals": steps}])
    for pages, told in (("111", ["x", "y", "z"]), ("121", ["y"])):
        if task.is_completed:
            task.run(again=True)
        for number, page in enumerate(pages, start=1):
            task.done(f"a.{number}.look", page)
        assert work(task) == told and task.is_completed


@pytest.mark.parametrize("has_failed", [False, True])
def test_what_a_source_finds_on_a_second_run_is_worked_on(make, has_failed):
    source = {"id": "list", "only_new": True, "retries": 0}
    task = make([source, *goals("digest")], on_failure="continue")
    task.fail("list", error="500") if has_failed else task.done("list", ["a"])
    task.done("digest")
    if has_failed:
        on_goal(task, "list", lambda tx, row, _: edits.retry_failed(tx, row))
    else:
        task.goal_reopen("list")
    task.done("list", ["b"])
    assert ready(task) == ["digest"]


def test_a_dead_feed_does_not_bring_back_the_items_of_another(make):
    dead = {"id": "dead", "fetch": "http://127.0.0.1:1/", "only_new": True}
    task = make([{"id": "list", "only_new": True}, dead], on_failure="continue")
    task.done("list", ["a"])

    def fail(tx, row, goal):
        attempts.fail(tx, row, attempts.begin(tx, row, goal), "500", final=True)
        cycles.open_next(tx, row)

    on_goal(task, "dead", fail)
    assert task.done("list", ["a", "b"])["result"] == ["b"]


@pytest.mark.parametrize("path", [True, "[id, likes]"])
def test_a_failure_brings_back_its_own_item_alone(make, path):
    good, bad = {"id": 1, "likes": 0}, {"id": 2, "likes": 1}
    task = make([{"id": "list", "only_new": path}, EACH])
    cycle(task, [good, bad], bad=[bad])
    assert cycle(task, []) == [bad]


def test_items_that_were_skipped_come_back_and_cannot_be_edited(make):
    task = make([{"id": "list", "only_new": True}, EACH])
    task.done("list", ["a", "b"])
    with pytest.raises(RefusedError, match="follows its batch"):
        task.goal_edit("each.1", check="false")

    def skip(tx, row, goal):
        output = attempts.Output(skip_rest=True)
        attempts.complete(tx, row, attempts.begin(tx, row, goal), output)

    on_goal(task, "each.1", skip)
    assert cycle(task, ["a", "b"]) == ["b"]


@pytest.mark.parametrize("listed", [["bad"], ["a", "bad"]])
def test_dropping_a_failed_item_gives_up_on_it_alone(make, manager, cli, listed):
    task = make([{"id": "list", "only_new": True}, EACH])
    cycle(task, listed, bad=["bad"])
    assert f"{len(listed) - 1} done, 1 failed" in cli("list").out and "None" not in cli("list").out
    assert "Partly failed" in watchdog_text(manager)
    task.goal_drop(f"each.{len(listed)}")
    assert manager.inbox()["needs_you"] == []
    assert cycle(task, ["bad", "c"]) == ["c"]


def watchdog_text(manager):
    with manager._workspace.store.read() as tx:
        return watchdog.text(manager.work_dir, tx, watchdog_view.build(tx, (), waits.say), "UTC")


def test_a_failed_item_is_named_with_its_exception_and_has_logs(make, cli, on_prefect, project):
    (project / "steps.py").write_text("def read(given): return {}[given['item']]")
    make([EACH | {"title": "Read", "for_each": ["n"], "call": "steps:read"}])
    assert "✗ Read: n (attempt 1): KeyError: 'n'\n" in cli("exec", "job").err
    assert "n: KeyError: 'n'\n" in cli("inbox").out
    assert "Traceback" in cli("logs", "job", "each").out
