"""The `rss` kind: the new entries of a feed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from scrapy import Request

from ujin.adapt.freshness import feed_ttl
from ujin.config.environment import Options
from ujin.diff import diff_json
from ujin.diff.entries import EntryIdentity, listed_in, sift
from ujin.extract.dates import spelled
from ujin.extract.decode import encoding_of
from ujin.poll.reader import reader_id
from ujin.poll.source import Comparison, Reading, StoredReading
from ujin.poll.web import WebConfig, WebSource
from ujin.session import Session
from ujin.sources import FeedEntry, parse_feed
from ujin.sources.feed_parts import FeedParts
from ujin.sources.platforms import PlatformPage
from ujin.store.baseline import Baseline, Page, Validators
from ujin.utils.values import fingerprint, to_json

_DEFAULT_LISTING = re.compile(r"/r/\w+/\.rss$")
_ACCEPT = "application/atom+xml, application/rss+xml, application/feed+json, */*;q=0.8"
#: A feed with fewer entries is always parsed whole.
_LONG = 50

#: An entry as the payload has it, and its identity.
_Entry = tuple[dict[str, Any], EntryIdentity]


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

    @cached_property
    def rule(self) -> str:
        return fingerprint(super().rule + reader_id())[:16]

    def ttl(self, pages: Sequence[Page]) -> float:
        return feed_ttl(pages[0].body)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        return _reading(self._entries(pages[0]))

    def read_after(self, baseline: Baseline, pages: Sequence[Page], options: Options) -> Reading:
        """Parse only those entries of a long feed whose bytes the baseline does not have."""
        page, parts = pages[0], FeedParts.of(pages[0].body)
        if parts and len(parts.spans) >= _LONG and (known := _known(baseline, page, parts)):
            hashes = parts.hashes()
            # The last is parsed in any case, so that a feed that is cut short is judged as usual.
            wanted = [n for n, name in enumerate(hashes[:-1]) if name not in known]
            wanted.append(len(hashes) - 1)
            parsed = self._entries(replace(page, body=parts.with_only(wanted)))
            if len(parsed) == len(wanted):
                known.update(zip((hashes[n] for n in wanted), parsed, strict=True))
                return _reading([known[name] for name in hashes])
        return self.read(pages, options)

    def recall_reading(self, baseline: Baseline, options: Options) -> Reading | None:
        items, identities = baseline.payload["items"], listed_in(baseline.memory or ())
        if len(items) != len(identities):
            return self.read_after(baseline, baseline.pages, options)
        return _reading(
            [(i, EntryIdentity(*one)) for i, one in zip(items, identities, strict=True)]
        )

    def _entries(self, page: Page) -> list[_Entry]:
        found = []
        for e in parse_feed(page.body, page.url, page.content_type):
            date = e.published or e.written_date
            identity = EntryIdentity.of(e.guid, e.url, e.title, date, e.summary)
            found.append((self.item(e, identity), identity))
        return found

    def compare(self, past: StoredReading | None, new: Reading) -> Comparison:
        seen = [EntryIdentity(*identity) for identity in (past and past.baseline.memory) or ()]
        if past and not past.same_rule and past.reading:
            # A newer parser may identify the old entries differently.
            seen = sift(past.reading.value, seen)[1]
        positions, memory = sift(new.value, seen)
        fresh = [new.payload["items"][position] for position in positions]
        if past and fresh and self._had_default_listing(past):
            since = spelled(past.baseline.ts)
            fresh = [item for item in fresh if (item["published"] or "") > since]
        return Comparison(
            changed=past is None or bool(fresh),
            payload=new.payload | {"new_urls": _urls(fresh), "new_items": fresh},
            diff=diff_json([], fresh) if past and fresh else None,
            memory=memory,
        )

    def _had_default_listing(self, past: StoredReading) -> bool:
        """Return whether the baseline is from version 0.2, which ignored a subreddit's order."""
        platform, urls = PlatformPage.of(self.url), (page.url for page in past.baseline.pages)
        return bool(platform and platform.is_sorted and any(map(_DEFAULT_LISTING.search, urls)))

    def item(self, entry: FeedEntry, identity: EntryIdentity) -> dict[str, Any]:
        return {
            "id": entry.guid or entry.url or fingerprint(identity.fields)[:32],
            "url": entry.url or None,
            "title": entry.title,
            "summary": entry.summary,
            "published": entry.published or None,
        }


def _reading(entries: list[_Entry]) -> Reading:
    items, identities = [item for item, _ in entries], [identity for _, identity in entries]
    payload = {"urls": _urls(items), "new_urls": [], "items": items, "new_items": []}
    return Reading(fingerprint(to_json(sorted(i.fields for i in identities))), payload, identities)


def _known(baseline: Baseline, page: Page, parts: FeedParts) -> dict[bytes, _Entry]:
    """Return the baseline's entries by the hash of their bytes, if `page` would read them alike."""
    old, items = baseline.pages[0], baseline.payload["items"]
    if (before := FeedParts.of(old.body)) is None or len(before.spans) != len(items):
        return {}
    if (old.url, before.settings) != (page.url, parts.settings):
        return {}
    if encoding_of(old.body, old.content_type) != encoding_of(page.body, page.content_type):
        return {}
    by_hash = dict(zip(before.hashes(), items, strict=True))
    if len(identities := listed_in(baseline.memory or ())) != len(by_hash):
        return {}
    pairs = zip(by_hash.items(), identities, strict=True)
    return {name: (item, EntryIdentity(*identity)) for (name, item), identity in pairs}


def _urls(items: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(item["url"] for item in items if item["url"]))
