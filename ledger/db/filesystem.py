"""Whether a SQLite ledger is on a filesystem that is unsafe for it."""

from __future__ import annotations

from pathlib import Path

import psutil

from long_term_task.ledger.db.store import Store

# The last row has folders that a virtual machine shares with its host.
_NETWORK_TYPES = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "webdav", "davfs", "afs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "rclone", "s3fs", "gcsfuse"),
    *("9p", "vboxsf", "vmhgfs-fuse"),
}


def network_hazard(store: Store) -> str | None:
    """What is wrong with the ledger's place and what to do, if it is on a network filesystem."""
    if store.url:
        return None
    file = Path(store.location).resolve()
    above = [m for m in psutil.disk_partitions(all=True) if file.is_relative_to(m.mountpoint)]
    # Of two mounts at one point, the later hides the earlier.
    mount = max(reversed(above), key=lambda each: len(each.mountpoint), default=None)
    if mount is None or mount.fstype.removeprefix("fuse.") not in _NETWORK_TYPES:
        return None
    return (
        f"{file} is on a network filesystem ({mount.fstype}), where SQLite can lose or damage "
        "data. Move the work directory to a local disk, or set LTT_DATABASE_URL to use PostgreSQL."
    )
