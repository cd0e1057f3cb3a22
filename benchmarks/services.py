"""Runs ujin or changedetection.io on a list of URLs, and says what it has used. Linux only."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import NamedTuple

from tests.processes import megabytes

_NEVER = {"base": 1e7, "min": 1e7, "max": 1e7}


class Usage(NamedTuple):
    cpu_seconds: float
    written_bytes: int


class Service:
    """A running process that has polled each URL once, and does so again at each `sweep`."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process, self._proc = process, Path(f"/proc/{process.pid}")

    def sweep(self) -> int:
        """Poll every URL once, and return how many have changed."""
        raise NotImplementedError

    def usage(self) -> Usage:
        """Return what it has used so far, with those of its children that have ended."""
        ticks = (self._proc / "stat").read_text().rpartition(")")[2].split()[13:15]
        own = time.clock_gettime((~self.process.pid << 3) | 2)  # Linux's id of its CPU clock
        written = re.search(r"\nwrite_bytes: (\d+)", (self._proc / "io").read_text())[1]
        return Usage(own + sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(written))

    def megabytes(self) -> float:
        return megabytes([self.process.pid])

    def peak_megabytes(self) -> float:
        return int(re.search(r"VmHWM:\s+(\d+)", (self._proc / "status").read_text())[1]) / 1024


class _Ujin(Service):
    port: int

    def sweep(self) -> int:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=600)
        connection.request("POST", "/sweep")
        return len(json.load(connection.getresponse())["changed"])


class _ChangeDetection(Service):
    def sweep(self) -> int:
        print(file=self.process.stdin, flush=True)
        for line in self.process.stdout:
            if line.startswith("swept"):
                return int(line.split()[1])
        raise SystemExit("changedetection.io has ended")


@contextmanager
def ujin(folder: Path, targets: list[dict]) -> Iterator[Service]:
    """Run `ujin api` in an empty folder, where it leaves only its database."""
    file, log = folder / "targets.yaml", folder / "log"
    file.write_text(json.dumps({"rate": 1e6, "burst": 1e6, "defaults": _NEVER, "targets": targets}))
    command = [sys.executable, "-m", "ujin", "api", file, "--host=127.0.0.1", "--port=0"]
    with log.open("w") as out, subprocess.Popen(command, stdout=out, stderr=out) as process:
        try:
            while (said := log.read_text()).count("(next in") < len(targets):
                assert process.poll() is None, said
                time.sleep(0.2)
            service = _Ujin(process)
            service.port = int(re.search(r"serving on \S+:(\d+)", said)[1])
            yield service
        finally:
            process.terminate()
    file.unlink()
    log.unlink()


@contextmanager
def changedetection(folder: Path, urls: list[str], python: str) -> Iterator[Service]:
    """Run changedetection.io with its data in an empty folder. `python` is one that has it."""
    command = [python, "-P", Path(__file__).with_name("changedetection_peer.py"), folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    with subprocess.Popen(command, env=env, **pipes) as process:
        try:
            print(json.dumps(urls), file=process.stdin, flush=True)
            (service := _ChangeDetection(process)).sweep()
            yield service
        finally:
            process.kill()
