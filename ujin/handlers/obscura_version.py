"""Asks an obscura binary for its version, once, and remembers whether that is too old."""

import logging
import re
import subprocess
import threading
from contextlib import suppress
from pathlib import Path

from ujin.utils.threads import block

logger = logging.getLogger(__name__)

#: Older ones send more of a page's requests round `--proxy`, or lack a flag that ujin passes.
OLDEST = "0.1.7"

_WAIT_SECS = 10
_VERSION = r"(\d{1,9}\.\d{1,9}\.\d{1,9})"
# What a build says when it was not told its release tag, as conda-forge's recipe does not.
_UNTAGGED = "0.1.0"
_asking = threading.Lock()
_faults: dict[tuple[str, int], str | None] = {}


async def check(path: str) -> None:
    if _identity(path) not in _faults:
        await block(_remember, path)


def known_fault(path: str) -> str | None:
    """Why the binary may not be used. It is None too until `check` has seen the binary."""
    return _faults.get(_identity(path))


def find_fault(path: str) -> str | None:
    """Run `--version`, which prints a line such as `obscura 0.2.0` or `obscura 0.1.0-dev+1a2b`."""
    needed = f"ujin needs {OLDEST} or later"
    try:
        done = subprocess.run(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_WAIT_SECS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{path} cannot be run: {getattr(error, 'strerror', 'it did not answer')}"
    found = re.match(f"obscura {_VERSION}", done.stdout.decode("latin-1"))
    if done.returncode or not found:
        return f"{path} does not tell its version, and {needed}"
    version = _packaged_version(path) if found[1] == _UNTAGGED else found[1]
    if _numbers(version) < _numbers(OLDEST):
        return f"{path} is obscura {version}, and {needed}"
    return None


def _packaged_version(path: str) -> str:
    """The version that conda recorded when it installed the binary, if it did."""
    for record in (Path(path).resolve().parent.parent / "conda-meta").glob("obscura-*.json"):
        if found := re.match(f"obscura-{_VERSION}-", record.name):
            return found[1]
    return _UNTAGGED


def _remember(path: str) -> None:
    with _asking:
        if (identity := _identity(path)) not in _faults:
            _faults[identity] = fault = find_fault(path)
            if fault:
                logger.warning("%s; Chromium is used in its place", fault)


def _identity(path: str) -> tuple[str, int]:
    """A binary that has been replaced is asked again."""
    with suppress(OSError):
        return path, Path(path).stat().st_ctime_ns
    return path, 0


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
