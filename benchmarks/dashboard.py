"""The time of the dashboard's overview with 100 jobs and with 10,000, each polled once."""

import json
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.server import HOSTS, site
from tests.support import Process, Service, until

PAGES = {"first page": "/ui", "a search that finds one": "/ui?q=job-42+tagged/42/"}


def measure(port: int, count: int) -> list[float]:
    schedule = dict.fromkeys(["base", "min", "max"], "1d")
    urls = (f"http://{HOSTS[n % len(HOSTS)]}:{port}/tagged/{n}/" for n in range(count))
    jobs = [{"id": f"job-{n}", "source": {"site": {"url": url}}} for n, url in enumerate(urls)]
    with tempfile.TemporaryDirectory() as folder:
        file, log = Path(folder, "jobs.yaml"), Path(folder, "log")
        file.write_text(json.dumps({"defaults": {"schedule": schedule}, "jobs": jobs}))
        command = "ujin", "jobs-serve", file, "--port=0", "--rate=1e6"
        with Process(command, log, cwd=folder) as process:
            service = Service(process)
            until(lambda: process.output.count("first poll") == count, timeout=600)
            return [median_ms(service, path) for path in PAGES.values()]


def median_ms(service: Service, path: str) -> float:
    times = []
    for _ in range(50):
        began = time.perf_counter()
        assert "job-" in service.get(path)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


def main() -> None:
    with site() as port:
        few, many = measure(port, 100), measure(port, 10_000)
    print(f"{'':26}{'100 jobs':>10}{'10,000':>10}{'ratio':>8}")
    for label, a, b in zip(PAGES, few, many, strict=True):
        print(f"{label:26}{a:7.1f} ms{b:7.1f} ms{b / a:8.2f}")


if __name__ == "__main__":
    main()
