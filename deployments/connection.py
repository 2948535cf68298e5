"""Which Prefect server to use, and the environment in which ltt's own processes use it.

Prefect also reads its settings from files in the current folder, which a cloned repository can
supply. So ltt reads only the environment and the user's profile, and imports Prefect only in
processes that start in its own folder with the settings that it found.
"""

from __future__ import annotations

import json
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from long_term_task.ledger import workdir
from long_term_task.ledger.errors import PrefectError

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_CLIENT_PREFIXES = ("PREFECT_API_", "PREFECT_CLIENT_", "PREFECT_CLOUD_", "PREFECT_UI_URL")


@dataclass(frozen=True)
class Connection:
    settings: dict[str, str] = field(repr=False)
    """The PREFECT_* variables that lead a client to the server."""

    @property
    def api_url(self) -> str:
        return self.settings["PREFECT_API_URL"].rstrip("/")

    @property
    def shown_url(self) -> str:
        parts = urlsplit(self.api_url)
        return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()

    def environment(self, work_dir: Path, env: Mapping[str, str]) -> dict[str, str]:
        """`env` with this server in place of whatever it said about Prefect."""
        inherited = {name: value for name, value in env.items() if not name.startswith("PREFECT_")}
        own = {"PREFECT_HOME": str(prefect_home(work_dir)), "LTT_WORK_DIR": str(work_dir)}
        if urlsplit(self.api_url).hostname in ("127.0.0.1", "localhost"):
            bypassed = env.get("no_proxy") or env.get("NO_PROXY")
            own["no_proxy"] = ",".join(filter(None, (bypassed, "127.0.0.1", "localhost")))
        return inherited | self.settings | own | _NO_TELEMETRY


def prefect_home(work_dir: Path) -> Path:
    home = work_dir / "prefect"
    home.mkdir(mode=0o700, exist_ok=True)
    return home


def configured(env: Mapping[str, str]) -> Connection | None:
    """The server that the user's environment or active profile names."""
    settings = {
        name: value
        for name, value in (_profile(env) | dict(env)).items()
        if name.startswith(_CLIENT_PREFIXES) and value
    }
    return Connection(settings) if "PREFECT_API_URL" in settings else None


def _profile(env: Mapping[str, str]) -> dict[str, str]:
    home = env.get("PREFECT_HOME") or "~/.prefect"
    named = env.get("PREFECT_PROFILES_PATH") or os.path.join(home, "profiles.toml")
    path = Path(workdir.absolute(named, "/", env))
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise PrefectError(f"Can't read the Prefect profiles in {path}: {error}. Fix it.") from None
    profile = data.get("profiles", {}).get(env.get("PREFECT_PROFILE") or data.get("active"), {})
    return {
        name.upper(): value if isinstance(value, str) else json.dumps(value)
        for name, value in profile.items()
    }
