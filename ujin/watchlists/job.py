"""The `watchlist` source kind, which makes a watchlist an ordinary job."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Annotated, Any

from pydantic import BeforeValidator

from ujin.config import Config, Text, Texts, listed, section
from ujin.config.kind import Kind
from ujin.config.secrets import secrets
from ujin.crawl.fetch import CrawlLimits, PageReader
from ujin.crawl.spec import CrawlSpec
from ujin.diff import diff_json
from ujin.errors import ConfigError, PollError, describe
from ujin.poll.base import PollResult
from ujin.session import Session, any_session
from ujin.store import Documents
from ujin.store.items import CONTENT, Item, Items
from ujin.store.sources import FollowedSource, Sources
from ujin.store.watchlists import Watchlists
from ujin.utils.threads import compute
from ujin.utils.values import fingerprint
from ujin.watchlists.filters import Filters
from ujin.watchlists.following import (
    forget_deleted,
    item_limit,
    map_concurrently,
    peek,
    refresh,
    session_for,
)

_STATS = ["sources", "sources_failed", "documents"]
_STATS += [f"items_{how}" for how in ("found", "ingested", "filtered", "flagged")]


class SourceScope(Config):
    """Selects the active sources that have one of these ids or tags, or all if none is given."""

    sources: Annotated[tuple[int, ...], BeforeValidator(listed)] = ()
    tags: Texts = ()

    def includes(self, source: FollowedSource) -> bool:
        tags = {tag.casefold() for tag in self.tags}
        is_named = source.id in self.sources or any(tag.casefold() in tags for tag in source.tags)
        return source.active and (is_named or not (self.sources or tags))


class IngestPrefs(Config):
    persist_to_media_db: bool = False


class WatchlistConfig(Config):
    key: Text = "watchlist"
    scope: Annotated[SourceScope, section(SourceScope)] = SourceScope()
    job_filters: Annotated[Filters, section(Filters)] = Filters()
    ingest_prefs: Annotated[IngestPrefs, section(IngestPrefs)] = IngestPrefs()
    #: Only shown for a watchlist with no cron line, whose job is always paused.
    active: bool = True


class WatchlistPollable(Kind[WatchlistConfig]):
    """Polls the sources in its scope. The payload is the items ingested since its last event."""

    stored_name = "WatchlistPollable"
    Config = WatchlistConfig

    def _configure(self, config: WatchlistConfig) -> None:
        super()._configure(config)
        self.key = config.key

    async def poll(self, prev: PollResult | None = None) -> PollResult:
        async with any_session() as session:
            run = _WatchlistRun(session, self)
            items = await run.execute(prev.memory["run"] if prev and prev.memory else 0)
        if run.has_failed:
            return PollResult.failure(run.errors[0]["error"])
        payload = [
            {key: item[key] for key in ("id", "source", *CONTENT, "flagged")} for item in items
        ]
        return PollResult(
            changed=bool(items),
            fingerprint=fingerprint(payload) if items else None,
            payload=payload or None,
            diff=diff_json([], payload) if prev and items else None,
            memory={"run": run.number},
        )

    async def preview(self, session: Session) -> dict[str, Any]:
        """Return the sources' current entries as the filters would judge them, storing nothing."""
        run = _WatchlistRun(session, self)
        items = list(chain(*await map_concurrently(await run.sources(), run.preview)))
        counts = Counter(item["status"] for item in items)
        totals = {status: counts[status] for status in ("ingested", "filtered")}
        return {"items": items, "errors": run.errors} | totals


class _WatchlistRun:
    """One run of a watchlist, with its statistics and its sources' errors."""

    def __init__(self, session: Session, watchlist: WatchlistPollable) -> None:
        self._session, self._db = session, session.resources.database
        # The key is the job's id, so no two watchlists share one.
        self._key, self._config = watchlist.key, watchlist.config
        self._items, self._stats = Items(self._db), Counter(dict.fromkeys(_STATS, 0))
        self._job = self.number = 0
        self.errors: list[dict[str, Any]] = []
        self.has_failed = False

    async def sources(self) -> list[FollowedSource]:
        sources = await self._db.run(Sources(self._db).all)
        forget_deleted(self._session.resources, sources)
        return list(filter(self._config.scope.includes, sources))

    async def execute(self, announced: int) -> list[Item]:
        """Return all the items ingested since the run `announced`, so that a kill loses none."""
        lists = Watchlists(self._db)
        self._job = (await self._db.run(lists.numbers, self._key))[self._key]
        announced = await self._db.run(lists.announced, self._key, announced)
        self.number = await self._db.run(lists.begin_run, self._job)
        try:
            items = await self._ingest(announced)
        except Exception as error:
            self.errors.append({"source_id": None, "error": secrets.hide(describe(error))})
            await self._db.run(lists.end_run, self.number, "failed", self._stats, self.errors)
            raise
        status = "failed" if self.has_failed else "succeeded"
        await self._db.run(lists.end_run, self.number, status, self._stats, self.errors)
        return items

    async def _ingest(self, announced: int) -> list[Item]:
        stats = self._stats
        sources: list[FollowedSource] = []
        # Whoever adds a source and then asks for a run joins this one, so it looks for more.
        while added := await self._sources_besides(sources):
            await map_concurrently(added, self._take)
            sources += added
        items = await self._db.run(self._items.ingested, self._job, announced + 1, self.number)
        if self._config.ingest_prefs.persist_to_media_db:
            stats["documents"] = await self._persist(sources, items)
        stats.update(sources=len(sources), sources_failed=len(self.errors))
        self.has_failed = len(self.errors) == len(sources) and not items
        if not sources:
            self.errors.append({"source_id": None, "error": "no active source is in its scope"})
        return items

    async def _sources_besides(self, taken: Sequence[FollowedSource]) -> list[FollowedSource]:
        ids = {source.id for source in taken}
        return [source for source in await self.sources() if source.id not in ids]

    async def preview(self, source: FollowedSource) -> list[Item]:
        try:
            entries = await peek(self._session, source)
            return await self._judge(
                [{k: e.get(k) for k in CONTENT} | {"source_id": source.id} for e in entries]
            )
        except (PollError, ConfigError) as error:
            self._add_error(source, str(error))
            return []

    async def _take(self, source: FollowedSource) -> None:
        """Poll a source and judge its new items. Stored items are taken even if the poll fails."""
        resources = self._session.resources
        try:
            error = (await refresh(resources, source)).error
            judged = await self._judge(
                await self._db.run(self._items.untaken, self._job, source.id)
            )
            limit = item_limit(resources.options, operator=self._session.operator)
            await self._db.run(self._items.take, self._job, self.number, judged, limit)
        except (PollError, ConfigError) as failure:
            error, judged = str(failure), []
        if error:
            self._add_error(source, error)
        self._stats.update(f"items_{item['status']}" for item in judged)
        self._stats.update(items_found=len(judged), items_flagged=sum(i["flagged"] for i in judged))

    def _add_error(self, source: FollowedSource, error: str) -> None:
        self.errors.append({"source_id": source.id, "error": secrets.hide(error)})

    async def _judge(self, items: list[Item]) -> list[Item]:
        seconds = self._session.resources.options.regex_timeout_secs
        return await compute(self._config.job_filters.judge, items, time.time(), seconds)

    async def _persist(self, sources: Sequence[FollowedSource], items: Sequence[Item]) -> int:
        """Store each item's page as a document, or its summary if the page cannot be fetched."""
        by_id = {source.id: source for source in sources}
        options = self._session.resources.shared(CrawlLimits).options

        async def store(item: Item) -> None:
            source = by_id[item["source_id"]]
            spec = CrawlSpec.parse({"urls": [source.url]}).with_defaults(options)
            reader = PageReader(session_for(self._session, source), spec, ("article",))
            page = item | {
                "date": item["published"],
                "content": item["summary"] or "",
                "summary": None,
            }
            article = None
            with suppress(PollError, ConfigError):
                article = await reader.article(item["url"])
            if article:
                page |= {"content": article["text"], "author": item["author"] or article["byline"]}
            put = partial(Documents(self._db).put, replace=bool(article))
            await self._db.run(put, page, source.tags, reader.owner)

        return len(
            await map_concurrently(
                [i for i in items if i["url"] and i["source_id"] in by_id], store
            )
        )
