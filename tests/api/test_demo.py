"""What `make demo` runs."""

import subprocess
import sys

import pytest

from tests import servers
from tests.support import REPOSITORY


@pytest.mark.slow
def test_the_demo_catches_the_agent_shows_the_change_and_marks_the_invention(tmp_path):
    folder = tmp_path / "demo"
    servers.skip_migration(folder / "work")
    demo = REPOSITORY / "examples" / "overnight" / "demo.py"
    night, inbox = subprocess.check_output([sys.executable, demo, folder], text=True).split(
        "$ ltt inbox"
    )
    assert "is a script" in night
    assert "# -assert fee(50) == 0" in night
    assert "assert fee(50) == 0" in (folder / "shop/tests/fees.py").read_text()
    assert "protected, and put back: tests/fees.py" in inbox
    assert "Pro costs [$20 → $25] a month" in inbox
    assert "not found in its source: Students pay nothing." in inbox
    assert "the source says so: Pro is $25. (was: Pro is $20.)" in inbox
    assert "Students pay nothing." in (folder / "inbox.html").read_text()
