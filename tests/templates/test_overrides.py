"""Templates in the work directory."""

import pytest

from long_term_task import LongTermTaskError


@pytest.fixture
def task(manager, work_dir):
    task = manager.create_task("job", ["Look"])
    (work_dir / "templates").mkdir()
    return task


def test_an_override_counts_from_when_it_appears_until_it_goes(task, work_dir):
    built_in = task.brief()["text"]
    override = work_dir / "templates" / "brief.en.md.j2"
    override.write_text("Mine: {{ topic }}")
    assert task.brief()["text"] == "Mine: job\n"
    override.unlink()
    assert task.brief()["text"] == built_in


@pytest.mark.parametrize(
    "fault", ["{% if %}", "{{ unknown }}", "{{ topic.__class__ }}", "{{ changed.append(1) }}"]
)
def test_a_broken_or_unsafe_override_names_its_line_and_loses_nothing(task, work_dir, fault):
    (work_dir / "templates" / "brief.en.md.j2").write_text(f"Fine\n\n{fault}\n")
    task.done(findings=["It rains."])
    assert "🆕 It rains." in (task.task_dir / "briefs" / "brief-0001.md").read_text()
    with pytest.raises(LongTermTaskError, match=r"brief\.en\.md\.j2, line 3: "):
        task.brief()
