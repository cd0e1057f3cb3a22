"""The permanent redirects of one poll: those that it may skip, and those that it has met."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from scrapy.http import Response
from w3lib.url import safe_url_string

from ujin.adapt.freshness import max_age
from ujin.extract.text import absolute
from ujin.utils.values import short_hash

#: A move is trusted for this long. Then the old address is asked again, in case it was undone.
TRUST_SECS = 3600.0

_MAX_MOVES, _LONGEST_URL = 20, 2048


def name_of(url: str) -> str:
    """Return the name under which a URL's move is kept, which shows no secret of that URL."""
    return short_hash(url)


@dataclass(slots=True)
class Moves:
    """Both mappings go from the `name_of` a URL to its new address."""

    known: Mapping[str, str] = field(default_factory=dict)
    met: dict[str, str] = field(default_factory=dict)
    #: Whether the poll has skipped a request because of `known`.
    has_replayed: bool = False

    def replay(self, url: str) -> str | None:
        if self.known and (location := self.known.get(name := name_of(url))):
            self.met[name], self.has_replayed = location, True
            return location
        return None

    def note(self, response: Response) -> None:
        """Take note of a server's reply, which may be a move or the end of one."""
        if self.met:
            self.met.pop(name_of(response.url), None)
        if len(self.met) < _MAX_MOVES and (location := _lasting_location(response)):
            self.met[name_of(response.url)] = location


#: The moves of the poll that is running, if its target keeps them.
current_moves: ContextVar[Moves | None] = ContextVar("moves", default=None)


def _lasting_location(response: Response) -> str | None:
    """Return where a permanent redirect leads, unless skipping it could make a difference."""
    headers = response.headers
    if response.status not in (301, 308) or not (written := headers.get(b"Location")):
        return None
    lifetime = max_age(b",".join(headers.getlist(b"Cache-Control")))
    if b"Set-Cookie" in headers or (lifetime is not None and lifetime < TRUST_SECS):
        return None
    try:
        location = absolute(safe_url_string(written), response.url)
        old, new = urlsplit(response.url), urlsplit(location)
    except ValueError:
        return None
    # A parameter or a login that the server adds is likely a session or a signature.
    adds_state = "@" in new.netloc or {*new.query.split("&")} - {*old.query.split("&"), ""}
    is_as_secure = new.scheme in ("https", old.scheme)
    return location if is_as_secure and not adds_state and len(location) <= _LONGEST_URL else None
