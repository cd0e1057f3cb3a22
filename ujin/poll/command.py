"""The `command` kind: what a program prints."""

from collections.abc import Sequence
from typing import Any

from ujin.config import Argv, Duration, Text
from ujin.config.environment import Options
from ujin.diff import Diff, diff_text
from ujin.errors import PollError
from ujin.extract.decode import decode, sniff
from ujin.poll.filters import FilterContext, Filters, apply_filters
from ujin.poll.source import Reading, Source, SourceConfig
from ujin.runtime.programs import run_program
from ujin.session import Session
from ujin.store.baseline import Page, Validators
from ujin.utils.values import fingerprint

_STDERR_CHARS = 500


class CommandConfig(SourceConfig):
    argv: Argv
    cwd: Text | None = None
    timeout_secs: Duration = 30.0
    filters: Filters = ()
    allow_empty: bool = False


class CommandPollable(Source[CommandConfig]):
    stored_name = "CommandPollable"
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
            code, stdout, stderr = await run_program(
                config.argv, config.timeout_secs, limit, config.cwd
            )
        except TimeoutError:
            raise PollError(f"timed out after {config.timeout_secs:g} s") from None
        if code is None:
            raise PollError(f"the output is over {limit} bytes (UJIN_MAX_COMMAND_BYTES)")
        if code:
            raise PollError(stderr[:_STDERR_CHARS].strip() or f"exit code {code}", status=code)
        return [Page(stdout, content_type="text/plain", status=0)]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        try:
            text = pages[0].body.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = decode(pages[0].body)
        if filters := self.config.filters:
            context = FilterContext("", sniff(pages[0].body), options.regex_timeout_secs)
            lines = apply_filters(filters, [text], context, allow_empty=self.config.allow_empty)
            text = "\n".join(lines)
        return Reading(fingerprint(text), text, text)

    def diff(self, old: str | None, new: str) -> Diff:
        return diff_text(old or "", new)
