"""One connection to a SQLite file, and the thread that keeps it off the event loop."""

import asyncio
import json
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from ujin.config import absolute
from ujin.errors import StoreError
from ujin.store.migrations import migrate, version_of

MEMORY = ":memory:"
BUSY_SECS = 30.0

T = TypeVar("T")


class Database:
    """A connection that any thread may use. It opens on first use, and again after `close`."""

    def __init__(self, path: str | os.PathLike[str] = MEMORY) -> None:
        self.name = os.fspath(path)
        self.path = None if self.name == MEMORY else absolute(path).resolve()
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._thread = ThreadPoolExecutor(1, "ujin-store")

    async def run(self, work: Callable[..., T], *args: object) -> T:
        """Call `work` on the database's thread. Calls run in the order that they were made."""
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *args)

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._connect()
                yield self._connection
            except (sqlite3.Error, OSError, UnicodeEncodeError) as error:
                raise StoreError(
                    f"cannot use the database {self.name}: {reason_of(error)}"
                ) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Run one transaction, which holds the write lock from its start."""
        with self.reading() as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def name_of(self, file: Path) -> str:
        """Return a name for `file` that stays the same when it is moved with the database."""
        return os.path.relpath(file.resolve(), self.path.parent if self.path else "/")

    def close(self) -> None:
        """Close the file. An in-memory database stays open, since closing would erase it."""
        with self._lock:
            if self._connection and self.path:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self.path and not self.path.exists():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch(0o600)  # it will hold fetched pages and the secrets of sinks
        connection = sqlite3.connect(
            self.path or MEMORY, BUSY_SECS, isolation_level=None, check_same_thread=False
        )
        try:
            _use_wal(connection, is_new=not version_of(connection))
            # A commit survives a crash of the process. A power cut can undo the last few commits,
            # but never part of one.
            connection.execute("PRAGMA synchronous = NORMAL")
            connection.execute("PRAGMA foreign_keys = ON")
            migrate(connection)
        except BaseException:
            connection.close()
            raise
        return connection


@contextmanager
def one_moment(db: sqlite3.Connection) -> Iterator[None]:
    """Let several queries see the same database, whatever other processes write meanwhile."""
    db.execute("SAVEPOINT moment")
    try:
        yield
    finally:
        if db.in_transaction:
            db.execute("RELEASE moment")


def as_dicts(rows: sqlite3.Cursor, *json_columns: str) -> list[dict[str, Any]]:
    names = [column[0] for column in rows.description]
    records = [dict(zip(names, row, strict=True)) for row in rows]
    return [row | {name: json.loads(row[name]) for name in json_columns} for row in records]


def row_id(number: int) -> int:
    """Return `number`, or an id that matches no row if it is too large for SQLite."""
    return number if 0 <= number < 2**63 else -1


def reason_of(error: Exception) -> str:
    if getattr(error, "sqlite_errorname", "").startswith("SQLITE_IOERR"):
        return f"{error}; the disk may be full"
    return getattr(error, "strerror", None) or str(error)


def _use_wal(connection: sqlite3.Connection, *, is_new: bool) -> None:
    # SQLite ignores the busy timeout here when two processes create a file together, so retry.
    deadline = time.monotonic() + BUSY_SECS
    while True:
        try:
            if is_new:  # this lets `ujin prune` shrink the file in steps, and has to come first
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
