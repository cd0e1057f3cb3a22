"""What is known of a platform's address: its feeds, its counts and its canonical form."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any

from ujin.config.yamlfile import shipped
from ujin.extract.decode import decode
from ujin.session import Session
from ujin.sources.upstream import Upstream
from ujin.store import DetailStore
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
_KEPT_SECS = 30 * 86400


@dataclass(frozen=True)
class PlatformPage:
    _data: dict[str, Any]
    _groups: dict[str, str]

    @classmethod
    def of(cls, url: str) -> "PlatformPage | None":
        if len(url) < 2000 and (parts := _ADDRESS.fullmatch(url.strip())):
            for data in shipped("platforms")["pages"]:
                if found := re.fullmatch(
                    data["match"], parts[1].lower() + parts[2] + (parts[3] or "")
                ):
                    return cls(data, found.groupdict())
        return None

    @property
    def canonical(self) -> str | None:
        return self._data.get("canonical", "").format_map(self._groups) or None

    @property
    def has_feeds(self) -> bool:
        return "feeds" in self._data

    async def feeds(self, session: Session) -> list[str]:
        """Raises `PollError` if they need the page, and that fails."""
        groups = self._groups | await self._look_up(session)
        listed = self._data.get("feeds", ())
        return [Upstream(session, name).base + path.format_map(groups) for name, path in listed]

    async def counts(self, session: Session) -> dict[str, float | None]:
        counts: dict[str, Any] = dict.fromkeys(COUNTS)
        if "counts" not in self._data:
            return counts
        (name, path), paths = self._data["counts"]["reply"], self._data["counts"]["paths"]
        upstream = Upstream(session, name)
        reply = await upstream.json(path.format_map(self._groups))
        found = {key: dig(reply, place) for key, place in paths.items()}
        counts |= {
            key: value
            for key, value in found.items()
            if type(value) in (int, float) and abs(value) < 1e18
        }
        if not any(value is not None for value in counts.values()):
            raise upstream.unreadable(f"has no {', '.join(paths.values())}")
        up, down, views = (counts[key] for key in COUNTS[:3])
        if up is not None and down is not None:
            counts |= {
                "upvote_diff": up - down,
                "upvote_ratio": up / (up + down) if up + down else None,
            }
            counts["upvote_view_ratio"] = up / views if views else None
        return counts

    async def _look_up(self, session: Session) -> dict[str, str]:
        """A channel's id does not change, and its page is a megabyte."""
        if "lookup" not in self._data:
            return {}
        (name, path), patterns = self._data["lookup"]["page"], self._data["lookup"]["find"]
        upstream, path = Upstream(session, name), path.format_map(self._groups)
        database, key = session.resources.database, upstream.base + path
        store, now = DetailStore(database), time.time()
        if known := await database.run(store.get, key, now):
            return dict(json.loads(known))
        page = await upstream.get(path)
        text = await compute(decode, page.body, page.content_type)
        if (found := next(filter(None, (re.search(p, text) for p in patterns)), None)) is None:
            raise upstream.unreadable("names no channel; give the /channel/ address")
        await database.run(store.put, key, json.dumps(found.groupdict()), now, now + _KEPT_SECS)
        return found.groupdict()
