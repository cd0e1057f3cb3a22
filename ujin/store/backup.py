"""Copies a database that may be in use into one checked file."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from ujin.errors import ConfigError, StoreError
from ujin.store.database import BUSY_SECS, reason_of
from ujin.store.migrations import APPLICATION_ID, version_of
from ujin.utils.files import sync_folder

_SIDE_FILES = ("-wal", "-shm", "-journal")


def back_up(database: Path, file: Path) -> int:
    """Copy the database to `file` and return the size. A failure leaves `file` as it was."""
    try:
        source, destination = database.resolve(), file.resolve()
        _check_destination(source, destination)
        destination.parent.mkdir(parents=True, exist_ok=True)
        # mkstemp makes the file readable by its owner only, as the database is.
        descriptor, name = tempfile.mkstemp(".part", f".{file.name[:40]}.", destination.parent)
        try:
            _copy(source, name)
            _verify(name)
            os.fsync(descriptor)
            Path(name).replace(destination)
        finally:
            os.close(descriptor)
            for ending in ("", *_SIDE_FILES):
                Path(name + ending).unlink(missing_ok=True)
        sync_folder(destination.parent)
        return destination.stat().st_size
    except (sqlite3.Error, OSError) as error:
        raise StoreError(f"cannot back up {database} to {file}: {reason_of(error)}") from error


def _check_destination(source: Path, file: Path) -> None:
    if file.exists() and file.samefile(source):
        raise ConfigError(f"{file} is the database itself; name a file for the copy")
    if file.name.endswith((*_SIDE_FILES, ".lock")):
        raise ConfigError(f"{file} is named like a database's working files; choose another name")
    if file.is_dir():
        raise ConfigError(f"{file} is a folder; name a file in it")
    if file.exists() and not _is_replaceable(file):
        raise ConfigError(
            f"{file} is not a backup, or ujin has used it since, so it is not replaced;"
            " remove it, or choose another name"
        )
    for side in (Path(f"{file}{ending}") for ending in _SIDE_FILES):
        if side.exists():
            raise ConfigError(f"{side} would damage the copy; remove it, or choose another name")


def _is_replaceable(file: Path) -> bool:
    """Return True for an empty file or a backup. A database that ujin opened is in WAL mode."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        header = stream.read(100)
    # In SQLite's header, bytes 18 and 19 are 2 in WAL mode, and the application id is at 68.
    signature = header[:16], header[18:20], int.from_bytes(header[68:72])
    return not header or signature == (b"SQLite format 3\0", b"\1\1", APPLICATION_ID)


def _copy(source: Path, name: str) -> None:
    # The last connection to close folds the log into the database, unless it is read-only. But a
    # read-only one would leave behind the -wal and -shm files that it had to create.
    mode = "ro" if Path(f"{source}-wal").exists() else "rw"
    with closing(sqlite3.connect(f"{source.as_uri()}?mode={mode}", BUSY_SECS, uri=True)) as db:
        if not version_of(db):
            raise sqlite3.DatabaseError("the database is empty")
        db.execute("VACUUM INTO ?", [name])


def _verify(name: str) -> None:
    with closing(sqlite3.connect(name)) as db:
        (verdict,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError(f"the copy is damaged: {verdict}")
