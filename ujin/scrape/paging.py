"""Pages through the links of a result."""

from base64 import b64decode, urlsafe_b64encode
from dataclasses import replace
from typing import NamedTuple

from ujin.errors import ConfigError, Conflict
from ujin.scrape.result import ScrapeResult


class Cursor(NamedTuple):
    """A position in a result's links. The fingerprint shows whether they have changed since."""

    offset: int
    fingerprint: str

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        try:
            padded = text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 4)
            offset, colon, fingerprint = b64decode(padded, b"-_", True).decode().partition(":")
            if colon and offset.isascii() and offset.isdigit():
                return cls(int(offset), fingerprint)
        except ValueError:
            pass
        raise ConfigError("the cursor is malformed")

    def __str__(self) -> str:
        return urlsafe_b64encode(f"{self.offset}:{self.fingerprint}".encode()).decode()


def paged(result: ScrapeResult, size: int | None, cursor: Cursor | None) -> ScrapeResult:
    if cursor and cursor.fingerprint != result.fingerprint:
        raise Conflict("the links have changed since this cursor was given; start again")
    start, total = cursor.offset if cursor else 0, len(result.links)
    end = start + size if size else total
    following = str(Cursor(end, result.fingerprint)) if end < total else None
    return replace(result, links=result.links[start:end], total=total, next_cursor=following)
