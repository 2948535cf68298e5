"""What `make demo` runs."""

import subprocess

import pytest

from tests.support import LTT, REPOSITORY


@pytest.mark.slow
def test_the_demo_ends_with_every_kind_of_line_even_with_one_commit(on_prefect, project, tmp_path):
    (project / "main.py").write_text("pass\n" * 100)
    identity = ["-c", "user.name=Test Author", "-c", "user.email=test@example.invalid"]
    for args in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run(["git", *identity, *args], check=True, capture_output=True)
    demo = REPOSITORY / "examples" / "repo-watch" / "demo.sh"
    shown = subprocess.check_output([demo, LTT, project, tmp_path / "demo"], text=True)
    assert "- 🆕 requirements-demo.txt lists left-pad." in shown
    assert "- ✏️ The history has 2 commits.\n  - Was: The history has 1 commit." in shown
    assert shown.endswith("- ➡️ The largest file is main.py.\n")
