"""Appends to a file exactly once, however often the process is killed on the way."""

import asyncio
import fcntl
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ujin.config import Config, FilePath
from ujin.sinks.base import Attempt, TryLater
from ujin.threads import block

_LOCK_SECS = 2.0
_HEAD_BYTES = 256 * 1024

# Our own threads queue here, so that waiting for the file's lock means another program has it.
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

#: Takes the start of the file as it was before the event, and gives whole lines to append.
Render = Callable[[bytes], bytes]


class FileConfig(Config):
    path: FilePath


async def append_once(path: str, render: Render, attempt: Attempt) -> None:
    writing = asyncio.ensure_future(block(_write, path, render, attempt))
    try:
        await asyncio.shield(writing)
    except asyncio.CancelledError:
        # The thread goes on, and no other process may be handed the event until it is done.
        await asyncio.gather(writing, return_exceptions=True)
        raise
    except OSError as error:
        raise TryLater(f"cannot write {path}: {error.strerror}") from None


def _write(path: str, render: Render, attempt: Attempt) -> None:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with _turns[path]:
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            _lock(descriptor, path)
            if attempt.position is None or not _recover(descriptor, attempt.position, render):
                _append(descriptor, path, render, attempt)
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


def _recover(descriptor: int, position: int, render: Render) -> bool:
    """Whether an earlier attempt wrote the record. The start of one is cut off again."""
    record = render(_read(descriptor, 0, min(position, _HEAD_BYTES)))
    found = _read(descriptor, position, position + len(record))
    if found and found != record and record.startswith(found):
        os.ftruncate(descriptor, position)
    return found == record


def _append(descriptor: int, path: str, render: Render, attempt: Attempt) -> None:
    record = render(_read(descriptor, 0, _HEAD_BYTES))
    size = os.fstat(descriptor).st_size
    if size and _read(descriptor, size - 1, size) not in b"\r\n":
        size += os.write(descriptor, b"\n")
    attempt.note_position(os.path.realpath(path), size)
    try:
        while record:
            record = record[os.write(descriptor, record) :]
    except OSError:
        with suppress(OSError):  # a full disk must not leave half a line
            os.ftruncate(descriptor, size)
        raise
    with suppress(OSError):  # a device or a pipe has nothing to sync
        os.fsync(descriptor)
