"""The pages that the `crawl` kind keeps, to say how each has changed and to read them again.

The index of a baseline has an entry under `kept` for the URL of each such page: its text, the
`request` of its raw page, and whether a link led straight to it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ujin.crawl.known import KnownPage, is_rendered
from ujin.crawl.run import CrawledLink
from ujin.store.baseline import Page
from ujin.store.crawls import FrontierLink
from ujin.utils.values import short_hash

Index = dict[str, Any]
Entries = dict[str, dict[str, Any]]

_RENDERED = " rendered"


class SiteCopy:
    """Collects the pages of one crawl, up to `max_bytes`. `earlier` are those of the baseline."""

    def __init__(self, earlier: Sequence[Page], max_bytes: int) -> None:
        self._earlier, self._room = {page.request: page for page in earlier[1:]}, max_bytes
        self.pages: list[Page] = []
        self.entries: Entries = {}
        self.left_out = 0

    async def recall(self, link: FrontierLink) -> KnownPage:
        name = short_hash(link.key)
        return KnownPage(self._earlier.get(name), was_rendered=name + _RENDERED in self._earlier)

    def add(self, crawled: CrawledLink, *, is_linked: bool) -> None:
        """Keep a page that has been read. `is_linked` is false for the pages of a sitemap."""
        if not (crawled.page and crawled.reading and crawled.result):
            return
        link, text = crawled.route[-1], crawled.fields["outline"]["text"]
        if (size := len(crawled.page.body) + len(text)) > self._room:
            self.left_out += 1
            return
        self._room -= size
        name = short_hash(link.key) + _RENDERED * is_rendered(crawled.reading)
        # The checks for a cut or unfinished page compare pages by position, which these lack.
        page = replace(crawled.page, request=name, gaps=(), has_length=True, in_history=False)
        self.pages.append(page)
        is_direct = is_linked and link.depth > 0 and crawled.location is None
        self.entries[crawled.result["url"]] = {"text": text, "request": name, "direct": is_direct}


def carry_over(new: Index, old: Index, pages: Sequence[Page]) -> tuple[Entries, list[Page]]:
    """Return the entry and the page of each record, from the old crawl if the new one missed it."""
    old_records = {record["url"]: record for record in old["records"]}
    entries = {}
    for record in new["records"]:
        url = record["url"]
        earlier = old.get("kept", {}).get(url) if old_records.get(url) == record else None
        if entry := new.get("kept", {}).get(url) or earlier:
            entries[url] = entry
    by_name = {page.request: page for page in pages}
    return entries, [by_name[e["request"]] for e in entries.values() if e["request"] in by_name]
