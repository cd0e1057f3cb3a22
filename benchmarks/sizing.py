"""What a node's daemon takes: CPU for each poll, and memory for each target. Linux only.

Each poll of the first table opens a TLS connection, as it does at real intervals. The argument is
a folder of page histories, as benchmarks/histories.py describes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import trustme

from benchmarks.histories import load
from benchmarks.server import HOSTS, site
from tests.processes import cpu_seconds, megabytes
from ujin.store import Database

TARGETS, SECONDS = 200, 20
PAGES = {"a 304": "tagged", "the next version": "history"}


class Daemon:
    def __init__(self, pid: int, database: Database) -> None:
        self.pid, self._db = pid, database

    def polls(self) -> int:
        with self._db.reading() as db:
            query = "SELECT total(polls), total(failures) FROM targets"
            polls, failures = db.execute(query).fetchone()
        assert failures <= polls / 10  # a real history has some outages
        return int(polls)


@contextmanager
def daemon(urls: list[str], interval: float, shard: str = "1/1") -> Iterator[Daemon]:
    """Once it has polled each of its targets."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "targets.yaml")
        keys = {"rate": 1e6, "burst": 1e6, "concurrency": 32, "quiet_first": True}
        keys |= {"defaults": dict.fromkeys(["base", "min", "max"], interval)}
        keys |= {"sinks": [{"jsonl": {"path": f"{folder}/events.jsonl"}}]}
        file.write_text(json.dumps(keys | {"targets": [{"site": {"url": url}} for url in urls]}))
        arguments = [f"-a{pair}" for pair in (f"targets={file}", "daemon=1", f"shard={shard}")]
        command = [sys.executable, "-m", "scrapy", "crawl", "poll", "-L", "ERROR", *arguments]
        with subprocess.Popen(command) as process:
            try:
                running = Daemon(process.pid, Database(file.with_suffix(".db")))
                while running.polls() < len(urls):
                    assert process.poll() is None
                    time.sleep(1)
                yield running
            finally:
                process.terminate()


def urls_of(scheme: str, port: int, path: str, count: int) -> list[str]:
    return [f"{scheme}://{HOSTS[n % len(HOSTS)]}:{port}/{path}/{n}" for n in range(count)]


def main(histories: str | None = None) -> None:
    authority = trustme.CA()
    with (
        authority.issue_cert(*HOSTS).private_key_and_cert_chain_pem.tempfile() as certificate,
        authority.cert_pem.tempfile() as os.environ["SSL_CERT_FILE"],
        site(certificate, load(histories)) as port,
    ):
        print(f"{'':18}{'CPU per poll':>14}{'polls a second on one core':>30}")
        for label, path in PAGES.items():
            with daemon(urls_of("https", port, path, TARGETS), 3) as running:
                while running.polls() < 3 * TARGETS:  # a page's first change costs more
                    time.sleep(1)
                cpu, polls = cpu_seconds(running.pid), running.polls()
                time.sleep(SECONDS)
                cost = (cpu_seconds(running.pid) - cpu) / (running.polls() - polls)
            print(f"{label:18}{cost * 1000:11.1f} ms{1 / cost:30.0f}")
    sizes = {}
    with site() as port:
        for count in (2000, 20_000):
            with daemon(urls_of("http", port, "tagged", count), 86400) as running:
                sizes[count] = megabytes([running.pid])
            print(f"{count:6} targets: {sizes[count]:.0f} MB")
    each = (sizes[20_000] - sizes[2000]) / 18_000
    print(f"{each * 1024:.1f} KB a target, or {(1024 - sizes[2000]) / each:.0f} in 1 GB")


if __name__ == "__main__":
    main(*sys.argv[1:])
