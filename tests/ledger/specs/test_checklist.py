"""Markdown checklists."""

import re

import pytest

from long_term_task.ledger.errors import InvalidInputError, RefusedError
from tests.support import REPOSITORY

PLAN = """\
# 发布 `v2`

Ship it *soon*.
<!-- a note -->

- [X] Freeze

## Notes

- no box
- [link](http://example.invalid)

```
- [ ] in code
```

## Server

1. [ ] Write tests
   They cover the API.

   - and the CLI
   * [ ] Unit
2. Later
   + [] Tidy up

## Client

> - [ ] Write tests
"""


@pytest.fixture
def apply(manager, project):
    def apply(text, encoding="utf-8"):
        (project / "plan.md").write_bytes(text.encode(encoding))
        return manager.apply("plan.md")

    return apply


def outline(task):
    return [
        f"{'  ' * each['depth']}{'x' if each['status'] == 'done' else '-'} {each['title']}"
        for each in task.describe()["goals"]
    ]


@pytest.mark.parametrize(
    ("ending", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")]
)
def test_headings_items_and_prose_each_find_their_place(apply, ending, encoding):
    task = apply(PLAN.replace("\n", ending), encoding)
    assert task.name == "发布 `v2`"
    assert outline(task) == [
        "x Freeze",
        "- Server",
        "  - Write tests",
        "    - Unit",
        "  - Later",
        "    - Tidy up",
        "- Client",
        "  - Write tests",
    ]
    assert task.describe()["goals"][2]["acceptance"] == "They cover the API.\n\n- and the CLI"
    description = task.config["description"]
    assert re.fullmatch(
        r"Plan: plan.md\s+Ship it \*soon\*\.\s+Notes:\s+- no box.*in code\n```",
        description,
        re.DOTALL,
    )


def test_applying_it_again_keeps_progress_and_takes_new_ticks(apply):
    task = apply("# Plan\n## B\n- [ ] Test\n- [ ] Ship\n- [ ] Tell")
    task.done()
    apply("# Plan\n## A\n- [ ] Test\n## B\n- [ ] Test\n- [x] Ship\n- [ ] Tell")
    assert outline(task) == ["- A", "  - Test", "- B", "  x Test", "  x Ship", "  - Tell"]
    task.run()
    task.run(again=True)
    assert outline(task) == ["- A", "  - Test", "- B", "  - Test", "  x Ship", "  - Tell"]


def test_run_does_not_start_a_finished_checklist_over(apply, cli):
    task = apply("- [ ] One")
    task.done()
    assert (task.name, cli.json("run", "plan.md")["cycle"]) == ("plan", 1)


def test_the_manuals_plan_sets_an_agent_to_work(apply):
    page = (REPOSITORY / "docs/how-to/run-a-checklist.md").read_text()
    task = apply(re.search(r"```markdown\n(.*?)```", page, re.DOTALL)[1])
    assert [(each["title"], each["kind"]) for each in task.next()] == [("Strings", "agent")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Notes\n\n- one\n- two", "plan.md: It has no checklist"),
        ("", "no checklist"),
        ("# P\n\n- [ ] a\n- [ ]\n", "line 4: A goal's title is empty"),
        ("---\nlang: en\nagnet: claude\n---\n- [ ] a", "line 3: Unknown key"),
        ("---\ngoals: [b]\n---\n- [ ] a", "other than `goals`"),
        ("".join(f"{'  ' * n}- [ ] a\n" for n in range(70)), "levels"),
    ],
)
def test_a_file_that_is_no_plan_makes_no_task(apply, manager, text, cause):
    with pytest.raises(InvalidInputError, match=cause):
        apply(text)
    assert manager.list_tasks() == []


def test_applying_it_again_keeps_a_check_that_was_set_by_command(apply):
    task = apply("# Plan\n- [ ] Test")
    task.goal_edit("g1", check="false")
    apply("# Plan\n- [ ] Test\n  All of it.")
    assert task.describe()["goals"][0]["acceptance"] == "All of it."
    with pytest.raises(RefusedError, match="`false`"):
        task.done()


def test_a_tick_passes_for_no_check_or_approval_and_can_be_taken_back(apply):
    task = apply("# P\n- [ ] Build\n- [ ] Sign\n- [x] Tell")
    task.goal_edit("Build", check="false")
    task.goal_edit("Sign", approval=True)
    apply("# P\n- [x] Build\n- [x] Sign\n- [ ] Tell")
    assert outline(task) == ["- Build", "- Sign", "- Tell"]


def test_checklists_with_one_heading_get_distinct_names_and_keep_them(apply, manager, project):
    first = apply("# Login\n- [ ] Test\n- [ ] Mine")
    first.done()
    (project / "search").mkdir()
    for _ in range(2):
        for name in ("mail.md", "search/mail.md"):
            (project / name).write_text("# Login\n- [ ] Test")
            assert outline(manager.apply(name)) == ["- Test"]
    names = {"Login", "Login (mail.md)", "Login (search/mail.md)"}
    assert sorted(each.name for each in manager.list_tasks()) == sorted(names)
    assert outline(first) == ["x Test", "- Mine"]


def test_a_name_in_front_matter_is_not_changed_but_refused(apply, manager, project):
    task = apply(text := "---\nName: port\n---\n- [ ] Test")
    (project / "other.md").write_text(text)
    with pytest.raises(RefusedError, match=r"belongs to .*plan\.md"):
        manager.apply("other.md")
    assert manager.apply("other.md", replace=True).id == task.id


@pytest.mark.parametrize(("rest", "is_same"), [("Port", True), ("Bake", False)])
def test_a_checklist_that_has_gone_leaves_its_ticks_only_to_itself(
    apply, manager, project, rest, is_same
):
    task = apply("# TODO\n- [ ] Test\n- [ ] Port")
    task.done()
    (project / "plan.md").unlink()
    (project / "next.md").write_text(f"# TODO\n- [ ] Test\n- [ ] {rest}")
    other = manager.apply("next.md")
    assert (other.id == task.id, other.current_step) == (is_same, is_same)


@pytest.mark.parametrize("between", ["", "### Finally\n"])
def test_an_item_inherits_no_tick_from_another_section(apply, between):
    task = apply(f"# P\n## Lexer\n{between}- [ ] Run the tests\n- [x] Read\n## End\n- [ ] Ship")
    task.done()
    apply(f"# P\n## Parser\n{between}- [ ] Run the tests\n- [x] Read\n## End\n- [ ] Ship")
    assert [each["title"] for each in task.next()] == ["Run the tests"]
    assert "x Read" in map(str.strip, outline(task))


@pytest.mark.parametrize("gate", [{"approval": True}, {"check": "false"}])
def test_rewording_an_item_does_not_lose_its_gate(apply, gate):
    task = apply("# P\n- [ ] Reveiw\n- [ ] Ship")
    task.goal_edit("g1", **gate)
    before = task.describe()["goals"]
    with pytest.raises(RefusedError, match=f"goal edit {task.id} g1 --title"):
        apply("# P\n- [ ] Review\n- [ ] Ship")
    assert task.describe()["goals"] == before
    task.goal_edit("g1", title="Review")
    apply("# P\n- [ ] Review\n- [ ] Ship")
    with pytest.raises(RefusedError, match=next(iter(gate))):
        apply("# P\n- [ ] Ship")
    task.goal_drop("g1")
    assert [each["title"] for each in apply("# P\n- [ ] Ship").next()] == ["Ship"]


@pytest.mark.parametrize("space", ["\xa0", "\u3000", "\u202f"])
def test_another_kind_of_space_after_a_mark_counts_as_a_space(apply, space):
    task = apply("#_Port\n##_Code\n-_[ ] One\n__-_[x] Two\n\n1._[ ] Three".replace("_", space))
    assert (task.name, outline(task)) == ("Port", ["- Code", "  x One", "    x Two", "  - Three"])
