"""How time and memory grow with the size of a page, a feed and an API reply, and with the targets.

Each size has a service of its own, and each of its polls finds one edit or one new entry. The CPU
is the least of three sweeps. The memory is the service's peak, first poll included, less that of
the smallest possible job of the kind. Linux only.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks import services
from benchmarks.histories import History, page
from benchmarks.server import HOSTS, site

SWEEPS = 3
#: A job of ten times the size may cost this many times as much, which allows for caches and noise.
LINEAR = 15


def pages(paragraphs: int) -> History:
    return History([page(paragraphs, 0, step, edit_every=1) for step in range(SWEEPS + 1)])


def feeds(entries: int) -> History:
    entry = (
        "<item><title>Story {0}</title><link>https://news.example/{0}</link><guid>{0}</guid>"
        "<pubDate>Mon, 06 Jan 2025 10:00:00 GMT</pubDate><description>&lt;p&gt;What became of"
        " story {0}, in a sentence or two.&lt;/p&gt;</description></item>"
    )
    items = ("".join(map(entry.format, range(entries + n, n, -1))) for n in range(SWEEPS + 1))
    feed = "<rss version='2.0'><channel><title>News</title>{}</channel></rss>"
    return History([feed.format(some).encode() for some in items], "application/rss+xml")


def replies(records: int) -> History:
    def reply(step: int) -> bytes:
        rows = [{"id": n, "name": f"Item {n}", "price": n, "tags": ["a"]} for n in range(records)]
        rows[records // 2]["price"] += step
        return json.dumps(rows).encode()

    return History([reply(step) for step in range(SWEEPS + 1)], "application/json")


def cost(kind: str, history: History, targets: int = 1) -> tuple[float, float]:
    """Return the CPU seconds of a sweep, and the most MB."""
    with site(histories=[history]) as port, tempfile.TemporaryDirectory() as folder:
        path = "history" if history.versions else "tagged"
        urls = (f"http://{HOSTS[n % len(HOSTS)]}:{port}/{path}/{n}" for n in range(targets))
        with services.ujin(Path(folder), [{kind: {"url": url}} for url in urls]) as service:
            times = []
            for _ in range(SWEEPS):
                before = service.usage().cpu_seconds
                assert service.sweep() == bool(history.versions)
                times.append(service.usage().cpu_seconds - before)
            return min(times), service.peak_megabytes()


JOBS: dict[str, tuple[Callable[[int], tuple[float, float]], tuple[int, ...]]] = {
    "paragraphs": (lambda size: cost("site", pages(size)), (400, 4000)),
    "entries": (lambda size: cost("rss", feeds(size)), (500, 5000)),
    "records": (lambda size: cost("api", replies(size)), (5000, 50_000)),
    "targets": (lambda size: cost("http", History([]), size), (300, 3000)),
}


def long_feed(entries: int = 50_000) -> None:
    """Print what a whole `ujin sweep` takes for a long feed, at first and for one new entry."""
    with site(histories=[feeds(entries)]) as port, tempfile.TemporaryDirectory() as folder:
        file, url = Path(folder, "targets.yaml"), f"http://{HOSTS[0]}:{port}/history/0"
        file.write_text(json.dumps({"targets": [{"rss": {"url": url}}]}))
        for label in ("its first poll", "one new entry"):
            # A child's peak starts at its parent's size, so a small process starts the sweep.
            command = [sys.executable, "-c", _PEAK, sys.executable, "-m", "ujin", "sweep", file]
            cpu, kilobytes = subprocess.check_output(command).split()
            print(f"a feed of {entries}, {label}: {float(cpu):.1f} s, {int(kilobytes) // 1024} MB")


_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def main(names: list[str]) -> None:
    """`names` picks some of `JOBS`, or `feed` for the long feed."""
    is_linear = True
    for name in (name for name in JOBS if name in names or not names):
        measure, sizes = JOBS[name]
        least = measure(1)[1]
        (cpu, peak), (more_cpu, higher_peak) = map(measure, sizes)
        used, more_used = max(peak - least, 1), higher_peak - least
        is_linear &= max(more_cpu / cpu, more_used / used) <= LINEAR
        print(
            f"{sizes[0]} and {sizes[1]} {name}: {cpu * 1000:.0f} and {more_cpu * 1000:.0f} ms"
            f" (x{more_cpu / cpu:.1f}), {used:.0f} and {more_used:.0f} MB (x{more_used / used:.1f})"
        )
    if "feed" in names or not names:
        long_feed()
    if not is_linear:
        sys.exit("something has grown faster than its job")


if __name__ == "__main__":
    main(sys.argv[1:])
