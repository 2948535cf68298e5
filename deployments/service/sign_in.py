"""Sign-in links and cookies for the owner's page: a moment of expiry, signed with a key.

The key is in the service's folder, so both outlast a restart, and deleting it ends them all.
"""

from __future__ import annotations

import hmac
import secrets
import time
from pathlib import Path
from typing import Literal

from long_term_task.deployments.service import state_file
from long_term_task.ledger import workdir
from long_term_task.operations import trust
from long_term_task.operations.workspace import Workspace

LINK_SECONDS = 24 * 3600
PARAMETER = "sign-in"
Use = Literal["link", "cookie"]


def address(ws: Workspace, page_url: str, seconds: int = LINK_SECONDS) -> str:
    """A link that signs the owner in. Anyone else gets the bare address."""
    if not trust.is_owner(ws):
        return page_url
    return f"{page_url}?{PARAMETER}={issue(ws.work_dir, 'link', seconds)}"


def ensure_key(work_dir: Path) -> None:
    if not _key_path(work_dir).exists():
        workdir.write_atomically(_key_path(work_dir), secrets.token_hex())


def issue(work_dir: Path, use: Use, seconds: int) -> str:
    ensure_key(work_dir)
    return _signed(work_dir, use, str(int(time.time()) + seconds))


def is_valid(work_dir: Path, use: Use, token: str) -> bool:
    expiry = token.partition(".")[0]
    try:
        is_ours = hmac.compare_digest(token.encode(), _signed(work_dir, use, expiry).encode())
    except FileNotFoundError:
        return False
    return is_ours and time.time() < int(expiry)


def _signed(work_dir: Path, use: Use, expiry: str) -> str:
    digest = hmac.digest(_key_path(work_dir).read_bytes(), f"{use} {expiry}".encode(), "sha256")
    return f"{expiry}.{digest[:16].hex()}"


def _key_path(work_dir: Path) -> Path:
    return state_file.folder(work_dir) / "page.key"
