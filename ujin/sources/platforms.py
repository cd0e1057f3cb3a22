"""The feeds, counts and canonical form of a URL on a platform such as YouTube or GitHub."""

import re
from dataclasses import dataclass
from typing import Any

from ujin.cache import Cache
from ujin.config.yamlfile import shipped
from ujin.extract.decode import decode
from ujin.session import Session
from ujin.sources.reddit import reddit_json
from ujin.sources.upstream import Upstream
from ujin.utils.threads import compute
from ujin.utils.values import dig

COUNTS = (
    "thumbs_up",
    "thumbs_down",
    "view_count",
    "rating",
    "upvote_ratio",
    "upvote_diff",
    "upvote_view_ratio",
    "stars",
    "followers_count",
)

_ADDRESS = re.compile(
    r"https?://(?:(?:www|m|old)\.)?([^/?#]*)([^?#]*?)/?(\?[^#]*)?(?:#.*)?", re.IGNORECASE
)
_CHANNEL_TTL_SECS = 30 * 86400


@dataclass(frozen=True)
class PlatformPage:
    """A URL that matches an entry of profiles/platforms.yaml, with the groups of that match."""

    _data: dict[str, Any]
    _groups: dict[str, str]

    @classmethod
    def of(cls, url: str) -> "PlatformPage | None":
        if len(url) < 2000 and (parts := _ADDRESS.fullmatch(url.strip())):
            address = parts[1].lower() + parts[2] + (parts[3] or "")
            for data in shipped("platforms")["pages"]:
                if match := re.fullmatch(data["match"], address):
                    return cls(data, match.groupdict())
        return None

    @property
    def canonical(self) -> str | None:
        return self._data.get("canonical", "").format_map(self._groups) or None

    @property
    def has_feeds(self) -> bool:
        return "feeds" in self._data

    @property
    def is_sorted(self) -> bool:
        """Whether it names an order of a listing other than the default, such as /new."""
        return "order" in self._groups

    async def feeds(self, session: Session) -> list[str]:
        """Return the URLs of its feeds. Raise `PollError` if a page that they need fails."""
        groups = self._groups | await self._look_up(session)
        listed = self._data.get("feeds", ())
        return [Upstream(session, name).base + path.format_map(groups) for name, path in listed]

    async def counts(self, session: Session) -> dict[str, float | None]:
        counts: dict[str, Any] = dict.fromkeys(COUNTS)
        if "counts" not in self._data:
            return counts
        (name, path), paths = self._data["counts"]["reply"], self._data["counts"]["paths"]
        upstream = Upstream(session, name)
        path = path.format_map(self._groups)
        if api_path := self._data["counts"].get("api"):
            reply = await reddit_json(session, path, api_path.format_map(self._groups))
        else:
            reply = await upstream.json(path)
        for key, place in paths.items():
            if type(value := dig(reply, place)) in (int, float) and abs(value) < 1e18:
                counts[key] = value
        if all(value is None for value in counts.values()):
            raise upstream.unreadable(f"has no {', '.join(paths.values())}")
        up, down, views = (counts[key] for key in COUNTS[:3])
        if up is not None and down is not None:
            counts["upvote_diff"] = up - down
            counts["upvote_ratio"] = up / (up + down) if up + down else None
            counts["upvote_view_ratio"] = up / views if views else None
        return counts

    async def _look_up(self, session: Session) -> dict[str, str]:
        """Find a channel's id. It is cached, since it never changes and its page is a megabyte."""
        if "lookup" not in self._data:
            return {}
        (name, path), patterns = self._data["lookup"]["page"], self._data["lookup"]["find"]
        upstream, path = Upstream(session, name), path.format_map(self._groups)
        database, key = session.resources.database, upstream.base + path
        cache = Cache[str, dict[str, str]](
            None, ttl_secs=_CHANNEL_TTL_SECS, database=database, name="details"
        )
        if groups := await cache.load(key):
            return groups
        page = await upstream.get(path)
        text = await compute(decode, page.body, page.content_type)
        if (match := next(filter(None, (re.search(p, text) for p in patterns)), None)) is None:
            raise upstream.unreadable("names no channel; give the /channel/ address")
        await cache.save(key, match.groupdict())
        return match.groupdict()
