"""What `make chaos` runs on: a ledger, a service, their processes and their own wall clock."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
from sqlalchemy import select

from long_term_task.ledger.task_store import TaskStore
from tests.sleeping import Laptop

ROOT = Path(__file__).parent.parent
LTT = str(Path(sys.executable).with_name("ltt"))
LEASE_SECONDS = 6
_NOT_INHERITED = ("PREFECT_", "LTT_", "LD_PRELOAD", "PYTHONDONTWRITEBYTECODE")


class Postgres:
    """A throw-away cluster. It is on the site's clock, since the ledger takes its time from it."""

    def __init__(self, url, env):
        self.url, self._env = url, env
        with psycopg.connect(url) as connection:
            self._data = Path(connection.execute("SHOW data_directory").fetchone()[0])

    @classmethod
    @contextmanager
    def started(cls, clock_env):
        env = os.environ | clock_env | {"LTT_TEST_POSTGRES_URL": "", "PYTHON": sys.executable}
        argv = [ROOT / "scripts/with-postgres", "sh", "-c", 'echo "$LTT_TEST_POSTGRES_URL"; read _']
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, env=env, stdin=pipe, stdout=pipe) as holder:
            if not (url := holder.stdout.readline().decode().strip()):
                raise SystemExit("PostgreSQL did not start; the cause is above.")
            yield cls(url, env)

    def crash_and_restart(self):
        data = self._data
        pg_ctl = Path((data / "postmaster.opts").read_text().partition(' "')[0]).with_name("pg_ctl")
        argv = [pg_ctl, "restart", "-D", data, "-m", "immediate", "-l", data.parent / "log", "-s"]
        subprocess.run(argv, cwd=data, env=self._env, user=data.stat().st_uid, check=True)

    def processes(self):
        postmaster = psutil.Process(int((self._data / "postmaster.pid").read_text().split()[0]))
        return [postmaster, *postmaster.children()]


class Site(Laptop):
    """Only processes that it started, and their descendants, are ever signalled."""

    def __init__(self, folder, database, stack):
        clock = stack.enter_context(tempfile.TemporaryDirectory(prefix="ltt-clock-"))
        super().__init__(clock)
        for path in (Path(clock), *Path(clock).iterdir()):
            path.chmod(0o755)  # PostgreSQL may run as another user.
        self.postgres = None
        if database == "postgres":
            self.postgres = stack.enter_context(Postgres.started(self.env))
        self._url = self.postgres and self.postgres.url
        self.env |= {k: v for k, v in os.environ.items() if not k.startswith(_NOT_INHERITED)}
        self.env |= {"HOME": str(folder), "LTT_WORK_DIR": str(folder / "work"), "LTT_DEBUG": "1"}
        self.env |= {"LTT_LEASE": f"{LEASE_SECONDS}s", "TZ": "UTC"}
        self.env |= {"LTT_DATABASE_URL": self._url} if self._url else {}
        self.folder, self.service, self.complaints = folder, None, []
        self.family, self.suspended, self._failed_starts = {}, set(), 0
        self._spared = psutil.Process().children(recursive=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        self.ltt("create", "--name", "notes", "--goals", "first")
        self.ltt("done", "notes")
        self._store = stack.enter_context(closing(TaskStore(folder / "work", self._url)))

    @classmethod
    @contextmanager
    def opened(cls, folder, database):
        with ExitStack() as stack:
            yield cls(folder, database, stack)

    def start(self, *argv, **options):
        options = options or {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            argv, env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, text=True, **options
        )

    def ltt(self, *args, started=lambda _: None):
        """The answer, or None if the command failed. A failure must be an explained one."""
        started(process := self.start(LTT, "--json", *args))
        out, err = process.communicate()
        if "This is a fault in ltt" in err or err.startswith("Traceback"):
            self.complaints.append(f"unexplained error from `ltt {args[0]}`: {err[-3000:]}")
        return json.loads(out) if process.returncode == 0 else None

    def rows(self, model, *where):
        """For what no command shows. It never writes, as this process has the machine's clock."""
        with self._store.read() as tx:
            return [dict(r) for r in tx.execute(select(model.__table__).where(*where)).mappings()]

    def keep_service(self):
        """Start the service if it is down. Gives its record once it is ready."""
        if self.service is None or self.service.poll() is not None:
            self._failed_starts += 1
            if self._failed_starts > 5:  # A few may meet a restart of PostgreSQL.
                raise SystemExit(f"The service does not start. See {self.folder}/service.log.")
            with (self.folder / "service.log").open("a") as log:
                argv = [LTT, "up", "--foreground", "--port", str(self._port)]
                self.service = self.start(*argv, stdout=log, stderr=log, start_new_session=True)
        if record := self.service_record():
            self._failed_starts = 0
        return record

    def service_record(self):
        with suppress(FileNotFoundError):
            record = json.loads((self.folder / "work/service/service.json").read_text())
            is_ours = record["process"]["pid"] == self.service.pid and self.service.poll() is None
            return record if record["ready"] and is_ours else None

    def look_around(self):
        """Descendants are remembered, since a fault can orphan them."""
        known = {*self.family.values(), *psutil.Process().children(recursive=True)}
        self.family = {each.pid: each for each in known.difference(self._spared) if is_alive(each)}

    def processes(self):
        """Those that a sleep stops. Waking must not continue an executor that a fault froze."""
        self.look_around()
        database = self.postgres.processes() if self.postgres else []
        return {*self.family.values(), *database} - self.suspended

    def kill_all(self):
        for _ in range(3):  # A dying process may just have started another.
            self.look_around()
            for process in self.family.values():
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            time.sleep(0.2)
        if self.service:
            self.service.wait()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
