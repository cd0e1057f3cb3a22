"""A sweep of 1,000 pages that each answer in 100 ms, on 100 hosts, beside urlwatch's.

Both have seen the pages before. urlwatch fetches 10 at a time and has no setting for that, so for
the other rows its constant is overwritten.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.server import HOSTS, site

PAGES, CONCURRENCIES, RUNS = 1000, (10, 32, 100), 3
URLWATCH = "import urlwatch.cli, urlwatch.worker as w; w.MAX_WORKERS = {}; urlwatch.cli.main()"


def cost(command: list[object], folder: str) -> tuple[float, float, float]:
    """Seconds, seconds of CPU, and the most MB."""
    began, env = time.monotonic(), os.environ | {"HOME": folder}
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=env
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def compare(python: str, port: int, concurrency: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        urls = [f"http://{HOSTS[n % len(HOSTS)]}:{port}/slow/{n}" for n in range(PAGES)]
        ours, theirs = Path(folder, "targets.yaml"), Path(folder, "urls.yaml")
        pace = {"rate": 1e6, "burst": 1e6, "concurrency": concurrency}
        ours.write_text(json.dumps(pace | {"targets": [{"http": {"url": url}} for url in urls]}))
        theirs.write_text("---\n".join(f"url: {url}\n" for url in urls))
        files = "--urls", theirs, "--cache", Path(folder, "cache.db")
        commands: dict[str, list[object]] = {
            "urlwatch": [python, "-c", URLWATCH.format(concurrency), *files],
            "ujin": [sys.executable, "-m", "ujin", "sweep", ours],
        }
        rounds = [{n: cost(c, folder) for n, c in commands.items()} for _ in range(RUNS + 1)][1:]
    print(f"{concurrency:3} at once{'seconds':>8}{'CPU':>9}{'MB':>9}")
    rows = {
        n: [*map(statistics.median, zip(*(r[n] for r in rounds), strict=True))] for n in commands
    }
    rows["ratio"] = [a / b for a, b in zip(rows["ujin"], rows["urlwatch"], strict=True)]
    for name, row in rows.items():
        print(f"{name:10}" + "".join(f"{figure:9.2f}" for figure in row))


def main(python: str) -> None:
    """`python` is one that has urlwatch."""
    with site() as port:
        for concurrency in CONCURRENCIES:
            compare(python, port, concurrency)


if __name__ == "__main__":
    main(sys.argv[1])
