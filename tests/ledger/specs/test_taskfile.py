"""Task files as people write and save them."""

import pytest

from long_term_task import TaskManager
from long_term_task.ledger.errors import InvalidInputError, LimitError


def apply(project, text, encoding="utf-8"):
    (project / "task.yaml").write_bytes(text.encode(encoding))
    return TaskManager().apply("task.yaml")


@pytest.mark.parametrize(
    ("text", "line", "remedy"),
    [
        ("shedule: daily\ngoals: [a]", 2, "Did you mean `schedule`"),
        ("schedule: 61 9 * * *\ngoals: [a]", 2, "cron line"),
        ("schedule: */5 * * * *\ngoals: [a]", 2, "in quotes"),
        ("goals: [a]\ntimezone: Mars/Base", 3, "IANA name"),
        ("goals:\n- id: a\n- id: a", 4, "Rename one"),
        ("goals:\n- id: a\n  needs: [b]\n- id: b", 4, "Remove one"),
        ("goals:\n- id: a\n- id: b\n  needs: [c]", 5, "Use one of: a, b"),
        ("goals:\n- id: a\n  timeout: 10", 4, "number and a unit"),
        ("goals:\n- id: a\n  retries: many", 4, "whole number"),
        ("goals:\n- id: a\n  run:", 4, "Fill it in"),
        ("goals:\n- id: a\n  check: ! grep TODO notes", 4, "in quotes"),
        ("goals:\n- Note: call them", 3, "in quotes"),
        ("goals:\n\t- a", 3, "plain spaces"),
        ("goals: [a]\ngoals: [b]", 3, "Keep one"),
        ("goals: [a]\n```", 3, "Remove the ```"),
        ("lang:\xa0en\ngoals: [a]", 2, "plain space"),
        ("goals:\n- run:\xa0make", 3, "plain space"),
        ("goals: []", 2, "at least one"),
    ],
)
def test_a_bad_file_names_the_line_and_the_remedy_and_stores_nothing(project, text, line, remedy):
    with pytest.raises(InvalidInputError, match=f"task.yaml, line {line}: .*{remedy}"):
        apply(project, f"name: job\n{text}\n")
    assert TaskManager().list_tasks() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "gb18030"])
def test_files_saved_on_windows_read_the_same(project, encoding):
    task = apply(project, "name: 论文\r\ngoals:\r\n  - 写笔记\r\n", encoding)
    assert (task.name, task.goals) == ("论文", ["写笔记"])


def test_titles_that_look_like_other_types_stay_as_written(project):
    task = apply(project, "name: job\ngoals: [yes, 1.10, 09:00, 2030-01-01]")
    assert task.goals == ["yes", "1.10", "09:00", "2030-01-01"]


def test_a_file_is_limited_in_size_also_after_aliases(project):
    aliases = "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40))
    for text in ("#" * (5 * 2**20 + 1), f"k0: &k0 text\n{aliases}"):
        with pytest.raises(LimitError, match="5 MiB"):
            apply(project, text)
