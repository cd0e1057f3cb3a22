"""The `command` kind: what a program prints."""

import asyncio
import os
import signal
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ujin.baseline import Page, Validators
from ujin.config import Argv, Duration, Text
from ujin.diff import Diff, diff_text
from ujin.errors import PollError
from ujin.extract.decode import decode
from ujin.options import Options
from ujin.poll.source import Reading, Source, SourceConfig
from ujin.runtime import Session
from ujin.values import fingerprint

_STDERR_CHARS = 500


class CommandConfig(SourceConfig):
    argv: Argv
    cwd: Text | None = None
    timeout_secs: Duration = 30.0


class CommandPollable(Source[CommandConfig]):
    Config = CommandConfig

    def __init__(self, argv: Sequence[str], *, timeout: float | None = None, **config: Any) -> None:
        super().__init__(**{"argv": argv, "timeout_secs": timeout, **config})

    def default_key(self) -> str:
        return " ".join(self.config.argv)

    def origin(self) -> list[Any]:
        return ["command", self.config.argv, self.config.cwd]

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        config, limit = self.config, session.resources.options.max_command_bytes
        try:
            transport, output = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Output(limit),
                *config.argv,
                stdin=asyncio.subprocess.DEVNULL,
                cwd=config.cwd,
                start_new_session=True,  # so that its children can be killed with it
            )
        except OSError as error:
            place = f" in {config.cwd}" if config.cwd and error.filename == config.cwd else ""
            raise PollError(f"cannot run {config.argv[0]}{place}: {error.strerror}") from None
        try:
            await asyncio.wait([output.ended], timeout=config.timeout_secs)
            if not output.ended.done():
                raise PollError(f"timed out after {config.timeout_secs:g} s")
            if len(output.stdout) > limit:
                raise PollError(f"the output is over {limit} bytes (UJIN_MAX_COMMAND_BYTES)")
        except BaseException:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(transport.get_pid(), signal.SIGKILL)
            await asyncio.wait([output.exited], timeout=5)
            raise
        finally:
            transport.close()
        if code := transport.get_returncode():
            reason = output.stderr.decode(errors="replace")[:_STDERR_CHARS].strip()
            raise PollError(reason or f"exit code {code}", status=code)
        return [Page(bytes(output.stdout), content_type="text/plain", status=0)]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        try:
            text = pages[0].body.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = decode(pages[0].body)
        return Reading(fingerprint(text), text, text)

    def diff(self, old: str | None, new: str) -> Diff:
        return diff_text(old or "", new)


class _Output(asyncio.SubprocessProtocol):
    """Collects what a process writes, up to a limit."""

    def __init__(self, limit: int) -> None:
        self.stdout, self.stderr = bytearray(), bytearray()
        self._limit = limit
        loop = asyncio.get_running_loop()
        #: Done when there is no more to read, or too much.
        self.ended: asyncio.Future[None] = loop.create_future()
        self.exited: asyncio.Future[None] = loop.create_future()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.stderr += data[: 4 * _STDERR_CHARS - len(self.stderr)]
        elif not self.ended.done():
            self.stdout += data
            if len(self.stdout) > self._limit:
                self.ended.set_result(None)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_result(None)
