"""Which Prefect server to use, and the environment in which ltt's own processes use it.

Prefect also reads its settings from files in the current folder, which a cloned repository can
supply. So ltt reads only the environment and the user's profile, and imports Prefect only in
processes that start in its own folder with the settings that it found.
"""

from __future__ import annotations

import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from long_term_task import network
from long_term_task.deployments.service import state_file
from long_term_task.ledger import workdir
from long_term_task.ledger.errors import PrefectError

_NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
}
_QUIET = {"PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "WARNING"}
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

    @property
    def ui_url(self) -> str:
        if named := self.settings.get("PREFECT_UI_URL"):
            return named
        cloud = r"//api\.(prefect\.cloud)/api/accounts/([^/]+)/workspaces/"
        return re.sub(cloud, r"//app.\1/account/\2/workspace/", self.shown_url).removesuffix("/api")

    def environment(self, work_dir: Path, env: Mapping[str, str]) -> dict[str, str]:
        """`env` with this server in place of whatever it said about Prefect."""
        inherited = {name: value for name, value in env.items() if not name.startswith("PREFECT_")}
        own = {"PREFECT_HOME": str(prefect_home(work_dir)), "LTT_WORK_DIR": str(work_dir)}
        return (
            network.for_prefect(inherited, self.api_url)
            | self.settings
            | own
            | _NO_TELEMETRY
            | _QUIET
        )

    def adopt(self, work_dir: Path, env: Mapping[str, str]) -> None:
        """Give this whole process over to using the server. Call it before importing Prefect."""
        environment = self.environment(work_dir, env)
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(prefect_home(work_dir))


def prefect_home(work_dir: Path) -> Path:
    return Path(workdir.make_subfolder(work_dir, "prefect"))


def find(work_dir: Path, env: Mapping[str, str]) -> Connection | None:
    """The service's server if it is up and in reach, and otherwise the user's own, if any."""
    if (service := state_file.current(work_dir)) and service.ready and service.is_in_reach:
        return Connection(service.settings)
    return configured(work_dir, env)


def configured(work_dir: Path, env: Mapping[str, str]) -> Connection | None:
    """The server that the user's environment or active profile names."""
    settings = {
        name: value
        for name, value in (_profile(env) | dict(env)).items()
        if name.startswith(_CLIENT_PREFIXES) and value
    }
    # A shell that has run `ltt env` still names the service's own server after `ltt down`. The
    # password tells, since the port can change, and can pass to a server of the user's own.
    last, password = state_file.last(work_dir), settings.get("PREFECT_API_AUTH_STRING")
    is_own = last and last.own_server and password == last.settings["PREFECT_API_AUTH_STRING"]
    return Connection(settings) if "PREFECT_API_URL" in settings and not is_own else None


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
