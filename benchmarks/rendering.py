"""A warm render against a browser launched for the page, and then 300 renders with faults."""

import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.pages import shell
from tests.processes import browsers, marked, megabytes
from tests.support import Process, Reply, Service, Site, until

RENDERS = 300


@contextmanager
def service(**variables: str) -> Iterator[tuple[Service, str]]:
    """With the folder that its browsers use, which has to be empty when it has stopped."""
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory(dir="/tmp") as temp:
        env = os.environ | variables | {"TMPDIR": temp, "UJIN_ALLOW_LOOPBACK_TARGETS": "1"}
        command = "ujin", "scrape-serve", "--port", 0
        # With an option for Popen it is no fork, whose memory would be partly another's.
        with Process(command, Path(home, "log"), cwd=home, env=env, stdin=None) as process:
            yield (running := Service(process)), temp
            running.stop()
        until(lambda: not marked(temp), timeout=2)
        if left := list(Path(temp).iterdir()):
            raise SystemExit(f"left behind: {left}")


def median_ms(site: Site, count: int, **variables: str) -> float:
    with service(**variables) as (running, _):
        took = []
        for _ in range(count + 1):
            began = time.monotonic()
            running.post("/html", {"url": site()})
            took.append(time.monotonic() - began)
    return statistics.median(took[1:]) * 1000


def soak(site: Site, engine: str) -> None:
    sizes, failed = [], []
    with service(UJIN_BROWSER_ENGINE=engine, BROWSER_POOL_MAX_SIZE="1") as (running, temp):
        site["/kill"] = lambda _: os.kill(browsers(temp)[-1], signal.SIGKILL) or Reply(delay=1)
        for number in range(1, RENDERS + 1):
            path = {100: "/kill", 200: "/spin"}.get(number, "/")
            if running.ask("POST", "/html", {"url": site(path), "timeout_ms": 5000})[0] != 200:
                failed.append(path)
            if number % 60 == 50:  # each is half way through a browser's life
                sizes.append(megabytes(marked(temp)))
    print(f"{engine:12}MB: {' '.join(f'{size:.0f}' for size in sizes)}; failed: {failed}")


def main() -> None:
    with Site() as site:
        site["/"], site["/spin"] = shell(), "<script>while (true);</script>"
        print(f"{'':12}{'warm, ms':>10}{'launched, ms':>14}{'ratio':>7}")
        for engine in ("playwright", "selenium"):
            warm = median_ms(site, 15, UJIN_BROWSER_ENGINE=engine)
            cold = median_ms(site, 7, UJIN_BROWSER_ENGINE=engine, BROWSER_POOL_ENABLED="0")
            print(f"{engine:12}{warm:10.0f}{cold:14.0f}{cold / warm:7.1f}")
        print(f"{RENDERS} renders, with a killed browser and a page that never stops among them")
        for engine in ("playwright", "selenium"):
            soak(site, engine)
        print("no process or folder was left")


if __name__ == "__main__":
    main()
