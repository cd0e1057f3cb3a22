"""Appends to a file exactly once, however often the process is killed on the way."""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from ujin.config import Config, Text
from ujin.sinks.base import Attempt, TryLater
from ujin.threads import block


def _absolute(path: str) -> str:
    # Another process, in another folder, may be the one that delivers.
    if not path.strip() or "\0" in path:
        raise ValueError("should be the path of a file")
    return str(Path(path).expanduser().absolute())


class FileConfig(Config):
    path: Annotated[Text, AfterValidator(_absolute)]


async def append_once(path: str, record: bytes, attempt: Attempt) -> None:
    """`record` is whole lines, and no other event gives the same ones."""

    def append() -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if attempt.position is None or not _recover(descriptor, attempt.position, record):
                _append(descriptor, record, attempt)
        finally:
            os.close(descriptor)

    try:
        await block(append)
    except OSError as error:
        raise TryLater(f"cannot write {path}: {error.strerror}") from None


def _recover(descriptor: int, position: int, record: bytes) -> bool:
    """Whether an earlier attempt wrote the record. The start of one is cut off again."""
    size = os.fstat(descriptor).st_size
    tail = os.pread(descriptor, max(0, size - position), position)
    if tail and len(tail) < len(record) and record.startswith(tail):
        os.ftruncate(descriptor, position)
    return record in tail


def _append(descriptor: int, record: bytes, attempt: Attempt) -> None:
    size = os.fstat(descriptor).st_size
    if size and os.pread(descriptor, 1, size - 1) != b"\n":
        size += os.write(descriptor, b"\n")
    attempt.note_position(size)
    try:
        while record:
            record = record[os.write(descriptor, record) :]
    except OSError:
        with suppress(OSError):  # a full disk must not leave half a line
            os.ftruncate(descriptor, size)
        raise
    with suppress(OSError):  # a device or a pipe has nothing to sync
        os.fsync(descriptor)
