"""Every test gets a temporary home, folder and work directory. Prefect's server is shared."""

import compileall
import gc
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from long_term_task import TaskManager
from long_term_task.ledger import machine, workdir
from long_term_task.ledger.db.models import Task
from long_term_task.ledger.db.store import Store
from long_term_task.ledger.execution.runs import RunRequest
from long_term_task.ledger.task_store import TaskStore
from long_term_task.starter import Starter
from tests import servers
from tests.site import Site
from tests.support import LTT, REPOSITORY, Cli, InProcessCli, write_task

# Prefect reads its settings when it is imported, which a test module may do as it is collected.
_prefect_home = tempfile.TemporaryDirectory(prefix="ltt-tests-", ignore_cleanup_errors=True)
for _name in [name for name in os.environ if name.startswith(("PREFECT_", "LTT_"))]:
    if not _name.startswith("LTT_TEST_"):
        del os.environ[_name]
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))
os.environ |= {
    "PREFECT_HOME": _prefect_home.name,
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "LTT_DEBUG": "1",
    "TZ": "UTC",
}
time.tzset()


class CompiledStatements(dict):
    """SQLAlchemy compiles a statement once for each engine, and each test has its own engines."""

    def get(self, key):
        return super().get((key[0].driver, *key[1:]))

    def __setitem__(self, key, compiled):
        super().__setitem__((key[0].driver, *key[1:]), compiled)


_statements = CompiledStatements()


@sa.event.listens_for(sa.Engine, "engine_connect")
def share_compiled_statements(connection):
    connection.execution_options(compiled_cache=_statements)


def pytest_sessionstart():
    """Hundreds of child processes start here, and may be forbidden to write bytecode."""
    for folder in ("src", "blocks", "deployments", "flows", "ledger", "templates"):
        compileall.compile_dir(REPOSITORY / folder, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With `--dist loadgroup`, each shared server is started by a worker or two, not by all."""
    for item in items:
        if is_repeat_on_postgres(item):
            item.add_marker(pytest.mark.extended)
        pace = "slow" if is_slow(item) else "quick"
        if is_warm(item):
            item.add_marker(pytest.mark.xdist_group(f"{pace}-service"))
        elif {"prefect_server", "ltt"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(f"{pace}-server"))
    # Slow tests go first, so that no core idles at the end.
    items.sort(key=is_slow, reverse=True)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item, nextitem):
    """Stops a group's server after its last test. Idle, they would take a fifth of a core."""
    is_grouped = item.config.getoption("loadgroup", False) and groups_of(item)
    if is_grouped and nextitem and groups_of(nextitem) != groups_of(item):
        item.session._setupstate.teardown_exact(None)


def pytest_collection_finish():
    """Otherwise each full garbage collection walks through all that Prefect has imported."""
    gc.freeze()


def is_repeat_on_postgres(item):
    """The SQL is in the ledger and the templates, so CI runs their cheap tests on both."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    on_both = ("ledger/", "templates/", "notifications/test_delivery")
    is_cheap = not (is_slow(item) or "prefect_server" in item.fixturenames)
    path = item.nodeid.removeprefix("tests/")
    is_wanted = (is_cheap and path.startswith(on_both)) or path.startswith("test_released")
    return parameters.get("database") == "postgres" and not is_wanted


def groups_of(item):
    return {mark.args[0] for mark in item.iter_markers("xdist_group")}


def is_slow(item):
    return any(map(item.get_closest_marker, ("slow", "browser", "model")))


def is_warm(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return parameters.get("ltt") == "warm" or "warm" in item.fixturenames


@pytest.fixture(autouse=True)
def project(tmp_path, work_dir, monkeypatch):
    """The current folder."""
    (tmp_path / "home").mkdir()
    (tmp_path / "project").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("LTT_WORK_DIR", str(work_dir))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "project"


@pytest.fixture
def work_dir(request, tmp_path):
    """On the warm route it is the shared service's, and holds no tasks when the test begins."""
    if is_warm(request.node):
        return request.getfixturevalue("shared_service")["work_dir"]
    return tmp_path / "work"


@contextmanager
def new_database(template="template1"):
    """On the server that `scripts/with-postgres` starts. Gives its address."""
    if not (admin := os.environ.get("LTT_TEST_POSTGRES_URL")):
        pytest.fail("This test needs PostgreSQL. Run it with scripts/with-postgres.")
    name = f"ltt_{uuid.uuid4().hex}"
    execute_on(admin, f"CREATE DATABASE {name} TEMPLATE {template}")
    yield sa.make_url(admin).set(database=name).render_as_string(hide_password=False)
    execute_on(admin, f"DROP DATABASE {name} WITH (FORCE)")


def execute_on(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@pytest.fixture
def postgres_url():
    """A new, empty database."""
    with new_database() as url:
        yield url


@pytest.fixture(scope="session")
def empty_postgres_ledger(tmp_path_factory):
    """The name of a database to copy from, since migrating takes longer than most tests do."""
    with new_database() as url:
        TaskStore.open(tmp_path_factory.mktemp("empty"), "/", {"LTT_DATABASE_URL": url}).close()
        yield sa.make_url(url).database


@pytest.fixture
def postgres_ledger(empty_postgres_ledger):
    with new_database(empty_postgres_ledger) as url:
        execute_on(url, new_ledger_id())
        yield url


def new_ledger_id():
    return f"UPDATE ltt_settings SET value = '{os.urandom(4).hex()}' WHERE name = 'id'"


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def database(request, monkeypatch):
    """Runs the test on both databases. Unless it has a `manager`, it finds no ledger there yet."""
    if request.param == "postgres":
        wanted = "postgres_ledger" if "manager" in request.fixturenames else "postgres_url"
        monkeypatch.setenv("LTT_DATABASE_URL", request.getfixturevalue(wanted))
    return request.param


@pytest.fixture(scope="session")
def empty_ledger(tmp_path_factory):
    """A work directory to copy from, since migrating takes longer than most tests do."""
    with closing(TaskStore.open(tmp_path_factory.mktemp("empty"), "/", {})) as store:
        return store.own_dir


@pytest.fixture
def manager(database, work_dir, empty_ledger):
    if database == "sqlite" and not work_dir.exists():
        workdir.prepare(str(work_dir), named=False)
        for name in (workdir.LEDGER_FILE, workdir.LOCK_FILE):
            shutil.copy(empty_ledger / name, work_dir)
        with closing(sqlite3.connect(work_dir / workdir.LEDGER_FILE)) as ledger, ledger:
            ledger.execute(new_ledger_id())
    manager = TaskManager()
    yield manager
    manager._workspace.store.close()


@pytest.fixture
def store(manager):
    return manager._workspace.store


@pytest.fixture
def make(manager, project):
    """make(goals, **settings) applies a task file and returns the Task."""
    return lambda goals, **settings: manager.apply(write_task(project, goals, **settings))


class Clock:
    def __init__(self):
        self.now = 1_767_571_200.0  # Monday 2026-01-05, 00:00 UTC
        self.awake = float(int(time.monotonic()))

    def advance(self, seconds):
        """Time passes with the machine awake. A negative number sets the wall clock back."""
        self.now += seconds
        self.awake += max(seconds, 0)

    def sleep(self, seconds):
        """The machine sleeps, so its monotonic clock stands still."""
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    """The ledger's time, in this process. It moves only when told to."""
    clock = Clock()
    monkeypatch.setattr(Store, "_now", lambda *_: clock.now)
    monkeypatch.setattr(machine, "awake_seconds", lambda: clock.awake)
    return clock


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """A real server with a password. Gives the variables that lead a client to it."""
    with servers.running(tmp_path_factory.mktemp("server")) as connection:
        yield connection.settings
        # Otherwise Prefect sends these at exit, and keeps retrying a server that has gone.
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker

        APILogWorker.drain_all(timeout=20)
        EventsWorker.drain_all(timeout=20)


@pytest.fixture
def on_prefect(prefect_server, monkeypatch):
    """Points this process and its children at the shared server. Gives an HTTP client for it."""
    import httpx
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    url, password = prefect_server["PREFECT_API_URL"], prefect_server["PREFECT_API_AUTH_STRING"]
    for name, value in prefect_server.items():
        monkeypatch.setenv(name, value)
    with (
        temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: password}),
        httpx.Client(base_url=url, auth=tuple(password.split(":")), timeout=60) as api,
    ):
        yield api


@pytest.fixture
def cli(project):
    """`ltt` commands in this process. Ask for `on_prefect` too if they are to run goals."""
    return InProcessCli(project, os.environ)


@pytest.fixture
def cold(project):
    """The `ltt` script with no service. Ask for `on_prefect` too if it is to run goals."""
    cli = Cli(project, os.environ)
    yield cli
    cli.close()


@pytest.fixture
def own(cold, work_dir):
    """The `ltt` script, for a test that starts a service of its own."""
    servers.skip_migration(work_dir)
    yield cold
    cold.in_process("down")


@pytest.fixture(scope="session")
def shared_service(tmp_path_factory):
    """A real service, with its own server. Gives what `up` printed, and its `work_dir`."""
    from long_term_task.handlers.group import ProcessGroup

    home = tmp_path_factory.mktemp("service")
    work_dir = home / ("too-long-for-a-socket-address-" * 4)
    env = {k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_", "LTT_"))}
    env |= {"HOME": str(home), "LTT_WORK_DIR": str(work_dir), "ONLY_IN_THE_SERVICE": "1"}
    servers.skip_migration(work_dir)
    # In a guarded group, so that it ends even if pytest is killed.
    with ProcessGroup() as group, (home / "service.log").open("wb") as log:
        argv = [LTT, "up", "--foreground", "--json"]
        process = group.start(argv, env=env, cwd=home, stdout=subprocess.PIPE, stderr=log)
        with process.stdout:
            shown = json.loads(process.stdout.readline())
            assert shown.get("pid") == process.pid, shown
            yield shown | {"work_dir": work_dir}
            process.terminate()
            assert process.wait(60) == 0


@pytest.fixture
def warm(project, shared_service):
    """The `ltt` script with the shared service up."""
    cli = Cli(project, os.environ, shared_service)
    yield cli
    cli.close()
    # Without the service's socket the script would quietly take the cold route.
    assert "sqlalchemy" not in cli("list", env={"PYTHONPROFILEIMPORTTIME": "1"}).err
    with closing(TaskStore.open(shared_service["work_dir"], "/", {})) as store, store.read() as tx:
        left = tx.scalars(sa.select(Task.id)).all()
    for task in left:
        cli.in_process("delete", task, "--hard")


@pytest.fixture(params=["cold", "warm"])
def ltt(request):
    """The `ltt` script on each route, able to run goals. `ltt.service` is None on the cold one."""
    if request.param == "cold":
        request.getfixturevalue("on_prefect")
    return request.getfixturevalue(request.param)


@pytest.fixture
def run(store, on_prefect, project):
    """run(task) runs its flow in this process, and returns the outcome."""
    from long_term_task.blocks import Ledger
    from long_term_task.blocks.base import saved_block
    from long_term_task.deployments import in_process

    ledger = saved_block(Ledger, store)

    def run(task, env=None, **order):
        starter = Starter(str(project), os.environ | (env or {}), os.getpid())
        return in_process.run(ledger, starter, RunRequest(task.id, **order))

    return run


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with closing(Site()) as site:
        yield site
