"""One `ujin serve` with 100,000 targets: its start, its memory, its idling and its punctuality.

To poll them all first would take long. So 6,000 are polled, and the rest get a copy of one's state.
Those 6,000 then fall due at 200 a second. A poll's lateness is counted to its end. Linux only.
"""

import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.server import HOSTS, site
from tests.processes import cpu_seconds

POLLED, RATE, IDLE_SECS = 6000, 200, 20
LEARNED = "delay, pace, polls, polled_at, version, rule, fingerprint, digest, validated_url, etag"


def write_targets(file: Path, port: int, count: int) -> None:
    head = "rate: 1000\nburst: 1000\nconcurrency: 32\ndefaults: {base: 1d, min: 1d, max: 2d}\n"
    line = "  - http: {{url: 'http://{}:{}/tagged/{}'}}\n"
    lines = (line.format(HOSTS[n % len(HOSTS)], port, n) for n in range(count))
    file.write_text(f"{head}targets:\n{''.join(lines)}")


def serve(file: Path) -> subprocess.Popen[bytes]:
    """Once it has started and has nothing to do."""
    command = [sys.executable, "-m", "ujin", "serve", file]
    process, before = (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        -1.0,
    )
    while (now := cpu_seconds(process.pid)) - before > 0.05:
        time.sleep(1)
        before = now
    return process


def add_rows(file: Path, db: sqlite3.Connection) -> None:
    """A sweep of what is due makes the rows, and the trigger keeps it from polling them."""
    db.execute(
        "CREATE TRIGGER IF NOT EXISTS seed AFTER INSERT ON targets BEGIN"
        f" UPDATE targets SET ({LEARNED}, next_due) ="
        f" (SELECT {LEARNED}, next_due FROM targets WHERE rowid = 1) WHERE id = new.id; END"
    )
    subprocess.run(
        [sys.executable, "-m", "ujin", "sweep", file, "--due"], capture_output=True, check=True
    )


def main() -> None:
    with site() as port, tempfile.TemporaryDirectory() as folder:
        file, starts = Path(folder, "targets.yaml"), {}
        write_targets(file, port, POLLED)
        subprocess.run(
            [sys.executable, "-m", "ujin", "sweep", file], capture_output=True, check=True
        )
        with closing(sqlite3.connect(file.with_suffix(".db"), 30, isolation_level=None)) as db:
            for count in (10_000, 100_000):
                write_targets(file, port, count)
                add_rows(file, db)
                begin = time.time() + 12 * starts.get(10_000, 3600) + IDLE_SECS + 10
                db.execute(
                    f"UPDATE targets SET next_due = ? + rowid / {RATE}.0 WHERE rowid <= {POLLED}",
                    [begin],
                )
                with serve(file) as process:
                    starts[count] = cpu_seconds(process.pid)
                    print(f"{count:7} targets: {starts[count]:.1f} s of CPU to start")
                    if count == 100_000:
                        watch(process.pid, db, begin)
                    process.terminate()
        print(f"ten times the targets take {starts[100_000] / starts[10_000]:.1f} times as long")


def watch(pid: int, db: sqlite3.Connection, begin: float) -> None:
    assert time.time() + IDLE_SECS < begin, "it started too slowly for this benchmark"
    before = cpu_seconds(pid)
    time.sleep(IDLE_SECS)
    print(f"idle: {(cpu_seconds(pid) - before) / IDLE_SECS:.2%} of a core")
    time.sleep(begin + POLLED / RATE + 5 - time.time())
    query = f"SELECT polled_at - ? - rowid / {RATE}.0 FROM targets WHERE rowid <= {POLLED}"
    late = sorted(
        seconds if seconds >= 0 else float("inf") for (seconds,) in db.execute(query, [begin])
    )
    share = sum(seconds <= 1 for seconds in late) / POLLED
    most = late[-POLLED // 100] * 1000
    print(f"at {RATE} polls a second: {share:.1%} within 1 s; 99% within {most:.0f} ms")
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    print(f"memory at its most: {int(peak[1]) / 1024:.0f} MB")


if __name__ == "__main__":
    main()
