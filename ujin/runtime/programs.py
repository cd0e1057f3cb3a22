"""Runs a program with no shell, and with limits on its time and its output."""

import asyncio
import os
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ujin.errors import PollError

_STDERR_BYTES = 8192


class ProgramResult(NamedTuple):
    #: The exit code, or None if the program was killed for writing too much.
    code: int | None
    stdout: bytes
    stderr: str


async def run_program(
    argv: Sequence[str],
    seconds: float,
    max_bytes: int,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
) -> ProgramResult:
    """Run a program. Raise `PollError` if it cannot start, or kill it and raise `TimeoutError`."""
    try:
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Output(max_bytes),
            *argv,
            stdin=asyncio.subprocess.DEVNULL,
            cwd=cwd,
            env=env,
            start_new_session=True,  # so that its children can be killed with it
        )
    except OSError as error:
        place = f" in {cwd}" if cwd and error.filename == cwd else ""
        raise PollError(f"cannot run {argv[0]}{place}: {error.strerror}") from None
    finished = False
    try:
        await asyncio.wait_for(asyncio.shield(output.ended), seconds)
        finished = len(output.stdout) <= max_bytes
    finally:
        try:
            if not finished:
                kill_group(transport.get_pid())
                await asyncio.wait([output.exited], timeout=5)
        finally:
            transport.close()
    code = transport.get_returncode() if finished else None
    return ProgramResult(code, bytes(output.stdout), output.stderr.decode(errors="replace"))


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


class _Output(asyncio.SubprocessProtocol):
    """Collects what a process writes, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self._limit = limit
        loop = asyncio.get_running_loop()
        #: Done when the output has ended or has passed the limit.
        self.ended: asyncio.Future[None] = loop.create_future()
        self.exited: asyncio.Future[None] = loop.create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data[: _STDERR_BYTES - len(self.stderr)]
        elif not self.ended.done():
            self.stdout += data
            if len(self.stdout) > self._limit:
                self.ended.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_result(None)
