"""The `rss` kind: the new entries of a feed."""

from collections.abc import Sequence
from typing import Any

from scrapy import Request

from ujin.config.environment import Options
from ujin.diff import diff_json
from ujin.diff.entries import EntryIdentity, sift
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.web import WebConfig, WebSource
from ujin.session import Session
from ujin.sources import FeedEntry, parse_feed
from ujin.sources.platforms import PlatformPage
from ujin.store.baseline import Page, Validators
from ujin.utils.values import fingerprint

_ACCEPT = "application/atom+xml, application/rss+xml, application/feed+json, */*;q=0.8"


class RssPollable(WebSource[WebConfig]):
    stored_name = "RssPollable"
    Config = WebConfig
    tells_new_entries = True

    def origin(self) -> list[Any]:
        return ["rss", self.url]

    def request(self) -> Request:
        return Request(self.url, headers={"Accept": _ACCEPT})

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        """Fetch the feed. The URL of a channel, subreddit or repository means its first feed."""
        if not ((platform := PlatformPage.of(self.url)) and platform.has_feeds):
            return await super().fetch(session, validators)
        feed = (await platform.feeds(session))[0]  # on the platform's host or its configured one
        return [await self.fetcher(session).trusting(feed).get(feed, validators)]

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        entries = parse_feed(pages[0].body, pages[0].url, pages[0].content_type)
        identities = [
            EntryIdentity.of(e.guid, e.url, e.title, e.published or e.written_date, e.summary)
            for e in entries
        ]
        items = [
            self.item(entry, identity) for entry, identity in zip(entries, identities, strict=True)
        ]
        payload = {"urls": _urls(items), "new_urls": [], "items": items, "new_items": []}
        return Reading(fingerprint(sorted(i.fields for i in identities)), payload, identities)

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        seen = [EntryIdentity(*identity) for identity in (past and past.baseline.memory) or ()]
        if past and not past.same_rule and past.reading:
            # A newer parser may identify the old entries differently.
            seen = sift(past.reading.value, seen)[1]
        positions, memory = sift(new.value, seen)
        fresh = [new.payload["items"][position] for position in positions]
        return Comparison(
            changed=past is None or bool(fresh),
            payload=new.payload | {"new_urls": _urls(fresh), "new_items": fresh},
            diff=diff_json([], fresh) if past and fresh else None,
            memory=memory,
        )

    def item(self, entry: FeedEntry, identity: EntryIdentity) -> dict[str, Any]:
        return {
            "id": entry.guid or entry.url or fingerprint(identity.fields)[:32],
            "url": entry.url or None,
            "title": entry.title,
            "summary": entry.summary,
            "published": entry.published or None,
        }


def _urls(items: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(item["url"] for item in items if item["url"]))
