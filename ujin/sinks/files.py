"""Appends an event to a file exactly once, however often the process is killed on the way.

The file's length is stored in the outbox before each append. A retry reads the file at that
position to see whether the earlier attempt wrote all, part or none of its record.
"""

import asyncio
import fcntl
import mmap
import os
import stat
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from ujin.config import Config, FilePath
from ujin.sinks.base import DeliveryAttempt, TryLater
from ujin.utils.files import sync_folder
from ujin.utils.threads import block

_LOCK_SECS = 2.0
HEAD_BYTES = 256 * 1024

# Our own threads take these locks first, so only another program can be holding the file's lock.
_thread_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

#: Takes the first bytes of the file, and returns the whole lines to append.
Render = Callable[[bytes], bytes]
Content = bytes | mmap.mmap


class Rewriter(Protocol):
    """Edits a file's earlier lines when a new record needs that, as a new CSV column does."""

    def rewritten(self, content: Content) -> Iterable[bytes] | None:
        """Return the file as it must be before the record is appended, or None to leave it."""

    def holds(self, content: Content, position: int) -> bool:
        """Return whether the record was appended at `position`, even if a rewrite moved it."""


class FileConfig(Config):
    path: FilePath


async def append_once(
    path: str, render: Render, attempt: DeliveryAttempt, rewriter: Rewriter | None = None
) -> None:
    writing = asyncio.ensure_future(block(_write, path, render, attempt, rewriter))
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        # The thread goes on, and no other process may be handed the event until it is done.
        await asyncio.gather(writing, return_exceptions=True)
        raise
    except OSError as error:
        raise TryLater(f"cannot write {path}: {error.strerror}") from None


def _write(path: str, render: Render, attempt: DeliveryAttempt, rewriter: Rewriter | None) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with _thread_locks[path], _locked(path) as descriptor:
        if (position := attempt.position) is not None and (
            (rewriter and rewriter.holds(_content(descriptor), position))
            or _recover(descriptor, position, render)
        ):
            return
        record = render(_read(descriptor, 0, HEAD_BYTES))
        size = os.fstat(descriptor).st_size
        if size and _read(descriptor, size - 1, size) not in b"\r\n":
            size += os.write(descriptor, b"\n")
        # This also clears the position of any other event that was noted here but not written.
        attempt.note_position(os.path.realpath(path), size)
        if rewriter and (parts := rewriter.rewritten(_content(descriptor))):
            _replace(Path(os.path.realpath(path)), parts, record, attempt)
        else:
            _append(descriptor, size, record)


@contextmanager
def _locked(path: str) -> Iterator[int]:
    while True:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            _lock(descriptor, path)
            # The last holder of the lock may have replaced the file, and then we open it again.
            if os.path.samestat(os.fstat(descriptor), Path(path).stat()):
                yield descriptor
                return
        finally:
            os.close(descriptor)


def _lock(descriptor: int, path: str) -> None:
    deadline = time.monotonic() + _LOCK_SECS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.01)
    raise TryLater(f"another program has locked {path}")


def _read(descriptor: int, start: int, end: int) -> bytes:
    end = min(end, os.fstat(descriptor).st_size)
    return os.pread(descriptor, end - start, start) if end > start else b""


def _content(descriptor: int) -> Content:
    size = os.fstat(descriptor).st_size
    if size <= HEAD_BYTES:
        return _read(descriptor, 0, size)
    return mmap.mmap(descriptor, size, access=mmap.ACCESS_READ)


def _recover(descriptor: int, position: int, render: Render) -> bool:
    """Return whether an earlier attempt wrote the whole record. Truncate a partial one."""
    record = render(_read(descriptor, 0, min(position, HEAD_BYTES)))
    written = _read(descriptor, position, position + len(record))
    if written and written != record and record.startswith(written):
        os.ftruncate(descriptor, position)
    return written == record


def _replace(path: Path, parts: Iterable[bytes], record: bytes, attempt: DeliveryAttempt) -> None:
    """Atomically replace the file with `parts` followed by the record."""
    old, draft = path.stat(), path.with_name(f".{path.name}.new")
    draft.unlink(missing_ok=True)  # A kill may have left one.
    try:
        with draft.open("xb") as file:
            with suppress(OSError):  # Only root may give a file away.
                os.fchown(file.fileno(), -1, old.st_gid)
                os.fchown(file.fileno(), old.st_uid, -1)
            os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            file.writelines(parts)
            position = file.tell()
            file.write(record)
            file.flush()
            os.fsync(file.fileno())
        attempt.note_position(str(path), position)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def _append(descriptor: int, size: int, record: bytes) -> None:
    try:
        while record:
            record = record[os.write(descriptor, record) :]
    except OSError:
        with suppress(OSError):  # a full disk must not leave half a line
            os.ftruncate(descriptor, size)
        raise
    with suppress(OSError):  # a device or a pipe has nothing to sync
        os.fsync(descriptor)
