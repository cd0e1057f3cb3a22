"""Keeps a folder of Markdown files in step with a site, from one crawl to the next."""

import asyncio
import json
import logging
from collections import Counter
from pathlib import Path
from typing import Any

from ujin import __version__
from ujin.config.secrets import secrets
from ujin.crawl.known import KnownPage, is_rendered
from ujin.crawl.mirror_files import MirrorFiles, id_of
from ujin.crawl.run import Crawl, CrawledLink
from ujin.crawl.spec import ScopeConfig, SummaryConfig
from ujin.errors import Broken, Skipped
from ujin.extract.reply import Extract
from ujin.extract.urls import page_key
from ujin.scrape.attempts import ChainResult
from ujin.session.rules import Rules
from ujin.store import Database, Documents
from ujin.store.baseline import Page, digest
from ujin.store.crawls import FrontierLink
from ujin.store.folders import FolderPage, FolderStore, PageOutcome
from ujin.utils.threads import compute
from ujin.utils.values import short_hash

logger = logging.getLogger(__name__)

# These keys change how far a crawl gets, or how it reads, and not which pages belong to it.
_NOT_IN_SCOPE = {"max_pages", "max_depth", "crawl_strategy", "render"}
# With another value for one of these, a page may read differently under the same ETag.
_IN_READING = {"headers", "cookies", "user_agent", "render", "mode", "summarize"}
_IN_READING |= SummaryConfig.model_fields.keys()


class Mirror:
    """Decides what a crawl asks for again, and which pages are gone. `MirrorFiles` does the rest.

    What it remembers is in the folder itself, so the folder can be moved, and be shared by crawls.
    """

    def __init__(self, folder: Path, crawl: Crawl, rules: Rules) -> None:
        self._crawl, self._rules = crawl, rules
        self._database = Database(folder / ".ujin" / "state.db")
        self._store = FolderStore(self._database)
        self.changes_file = folder / ".ujin" / "changes.jsonl"
        self._files = MirrorFiles(folder, self._store, self.changes_file)
        keys = crawl.spec.model_dump(mode="json", exclude_defaults=True)
        in_scope = {"urls", *ScopeConfig.model_fields} - _NOT_IN_SCOPE
        self._scope = short_hash({key: keys[key] for key in sorted(in_scope & keys.keys())})
        self._reading_keys = {key: keys[key] for key in sorted(_IN_READING & keys.keys())}
        #: Whether this process has seen the whole crawl, and no page of it has hidden its links.
        self._has_seen_all = not (crawl.frontier.counts.total() or crawl.frontier.is_shared)
        #: The sign-in and consent pages that links have redirected to.
        self._walls = set[str]()

    async def begin(self) -> None:
        crawl, run = self._crawl, self._database.run
        if not crawl.frontier.counts.total():
            await run(self._store.clear_outcomes, self._scope)
        await run(self._files.adopt, {page_key(url) for url in crawl.spec.urls})
        crawl.recall = lambda link: run(self._recall, link, self._reader_of(link.url))

    async def note(self, crawled: CrawledLink) -> None:
        """Remember what became of a link. A new page gets its file at once."""
        if crawled.location and await compute(crawled.wall):
            self._walls.add(id_of(page_key(crawled.location)))
        await self._database.run(self._note, crawled, self._reader_of(crawled.url))

    async def finish(self) -> Counter[str]:
        """Drop the pages that are gone, update the others, and count each kind of change."""
        run, crawl = self._database.run, self._crawl
        gone = await self._gone(await run(self._store.all))
        if (urls := [page.url for page in gone if page.path]) and crawl.spec.mode == "persist":
            await crawl.database.run(Documents(crawl.database).remove, urls)
        return await run(self._files.update, gone)

    def close(self) -> None:
        self._database.close()

    def _reader_of(self, url: str) -> str:
        """Return a hash of all that decides how a page is read, apart from the page."""
        rule = self._rules.get(url)
        return short_hash(__version__, self._reading_keys, rule and rule.model_dump_json())

    def _recall(self, link: FrontierLink, reader: str) -> KnownPage | None:
        if not (kept := self._store.load(id_of(link.key), "reading")):
            return None
        if kept["reader"] != reader:
            return KnownPage(was_rendered=kept["was_rendered"])
        summary = kept["summary"] and tuple(kept["summary"])
        if "page" not in kept:
            return KnownPage(was_rendered=kept["was_rendered"], summary=summary)
        page = Page(b"", status=200, **kept["page"])
        extracts = {mode: Extract(*extract) for mode, extract in kept["extracts"].items()}
        _, markdown = self._store.load(id_of(link.key), "content")
        extracts["markdown"] = Extract("markdown", fields=json.dumps({"markdown": markdown}))
        return KnownPage(page, kept["digest"], extracts, summary=summary)

    def _note(self, crawled: CrawledLink, reader: str) -> None:
        route, is_known = crawled.route, False
        target = id_of(page_key(crawled.location)) if crawled.location else None
        for link in route[:-1] if crawled.result else route:
            stored = self._store.get(id_of(link.key))
            is_known |= bool(stored and stored.path)
            page = stored or FolderPage(id_of(link.key), secrets.hide(link.url))
            page = page._replace(scope=self._scope, outcome=_outcome(crawled, link))
            if page.outcome != "failed":
                page = page._replace(moved_to=None if target == page.id else target)
            if stored or page.moved_to:
                self._store.put(page)
        if _may_hide_links(crawled, is_known=is_known):
            self._has_seen_all = False
        if crawled.result and crawled.reading:
            markdown = crawled.fields.get("markdown") or crawled.result["content"]
            kept = {"reader": reader, **_kept(crawled, crawled.reading, crawled.result["summary"])}
            self._files.put(route[-1].key, self._scope, crawled.result, markdown, kept)

    async def _gone(self, pages: list[FolderPage]) -> list[FolderPage]:
        """Return the pages to drop. After a crawl that missed anything, each was seen gone."""
        crawl, ours = self._crawl, [page for page in pages if page.scope == self._scope]
        stored = sum(page.outcome == "stored" for page in ours)
        if not stored:
            return []
        walled = {page.id for page in ours if page.path and page.moved_to in self._walls}
        ours = [page for page in ours if page.id not in walled]
        gone = [page for page in ours if page.outcome == "gone"]
        missing = [page for page in ours if page.outcome in (None, "left")]
        files = sum(page.path is not None for page in missing)
        is_whole = self._has_seen_all and not (walled or crawl.frontier.cut_short)
        # A home page that says "Back soon" has no links, and gives a whole crawl of one page.
        if is_whole and files < stored:
            gone, missing = gone + missing, []
        unmet = [page for page in missing if page.path and not page.outcome]
        unmet += await compute(
            lambda: [page for page in pages if page.scope is None and crawl.scope.admits(page.url)]
        )
        confirmed = await self._confirm_gone(unmet)
        if kept := len(unmet) - len(confirmed):
            logger.info("%d page(s) were not reached and may not be gone, so they stay", kept)
        return gone + confirmed

    async def _confirm_gone(self, pages: list[FolderPage]) -> list[FolderPage]:
        """Ask for each page, with what the crawl has left of `max_pages`."""
        crawl, gone = self._crawl, list[FolderPage]()
        room = 0 if crawl.frontier.is_shared else max(0, crawl.max_pages - crawl.fetched)
        # A URL whose secret is hidden cannot be asked for.
        waiting = iter([page for page in pages if id_of(page_key(page.url)) == page.id][:room])

        async def ask() -> None:
            gone.extend([page for page in waiting if await crawl.confirm_gone(page.url)])

        await asyncio.gather(*(ask() for _ in range(crawl.spec.max_concurrent)))
        return gone


def _kept(crawled: CrawledLink, reading: ChainResult, summary: str | None) -> dict[str, Any]:
    """Return what a recrawl needs of a page that has been read."""
    page, extracts = reading.page, reading.extracts
    kept: dict[str, Any] = {"was_rendered": is_rendered(reading)}
    kept["summary"] = summary and [summary, extracts["article"].fingerprint]
    has_fault = reading.is_shell or any(extract.note for extract in extracts.values())
    if page is None or has_fault or is_rendered(reading):
        return kept
    # A folder may be published, so it keeps no address that has a secret in it.
    if secrets.hide(addresses := f"{page.url} {extracts['outline'].fields}") != addresses:
        return kept
    is_same = crawled.known and crawled.known.extracts is extracts
    return kept | {
        "page": {"url": page.url, "etag": page.etag, "last_modified": page.last_modified},
        "digest": crawled.known.digest if crawled.known and is_same else digest([page]),
        "extracts": {mode: extracts[mode] for mode in ("outline", "article")},
    }


def _outcome(crawled: CrawledLink, link: FrontierLink) -> PageOutcome:
    """Return what became of a step of a route, other than a page that was stored."""
    if crawled.is_gone and link is crawled.route[-1]:
        return "gone"
    if crawled.exception and not crawled.is_gone:
        return "failed"
    is_elsewhere = page_key(crawled.location or link.url) != link.key
    return "gone" if crawled.has_moved and link is crawled.route[0] and is_elsewhere else "left"


def _may_hide_links(crawled: CrawledLink, *, is_known: bool) -> bool:
    """Return whether a link's failure may have kept the crawl from pages that it had before."""
    if crawled.result:
        return bool(crawled.error)
    if crawled.exception is None or crawled.is_gone:
        return False
    # A download, or a part that robots.txt closes, has no links unless it has been a page.
    is_no_page = isinstance(crawled.exception, Broken | Skipped) and crawled.route[0].depth > 0
    return is_known or not is_no_page or bool(crawled.exception.retry_after)
