"""A temporary home in which the real clients know only the scripted models."""

import os
import shlex
import socket
import tempfile
from pathlib import Path

from tests.clients.model import Messages, Model, Responses
from tests.support import LTT

KEY = "sk-made-up-for-a-scripted-model"
SUBSCRIPTION = {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": KEY}
"""Claude Code reports a plan's limit only when it is logged in with a plan."""
LOGGED_OUT = {"ANTHROPIC_API_KEY": "", "SCRIPTED_KEY": ""}

_CODEX_CONFIG = """\
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
request_max_retries = 0
stream_max_retries = 1
"""


def isolated_folder():
    """Anywhere else, a client could find the user's login and spend their money."""
    folder = os.environ.get("LTT_TEST_CLIENTS")
    has_only_loopback = [name for _, name in socket.if_nameindex()] == ["lo"]
    if not (folder and has_only_loopback and os.environ["PATH"] == f"{folder}/bin"):
        raise RuntimeError("Real clients run only under scripts/with-clients: make test-clients.")
    return Path(folder)


class Offline:
    """`env` is a client's whole environment, and `models` has each client's model."""

    def __init__(self):
        self.home = Path(tempfile.mkdtemp(prefix="home-", dir=isolated_folder()))
        self.models = {"claude": Model(Messages()), "codex": Model(Responses())}
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.home}/bin:{os.environ['PATH']}",
            "TMPDIR": os.environ["TMPDIR"],
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "DO_NOT_TRACK": "1",
            "ANTHROPIC_BASE_URL": self.models["claude"].url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "1",
            "SCRIPTED_KEY": KEY,
        }
        (self.home / "bin").mkdir()
        (self.home / "bin/ltt").symlink_to(LTT)
        # Codex runs commands in a login shell, which would go back to the system's PATH.
        (self.home / ".profile").write_text(f"PATH={shlex.quote(self.env['PATH'])}\n")
        self.codex_config = self.home / ".codex/config.toml"
        self.codex_config.parent.mkdir()
        self.codex_config.write_text(_CODEX_CONFIG.format(url=self.models["codex"].url))

    def close(self):
        for model in self.models.values():
            model.close()
