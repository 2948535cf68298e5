"""Plans as other tools write them."""

import subprocess

import pytest

from long_term_task.ledger.errors import InvalidInputError
from long_term_task.ledger.plans import graph
from tests.ledger.specs.test_checklist import outline
from tests.support import row_of

pytestmark = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


@pytest.fixture
def apply(manager, project):
    def apply(text, file="plan.md"):
        (project / file).parent.mkdir(parents=True, exist_ok=True)
        (project / file).write_text(text)
        return manager.apply(file)

    return apply


def goals_of(task):
    return {each["title"]: each for each in task.describe()["goals"]}


def test_every_mark_is_a_box_and_only_a_tick_is_done(apply):
    still_open = ["- [-]", "- [~]", "- [/]", "- [  ]", "- [WIP]", "- [⏳]", "-[ ]", "[ ]", "• [ ]"]
    done = ["- [ x]", "- [X ]", "- [✓]", "- [DONE]", "- 【x】"]
    lines = [f"{mark} Item {n}" for n, mark in enumerate(still_open + done)]
    task = apply("\n".join(["# Marks", *lines, "## Notes", "- [P] means parallel", "- [1] A book"]))
    assert [line[0] for line in outline(task)] == ["-"] * len(still_open) + ["x"] * len(done)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "## Success criteria\n- [ ] Fast\n## Task 1: Index\n- [ ] Add it",
            ["- Task 1: Index", "  - Add it", "- Success criteria", "  - Fast"],
        ),
        (
            "## Steps\n1. Dump\n2. Load\n## Verification\n- [ ] Rows match",
            ["- Steps", "  - Dump", "  - Load", "- Verification", "  - Rows match"],
        ),
        (
            "## Step 1: Dump\nUse pg_dump.\n## Step 2: Load\n## Checklist\n- [ ] Rows match",
            ["- Step 1: Dump", "- Step 2: Load", "- Checklist", "  - Rows match"],
        ),
        (
            "## Phase 1\n### Tasks\n1. Dump\n### Tests\n- [ ] Dumped\n## Phase 2\n- [ ] Load",
            [
                *("- Phase 1", "  - Tasks", "    - Dump", "  - Tests", "    - Dumped"),
                *("- Phase 2", "  - Load"),
            ],
        ),
        (
            "## Task 1\nDump.\n\n**Acceptance criteria:**\n- [x] Dumped\n## Task 2\nLoad.",
            ["x Task 1", "- Task 2"],
        ),
        ("## Stage 1: A\n**Status**: Complete\n## Stage 2: B\n", ["x Stage 1: A", "- Stage 2: B"]),
        ("## 步骤 1：导出\n## 步骤 2：导入 ✅", ["- 步骤 1：导出", "x 步骤 2：导入 ✅"]),
        (
            "## Step 1: Show ✅ in lists\n## Step 2: Add state: done\n## Step 3: Load - DONE",
            ["- Step 1: Show ✅ in lists", "- Step 2: Add state: done", "x Step 3: Load - DONE"],
        ),
        (
            "## Phase 1\n- Dump\n## Success criteria by phase\n### Phase 1\n- [ ] Fast",
            ["- Phase 1", "- Success criteria by phase", "  - Phase 1", "    - Fast"],
        ),
        ("1. Dump\n## Before merging\n- [ ] Fast", ["- Dump", "- Before merging", "  - Fast"]),
        ("- ☐ Dump\n- ☑ Load\n\n☐ Ship", ["- Dump", "x Load", "- Ship"]),
        ("## A\n- ✅ Dump\n## B\n- ⬜️ Load", ["x A", "  x Dump", "- B", "  - Load"]),
        ("- ⬜ Dump\n  - ✅ It is fast", ["- Dump"]),
        ("## Step 1: Dump\n- ✅ It is fast", ["- Step 1: Dump"]),
        ("## Future-proof the API\n- [ ] Dump", ["- Future-proof the API", "  - Dump"]),
        ("## Future proofing\n- [ ] Dump", ["- Future proofing", "  - Dump"]),
        ("1. Dump\n2. Load", ["- Dump", "- Load"]),
        ("1. [x] Dump\n2. Load", ["x Dump", "- Load"]),
        ("## [x] Dump\n## [ ] Load", ["x Dump", "- Load"]),
        ("- [ ] **Dump** it\n- **[x] Load**", ["- **Dump** it", "x **Load**"]),
        (
            "- [ ] Cache\n  - Add the store\n  - Add expiry\n  - [x] Test it",
            ["- Cache", "  - Cache", "  x Test it"],
        ),
    ],
)
def test_the_steps_are_the_goals_and_criteria_come_last(apply, text, expected):
    assert outline(apply(f"# Move the data\n\n{text}\n")) == expected


def test_optional_items_are_skipped_and_listed(apply):
    text = "# F\n- [x] Form\n  - [x] Fields\n  - [ ]* Fuzz\n- [ ] Ship\n## Future work\n- [ ] Skins"
    with pytest.warns(UserWarning, match=r"optional.*\n  line 4: Fuzz\n  line 7: Skins"):
        assert outline(apply(text)) == ["x Form", "  x Fields", "- Ship"]


def test_what_the_plan_rules_out_is_not_done(apply):
    text = "# F\n- [ ] Load\n- [ ] ~~Purge~~ (no need)\n## Rollback plan\n- [ ] Drop the table"
    with pytest.warns(UserWarning, match=r"line 3: ~~Purge.*\n  line 5: Drop the table"):
        assert outline(apply(text)) == ["- Load"]


@pytest.mark.parametrize(
    "heading",
    [
        *("Future", "5. Future Enhancements (v2)", "**Future work**", "Out of scope", "未来计划"),
        *("Out of scope in v1", "Out of scope features", "Future enhancements for v2"),
        *("Future Work Items", "Future goals", "Future Nice-to-haves", "未来版本"),
    ],
)
def test_a_heading_for_later_makes_its_items_optional(apply, heading):
    with pytest.warns(UserWarning, match="line 4: Skins"):
        assert outline(apply(f"# F\n- [ ] Ship\n## {heading}\n- [ ] Skins")) == ["- Ship"]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("Legend:\n- ⬜ Not started\n- ✅ Done", "3, 4"),
        ("## Status\n⬜ Not started\n```\n⬜ An example\n```", "3"),
    ],
)
def test_drawn_boxes_beside_typed_ones_are_named_and_are_no_goals(apply, text, lines):
    with pytest.warns(UserWarning, match=f"drawn box at line {lines} is read as text"):
        assert outline(apply(f"# F\n{text}\n## Work\n- [ ] Ship")) == ["- Work", "  - Ship"]


def test_lists_that_explain_the_plan_or_a_step_are_not_named(apply, recwarn):
    apply(
        "# F\n## Docs\n- [ ] Say so\n  1. Write\n## Notes\n- [P] tasks = different files\n"
        "## Implementation Strategy\n### MVP First\n1. Complete the docs"
    )
    assert not [each for each in recwarn if "has no box" in str(each.message)]


@pytest.mark.parametrize(
    "line",
    [
        *("approval:true", "`approval: true`", "**approval**: true", "Approval: required"),
        *("**Approval:** Yes.", "- a note\n  - _approval: true_"),
    ],
)
def test_an_approval_is_one_however_it_is_written(apply, line):
    assert goals_of(apply(f"- [ ] Review\n  {line}"))["Review"]["kind"] == "approval"


@pytest.mark.parametrize(
    "field", ["`check`: validates the config", "`approval`: required", "`verify`: true"]
)
def test_a_keys_name_in_a_list_of_fields_is_prose(apply, field):
    goal = goals_of(apply(f"- [ ] Build\n  - `name`: text\n  - {field}"))["Build"]
    assert (goal["kind"], goal.get("check"), goal["verify"]) == ("caller", None, False)
    assert goal["acceptance"] == f"- `name`: text\n- {field}"


def test_a_capital_makes_prose_of_an_approval_with_a_warning(apply):
    line = "Approval: by the CFO before launch"
    with pytest.warns(UserWarning, match="Line 2 is read as prose.*`approval: true`"):
        goal = goals_of(apply(f"- [ ] Build\n  {line}"))["Build"]
    assert (goal["kind"], goal["acceptance"]) == ("caller", line)


def test_a_gate_in_bold_leaves_the_keys_beside_it_keys(apply):
    goal = goals_of(apply("- [ ] Review\n  - **Approval**: yes\n  - id: ok"))["Review"]
    assert (goal["kind"], goal["id"]) == ("approval", "ok")


@pytest.mark.parametrize(
    "line",
    [
        *("**Checkpoint**: it works", "Verify: the page loads", "**Run:** make"),
        *("**verify:** the page loads", "`timeout`: how long to wait", "Approval: not needed"),
    ],
)
def test_prose_with_a_colon_stays_prose(apply, line):
    goal = goals_of(apply(f"- [ ] Build\n  {line}"))["Build"]
    assert (goal["kind"], goal.get("check"), goal["acceptance"]) == ("caller", None, line)


@pytest.mark.parametrize(
    "text",
    [
        *("- [ ] Dump\n- Load", "## Steps\n1. Load\n## Docs\n- [ ] Say so"),
        *("## A\n- [d] Load\n## B\n- [ ] Dump", "## A\n- [P] Load\n- [ ] Dump"),
        "## Backend\n1. Load\n## Docs\n- [ ] Say so",
    ],
)
def test_what_may_be_work_and_has_no_box_is_named(apply, text):
    with pytest.warns(UserWarning, match="line 3 has no box"):
        apply(f"# F\n{text}")


@pytest.mark.parametrize(
    "heading", ["Known issues", "3. Open bugs (minor)", "Backlog", "Next steps", "TODO", "已知问题"]
)
def test_plain_bullets_under_a_heading_for_open_work_are_named(apply, heading):
    with pytest.warns(UserWarning, match="line 4 has no box"):
        task = apply(f"# F\n## {heading}\n- ~~Slow~~ - fixed\n- Tabs are lost\n## A\n- [x] Dump")
    assert outline(task) == ["x A", "  x Dump"]


@pytest.mark.parametrize(
    "text",
    [
        *("## Resolved issues\n- Tabs were lost", "## Known issues\n- None."),
        *("## Bugs\n- ~~Slow~~ - fixed\n- ✅ Tabs", "## Step 1: Load\n### Tasks\n- Read it"),
    ],
)
def test_bullets_that_leave_no_work_undone_are_not_named(apply, recwarn, text):
    apply(f"# F\n{text}\n## Step 2: Dump\n- [ ] Write it")
    assert not [each for each in recwarn if "has no box" in str(each.message)]


def test_each_goal_gets_its_own_text_and_the_task_the_rest(apply):
    task = apply(
        "---\ndescription: For May.\n---\n# Port\nKeep the API.\n## Lexer\nIn src/.\n\n"
        "- [ ] Test\n\n```sh\nmake test\n- [ ] no item\n```\n\n- [ ] Code\n\nRun: `make`\n",
        "docs/port.md",
    )
    assert {title: goal["acceptance"] for title, goal in goals_of(task).items()} == {
        "Lexer": "In src/.",
        "Test": "```sh\nmake test\n- [ ] no item\n```",
        "Code": "Run: `make`",
    }
    assert task.config["description"] == "Plan: port.md\n\nFor May.\n\nKeep the API."


def test_another_tools_keys_are_named_and_a_long_item_is_kept_whole(apply):
    item = "Show each line" + " with its price" * 100
    with pytest.warns(UserWarning, match="front matter: title, status, plan"):
        task = apply(f"---\ntitle: Shop\nstatus: draft\nplan: 2\nlang: zh\n---\n- [ ] {item}")
    (goal,) = task.describe()["goals"]
    assert goal["acceptance"] == item and goal["title"].startswith("Show each line")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("---\nchekc: make\n---\n- [ ] a", "line 2: .*Did you mean `check`"),
        ("- [ ] a\n  aproval: true", "line 2: .*Did you mean `approval`"),
        ("- [ ] a\n- [ ] b\n  retries: many", "line 3: `retries` must be a whole number"),
        ("- [ ] a\n  check: `make` passes", "line 2: Write the value"),
        ("- [ ] a\n\nText\n\n    - [ ] b", "line 5: This looks like an item"),
        ("- [ ] a\n\n<details>\n- [ ] b\n</details>", "line 4: This looks like an item"),
        ("| a | [ ] |\n|---|---|", "line 1: This looks like an item"),
        ("# P\nMake it fast.\n## Success criteria\n- [ ] Fast", "line 4: .*none says what to do"),
        ("- [ ] a\n\n```sh\nmake\n\n- [ ] b\n", "line 3: This is never closed"),
        ("- [ ] a\n\n<!-- note\n- [ ] b", "line 3: This is never closed"),
        ("- [ ] a\n  check:make test", "line 2: .*Write it as `check: VALUE`"),
        ("- [ ] a\n  **check:** make test", "line 2: .*Write it as `check: VALUE`"),
        ("- [ ] a\n  - b\n  - `check: make test`", "line 3: .*Write it as `check: VALUE`"),
        ("- [ ] a\n  **run**: make", "line 2: .*Write it as `run: VALUE`"),
        ("- [ ] a\n  **approval**: by Ann", "line 2: .*`approval: true`.*with a capital"),
        ("- [ ]* a", "All its items are optional"),
    ],
)
def test_what_would_be_misread_is_refused_with_its_line(apply, manager, text, message):
    with pytest.raises(InvalidInputError, match=message):
        apply(text)
    assert manager.list_tasks() == []


def test_an_item_carries_a_goals_keys_until_the_file_drops_them(apply, cli, project):
    text = (
        "# P\n- [ ] Build\n  It links.\n  check: `make -k # all`\n  id: build\n"
        "- [ ] Model\n  - id: a number\n  - name: text\n  - check: test -f a\n"
        "- [x] Sign\n\nApproval: true\n\n- [ ] Ship\n  - run: ./ship\n  - needs: [build]\n"
    )
    task = apply(text)
    build, model, sign, ship = task.describe()["goals"]
    assert (build["id"], build["check"], build["acceptance"]) == (
        "build",
        "make -k # all",
        "It links.",
    )
    assert (model["check"], model["acceptance"]) == ("test -f a", "- id: a number\n- name: text")
    assert (sign["kind"], sign["status"]) == ("approval", "todo")
    assert (ship["kind"], ship["needs"]) == ("run", ["build"])
    assert "Nothing changed" in cli("apply", "plan.md").out
    (project / "plan.md").write_text(text.replace("Approval: true", ""))
    assert "Removed the approval of" in cli("apply", "plan.md").out


def test_a_section_stays_one_and_the_name_tells_plans_apart(apply):
    login = apply("## 1. Setup\n- [ ] Table\n## 2. Tests\n- [ ] Wrong password", "login.md")
    assert outline(login) == ["- 1. Setup", "  - Table", "- 2. Tests", "  - Wrong password"]
    search = apply("## 1. Setup\n- [ ] Index", "search/tasks.md")
    mail = apply("# Implementation Plan\n- [ ] Mailer", ".kiro/specs/mail/tasks.md")
    assert [each.name for each in (login, search, mail)] == ["login", "search", "mail"]


def test_a_checklist_works_in_the_root_of_its_project(apply, project):
    def folder(file, front=""):
        return row_of(apply(f"{front}# {file}\n- [ ] a", file)).spec.cwd

    subprocess.run(["git", "init", "-q", project / "repo"], check=True)
    (project / ".git").mkdir()  # Codex's sandbox leaves such an empty folder behind.
    assert folder("repo/docs/plans/a.md") == str(project / "repo")
    assert folder("repo/docs/b.md", "---\ncwd: .\n---\n") == str(project / "repo/docs")
    assert folder("bare/.kiro/specs/login/tasks.md") == str(project / "bare")


def test_a_task_of_an_earlier_release_keeps_its_name_folder_and_progress(apply, manager, project):
    subprocess.run(["git", "init", "-q", project], check=True)
    (folder := project / "specs/login").mkdir(parents=True)
    stored = manager.apply({"name": "1. Setup", "cwd": str(folder), "goals": ["Table", "Form"]})
    stored.done()
    for _ in range(2):
        task = apply("## 1. Setup\n- [ ] Table\n- [ ] Form", "specs/login/tasks.md")
        assert (task.id, task.name, row_of(task).spec.cwd) == (stored.id, "1. Setup", str(folder))
        assert outline(task) == ["x Table", "- Form"]


def test_the_keys_for_a_repository_work_in_a_checklist(apply):
    front = "---\nagent: claude\nproject: shop\nprotect: tests/**\n---\n"
    with pytest.warns(UserWarning, match="front matter: project"):
        task = apply(f"{front}- [ ] Port\n  protect: *.lock, docs/\n  commit: false")
    assert row_of(task).spec.protect == ["tests/**"]
    with task._workspace.reading(task.id) as (tx, row):
        (goal,) = graph.all_goals(tx, row)
    assert (goal.spec.protect, goal.spec.commit) == (["*.lock", "docs/"], False)
