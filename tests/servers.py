"""Real Prefect servers, started without the migration that is half of a first start."""

import fcntl
import os
import shutil
from contextlib import contextmanager

from long_term_task.deployments import server
from long_term_task.handlers.group import ProcessGroup
from long_term_task.ledger import workdir
from tests.support import REPOSITORY

# It outlasts a run of the tests. The database in it is named after Prefect's version.
_KEPT = REPOSITORY / "build" / "test-server"


def skip_migration(work_dir):
    """Leaves the work directory with the empty databases that earlier servers would have left."""
    workdir.prepare(str(work_dir), named=False)
    template = server.empty_database(work_dir)
    for path in (template, template.with_name("prefect.db")):
        shutil.copyfile(_empty_database(), path)


@contextmanager
def running(folder, **settings):
    """A server with a password and no UI. Gives the connection to it, once it answers."""
    skip_migration(folder)
    with ProcessGroup() as group, (folder / "server.log").open("wb") as log:
        with server.listen(0) as listener:
            used = server.connection_to(listener, server.new_password())
            env = used.environment(folder, os.environ) | {"PREFECT_SERVER_UI_ENABLED": "false"}
            server.start(group, listener, env | settings, log)
        _wait_for(used)
        yield used


def _empty_database():
    workdir.prepare(str(_KEPT), named=False)
    with (_KEPT / "server.log").open("ab") as log:
        fcntl.flock(log, fcntl.LOCK_EX)  # The other workers wait for it, rather than migrate too.
        if not server.empty_database(_KEPT).exists():
            with server.temporary(_KEPT, os.environ, log) as used:
                _wait_for(used)
    return server.empty_database(_KEPT)


def _wait_for(connection):
    import httpx

    httpx.get(f"{connection.api_url}/health", timeout=200).raise_for_status()
