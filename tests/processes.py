"""The processes below one, as Linux shows them."""

import os
import re
from contextlib import suppress
from pathlib import Path


def marked(mark):
    """The command line by id, of each live process that has `mark` in it or in its environment.

    Chromium's own children write over their environment, but name their profile.
    """
    found = {}
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            command = (folder / "cmdline").read_bytes()
            if mark.encode() in command + (folder / "environ").read_bytes():
                found[int(folder.name)] = command.replace(b"\0", b" ").decode(errors="replace")
    return found


def browsers(mark):
    """Only the first process of each."""
    return [
        pid for pid, line in marked(mark).items() if "--user-data" in line and "--type=" not in line
    ]


def megabytes(pids):
    """With each shared page counted once."""
    total = 0
    for pid in pids:
        with suppress(OSError, TypeError):
            total += int(
                re.search(r"Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]
            )
    return total / 1024


def cpu_seconds(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
