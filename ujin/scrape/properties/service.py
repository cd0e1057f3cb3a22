"""Inspections behind their history, which is also their cache."""

import asyncio
import itertools
import time
from collections import deque
from dataclasses import dataclass
from typing import Any

from ujin.errors import ConfigError, NotFound, PollError
from ujin.extract.urls import clean_url
from ujin.fetch import UrlConfig
from ujin.handlers.callers import CallerRules
from ujin.handlers.render import EngineRefused, selenium_refusal
from ujin.scrape.properties.crawlers import BACKENDS, InspectionRequest
from ujin.scrape.properties.inspection import Inspection, inspect_page
from ujin.session import Session
from ujin.session.resources import Resources
from ujin.sources.platforms import COUNTS, PlatformPage
from ujin.utils.values import SizeEstimator

_FRESH_SECS = 600.0


@dataclass
class HistoryEntry:
    id: int
    at: float
    asked: InspectionRequest
    work: asyncio.Task[Inspection]
    size: int = 0


class PageService:
    def __init__(self, resources: Resources, *, operator: bool = True) -> None:
        self._resources, self._options, self._ids = resources, resources.options, itertools.count(1)
        self._caller = None if operator else CallerRules(resources.options, None, look_up=False)
        #: Those that are being fetched, and those that have been, the newest first.
        self.running: dict[InspectionRequest, HistoryEntry] = {}
        self.history: deque[HistoryEntry] = deque()

    async def inspect(self, asked: InspectionRequest, *, force: bool = False) -> Inspection:
        """A failure is in the history too, but is never served from it."""
        key, config = asked._replace(timeout_s=0), self._url_config(asked)
        for entry in () if force else self.history:
            if entry.asked._replace(timeout_s=0) == key and time.time() - entry.at < _FRESH_SECS:
                if entry.work.result().section("Response")["is_valid"]:
                    return entry.work.result()
                break
        if key not in self.running:
            work = asyncio.create_task(inspect_page(self._session(), config, asked))
            self.running[key] = HistoryEntry(next(self._ids), time.time(), asked, work)
            work.add_done_callback(lambda _: self._remember(self.running.pop(key)))
        return await asyncio.shield(self.running[key].work)

    def find(self, url: str | None, crawler: str | None, index: int | None) -> Inspection:
        if not url and index is None:
            raise ConfigError("No url provided")
        for entry in self.history:
            has = entry.asked.url, entry.asked.crawler, entry.id
            if all(
                want in (None, got)
                for want, got in zip((url or None, crawler, index), has, strict=True)
            ):
                return entry.work.result()
        raise NotFound("No properties found")

    async def links(self, url: str | None) -> dict[str, Any]:
        asked = InspectionRequest.of(url)
        if (platform := PlatformPage.of(asked.url)) and platform.canonical:
            found = {"link": clean_url(asked.url), "link_request": asked.url}
            return found | {"link_canonical": platform.canonical}
        properties = (await self.inspect(asked)).section("Properties")
        return {name: properties[name] for name in ("link", "link_request", "link_canonical")}

    async def feeds(self, url: str | None) -> list[str]:
        asked = InspectionRequest.of(url)
        if (platform := PlatformPage.of(asked.url)) and platform.has_feeds:
            return await platform.feeds(self._session())
        inspection = await self.inspect(asked)
        if errors := inspection.section("Response").get("errors"):
            raise PollError(errors[0])
        return list(inspection.section("Properties").get("feeds", []))

    async def counts(self, url: str | None) -> dict[str, float | None]:
        platform = PlatformPage.of(InspectionRequest.of(url).url)
        return await platform.counts(self._session()) if platform else dict.fromkeys(COUNTS)

    def _url_config(self, asked: InspectionRequest) -> UrlConfig:
        is_selenium = self._caller and BACKENDS[asked.crawler] == "selenium"
        if is_selenium and (refusal := selenium_refusal(self._options)):
            raise EngineRefused(refusal)
        return UrlConfig.parse({"url": asked.url, "timeout_secs": asked.timeout_s}, self._caller)

    def _session(self) -> Session:
        return self._resources.running(operator=self._caller is None)

    def _remember(self, entry: HistoryEntry) -> None:
        if entry.work.cancelled() or entry.work.exception():
            return
        inspection, history = entry.work.result(), self.history
        body = inspection.response.body if inspection.response is not None else b""
        entry.size = len(body) + SizeEstimator().size_of(inspection.sections)
        history.appendleft(entry)
        most_bytes = self._options.max_result_bytes
        while (
            len(history) > self._options.history_length or sum(e.size for e in history) > most_bytes
        ):
            history.pop()
