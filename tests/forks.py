"""Starts `python -m ARGS` as a fork of a process that has imported ujin's larger modules.

The tests start about a thousand processes, and those imports were most of their time. A fork is
still a process of its own, with its own signals, files and exit. Run as a script, this is the
process that forks.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

LIBRARIES = """aiohttp asyncio cronsim fastapi feedparser jinja2 lxml.html parsel price_parser
prometheus_client protego pydantic.main regex rich.console rich.progress scrapy.cmdline
scrapy.core.engine scrapy.crawler scrapy.downloadermiddlewares.cookies scrapy.linkextractors
sqlite3 typer uvicorn yaml apprise curl_cffi extruct playwright.async_api pypdf trafilatura
scrapy.core.downloader.handlers.http11 ujin.engine.poller ujin.web.jobs"""
# These count as Python starts, or as a library is imported.
EARLY = ("PYTHON", "LANG", "LC_", "TZ", "SSL_", "COVERAGE")
NO_PYC = "PYTHONDONTWRITEBYTECODE"


@cache
def _forker():
    command = [sys.executable, "-P", __file__]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_AT_START)


def _early(env):
    return {name: value for name, value in env.items() if name.startswith(EARLY) and name != NO_PYC}


_AT_START = dict(os.environ)


def start(args, stdout, stderr, env=None, cwd=None, **options):
    """`stdout` and `stderr` are paths. What a fork could not honour gets a new interpreter."""
    args, env = list(map(str, args)), dict(os.environ if env is None else env)
    is_usual = args[0] in ("ujin", "scrapy") and _early(env) == _early(_AT_START)
    if is_usual and not options and sys.platform == "linux" and "coverage" not in sys.modules:
        return Fork(args, env, str(Path(cwd or ".").absolute()), str(stdout), str(stderr))
    with Path(stdout).open("ab") as out, Path(stderr).open("ab") as err:
        command = [sys.executable, "-m", *args]
        return subprocess.Popen(command, stdout=out, stderr=err, env=env, cwd=cwd, **options)


class Fork:
    """As much of `Popen` as the tests use."""

    def __init__(self, args, env, cwd, stdout, stderr):
        self.args, self.returncode, self._ended = args, None, Path(f"{stdout}.ended")
        for path in (stdout, stderr):
            Path(path).touch()
        order = json.dumps([args, env, cwd, stdout, stderr, str(self._ended)])
        os.write(_forker().stdin.fileno(), f"{order}\n".encode())
        self.pid = int(_forker().stdout.readline())

    def poll(self):
        with suppress(FileNotFoundError, ValueError):
            self.returncode = int(self._ended.read_text())
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _serve():
    """Returns only in a fork, with its order."""
    for name in LIBRARIES.split():
        importlib.import_module(name)
    sys.modules["apprise"].Apprise().add("json://127.0.0.1")  # which loads its services
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        if os.fork():
            continue
        # This one only waits for the next, and notes how that has ended.
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        *order, ended = json.loads(line)
        if (pid := os.fork()) == 0:
            return order
        os.write(1, b"%d\n" % pid)
        Path(ended).write_text(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        os._exit(0)
    sys.exit()


def _become(args, env, cwd, stdout, stderr):
    for number, path in enumerate((os.devnull, stdout, stderr)):
        os.dup2(opened := os.open(path, os.O_RDWR | os.O_APPEND), number)
        os.close(opened)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.dont_write_bytecode = bool(env.get(NO_PYC))
    sys.argv, sys.path[:0] = args, [cwd]
    runpy.run_module(args[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    _become(*_serve())
