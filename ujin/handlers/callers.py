"""Limits what a caller's config may do. A caller is a client over HTTP, WebSocket or MCP.

These checks refuse a config when it is submitted. The download handler checks each address again as
it connects, so a name that later resolves elsewhere gains nothing.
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

# Matches databases, their side files, and files that are read as config or code.
_PROTECTED_FILE = re.compile(r"\.(db(-.*)?|ya?ml|py|pth)$", re.IGNORECASE)


class CallerRules:
    """Raises `ValueError` for what a caller may not use. With `look_up` it blocks on DNS."""

    def __init__(self, options: Options, database: Path | None, *, look_up: bool) -> None:
        self._options, self._guard, self._database = options, EgressGuard(options), database
        self._flags = 0 if look_up else socket.AI_NUMERICHOST

    def check_url(self, url: str) -> None:
        if "@" in urlsplit(url).netloc:
            raise ValueError("should have no user or password; send them in a header")
        with _as_value_error():
            host = host_of(url)
            self._check_addresses(url, self._guard.check_name(host, operator=False))

    def check_proxy(self, url: str) -> None:
        with _as_value_error():
            if clearance := self._guard.check_proxy(host_of(url), operator=False):
                self._check_addresses(url, clearance)

    @property
    def may_run_commands(self) -> bool:
        return self._options.allow_commands

    def check_command(self, deed: str = "run commands") -> None:
        if not self.may_run_commands:
            raise ValueError(f"callers may not {deed}, unless UJIN_ALLOW_COMMANDS=1")

    def check_engine(self, engine: str | None) -> None:
        """Check a browser engine by name, or the default engine if `engine` is None."""
        is_selenium = (engine or self._options.browser_engine) == "selenium"
        if is_selenium and (refusal := selenium_refusal(self._options)):
            raise ValueError(refusal)

    def check_pages(self, count: int) -> None:
        if count > (limit := self._options.max_crawl_pages):
            raise ValueError(
                f"a caller's crawl may have at most {limit} pages (UJIN_MAX_CRAWL_PAGES)"
            )

    def place_file(self, path: str) -> Path:
        """Resolve a caller's path inside the data folder, where a relative path starts."""
        folder, file = Path(os.path.realpath(self._options.data_dir)), Path(os.path.realpath(path))
        if not file.is_relative_to(folder):
            file = Path(os.path.realpath(folder / path))
        if folder not in file.parents or path.startswith("~"):
            raise ValueError("callers may use only files inside UJIN_DATA_DIR")
        if (
            any(_PROTECTED_FILE.search(name) for name in file.relative_to(folder).parts)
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
            infos = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM, flags=self._flags)
        except (OSError, UnicodeError):
            return  # the name may resolve by the time it is polled
        for *_, address in infos:
            self._guard.check_address(str(address[0]), clearance, port)


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except EgressRefused as refusal:
        raise ValueError(str(refusal)) from None
