"""The `sitemap` kind: the pages that a site lists, and when each was last edited."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ujin.config.environment import Options
from ujin.diff import Diff, diff_json
from ujin.errors import Broken, TooLarge
from ujin.poll.source import Reading
from ujin.poll.web import WebConfig, WebSource, next_page
from ujin.session import Session
from ujin.sources.sitemap import children_of, inflated, over_limit, parse_within, too_large
from ujin.store.baseline import Page, Validators
from ujin.utils.threads import compute
from ujin.utils.values import fingerprint


class SitemapConfig(WebConfig):
    allow_empty: bool = False


class SitemapPollable(WebSource[SitemapConfig]):
    stored_name = "SitemapPollable"
    Config = SitemapConfig

    def origin(self) -> list[Any]:
        return ["sitemap", self.url]

    def validators(self, pages: Sequence[Page]) -> Validators | None:
        # An unchanged index may list sitemaps that have changed, so it is never conditional.
        return super().validators(pages) if len(pages) == 1 else None

    async def fetch(self, session: Session, validators: Validators | None) -> Sequence[Page]:
        options, fetcher = session.resources.options, self.fetcher(session)
        queue, seen, pages = deque([(self.url, 1)]), {self.url}, list[Page]()
        limit = options.max_sitemap_bytes
        while queue:
            url, depth = queue.popleft()
            try:
                page = await next_page(fetcher, url, pages, validators, download_maxsize=limit)
            except TooLarge:
                raise too_large(limit) from None
            pages.append(page)
            listed = await compute(children_of, page.body, page.url, limit)
            children = [child for child in dict.fromkeys(listed) if child not in seen]
            if children and depth > options.max_sitemap_depth:
                raise over_limit("nested indexes", options.max_sitemap_depth, "SITEMAP_DEPTH")
            seen.update(children)
            queue += ((child, depth + 1) for child in children)
        return pages

    def redact(self, pages: Sequence[Page], options: Options) -> Sequence[Page]:
        if self.redactor:  # the redactor cannot search a gzip file
            limit = options.max_sitemap_bytes
            pages = [replace(p, body=inflated(p.body, limit), content_type="") for p in pages]
        return super().redact(pages, options)

    def read(self, pages: Sequence[Page], options: Options) -> Reading:
        dates: dict[str, str | None] = {}
        for page in pages:
            try:
                sitemap = parse_within(page.body, page.url, options)
            except Broken as error:
                raise error if page is pages[0] else Broken(f"{page.url}: {error}") from None
            for entry in sitemap.entries:  # a URL that is listed twice keeps its later date
                dates[entry.url] = max(entry.lastmod or "", dates.get(entry.url) or "") or None
            if len(dates) > options.max_sitemap_entries:
                raise over_limit("entries", options.max_sitemap_entries, "SITEMAP_ENTRIES")
        if not dates and not self.config.allow_empty:
            raise Broken("the sitemap lists no page")
        records = [{"url": url, "lastmod": lastmod} for url, lastmod in dates.items()]
        return Reading(fingerprint(dates), records, records)

    def diff(self, old: Any, new: Any) -> Diff:
        return diff_json(old or [], new, item_key="url")
