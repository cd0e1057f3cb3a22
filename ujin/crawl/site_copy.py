"""The pages that the `crawl` kind keeps, to say how each has changed and to read them again.

The index of a baseline has an entry under `kept` for the URL of each such page: its text, the
`request` of its raw page, and whether a link led straight to it.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ujin.crawl.known import KnownPage, is_rendered
from ujin.crawl.run import CrawledLink
from ujin.errors import PollError
from ujin.extract.modes import ExtractOptions
from ujin.extract.reply import read_reply
from ujin.extract.urls import page_key
from ujin.fetch import Fetcher
from ujin.store.baseline import Page
from ujin.store.crawls import FrontierLink
from ujin.utils.threads import compute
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


async def reread(pages: Sequence[Page], fetcher: Fetcher) -> Sequence[Page]:
    """Return a baseline with its index as the current code reads it, and its pages' links."""
    if len(pages) < 2:
        return pages
    index = await compute(json.loads, pages[0].body)
    by_name, linked = {page.request: page for page in pages[1:]}, set[str]()
    for record in index["records"]:
        entry = index["kept"].get(record["url"])
        outline = entry and await _outline(by_name.get(entry["request"]), fetcher)
        if not outline:
            continue
        linked.update(url for url, _, _ in outline["links"])
        record["title"] = outline["title"]
        if outline["text"] != entry["text"]:  # the hash is of the text before secrets were removed
            record["fingerprint"], entry["text"] = outline["fingerprint"], outline["text"]
            index["sizes"][page_key(record["url"])] = outline["size"]
    index["linked"] = await compute(lambda: sorted(map(page_key, linked)))
    return [replace(pages[0], body=(await compute(json.dumps, index)).encode()), *pages[1:]]


async def _outline(page: Page | None, fetcher: Fetcher) -> dict[str, Any] | None:
    if page:
        with suppress(PollError):
            arguments = page.content_type, page.url, ["outline"], ExtractOptions()
            extract = (await fetcher.read(page, read_reply, *arguments)).extracts["outline"]
            fields: dict[str, dict[str, Any]] = await compute(json.loads, extract.fields)
            return fields.get("outline")
    return None


def without_upgrade_effects(old: Sequence[Page], new: Sequence[Page]) -> tuple[Page, ...]:
    """Give a baseline that was read again the pages that the current code would have found.

    A page that the old pages already linked to is not new. Nor has a page been removed if the
    current code sees no link to it in the old pages either.
    """
    before = json.loads(old[0].body)
    if "linked" not in before:
        return tuple(old)
    now, linked = json.loads(new[0].body), set(before.pop("linked"))
    had, has = ({page_key(r["url"]) for r in index["records"]} for index in (before, now))
    overlooked = (linked & has) - had - set(before["gone"])
    direct = {page_key(url) for url, entry in before["kept"].items() if entry["direct"]}
    is_all_kept = len(before["kept"]) == len(before["records"])
    unlinked = direct - linked - has - set(now["gone"]) if is_all_kept else set()
    before["records"] = [r for r in before["records"] if page_key(r["url"]) not in unlinked]
    before["records"] += [r for r in now["records"] if page_key(r["url"]) in overlooked]
    return (replace(old[0], body=json.dumps(before).encode()), *old[1:])
