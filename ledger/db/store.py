"""The database: opening it, and transactions.

Write transactions are serialized, on PostgreSQL as on SQLite. So no row changes during one, event
ids follow commit order, and no rule has to consider lock order.
"""

from __future__ import annotations

import fcntl
import json
import os
import sqlite3
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import sqlalchemy as sa

from long_term_task import log
from long_term_task.ledger import gitguard, workdir
from long_term_task.ledger.db import locks
from long_term_task.ledger.db.models import Setting, Task
from long_term_task.ledger.db.replacement import OpenFile
from long_term_task.ledger.db.transaction import Transaction
from long_term_task.ledger.errors import LedgerError

SCHEMA_VERSION = "0003"
VERSION_TABLE = "ltt_schema"
_WRITER_LOCK = int.from_bytes(b"ltt")
_LOCK_WAIT_SECONDS = 120


class Store(ABC):
    """A ledger, and the work directory through which this process uses it. Open a `TaskStore`."""

    def __init__(
        self, work_dir: str | os.PathLike[str], url: str | None = None, file: Path | None = None
    ) -> None:
        self.work_dir = Path(work_dir)
        self.own_dir = Path(workdir.own_folder(work_dir))
        """The part of the work directory that ltt writes in."""
        if not self.own_dir.is_dir() and self.work_dir.is_dir():
            workdir.prepare(str(work_dir), named=False)
        self.file = file
        """A SQLite file that the user has named, which may hold an older tool's table too."""
        self.url = url or None
        self._engine = _create_engine(
            self.url or sa.URL.create("sqlite", database=str(file or _file_in(self.work_dir)))
        )
        self._is_sqlite = self._engine.dialect.name == "sqlite"
        self._pid = os.getpid()
        self._observer: sa.Connection | None = None
        self._open_file = OpenFile(Path(self.location), self.own_dir) if self._is_sqlite else None
        try:
            if self._is_sqlite:
                self._inspect_file(Path(self.location))
            self._bring_up_to_date()
            if self._open_file:
                self._open_file.note()
            if self._is_sqlite and not file:
                self._keep_private()
        except BaseException:
            self.close()
            raise

    @classmethod
    def open(
        cls, named: str | os.PathLike[str] | None, cwd: str, env: Mapping[str, str], **options: Any
    ) -> Self:
        """The ledger that a caller in `cwd` with `env` means, created if need be."""
        path = workdir.locate(named, cwd, env)
        workdir.prepare(path, named=bool(named))
        gitguard.protect(Path(workdir.own_folder(path)), env)
        return cls(path, env.get("LTT_DATABASE_URL"), **options)

    @staticmethod
    def exists(work_dir: Path, env: Mapping[str, str]) -> bool:
        """Whether opening this ledger would create neither a work directory nor a file."""
        if env.get("LTT_DATABASE_URL"):
            return os.path.exists(workdir.own_folder(work_dir))
        return _file_in(work_dir).exists()

    @classmethod
    def open_file(cls, file: Path, **options: Any) -> Self:
        """A SQLite ledger at a path of the user's choosing, whose folder is not ltt's to change."""
        is_usual = file.name == workdir.LEDGER_FILE
        path = file.parent if is_usual else file.with_name(f"{file.name}.ltt")
        if not path.is_dir():
            workdir.prepare(str(path), named=False)
        if is_usual and not file.exists() and _file_in(path).exists():
            file = _file_in(path)  # The name means that folder's ledger, wherever ltt keeps it.
        return cls(path, file=file, **options)

    @cached_property
    def id(self) -> str:
        with self.read() as tx:
            return tx.get_one(Setting, "id").value

    @property
    def opened_mark(self) -> str:
        """The setting that says that older tools' data here has been looked for."""
        return f"opened.{self.file or self.work_dir}"

    @cached_property
    def is_opened_for_the_first_time(self) -> bool:
        with self.read() as tx:
            return tx.setting(self.opened_mark) is None

    @property
    def location(self) -> str:
        """Where the ledger is, without credentials."""
        url = self._engine.url
        if self._is_sqlite:
            return str(url.database)
        return f"postgresql://{url.host or ''}:{url.port or 5432}/{url.database or ''}"

    @property
    def password(self) -> str:
        return self._engine.url.password or ""

    def task_dir(self, task_id: str) -> Path:
        """Programs rely on this path, so it moves only if it is taken or git could clean it."""
        name = f"task-{task_id}"
        usual, inner = self.work_dir / "tasks" / name, self.own_dir / "tasks" / name
        is_taken = usual.parent.is_file() or (usual / "config.json").exists()  # An older tool's.
        if is_taken or usual.is_dir():
            return inner if is_taken else usual
        return inner if inner.is_dir() or workdir.repository_above(str(self.own_dir)) else usual

    def make_task_dir(self, task_id: str) -> Path:
        if not (path := self.task_dir(task_id)).is_dir():
            path.parent.mkdir(exist_ok=True)
            workdir.make_private(str(path))
        return path

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """A consistent snapshot, which blocks no writer."""
        with self._transaction(writing=False) as tx:
            yield tx

    @contextmanager
    def write(self) -> Iterator[Transaction]:
        """Commit all of the changes or none, and log them only once they are committed."""
        with self._transaction(writing=True) as tx:
            yield tx
            tx.flush()
            for task in [task for task in tx.changed_tasks if task in tx]:  # Not the erased ones.
                self._derive(tx, task)
            self._require_same_file()
            tx.commit()
        for action, ids in tx.actions:
            log.action(action, **ids)

    @abstractmethod
    def _derive(self, tx: Transaction, task: Task) -> None:
        """Store what follows from a change to the task, just before the commit."""

    def commit_mark(self) -> object:
        """Differs from the last one if anyone has committed since. For one thread at a time."""
        self._require_same_file()
        with self._explaining_errors():
            if self._is_sqlite:  # Each connection has a count of its own, of the others' commits.
                self._observer = self._observer or self._engine.connect()
                return self._observer.exec_driver_sql("PRAGMA data_version").scalar()
            # LISTEN would not pass through PgBouncer.
            with self._engine.connect() as connection:
                return connection.exec_driver_sql("SELECT txid_current_snapshot()::text").scalar()

    def damage(self) -> str | None:
        """What SQLite finds wrong with the file, and what to do. Always None on PostgreSQL."""
        if not self._is_sqlite:
            return None
        try:
            with self.read() as tx:
                verdict = tx.connection().exec_driver_sql("PRAGMA quick_check(1)").scalar()
        except LedgerError as error:
            return str(error)
        return None if verdict == "ok" else f"{verdict}. {self._remedy('malformed')}"

    def close(self) -> None:
        if self._observer:
            self._observer.close()
            self._observer = None
        self._engine.dispose()

    @contextmanager
    def _transaction(self, *, writing: bool) -> Iterator[Transaction]:
        if self._pid != os.getpid():  # Connections don't survive a fork.
            self._pid = os.getpid()
            self._engine.dispose(close=False)
        self._require_same_file()
        with self._explaining_errors(), Transaction(self._engine, expire_on_commit=False) as tx:
            connection = tx.connection()
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writing else "BEGIN")
            elif writing:
                # The time-out frees the other writers if this process freezes while it is one.
                connection.exec_driver_sql(
                    "SET LOCAL idle_in_transaction_session_timeout = '30s'; "
                    f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})"
                )
            else:
                connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            tx.now = self._now(connection)
            yield tx

    def _require_same_file(self) -> None:
        if self._open_file:
            self._open_file.check()

    def _now(self, connection: sa.Connection) -> float:
        if self._is_sqlite:
            return time.time()
        query = "SELECT extract(epoch FROM clock_timestamp())"
        return float(connection.exec_driver_sql(query).scalar_one())

    def _inspect_file(self, file: Path) -> None:
        """Refuse an emptied ledger, and repair the modes of its WAL files, before connecting."""
        lock = self.own_dir / workdir.LOCK_FILE
        with log.ignoring("compare the ledger with its lock file", OSError):
            if not file.exists():
                os.truncate(lock, 0)
            elif lock.stat().st_size and not file.stat().st_size:  # SQLite would start afresh.
                raise LedgerError(
                    f"The ledger at {file} has been emptied, and ltt has left it as it is. Put a "
                    "backup in its place, or delete it to start again with no tasks."
                )
        # If created while the ledger was read-only, these stay read-only after its chmod.
        for companion in filter(os.path.exists, (f"{file}-wal", f"{file}-shm")):
            with log.ignoring("make the ledger writable", OSError):
                if not os.access(companion, os.W_OK) and os.access(file, os.W_OK):
                    os.chmod(companion, file.stat().st_mode & 0o777)

    def _keep_private(self) -> None:
        """The folder may be the user's, and open to others."""
        for path in (self.location, f"{self.location}-wal", f"{self.location}-shm"):
            with log.ignoring("make the ledger private", OSError):
                if (mode := os.stat(path).st_mode) & 0o077:
                    os.chmod(path, mode & 0o700)

    def _bring_up_to_date(self) -> None:
        with self.read() as tx:
            if self._is_current(tx):
                return
        from long_term_task.ledger.db import migrations

        # Switching to WAL doesn't wait for SQLite's own lock, so first starts queue up here.
        with self._explaining_errors(), (self.own_dir / workdir.LOCK_FILE).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self._is_sqlite:
                with self._engine.connect() as connection:
                    connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            with self.write() as tx:
                if not self._is_current(tx):
                    _refuse_under_older_service(tx)
                    migrations.upgrade(tx.connection())
                    tx.forget_settings()  # A migration may have written some.
                    tx.set_setting("id", tx.setting("id") or os.urandom(4).hex())
            if self._is_sqlite and not os.fstat(lock.fileno()).st_size:
                lock.write(workdir.LOCK_TEXT)

    def _is_current(self, tx: Transaction) -> bool:
        if not sa.inspect(tx.connection()).has_table(VERSION_TABLE):
            return False
        version = tx.scalar(sa.select(sa.table(VERSION_TABLE, sa.column("version_num"))))
        if version and version > SCHEMA_VERSION:
            raise LedgerError(
                f"The ledger at {self.location} was written by a newer release of ltt (format "
                f"{version}; this one reads up to {SCHEMA_VERSION}). Upgrade ltt. Nothing was "
                "changed."
            )
        return bool(version == SCHEMA_VERSION)

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.IntegrityError, sa.exc.ProgrammingError):
            raise
        except sa.exc.DBAPIError as error:
            cause = str(error.orig).strip().partition("\n")[0]
            raise LedgerError(
                f"Can't use the ledger at {self.location}: {cause}. {self._remedy(cause)}"
            ) from error

    def _remedy(self, cause: str) -> str:
        if "full" in cause or "space" in cause or "I/O" in cause:
            return "Free some disk space and try again; what was saved before is intact."
        if not self._is_sqlite:
            return "Check LTT_DATABASE_URL and that PostgreSQL is running, then try again."
        if any(sign in cause for sign in ("malformed", "not a database", "no such")):
            return (
                "The file is damaged, and ltt has left it as it is. Put a backup in its place, "
                "or salvage it with the sqlite3 shell's `.recover`."
            )
        if "locked" in cause:
            return "Another process is holding it, perhaps a suspended one. End that process."
        return "Make the file and its folder writable for this user."


def _refuse_under_older_service(tx: Transaction) -> None:
    """It would go on with the old code, on rows that it can't read."""
    if sa.inspect(tx.connection()).has_table(VERSION_TABLE) and locks.is_held(tx, locks.SERVICE):
        raise LedgerError(
            "ltt has been upgraded, but the older release's service is still up. Run `ltt down`, "
            "on each machine that has one, and then `ltt up`. Nothing was changed."
        )


def _file_in(work_dir: Path) -> Path:
    """Among the user's files, a `ledger.db` counts only if it has ltt's tables: a backup, say."""
    usual = Path(workdir.own_folder(work_dir), workdir.LEDGER_FILE)
    beside = work_dir.absolute() / workdir.LEDGER_FILE
    if usual.exists() or not beside.is_file():
        return usual
    # A read-only connection would leave a WAL behind, but only it sees into one that is there.
    address = f"{beside.as_uri()}?{'mode=ro' if os.path.exists(f'{beside}-wal') else 'immutable=1'}"
    try:
        with closing(sqlite3.connect(address, uri=True)) as database:
            is_ours = ("table", VERSION_TABLE) in database.execute(
                "SELECT type, name FROM sqlite_master"
            )
    except sqlite3.Error:  # On its own, it is a damaged backup, which must not be passed over.
        is_ours = all(name.startswith(("ledger.", ".")) for name in os.listdir(work_dir))
    return beside if is_ours else usual


def _create_engine(location: str | sa.URL) -> sa.Engine:
    create = partial(
        sa.create_engine,
        json_serializer=partial(json.dumps, separators=(",", ":")),
        hide_parameters=True,
        max_overflow=-1,
    )
    if isinstance(location, sa.URL):
        # The driver begins no transaction by itself, so `Store` can say which kind it wants.
        engine = create(
            location, connect_args={"isolation_level": None, "timeout": _LOCK_WAIT_SECONDS}
        )
        sa.event.listen(engine, "connect", _enforce_foreign_keys)
        return engine
    try:
        url = sa.make_url(location)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or url.get_backend_name() not in ("postgresql", "postgres"):
        raise LedgerError(
            "LTT_DATABASE_URL is not a PostgreSQL address. Write "
            "postgresql://USER:PASSWORD@HOST/DATABASE, or unset it to use SQLite."
        )
    if "@" in (url.host or ""):  # The rest of a password, which errors would then print.
        raise LedgerError("LTT_DATABASE_URL has a second @. In a password, write it as %40.")
    try:
        return create(
            url.set(drivername="postgresql+psycopg"),
            pool_pre_ping=True,
            connect_args={
                "connect_timeout": 10,
                "client_encoding": "utf8",
                # Behind PgBouncer, the next transaction may get another server connection.
                "prepare_threshold": None,
            },
        )
    except ImportError:
        raise LedgerError(
            "A PostgreSQL ledger needs the psycopg driver. Install ltt with its `postgres` extra."
        ) from None


def _enforce_foreign_keys(connection: Any, _record: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
