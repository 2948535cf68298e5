"""Where a ledger may be: behind a connection pooler, but not on a network filesystem."""

import os
import shutil
import socket
import tempfile
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import sqlalchemy as sa

from long_term_task import TaskManager
from long_term_task.handlers.group import ProcessGroup
from long_term_task.ledger.db.filesystem import network_hazard
from tests.ledger.helpers import goals
from tests.support import wait_for, write_task


@pytest.fixture
def pooled_url(postgres_url):
    """PgBouncer in transaction mode, with one server connection for all its clients."""
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    assert program, "This test needs PgBouncer: apt-get install pgbouncer."
    url = sa.make_url(postgres_url)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    password = f" password={url.password}" if url.password else ""

    def is_listening():
        assert pooler.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with tempfile.TemporaryDirectory() as folder, ProcessGroup() as group:
        settings = Path(folder, "pgbouncer.ini")
        settings.write_text(
            f"[databases]\n* = host={url.host} port={url.port or 5432} user={url.username}"
            f"{password}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            "unix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        not_root = ["--user", "nobody"] if os.getuid() == 0 else []
        pooler = group.start([program, *not_root, str(settings)])
        wait_for(is_listening)
        yield url.set(host="127.0.0.1", port=port).render_as_string(hide_password=False)


@pytest.mark.postgres
def test_a_ledger_works_behind_pgbouncer_in_transaction_mode(pooled_url, project, monkeypatch):
    monkeypatch.setenv("LTT_DATABASE_URL", pooled_url)
    first, second = TaskManager(), TaskManager()
    with closing(first._workspace.store), closing(second._workspace.store):
        file = write_task(project, goals(*"abcdefghijkl"))
        handles = [first.apply(file), second.apply(file)]
        for task in handles * 6:
            task.done()
        assert [task.describe()["status"] for task in handles] == ["completed"] * 2


@pytest.mark.parametrize(
    ("mounts", "found"),
    [
        ([("/", "ext4"), ("{work}", "nfs4")], "nfs4"),
        ([("{work}", "autofs"), ("{work}", "fuse.sshfs"), ("/", "apfs")], "fuse.sshfs"),
        ([("/", "nfs"), ("{work}", "ext4")], None),
        ([("/", "ext4"), ("{work}/led", "smbfs")], None),
        ([], None),
    ],
)
def test_sqlite_on_a_network_filesystem_is_reported(store, database, monkeypatch, mounts, found):
    table = [
        SimpleNamespace(mountpoint=point.format(work=store.own_dir.resolve()), fstype=kind)
        for point, kind in mounts
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda **kind: table if kind["all"] else [])
    hazard = network_hazard(store)
    if found and database == "sqlite":
        assert f"network filesystem ({found})" in hazard and "LTT_DATABASE_URL" in hazard
    else:
        assert hazard is None
