"""Checks an obscura binary's version once, and remembers whether the binary is too old to use."""

import logging
import re
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from ujin.utils.threads import block

logger = logging.getLogger(__name__)

#: Older versions bypass `--proxy` for more requests, or lack a flag that ujin passes.
OLDEST = "0.1.7"

_WAIT_SECS = 10
_VERSION = r"(\d{1,9}\.\d{1,9}\.\d{1,9})"
# The version that a build without a release tag reports, as conda-forge's does.
_UNTAGGED = "0.1.0"
_lock = threading.Lock()
_problems: dict[tuple[str, int], str | None] = {}


async def check(path: str) -> None:
    if _identity(path) not in _problems:
        await block(_remember, path)


def known_problem(path: str) -> str | None:
    """Return why the binary cannot be used, or None if it is fine or `check` has not run."""
    return _problems.get(_identity(path))


def find_fault(path: str) -> str | None:
    """Return why the binary cannot be used, or None if it is recent enough.

    Its `--version` prints a line such as `obscura 0.2.0` or `obscura 0.1.0-dev+1a2b`.
    """
    needed = f"ujin needs {OLDEST} or later"
    try:
        process = subprocess.run(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_WAIT_SECS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{path} cannot be run: {getattr(error, 'strerror', 'it did not answer')}"
    match = re.match(f"obscura {_VERSION}", process.stdout.decode("latin-1"))
    if process.returncode or not match:
        return f"{path} does not tell its version, and {needed}"
    version = _packaged_version(path) if match[1] == _UNTAGGED else match[1]
    if _numbers(version) < _numbers(OLDEST):
        return f"{path} is obscura {version}, and {needed}"
    return None


def _packaged_version(path: str) -> str:
    """Return the version that conda recorded when it installed the binary, if it did."""
    for record in (Path(path).resolve().parent.parent / "conda-meta").glob("obscura-*.json"):
        if match := re.match(f"obscura-{_VERSION}-", record.name):
            return match[1]
    return _UNTAGGED


def _remember(path: str) -> None:
    with _lock:
        if (identity := _identity(path)) not in _problems:
            _problems[identity] = problem = find_fault(path)
            if problem:
                logger.warning("%s; Chromium is used in its place", problem)


def _identity(path: str) -> tuple[str, int]:
    """Return a cache key that changes when the binary is replaced."""
    with suppress(OSError):
        return path, Path(path).stat().st_ctime_ns
    return path, 0


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
