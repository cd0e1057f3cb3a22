"""Sweeps of a host that allows 5 requests a second, and answers 429 beyond that."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.server import ALLOWANCE, site

PAGES = 200


def main() -> None:
    print(f"{PAGES} targets on a host that allows {ALLOWANCE} requests a second")
    print(f"{'':18}{'refused':>9}{'allowance used':>16}")
    with site() as port, tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "targets.yaml")
        pages = [{"http": {"url": f"http://127.0.0.1:{port}/limited/{n}"}} for n in range(PAGES)]
        file.write_text(json.dumps({"rate": 1000, "targets": pages}))
        for label in ("from nothing", "after a restart"):
            command = [sys.executable, "-m", "ujin", "sweep", file, "--json"]
            began = time.monotonic()
            done = subprocess.run(command, capture_output=True, check=False)
            seconds = time.monotonic() - began
            statuses = [json.loads(line)["status"] for line in done.stdout.splitlines()]
            used = statuses.count(200) / seconds / ALLOWANCE
            print(f"{label:18}{statuses.count(429) / len(statuses):9.1%}{used:16.0%}")


if __name__ == "__main__":
    main()
