"""Worker processes for extraction: one per core, each with limits on its time and memory.

Threads would share one core, and a page that hangs or crashes a parser would take the service down
with it. `multiprocessing` would import the user's script again, and cannot kill one task.
"""

import asyncio
import atexit
import gc
import logging
import os
import pickle
import resource
import signal
import subprocess
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from ujin.errors import Broken, UjinError, describe

if TYPE_CHECKING:
    from ujin.config.environment import Options

T = TypeVar("T")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

# `sys.path` is passed on, since ujin may have been imported from an egg or a checkout.
_START = "import sys; sys.path[:] = sys.argv[1:]; from ujin.runtime.workers import _serve; _serve()"
# A process that has grown this large is replaced, since parsers seldom give memory back.
_RECYCLE_BYTES = 600 * 1024 * 1024
# By default glibc hands a page's memory back after each task, and faults it in again for the next.
_MALLOC = {"MALLOC_TRIM_THRESHOLD_": str(16 * 2**20), "MALLOC_MMAP_THRESHOLD_": str(4 * 2**20)}


class Limits(NamedTuple):
    seconds: float
    memory: int

    @classmethod
    def of(cls, options: "Options") -> "Limits":
        return cls(options.extract_timeout_secs, options.max_extract_memory_bytes)


class Workers:
    """A pool of subprocesses that run functions sent to them by pickle over a pipe."""

    def __init__(self, count: int) -> None:
        # Each busy thread waits on one process, which starts when it is first needed.
        self._threads = ThreadPoolExecutor(count, "ujin-extract")
        #: The process that ran last is taken first, since the CPU's caches still hold its code.
        self._idle: list[subprocess.Popen[bytes]] = []
        self._processes: set[subprocess.Popen[bytes]] = set()
        atexit.register(self._end_all)

    async def run(self, limits: Limits, work: Callable[..., T], *args: object) -> T:
        """Call a module-level function in a worker. Any failure is raised as a `UjinError`."""
        loop = asyncio.get_running_loop()
        result: T = await loop.run_in_executor(self._threads, self._call, limits, work, args)
        return result

    def _call(self, limits: Limits, work: Callable[..., Any], args: tuple[object, ...]) -> Any:
        process = self._process()
        requests, replies = cast(IO[bytes], process.stdin), cast(IO[bytes], process.stdout)
        try:
            pickle.dump((limits, work, args), requests)
            requests.flush()
            result, is_large = pickle.load(replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            raise Broken(_cause(self._end(process), limits)) from None
        if is_large:
            self._end(process)
        else:
            self._idle.append(process)
        if isinstance(result, UjinError):
            raise result
        return result

    def _process(self) -> "subprocess.Popen[bytes]":
        with suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                self._end(process)
            return process
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_MALLOC | os.environ,
        )
        self._processes.add(process)
        return process

    def _end(self, process: "subprocess.Popen[bytes]") -> int:
        """Close a worker's pipes, which makes it exit, and return its exit code."""
        self._processes.discard(process)
        for pipe in filter(None, (process.stdin, process.stdout)):
            with suppress(OSError):
                pipe.close()
        return process.wait()

    def _end_all(self) -> None:
        for process in list(self._processes):
            self._end(process)


def _cause(code: int, limits: Limits) -> str:
    if code == -signal.SIGALRM:
        return f"reading it took over {limits.seconds:g} s (UJIN_EXTRACT_TIMEOUT_SECS)"
    return f"reading it crashed the parser, or {_too_much_memory(limits)}"


def _too_much_memory(limits: Limits) -> str:
    return f"took over {limits.memory} bytes of memory (UJIN_MAX_EXTRACT_MEMORY_BYTES)"


def _serve() -> None:
    """Run a worker's main loop, until its parent closes the pipe or dies."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing which a library prints is taken for a reply
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.disable()  # the libraries complain of every odd page
    warnings.showwarning = lambda *_, **__: None  # some libraries override a warnings filter
    gc.set_threshold(20_000)  # a page makes many objects, and few of them are in cycles
    os.nice(5)  # yield the CPU to the service's event loop
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            result = _attempt(*pickle.load(requests))
            pickle.dump((result, _size() > _RECYCLE_BYTES), replies)
            replies.flush()


def _size() -> int:
    try:  # on Linux, ru_maxrss starts at the peak of the parent
        return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _attempt(limits: Limits, work: Callable[..., Any], args: tuple[object, ...]) -> Any:
    with suppress(ValueError, OSError):  # a lower hard limit stands, and macOS accepts none
        resource.setrlimit(
            resource.RLIMIT_DATA, (limits.memory, resource.getrlimit(resource.RLIMIT_DATA)[1])
        )
    # With no handler, the signal ends the process even in the middle of C code.
    signal.setitimer(signal.ITIMER_REAL, limits.seconds)
    try:
        return work(*args)
    except UjinError as error:
        return error
    except MemoryError:
        return Broken(f"reading it {_too_much_memory(limits)}")
    except Exception as error:  # whatever a page makes a library raise
        return Broken(f"it cannot be read: {describe(error)}")
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


workers = Workers(CORES)
