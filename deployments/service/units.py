"""Units that have the system start the service at boot or login.

Others can read a unit, so the service's settings go in an owner-only file that the unit names.
"""

from __future__ import annotations

import json
import plistlib
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from long_term_task.deployments import connection
from long_term_task.deployments.service import control, state_file
from long_term_task.ledger import workdir
from long_term_task.ledger.errors import InvalidInputError

_PASSED_ON = ("PATH", "LANG", "PREFECT_HOME", "PREFECT_PROFILE")
_FILE_VARIABLE = "LTT_UNIT_SETTINGS"
_SAVED = {
    *("LTT_DATABASE_URL", "LTT_MAX_AGENTS", "LTT_LEASE", "LTT_LOG", "LTT_NLI_MODEL"),
    *("PREFECT_PROFILES_PATH", "TZ", "HF_HOME", "HF_ENDPOINT", "SSL_CERT_FILE", "SSL_CERT_DIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
}


def save_settings(
    work_dir: Path, env: Mapping[str, str], warn: Callable[[str], None], also: Collection[str] = ()
) -> None:
    """Keep what the service needs of `env`, and the variables `also`, for a unit to start it."""
    server = connection.configured(work_dir, env)
    settings = {
        name: value
        for name, value in env.items()
        if name in _SAVED
        or name in also
        or (server and name in server.settings)
        or (name.startswith("PG") and env.get("LTT_DATABASE_URL"))  # They complete the address.
    }
    path = _settings_file(work_dir)
    with suppress(InvalidInputError):
        if dropped := sorted(_read(path).keys() - settings.keys()):
            warn(
                f"The unit no longer has {', '.join(dropped)}, which this shell doesn't set. To "
                "keep them, set them and print the unit again."
            )
    path.touch(0o600)
    path.chmod(0o600)
    workdir.write_atomically(path, json.dumps(settings, indent=2, sort_keys=True) + "\n")


def with_saved_settings(env: Mapping[str, str]) -> Mapping[str, str]:
    """If a unit started this process, add its settings. What the unit itself sets comes first."""
    if not (path := env.get(_FILE_VARIABLE)):
        return env
    return _read(Path(path)) | {k: v for k, v in env.items() if k != _FILE_VARIABLE}


def _read(path: Path) -> dict[str, str]:
    try:
        return {name: str(value) for name, value in json.loads(path.read_bytes()).items()}
    except (OSError, ValueError, AttributeError) as error:
        raise InvalidInputError(
            f"Can't read the service's settings in {path} ({error}). Run `ltt up --print-unit` "
            "again, in a shell that has them."
        ) from None


def _settings_file(work_dir: Path) -> Path:
    return state_file.folder(work_dir) / "unit-settings.json"


def _variables(work_dir: Path, env: Mapping[str, str]) -> dict[str, str]:
    passed_on = {name: env[name] for name in _PASSED_ON if name in env}
    return passed_on | {_FILE_VARIABLE: str(_settings_file(work_dir))}


def systemd(work_dir: Path, port: int | None, env: Mapping[str, str]) -> str:
    def quoted(word: str) -> str:
        escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'"{escaped.replace("%", "%%")}"'

    argv = control.foreground_command(work_dir, port)
    return "\n".join(
        [
            "# Save as ~/.config/systemd/user/ltt.service, then run:",
            "#   systemctl --user enable --now ltt && loginctl enable-linger",
            "# Variables that your goals need go in the EnvironmentFile, as NAME=value lines.",
            "[Unit]",
            "Description=ltt: long-term tasks",
            "",
            "[Service]",
            f"ExecStart={' '.join(quoted(word).replace('$', '$$') for word in argv)}",
            *(f"Environment={quoted(f'{k}={v}')}" for k, v in _variables(work_dir, env).items()),
            f"EnvironmentFile=-{str(state_file.folder(work_dir) / 'env').replace('%', '%%')}",
            "KillMode=mixed",
            "Restart=on-failure",
            "RestartSec=5",
            "",
            "[Install]",
            "WantedBy=default.target",
        ]
    )


def launchd(work_dir: Path, port: int | None, env: Mapping[str, str]) -> str:
    log = str(state_file.log_path(work_dir, "service"))
    return plistlib.dumps(
        {
            "Label": f"ltt.{zlib.crc32(bytes(work_dir)):08x}",
            "ProgramArguments": control.foreground_command(work_dir, port),
            "EnvironmentVariables": _variables(work_dir, env),
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": 60,
            "StandardOutPath": log,
            "StandardErrorPath": log,
        }
    ).decode()
