"""A lock that gives a duty, such as delivery, to one of the processes that share a database."""

import fcntl
import os
from pathlib import Path

from ujin.errors import StoreError
from ujin.store.database import Database


class Lease:
    """A file lock. It ends with its process, so a restart after `kill -9` takes over at once."""

    def __init__(self, database: Database, duty: str) -> None:
        self._path = database.path and f"{database.path}-{duty}.lock"
        self._descriptor: int | None = None

    @property
    def held(self) -> bool:
        return self._path is None or self._descriptor is not None

    def take(self) -> bool:
        """Take the lease unless another process has it, and return whether we hold it."""
        if self.held:
            return True
        try:
            descriptor = os.open(str(self._path), os.O_RDWR | os.O_CREAT, 0o600)
        except OSError as error:
            raise StoreError(f"cannot open {self._path}: {error.strerror}") from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def discard(self) -> None:
        """Release the lease and remove its file, for a duty that will not be needed again."""
        if self._path and self.held:
            Path(self._path).unlink(missing_ok=True)
        self.release()
