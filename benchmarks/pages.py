"""What polls of pages cost in CPU, disk writes, storage and memory, beside changedetection.io.

Each page's versions are served in turn, with no ETag. CPU is counted in parses of the same bytes by
lxml, which are timed between the sweeps so that both see the same load. Linux only.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from lxml import html

from benchmarks import services
from benchmarks.histories import STEPS, History, load
from benchmarks.server import HOSTS, site

Start = Callable[[Path, list[str]], AbstractContextManager[services.Service]]


def ujin(compare: str, folder: Path, urls: list[str]) -> AbstractContextManager[services.Service]:
    return services.ujin(folder, [{"site": {"url": url, "compare": compare}} for url in urls])


def urls_of(port: int, count: int) -> list[str]:
    return [f"http://{HOSTS[n % len(HOSTS)]}:{port}/history/{n}" for n in range(count)]


def replay(start: Start, histories: list[History]) -> str:
    polls, parsing = len(histories) * (STEPS - 1), 0.0
    with site(histories=histories) as port, tempfile.TemporaryDirectory() as folder:
        with start(Path(folder), urls_of(port, len(histories))) as service:
            before, alerts = service.usage(), 0
            for step in range(1, STEPS):
                alerts += service.sweep()
                began = time.process_time()
                for history in histories:
                    html.document_fromstring(history.versions[step])
                parsing += time.process_time() - began
            cpu, written = (b - a for a, b in zip(before, service.usage(), strict=True))
        stored = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
    return (
        f"{cpu / polls * 1000:8.1f}{cpu / parsing:8.1f}{written / polls / 1000:12.0f}{alerts:8}"
        f"{stored / 1e6:10.1f}{stored / (alerts + len(histories)) / 1000:14.0f}"
    )


def memory(start: Start, histories: list[History], count: int) -> str:
    with (
        site(histories=histories) as port,
        tempfile.TemporaryDirectory() as folder,
        start(Path(folder), urls_of(port, count)) as service,
    ):
        return f"{service.megabytes():6.0f} MB, and at its most {service.peak_megabytes():.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("histories", nargs="?", help="a folder, as benchmarks/histories.py says")
    parser.add_argument("--peer", metavar="PYTHON", help="a Python that has changedetection.io")
    parser.add_argument("--watches", type=int, default=1000, help="how many, to measure memory")
    arguments = parser.parse_args()
    histories = load(arguments.histories)
    starts: dict[str, Start] = {f"compare: {c}": partial(ujin, c) for c in ("text", "auto")}
    if arguments.peer:
        starts["changedetection.io"] = partial(services.changedetection, python=arguments.peer)
    print(f"{len(histories)} pages, each polled {STEPS} times")
    print(f"{'':20}      ms  parses  KB written  alerts  MB stored   KB an alert")
    for name, start in starts.items():
        print(f"{name:20}{replay(start, histories)}")
    for name, start in list(starts.items())[1:] if arguments.watches else ():
        print(f"{name:20}{arguments.watches} watches:{memory(start, histories, arguments.watches)}")


if __name__ == "__main__":
    main()
