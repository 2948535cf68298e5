"""How an agent starts this very ltt. Its shell may be a login shell, which resets the PATH."""

from __future__ import annotations

import sys
from pathlib import Path


def argv() -> list[str]:
    """-P keeps a project's own modules from standing in."""
    script = Path(sys.executable).with_name("ltt")
    return [str(script)] if script.is_file() else [sys.executable, "-P", "-m", "long_term_task"]
