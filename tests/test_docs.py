"""The manual's examples are real: its commands parse, its task files apply, and its tours run."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import click
import pytest
import yaml

from long_term_task import TaskManager
from long_term_task.cli.app import app
from long_term_task.ledger.execution import attempts
from tests.ledger.execution.turns import on_goal, spend
from tests.support import LTT, REPOSITORY

PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "examples/*/*.md")
    for page in REPOSITORY.glob(pattern)
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda p: str(p.relative_to(REPOSITORY)))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def require_known(words):
    """The command and its options exist."""
    command, context = app, click.Context(app)
    words = iter(words)
    for word in words:
        if word.startswith("--"):
            options = {flag: each for each in command.params for flag in each.opts}
            flag = word.partition("=")[0]
            assert flag in options, f"ltt {command.name} has no {flag}"
            if not options[flag].is_flag and "=" not in word:
                next(words, None)
        elif isinstance(command, click.Group) and re.fullmatch("[a-z]+", word):
            command = command.get_command(context, word)
            assert command, f"there is no command {word}"


@each_page
def test_a_pages_commands_task_files_code_and_links_hold(page, project):
    text = page.read_text()
    lines = [line for block in blocks(page, "sh") for line in block.replace("\\\n", "").split("\n")]
    for line in lines + re.findall(r"(?<!`)`(ltt [^`]+)`", text):
        if found := re.search(r"(?:^\s*|\$\()ltt ([^|&;)#>]+)", line):
            require_known(shlex.split(re.sub("[\"']", "", found[1])))
    for number, block in enumerate(blocks(page, "yaml")):
        if {"name", "goals"} <= set(yaml.safe_load(block)):
            (project / f"{number}.yaml").write_text(block)
            assert TaskManager().apply(f"{number}.yaml").total_steps
    for block in blocks(page, "python"):
        compile(block, str(page), "exec")
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([\w-]+))?\)", text):
        target = page.parent / path if path else page
        assert target.exists(), f"{path} is missing"
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, f"{path} has no heading {anchor}"


def test_the_index_lists_every_page():
    docs = REPOSITORY / "docs"
    listed = {"README.md", *re.findall(r"\]\(([^)#]+)", (docs / "README.md").read_text())}
    assert {str(page.relative_to(docs)) for page in docs.rglob("*.md")} - listed == set()


def tour(page, skip=0):
    script = "\n".join(blocks(REPOSITORY / page, "sh")[skip:])
    env = os.environ | {"PATH": f"{Path(LTT).parent}:{os.environ['PATH']}"}
    ended = subprocess.run(
        ["sh", "-ec", script], env=env, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def test_the_start_works_as_written(project, on_prefect):
    (project / "count.yaml").write_text(blocks(REPOSITORY / "docs/start.md", "yaml")[0])
    printed = tour("docs/start.md")
    assert "Next: Draft" in printed
    assert "- ✏️ The data has 1200 rows\n  - Was: The data has 1000 rows" in printed
    assert "<ins>1200</ins>" in (project / "report.html").read_text()


def test_the_how_to_on_findings_works_as_written():
    printed = tour("docs/how-to/track-findings.md")
    assert "- ✏️ The plan costs $29 a month." in printed
    assert "Was: The plan costs $25 a month." in printed


def test_the_chinese_quick_start_works_as_written():
    printed = tour("README.zh.md", skip=2)
    assert "- ✏️ 专业版每月 25 美元\n  - 原为：专业版每月 20 美元" in printed
    assert "- 🆕 新增法兰克福机房" in printed


def test_the_readmes_inbox_is_what_such_a_night_gives(manager, make, project, cli, clock):
    (project / "task.yaml").write_text(blocks(REPOSITORY / "README.md", "yaml")[0])
    task = manager.apply("task.yaml")

    def report(goal_id, result):
        def complete(tx, row, goal):
            attempts.complete(tx, row, attempts.begin(tx, row, goal), attempts.Output(result))

        on_goal(task, goal_id, complete)

    task.finding_add("Pro costs $20 a month.")
    for each in (("g1.1", "Pro: $20 a month"), ("g1.2", "Dublin"), ("g2", None)):
        report(*each)
    clock.advance(22 * 3600)
    make(["a"], name="team-plan").ask("a", "Is the reseller discount in scope?")
    clock.advance(3 * 3600)
    report("g1.1", "Pro: $25 a month")
    report("g1.2", "Dublin\nFrankfurt")
    spend(task, usd=0.14, tokens=21_000, goal_id="g2")
    for text in ("Pro costs $25 a month.", "A region opened in Frankfurt."):
        task.finding_add(text)
    task.brief(publish=True)
    shown, printed = (
        re.sub(r"\b[0-9a-f]{8}\b", "ID", text).splitlines()
        for text in (blocks(REPOSITORY / "README.md", "text")[0], cli("inbox").out)
    )
    assert [line for line in printed if line in shown and line] == [*filter(None, shown)]
