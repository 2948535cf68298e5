"""What `make demo` runs."""

import subprocess
import sys

import pytest

from tests.support import REPOSITORY


@pytest.mark.slow
def test_the_demo_ends_with_a_changed_price_a_failed_item_and_the_inbox(on_prefect, tmp_path):
    demo = REPOSITORY / "examples" / "price-watch" / "demo.py"
    shown = subprocess.check_output([sys.executable, demo, tmp_path / "demo"], text=True)
    brief, inbox = shown.split("$ ltt inbox")
    assert "- ✏️ Acme charges $25. (the source says so)\n  - Was: Acme charges $20.\n" in brief
    assert "- 🆕 Umbrella" in brief
    assert "3 done, 1 failed" in inbox and "It names no price" in inbox
