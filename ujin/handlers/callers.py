"""What a config may ask for when it comes over HTTP, WebSocket or MCP, and not from the operator.

These are the refusals that can be made at once. The download handler checks each address again
as it connects, so a name that later leads elsewhere gains nothing.
"""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from ujin.config.environment import Options
from ujin.handlers.guard import Clearance, EgressGuard, EgressRefused
from ujin.handlers.render import selenium_refusal
from ujin.utils.urls import host_of

# Databases and their side files, and what is read as config or as code.
_OURS = re.compile(r"\.(db(-.*)?|ya?ml|py|pth)$", re.IGNORECASE)


class CallerRules:
    """With `look_up` it resolves names too, and so must be used on a thread."""

    def __init__(self, options: Options, database: Path | None, *, look_up: bool) -> None:
        self._options, self._guard, self._database = options, EgressGuard(options), database
        self._flags = 0 if look_up else socket.AI_NUMERICHOST

    def check_url(self, url: str) -> None:
        if "@" in urlsplit(url).netloc:
            raise ValueError("should have no user or password; send them in a header")
        with _refusing():
            host = host_of(url)
            self._check_addresses(url, self._guard.check_name(host, operator=False))

    def check_proxy(self, url: str) -> None:
        with _refusing():
            if clearance := self._guard.check_proxy(host_of(url), operator=False):
                self._check_addresses(url, clearance)

    def check_command(self) -> None:
        if not self._options.allow_commands:
            raise ValueError("callers may not run commands, unless UJIN_ALLOW_COMMANDS=1")

    def check_engine(self, engine: str | None) -> None:
        """`engine` is a browser engine, or None for the default one."""
        is_selenium = (engine or self._options.browser_engine) == "selenium"
        if is_selenium and (refusal := selenium_refusal(self._options)):
            raise ValueError(refusal)

    def check_pages(self, count: int) -> None:
        if count > (most := self._options.max_crawl_pages):
            raise ValueError(
                f"a caller's crawl may have at most {most} pages (UJIN_MAX_CRAWL_PAGES)"
            )

    def place_file(self, path: str) -> Path:
        """A relative path starts from the data folder, unless it leads there already."""
        folder, file = Path(os.path.realpath(self._options.data_dir)), Path(os.path.realpath(path))
        if not file.is_relative_to(folder):
            file = Path(os.path.realpath(folder / path))
        if folder not in file.parents or path.startswith("~"):
            raise ValueError("callers may use only files inside UJIN_DATA_DIR")
        if (
            any(_OURS.search(name) for name in file.relative_to(folder).parts)
            or (self._database and f"{file}-".startswith(f"{self._database}-"))
            or os.access(file, os.X_OK)
        ):
            raise ValueError(
                "should be a data file in UJIN_DATA_DIR: no database, config or program"
            )
        return file

    def _check_addresses(self, url: str, clearance: Clearance) -> None:
        host, port = host_of(url), urlsplit(url).port
        if not (self._guard.needs_address(clearance) or self._guard.is_control_port(port)):
            return
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=self._flags)
        except (OSError, UnicodeError):
            return  # it may resolve by the time that it is polled
        for *_, where in found:
            self._guard.check_address(str(where[0]), clearance, port)


@contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except EgressRefused as refusal:
        raise ValueError(str(refusal)) from None
