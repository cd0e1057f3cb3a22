"""The HTTP routes for followed sources, watchlist jobs, their items and their briefings."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from pydantic import AfterValidator, BaseModel, Field

from ujin.config.secrets import hide_in_urls, without_credentials
from ujin.engine.catalog import Catalog
from ujin.errors import Conflict
from ujin.handlers.callers import CallerRules
from ujin.session.resources import Resources
from ujin.store.items import Items, Match
from ujin.store.sources import FollowedSource, Sources
from ujin.store.watchlists import Watchlists
from ujin.utils.threads import block
from ujin.watchlists.following import pollable_of
from ujin.watchlists.service import WatchlistJobs, brief
from ujin.web import models
from ujin.web.monitoring import Limit

_Name = Annotated[str, Field(min_length=1)]
_Status = Literal["ingested", "filtered"]
_Object = Annotated[dict[str, Any], AfterValidator(models.storable)]
_MEDIA_TYPES = {"md": "text/markdown", "html": "text/html"}


class SourceEdit(models.OthersRequest):
    name: _Name | None = None
    url: str | None = None
    source_type: Literal["rss", "site"] | None = None
    active: bool | None = None
    tags: list[str] | None = None
    settings: _Object | None = Field(None, description="`top_n` and `scrape_rules`.")


class NewSource(SourceEdit):
    name: _Name
    url: str
    source_type: Literal["rss", "site"]


class SourceInfo(NewSource):
    id: int
    created_at: float
    checked_at: float | None
    error: str | None = Field(description="That of its last poll.")


class JobEdit(models.OthersRequest):
    name: _Name = "watchlist"
    scope: _Object | None = Field(None, description="`sources` and `tags`. Default: every source.")
    schedule_expr: str | None = Field(None, description="Cron. Without it, it runs when asked.")
    timezone: str = "UTC"
    active: bool = True
    ingest_prefs: _Object | None = None
    job_filters: _Object | None = None
    sinks: list[models.Part] = Field([], description="They get each run's ingested items.")


class NewWatchlistJob(JobEdit):
    name: _Name


class WatchlistJob(NewWatchlistJob):
    id: int
    job_id: str = Field(description="Its id under /jobs.")


class SourceError(BaseModel):
    source_id: int | None
    error: str


class WatchlistRun(BaseModel):
    id: int
    job_id: int
    status: Literal["running", "succeeded", "failed", "interrupted"]
    started_at: float
    finished_at: float | None
    stats: dict[str, int]
    errors: list[SourceError]


class Candidate(BaseModel):
    source_id: int | None
    url: str | None
    title: str | None
    summary: str | None
    author: str | None
    published: str | None
    status: _Status
    flagged: bool


class Candidates(BaseModel):
    items: list[Candidate]
    ingested: int
    filtered: int
    errors: list[SourceError]


class Item(Candidate):
    id: int
    source: str | None
    job_id: int | None
    run_id: int | None
    reviewed: bool
    queued_for_briefing: bool
    bookmarked: bool
    created_at: float


class ItemEdit(models.OthersRequest):
    status: _Status | None = None
    reviewed: bool | None = None
    queued_for_briefing: bool | None = None
    bookmarked: bool | None = None


class ItemQuery(ItemEdit):
    run_id: int | None = None
    job_id: int | None = None
    source_id: int | None = None
    flagged: bool | None = None
    q: str = Field("", description="Text in its title or its summary.")
    limit: int = Field(50, ge=0, le=10_000)
    offset: int = Field(0, ge=0, le=10**9)


class NewOutput(models.OthersRequest):
    run_id: int | None = None
    item_ids: list[int] | None = Field(None, description="Default: the run's queued items.")
    format: Literal["md", "markdown", "html"] = "md"
    title: str | None = None


class Output(BaseModel):
    id: int
    run_id: int | None
    title: str
    format: Literal["md", "html"]
    item_ids: list[int]
    created_at: float


class Gone(BaseModel):
    removed: int


def watchlist_routes(catalog: Catalog) -> APIRouter:
    router = APIRouter(prefix="/watchlists")
    router.include_router(_source_routes(catalog.resources))
    router.include_router(_job_routes(WatchlistJobs(catalog)))
    router.include_router(_item_routes(catalog.resources))
    return router


def _source_routes(resources: Resources) -> APIRouter:
    router, database = APIRouter(prefix="/sources"), resources.database
    sources = Sources(database)

    async def put(source: FollowedSource) -> dict[str, Any]:
        rules = None if source.operator else CallerRules(resources.options, None, look_up=True)
        await block(pollable_of, source, rules)
        limit = resources.options.max_caller_sources
        return _describe((await database.run(lambda: sources.put(source, limit=limit)))[0])

    @router.post("", response_model=SourceInfo)
    async def create_source(source: NewSource) -> Any:
        identity = source.url, source.source_type, source.settings or {}
        for known in await database.run(sources.all):
            if (known.url, known.source_type, known.settings or {}) == identity:
                raise Conflict(f"that source exists already, with the id {known.id}")
        return await put(FollowedSource(**source.model_dump(exclude_none=True), operator=False))

    @router.get("", response_model=list[SourceInfo])
    async def list_sources(tag: str | None = None) -> Any:
        return [
            _describe(one) for one in await database.run(sources.all) if tag in (None, *one.tags)
        ]

    @router.get("/{id}", response_model=SourceInfo)
    async def get_source(id: int) -> Any:
        return _describe(await database.run(sources.get, id))

    @router.patch("/{id}", response_model=SourceInfo)
    @router.put("/{id}", response_model=SourceInfo, name="put_source")
    async def update_source(id: int, edit: SourceEdit) -> Any:
        """What is left out stays as it is."""
        old = await database.run(sources.get, id)
        shown = _describe(old)
        new = {k: v for k, v in edit.model_dump(exclude_none=True).items() if v != shown[k]}
        # Once a caller has edited what a source fetches, the source has only a caller's trust.
        is_redirected = new.keys() & {"url", "settings", "source_type"}
        return await put(old._replace(**new, operator=old.operator and not is_redirected))

    @router.delete("/{id}", response_model=Gone)
    async def delete_source(id: int) -> Any:
        """Its items stay."""
        await database.run(sources.delete, await database.run(sources.get, id))
        return {"removed": id}

    return router


def _describe(source: FollowedSource) -> dict[str, Any]:
    url = hide_in_urls(without_credentials(source.url))
    return source._asdict() | {
        "url": url,
        "tags": list(source.tags),
        "settings": source.settings or {},
    }


def _job_routes(jobs: WatchlistJobs) -> APIRouter:
    router = APIRouter(prefix="/jobs")

    @router.post("", response_model=WatchlistJob)
    async def create_watchlist_job(job: NewWatchlistJob) -> Any:
        return await jobs.create(job.model_dump())

    @router.get("", response_model=list[WatchlistJob])
    async def list_watchlist_jobs() -> Any:
        return await jobs.all()

    @router.get("/{id}", response_model=WatchlistJob)
    async def get_watchlist_job(id: int) -> Any:
        return await jobs.get(id)

    @router.patch("/{id}", response_model=WatchlistJob)
    @router.put("/{id}", response_model=WatchlistJob, name="put_watchlist_job")
    async def update_watchlist_job(id: int, edit: JobEdit) -> Any:
        """What is left out stays as it is."""
        return await jobs.update(id, edit.model_dump(include=edit.model_fields_set))

    @router.delete("/{id}", response_model=Gone)
    async def delete_watchlist_job(id: int) -> Any:
        """Its runs and its items stay."""
        await jobs.delete(id)
        return {"removed": id}

    @router.post("/{id}/run", response_model=WatchlistRun)
    async def run_watchlist_job(id: int) -> Any:
        """Run now, and wait."""
        return await jobs.run(id)

    @router.post("/{id}/preview", response_model=Candidates)
    async def preview_watchlist_job(id: int) -> Any:
        """What its sources have now, as its filters would judge it. Nothing is stored."""
        return await jobs.preview(id)

    return router


def _item_routes(resources: Resources) -> APIRouter:
    router, database = APIRouter(), resources.database
    items, store = Items(database), Watchlists(database)

    @router.get("/runs", response_model=list[WatchlistRun])
    async def list_watchlist_runs(job_id: int | None = None, limit: Limit = 50) -> Any:
        return await database.run(store.runs, job_id, limit)

    @router.get("/runs/{id}", response_model=WatchlistRun)
    async def get_watchlist_run(id: int) -> Any:
        return await database.run(store.run, id)

    @router.get("/items", response_model=list[Item])
    async def list_items(query: Annotated[ItemQuery, Query()]) -> Any:
        """Newest first."""
        equal = query.model_dump(exclude={"q", "limit", "offset"})
        matches = [Match(("title", "summary"), query.q)] if query.q else []
        return await database.run(items.find, equal, matches, query.limit, query.offset)

    @router.get("/items/{id}", response_model=Item)
    async def get_item(id: int) -> Any:
        return await database.run(items.get, id)

    @router.patch("/items/{id}", response_model=Item)
    async def update_item(id: int, edit: ItemEdit) -> Any:
        await database.run(items.update, [id], edit.model_dump(exclude_none=True))
        return await get_item(id)

    @router.post("/outputs", response_model=Output)
    async def create_output(output: NewOutput) -> Any:
        """A briefing: the report of some items of one run."""
        format = "html" if output.format == "html" else "md"
        max_bytes = resources.options.max_briefing_bytes
        briefing = await database.run(
            brief, database, output.run_id, output.item_ids, format, output.title, max_bytes
        )
        return await database.run(store.briefing, briefing)

    @router.get("/outputs", response_model=list[Output])
    async def list_outputs(limit: Limit = 50) -> Any:
        return await database.run(store.briefings, limit)

    @router.get("/outputs/{id}", response_model=Output)
    async def get_output(id: int) -> Any:
        return await database.run(store.briefing, id)

    @router.delete("/outputs/{id}", response_model=Gone)
    async def delete_output(id: int) -> Any:
        await database.run(store.delete_briefing, id)
        return {"removed": id}

    files: dict[int | str, Any] = {200: {"content": {name: {} for name in _MEDIA_TYPES.values()}}}

    @router.get("/outputs/{id}/download", response_class=Response, responses=files)
    async def download_output(id: int) -> Response:
        return download(await database.run(store.briefing, id))

    return router


def download(briefing: dict[str, Any]) -> Response:
    headers = {
        "Content-Disposition": "attachment; filename=briefing-{id}.{format}".format_map(briefing),
        "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
    }
    return Response(briefing["content"], 200, headers, _MEDIA_TYPES[briefing["format"]])
