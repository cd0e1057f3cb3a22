"""Ten minutes of `jobs-serve` and `scrape-serve` under faults. It fails unless all holds.

The kills come in the first third, so that the rest shows whether one process grows. The clock
jumps throughout. Linux only.
"""

import json
import os
import shutil
import sqlite3
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPException
from pathlib import Path
from random import Random

from benchmarks.chaos import Town, set_clock
from tests.processes import marked, megabytes
from tests.support import ROOT, Process, Service, part, read_lines, until

JOBS, KILL_SECS, JUMP_SECS = 6, 20, 25
JUMPS = (-3600, 3600, -86400, 86400, -30, 0)
MODES = ("links", "article", "markdown", "tables", "metadata")


class Victim:
    def __init__(self, folder: Path, *args: object) -> None:
        self.folder, self._args, self.mark, self.kills = folder, args, f"{folder}/{args[0]}", -1
        self.service: Service | None = None
        self.restart()

    def restart(self) -> None:
        if self.service:
            self.service.process.kill()
            self.service.process.wait()
        self.kills += 1
        env = {"PYTHONPATH": str(ROOT), "UJIN_ALLOW_LOOPBACK_TARGETS": "1", "SOAK": self.mark}
        env |= {"HTTP_TIMEOUT_SECS": "1", "UJIN_BROWSER_ENABLED": "0", "CACHE_MAX_ENTRIES": "200"}
        args, log = (
            ("benchmarks.chaos", *self._args, "--port=0"),
            Path(f"{self.mark}-{self.kills}.log"),
        )
        self.service = Service(Process(args, log, cwd=self.folder, env=os.environ | env))

    def size(self) -> tuple[float, int, float]:
        """Its MB with its workers', its descriptors, and its database's MB."""
        descriptors = len(list(Path(f"/proc/{self.service.process.pid}/fd").iterdir()))
        with closing(sqlite3.connect(self.folder / f"{self._args[0]}.db")) as db:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            (size,) = db.execute(query).fetchone()
        return megabytes(marked(f"SOAK={self.mark}")), descriptors, size / 2**20


def write_jobs(folder: Path, town: Town) -> None:
    hook = part("webhook", url=f"{town.origins[-1]}/hook", timeout_secs=1, backoff_max_secs=2)
    jobs = [
        {
            "id": f"job-{n}",
            "source": part("rss", url=f"{origin}/feed", timeout_secs=1),
            "sinks": [hook, part("jsonl", path="events.jsonl")],
            "schedule": {"base": 0.2, "min": 0.1, "max": 0.2},
        }
        for n, origin in enumerate(town.origins[:JOBS])
    ]
    (folder / "jobs.yaml").write_text(json.dumps(jobs))


def keep_scraping(victim: Victim, town: Town, statuses: Counter[int], dice: Random) -> None:
    while town.share:
        body = {
            "url": f"{dice.choice(town.origins)}/{dice.randrange(10**6)}",
            "force_refresh": True,
        }
        with suppress(OSError, HTTPException):  # it is being killed
            statuses[
                victim.service.ask("POST", "/scrape", body | {"mode": dice.choice(MODES)})[0]
            ] += 1
        time.sleep(0.1)


def soak(folder: Path, town: Town, victims: list[Victim], seconds: int) -> list[str]:
    dice, statuses, began = Random(11), Counter[int](), time.monotonic()
    for seed in range(2):
        args = victims[1], town, statuses, Random(seed)
        threading.Thread(target=keep_scraping, args=args, daemon=True).start()
    sizes = []
    for second in range(1, seconds + 1):
        time.sleep(max(0, began + second - time.monotonic()))
        if second % JUMP_SECS == 0:
            set_clock(folder, dice.choice(JUMPS))
        if second % KILL_SECS == 0 and second <= seconds / 3:
            for victim in victims:
                victim.restart()
        if second % (seconds // 10) == 0:
            sizes.append([victim.size() for victim in victims])
            print(
                f"{second:4} s"
                + "".join(
                    "{:9.0f} MB {:4} files {:6.1f} MB stored".format(*size) for size in sizes[-1]
                ),
                flush=True,
            )
    victims[0].restart()
    town.share, town.ended = 0, time.monotonic()
    wanted = {(f"job-{n}", str(entry)) for n in range(JOBS) for entry in range(town.entries)}
    with suppress(AssertionError):
        until(
            lambda: wanted <= town.received.keys() and not victims[0].service.get("/outbox"),
            timeout=90,
        )
    events = read_lines(folder / "events.jsonl")
    filed = Counter(
        (e["job_id"], url.rpartition("/")[2]) for e in events for url in e["payload"]["new_urls"]
    )
    print(f"{len(wanted)} entries, {sum(victim.kills for victim in victims)} kills")
    print(f"replies: {dict(town.faults)}\nscrapes by status: {dict(statuses)}")
    late, last = (
        [figure for size in sample for figure in size] for sample in (sizes[-3], sizes[-1])
    )
    checks = {
        "entries that the webhook lacks": len(wanted - town.received.keys()),
        "entries in two events": sum(len(ids) > 1 for ids in town.received.values()),
        "entries not once in the file": sum(filed[entry] != 1 for entry in wanted),
        "scrapes that crashed": statuses[500],
        "tracebacks": sum(log.read_text().count("Traceback") for log in folder.glob("*.log")),
        "figures that still grow": sum(
            b > 1.1 * a + 10 * (type(a) is int) for a, b in zip(late, last, strict=True)
        ),
    }
    return [f"{count} {what}" for what, count in checks.items() if count]


def main(seconds: int = 600) -> None:
    folder, town = Path(tempfile.mkdtemp(prefix="ujin-soak-")), Town(JOBS + 1)
    set_clock(folder, 0)
    write_jobs(folder, town)
    victims = [Victim(folder, "jobs-serve", "jobs.yaml", "--rate=100", "--db=jobs-serve.db")]
    try:
        victims.append(Victim(folder, "scrape-serve", "--db=scrape-serve.db"))
        if faults := soak(folder, town, victims, seconds):
            sys.exit(f"{'; '.join(faults)}. The logs are in {folder}")
    finally:
        for victim in victims:
            victim.service.process.kill()
    shutil.rmtree(folder)
    print("nothing was lost or repeated, and nothing grows")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
