"""The app of `ujin scrape-serve`, which turns any page into structured data."""

from dataclasses import replace
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI
from pydantic import BaseModel, Field

from ujin.crawl.tasks import CrawlTasks
from ujin.errors import ConfigError
from ujin.handlers.render import check_obscura, lacking
from ujin.scrape import ScrapeResult, ScrapeService
from ujin.scrape.backends import Backend, backends
from ujin.scrape.paging import Cursor, paged
from ujin.scrape.query import MOST_ENRICHED, Mode, PageMode, RenderChoice
from ujin.session.resources import Resources
from ujin.sources import SitemapEntry
from ujin.utils.threads import compute
from ujin.web import models
from ujin.web.app import Json, add_versioned, make_app
from ujin.web.crawl import crawl_routes, document_routes
from ujin.web.monitoring import ALSO_TEXT, WantsPrometheus, prometheus_of_hosts
from ujin.web.properties import property_routes
from ujin.web.rendering import rendering_routes
from ujin.web.social import search_route, social_routes


class ScrapeRequest(models.OthersRequest):
    url: str = ""
    urls: list[str] | None = Field(None, description="Several, with `mode`. It beats `url`.")
    mode: Mode = "links"
    modes: list[PageMode] | None = Field(None, description="Several, from one fetch.")
    force_refresh: bool = False
    render: RenderChoice = "auto"
    actions: list[dict[str, Any]] | None = None
    enrich_html_top_n: int = Field(0, ge=0, le=MOST_ENRICHED)
    page_size: int | None = Field(None, ge=1)
    cursor: str | None = None


class Batch(models.OthersRequest):
    requests: list[ScrapeRequest]


class Address(models.OthersRequest):
    url: str


class Homepage(models.OthersRequest):
    homepage: str


class Results(BaseModel):
    results: list[ScrapeResult]


class FeedItem(BaseModel):
    url: str
    title: str
    summary: str
    published: str | None


class Feed(BaseModel):
    items: list[FeedItem]


class SitemapInfo(BaseModel):
    entries: list[SitemapEntry]
    errors: dict[str, str] | None = Field(None, description="Only if part of an index failed.")


class Discovered(BaseModel):
    homepage: str
    rss: list[str]
    sitemap: list[str]


class Capabilities(BaseModel):
    backends: dict[str, Backend]


class CacheStats(BaseModel):
    entries: int
    max: int
    ttl_secs: float


class ScrapeHealth(models.Health):
    obscura_available: bool
    cache: CacheStats


class HostMetrics(BaseModel):
    fetches: int
    successes: int
    failures: int
    renderer_used: int
    cached_returns: int
    fallback_used: dict[str, int]
    latency_ms_p50: float
    latency_ms_p95: float
    samples: int
    last_seen: float


class ScrapeMetrics(BaseModel):
    total_fetches: int
    hosts: dict[str, HostMetrics]


def scrape_app(resources: Resources) -> FastAPI:
    app = make_app("ujin scrape", "Any page to clean data.")
    parts = ScrapeService(resources).components

    @app.get("/health", response_model=ScrapeHealth)
    async def health() -> Any:
        head = {"ok": True, "status": "ok", "service": "ujin-scrape"}
        await check_obscura(resources.options)
        obscura = lacking(resources.options, "obscura") is None
        return head | {"obscura_available": obscura, "cache": parts.cache.stats()}

    app.include_router(_metrics_route(resources, "/metrics"))
    add_scraping(app, resources)
    return app


def add_scraping(app: FastAPI, resources: Resources) -> None:
    """Add the routes that `scrape-serve` and `jobs-serve` share."""
    crawls = CrawlTasks(resources)
    app.state.lifespans.append(crawls.serving)
    app.include_router(_scrape_routes(resources))
    app.include_router(rendering_routes(resources))
    app.include_router(crawl_routes(resources, crawls))
    app.include_router(_metrics_route(resources, "/scrape/metrics"))
    app.include_router(property_routes(resources))
    app.include_router(social_routes(resources))
    add_versioned(app, search_route(resources))
    app.include_router(document_routes(resources))


def _metrics_route(resources: Resources, path: str) -> APIRouter:
    router, parts = APIRouter(), ScrapeService(resources).components

    @router.get(
        path, response_model=ScrapeMetrics, responses=ALSO_TEXT, name=path[1:].replace("/", "_")
    )
    async def metrics(as_text: WantsPrometheus) -> Any:
        snapshot = parts.metrics.snapshot()
        return await prometheus_of_hosts(snapshot["hosts"]) if as_text else snapshot

    return router


def _scrape_routes(resources: Resources) -> APIRouter:
    router, service = APIRouter(), ScrapeService(resources, operator=False)
    max_urls = service.components.config.batch_max_items

    def check_count(count: int) -> None:
        if count > max_urls:
            raise ConfigError(f"a batch may have at most {max_urls} URLs (BATCH_MAX_ITEMS)")

    @router.post("/scrape", response_model=ScrapeResult)
    async def scrape(request: ScrapeRequest) -> Any:
        check_count(len(request.urls or ()))
        return await _to_response(await _scrape(service, request))

    @router.post("/scrape:batch", response_model=Results)
    async def scrape_batch(batch: Batch) -> Any:
        """Scrape several requests and return their results in order, with one for each failure."""
        check_count(sum(len(request.urls or [request.url]) for request in batch.requests))
        results = await service.batch(
            [(r.url, partial(_scrape, service, r)) for r in batch.requests]
        )
        return await compute(Json, {"results": [result.to_dict() for result in results]})

    @router.post("/feed", response_model=Feed)
    async def feed(request: Address) -> Any:
        entries = await service.feed(request.url)
        items = [
            {"url": e.url, "title": e.title, "summary": e.summary, "published": e.published or None}
            for e in entries
        ]
        return Json({"items": items})

    @router.post("/sitemap", response_model=SitemapInfo)
    async def sitemap(request: Address) -> Any:
        """List a sitemap's entries. Indexes are followed, and gzip is read."""
        listing = await service.sitemap(request.url)
        errors = {"errors": listing.errors} if listing.errors else {}
        rows = ({"url": e.url, "lastmod": e.lastmod, "title": e.title} for e in listing.entries)
        return await compute(lambda: Json({"entries": list(rows)} | errors))

    @router.post("/discover", response_model=Discovered)
    async def discover(request: Homepage) -> Any:
        """Find a site's feeds and sitemaps."""
        return Json({"homepage": request.homepage, **await service.discover(request.homepage)})

    @router.get("/capabilities", response_model=Capabilities)
    async def capabilities() -> Any:
        return {"backends": backends(resources)}

    return router


async def _scrape(service: ScrapeService, request: ScrapeRequest) -> ScrapeResult:
    common: dict[str, Any] = request.model_dump(include={"force_refresh", "render", "actions"})
    single = common | request.model_dump(include={"mode", "enrich_html_top_n"})
    if request.urls:
        results = await service.scrape_urls(request.urls, **single)
        return replace(results[0], batch=results)
    if not request.url.strip():
        raise ConfigError("give a 'url', or a list of 'urls'")
    if request.modes:
        extracts = await service.scrape_multi(request.url, modes=request.modes, **common)
        return ScrapeResult.of_modes(extracts)
    cursor = Cursor.parse(request.cursor) if request.cursor else None
    result = await service.scrape(request.url, **single)
    return paged(result, request.page_size, cursor) if request.page_size or cursor else result


async def _to_response(result: ScrapeResult) -> Json:
    """Serialize a result, on a thread if it is large enough to stall the event loop."""
    parts = [result, *(result.extracts or {}).values(), *(result.batch or ())]
    is_large = any(part.html or part.markdown or len(part.tables or ()) > 1000 for part in parts)
    return await compute(Json, result.to_dict()) if is_large else Json(result.to_dict())
