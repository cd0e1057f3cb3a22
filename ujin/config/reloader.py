"""Notices when config files are saved, for the programs that reread them while they run."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ujin.config.yamlfile import stamp
from ujin.errors import describe

logger = logging.getLogger(__name__)

#: How often a running program checks its files.
CHECK_SECS = 0.5


class Reloader:
    """Says when some files should be read again, and reports a reload that fails.

    `on_failure` ends the logged error, as in "the rules stay as they were".
    """

    def __init__(self, on_failure: str) -> None:
        #: The `stamp` of each watched path, taken just before the path was read.
        self.stamps: dict[Path, object] = {}
        self._last_seen: dict[Path, object] = {}
        self._checked_at = time.monotonic()
        self._on_failure, self._last_error = on_failure, ""

    def watch(self, *paths: Path) -> None:
        """Watch these paths and no others. Call this before reading them, to miss no save."""
        self.stamps = {path: stamp(path) for path in paths}

    def was_saved(self) -> bool:
        """Return True once for each edit of the watched files, when the edit is complete.

        An editor may still be writing, so the files must be the same at two checks in a row, or
        be older than `CHECK_SECS`. Frequent calls are cheap, since most do not touch the disk.
        """
        if time.monotonic() - self._checked_at < CHECK_SECS / 2:
            return False
        self._checked_at, loaded = time.monotonic(), dict(self.stamps)
        previous, current = self._last_seen, {path: stamp(path) for path in loaded}
        self._last_seen = current
        if current == loaded or not (current == previous or all(map(_is_settled, current))):
            return False
        self.stamps, self._last_error = dict(current), ""
        return True

    @contextmanager
    def logging_errors(self) -> Iterator[None]:
        """Log any error of a reload and go on, since the next edit may be fine.

        An error that repeats with no edit in between is logged once.
        """
        try:
            yield
        except Exception as error:
            if (text := describe(error)) != self._last_error:
                logger.error("%s; %s", text, self._on_failure)
            self._last_error = text
        else:
            self._last_error = ""


def _is_settled(path: Path) -> bool:
    try:
        return time.time() - path.stat().st_mtime > CHECK_SECS
    except OSError:  # an editor may be about to rename a new file into place
        return False
