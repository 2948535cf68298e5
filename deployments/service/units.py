"""Units that have the system start the service at boot or login. They hold no secrets."""

from __future__ import annotations

import plistlib
import zlib
from collections.abc import Mapping
from pathlib import Path

from long_term_task.deployments.service import control, state_file

_PASSED_ON = ("PATH", "LANG", "PREFECT_HOME", "PREFECT_PROFILE")


def systemd(work_dir: Path, port: int | None, env: Mapping[str, str]) -> str:
    def quoted(word: str) -> str:
        escaped = word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        return f'"{escaped.replace("%", "%%")}"'

    argv = control.foreground_command(work_dir, port)
    return "\n".join(
        [
            "# Save as ~/.config/systemd/user/ltt.service, then run:",
            "#   systemctl --user enable --now ltt && loginctl enable-linger",
            "# Secrets such as LTT_DATABASE_URL go in the EnvironmentFile, as NAME=value lines.",
            "[Unit]",
            "Description=ltt: long-term tasks",
            "",
            "[Service]",
            f"ExecStart={' '.join(quoted(word).replace('$', '$$') for word in argv)}",
            *(f"Environment={quoted(f'{name}={env[name]}')}" for name in _PASSED_ON if name in env),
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
            "EnvironmentVariables": {name: env[name] for name in _PASSED_ON if name in env},
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ExitTimeOut": 60,
            "StandardOutPath": log,
            "StandardErrorPath": log,
        }
    ).decode()
