"""`PageService`, which inspects pages and keeps a history that also serves as its cache."""

import itertools
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from ujin.cache import Cache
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
from ujin.utils.singleflight import SingleFlight
from ujin.utils.values import SizeEstimator

_FRESH_SECS = 600.0


@dataclass
class HistoryEntry:
    """One fetch of a page, in progress or ended."""

    id: int
    at: float
    request: InspectionRequest
    #: Set once the fetch has ended.
    inspection: Inspection = field(init=False)

    def size(self) -> int:
        response = self.inspection.response
        body = b"" if response is None else response.body
        return len(body) + SizeEstimator().size_of(self.inspection.sections)


class PageService:
    """Answers the routes of page properties. Identical requests that overlap share one fetch."""

    def __init__(self, resources: Resources, *, operator: bool = True) -> None:
        self._resources, options, self._ids = resources, resources.options, itertools.count(1)
        self._caller = None if operator else CallerRules(options, None, look_up=False)
        self._flights = SingleFlight()
        self._history = Cache[int, HistoryEntry](
            options.history_length, max_bytes=options.max_result_bytes, size_of=HistoryEntry.size
        )
        #: The fetches in progress, by id.
        self.running: dict[int, HistoryEntry] = {}

    @property
    def history(self) -> list[HistoryEntry]:
        """The fetches that have ended, the newest first."""
        return [entry for _, entry in reversed(self._history.items())]

    async def inspect(self, request: InspectionRequest, *, force: bool = False) -> Inspection:
        """Inspect a page, unless the last inspection of it is a success under ten minutes old."""
        key, config = request._replace(timeout_s=0), self._url_config(request)
        last = next((e for e in self.history if e.request._replace(timeout_s=0) == key), None)
        is_fresh = last and not force and time.time() - last.at < _FRESH_SECS
        if last and is_fresh and last.inspection.section("Response")["is_valid"]:
            return last.inspection
        return await self._flights.join(key, partial(self._fetch, request, config))

    async def _fetch(self, request: InspectionRequest, config: UrlConfig) -> Inspection:
        entry = HistoryEntry(next(self._ids), time.time(), request)
        self.running[entry.id] = entry
        try:
            entry.inspection = await inspect_page(self._session(), config, request)
        finally:
            del self.running[entry.id]
        self._history.put(entry.id, entry)
        return entry.inspection

    def find(self, url: str | None, crawler: str | None, index: int | None) -> Inspection:
        """Return the newest inspection in the history that matches, without fetching."""
        if not url and index is None:
            raise ConfigError("No url provided")
        for entry in self.history:
            matches = (not url or url == entry.request.url) and crawler in (
                None,
                entry.request.crawler,
            )
            if matches and index in (None, entry.id):
                return entry.inspection
        raise NotFound("No properties found")

    async def links(self, url: str | None) -> dict[str, Any]:
        request = InspectionRequest.of(url)
        if (platform := PlatformPage.of(request.url)) and platform.canonical:
            links = {"link": clean_url(request.url), "link_request": request.url}
            return links | {"link_canonical": platform.canonical}
        properties = (await self.inspect(request)).section("Properties")
        return {name: properties[name] for name in ("link", "link_request", "link_canonical")}

    async def feeds(self, url: str | None) -> list[str]:
        request = InspectionRequest.of(url)
        if (platform := PlatformPage.of(request.url)) and platform.has_feeds:
            return await platform.feeds(self._session())
        inspection = await self.inspect(request)
        if errors := inspection.section("Response").get("errors"):
            raise PollError(errors[0])
        return list(inspection.section("Properties").get("feeds", []))

    async def counts(self, url: str | None) -> dict[str, float | None]:
        platform = PlatformPage.of(InspectionRequest.of(url).url)
        return await platform.counts(self._session()) if platform else dict.fromkeys(COUNTS)

    def _url_config(self, request: InspectionRequest) -> UrlConfig:
        is_selenium = self._caller and BACKENDS[request.crawler] == "selenium"
        if is_selenium and (refusal := selenium_refusal(self._resources.options)):
            raise EngineRefused(refusal)
        return UrlConfig.parse(
            {"url": request.url, "timeout_secs": request.timeout_s}, self._caller
        )

    def _session(self) -> Session:
        return self._resources.running(operator=self._caller is None)
