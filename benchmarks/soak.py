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

from benchmarks.chaos import Town, entries_of, price_page, set_clock, stock
from tests.processes import marked, megabytes
from tests.support import ROOT, Process, Service, part, read_lines, until
from ujin.extract.text import html_to_text
from ujin.store import Database
from ujin.store.sources import FollowedSource, Sources

HOSTS, FOLLOWED, KILL_SECS, JUMP_SECS = 4, 2, 20, 25
JOBS_DB = "jobs-serve.db"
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
    sources = {
        f"{name}-{n}": part(kind, url=f"{origin}/{name}", timeout_secs=1)
        for n, origin in enumerate(town.origins[:HOSTS])
        for name, kind in (("feed", "rss"), ("price", "site"), ("stock", "api"))
    }
    jobs = [
        {
            "id": name,
            "source": source,
            "sinks": [hook, part("jsonl", path="events.jsonl")],
            "schedule": {"base": 0.4, "min": 0.2, "max": 0.4},
            "grace": "3d",  # or a jump of the clock would end it
        }
        for name, source in (sources | {"watchlist": part("watchlist")}).items()
    ]
    (folder / "jobs.yaml").write_text(json.dumps(jobs))
    with closing(Database(folder / JOBS_DB)) as database:
        for n, origin in enumerate(town.origins[:FOLLOWED]):
            Sources(database).put(FollowedSource(f"followed-{n}", f"{origin}/feed"))


def false_changes(events: list[dict], last: int) -> tuple[int, int]:
    """How many events tell no true, newer version; and how many jobs have not told the last."""
    versions = {json.dumps(stock(n), sort_keys=True): n for n in range(last + 1)}
    versions |= {html_to_text(price_page(n)): n for n in range(last + 1)}
    told = {f"{name}-{n}": -1 for name in ("price", "stock") for n in range(HOSTS)}
    false = 0
    for event in events:
        if (job := event["job_id"]) in told:
            value = event["payload"]
            text = value["text"] if job.startswith("price") else json.dumps(value, sort_keys=True)
            false += versions.get(text, -1) <= told[job]
            told[job] = versions.get(text, told[job])
    return false, sum(version != last for version in told.values())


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
    feeds = [f"feed-{n}" for n in range(HOSTS)] + [f"followed-{n}" for n in range(FOLLOWED)]
    wanted = {(feed, str(entry)) for feed in feeds for entry in range(town.entries)}

    def has_all() -> bool:
        behind = false_changes([*town.changes.values()], town.version)[1]
        waiting = victims[0].service.get("/outbox")
        return wanted <= town.received.keys() and not behind and not waiting

    with suppress(AssertionError):
        until(has_all, timeout=90)
    events = [event for event in read_lines(folder / "events.jsonl") if "event" not in event]
    filed = Counter(entry for event in events for entry in entries_of(event))
    false, behind = false_changes(events, town.version)
    posted = {event["id"] for event in events if not entries_of(event)}
    kills = sum(victim.kills for victim in victims)
    print(f"{len(wanted)} entries, {len(town.changes)} changes of price or stock, {kills} kills")
    print(f"replies: {dict(town.faults)}\nscrapes by status: {dict(statuses)}")
    late, last = (
        [figure for size in sample for figure in size] for sample in (sizes[-3], sizes[-1])
    )
    checks = {
        "entries that the webhook lacks": len(wanted - town.received.keys()),
        "entries in two events": sum(len(ids) > 1 for ids in town.received.values()),
        "entries not once in the file": sum(filed[entry] != 1 for entry in wanted),
        "entries that were never published": len(filed.keys() - wanted),
        "false changes": false,
        "jobs that lack the last change": behind,
        "changes that only one sink has": len(posted ^ town.changes.keys()),
        "scrapes that crashed": statuses[500],
        "tracebacks": sum(log.read_text().count("Traceback") for log in folder.glob("*.log")),
        "figures that still grow": sum(
            b > 1.1 * a + 10 * (type(a) is int) for a, b in zip(late, last, strict=True)
        ),
    }
    return [f"{count} {what}" for what, count in checks.items() if count]


def main(seconds: int = 600) -> None:
    folder, town = Path(tempfile.mkdtemp(prefix="ujin-soak-")), Town(HOSTS + 1)
    set_clock(folder, 0)
    write_jobs(folder, town)
    victims = [Victim(folder, "jobs-serve", "jobs.yaml", "--rate=100", f"--db={JOBS_DB}")]
    try:
        victims.append(Victim(folder, "scrape-serve", "--db=scrape-serve.db"))
        if faults := soak(folder, town, victims, seconds):
            sys.exit(f"{'; '.join(faults)}. The logs are in {folder}")
    finally:
        for victim in victims:
            victim.service.process.kill()
    shutil.rmtree(folder)
    print("no event was false, lost or repeated, and nothing grows")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
