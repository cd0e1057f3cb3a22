"""The routes that crawl, and those of the documents that crawls have stored."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, Query
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, model_validator

from ujin.crawl import cookies
from ujin.crawl.spec import CrawlSpec, Method, Share, Strategy, Temperature, cookie_map
from ujin.crawl.tasks import CrawlTasks
from ujin.errors import ConfigError
from ujin.handlers.callers import CallerRules
from ujin.scrape.backends import Backend, backends
from ujin.scrape.warming import warm
from ujin.session.resources import Resources
from ujin.store import Documents
from ujin.utils.threads import block, compute
from ujin.web import models
from ujin.web.app import Json
from ujin.web.monitoring import Limit, Offset

_Long = Annotated[str, Field(max_length=2**20)]


class _CrawlRequest(models.OthersRequest):
    url_level: NonNegativeInt | None = None
    max_pages: PositiveInt | None = Field(None, description="Default: 100.")
    max_depth: NonNegativeInt | None = Field(None, description="Default: 3.")
    crawl_strategy: Strategy | None = None
    include_external: bool | None = None
    score_threshold: Share | None = None
    keywords: str | list[str] | None = Field(None, description="Tags, which also score links.")
    domain_map: dict[str, Share] | None = None
    allowed_domains: str | list[str] | None = None
    blocked_domains: str | list[str] | None = None
    include_patterns: list[str] | None = None
    exclude_patterns: list[str] | None = None
    user_agent: str | None = None
    custom_prompt: str | None = None
    system_prompt: str | None = None
    api_name: str | None = None
    temperature: Temperature | None = None
    custom_headers: dict[str, str] | None = None
    wait: bool = True

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Drop empty values, which a form sends for the fields that were left alone."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value not in (None, "")}

    def spec(self) -> dict[str, Any]:
        ours = self.model_dump(
            include=_CrawlRequest.model_fields.keys() - {"custom_headers", "wait"}
        )
        return ours | {"headers": self.custom_headers}


class Scraping(_CrawlRequest):
    scrape_method: Method
    url_input: _Long = Field(description="One URL per line.")
    mode: Literal["persist", "ephemeral"] = "persist"
    custom_titles: _Long | list[str] | None = Field(None, description="One per line.")
    custom_cookies: str | list[dict[str, Any]] | dict[str, str] | None = None
    summarize_checkbox: bool = False

    def spec(self) -> dict[str, Any]:
        titles = self.custom_titles
        return super().spec() | {
            "urls": [url for line in self.url_input.splitlines() if (url := line.strip())],
            "scrape_method": self.scrape_method,
            "mode": self.mode,
            "titles": titles.splitlines() if isinstance(titles, str) else titles,
            "cookies": cookie_map(self.custom_cookies),
            "summarize": self.summarize_checkbox,
        }


class Ingestion(_CrawlRequest):
    urls: list[str]
    scrape_method: Method = "individual"
    titles: list[str] | None = None
    authors: list[str] | None = None
    perform_analysis: bool = False
    use_cookies: bool = False
    cookies: str | None = Field(None, description="JSON. It counts only with `use_cookies`.")

    def spec(self) -> dict[str, Any]:
        return super().spec() | {
            "urls": self.urls if self.scrape_method == "individual" else self.urls[:1],
            "scrape_method": self.scrape_method,
            "mode": "ephemeral",
            "titles": self.titles,
            "authors": self.authors,
            "cookies": cookie_map(self.cookies) if self.use_cookies else None,
            "summarize": self.perform_analysis,
        }


class _Placed(BaseModel):
    url: str
    title: str | None
    author: str | None
    date: str | None
    summary: str | None
    depth: int | None
    parent_url: str | None
    score: float | None


class CrawledPage(_Placed):
    content: str


class _Stored(_Placed):
    id: int
    tags: list[str]
    updated_at: float


class DocumentInfo(_Stored):
    content: str


class Hit(_Stored):
    snippet: str


class FailedPage(BaseModel):
    url: str | None
    error: str


class Crawled(BaseModel):
    task_id: str
    results: list[CrawledPage] | None = Field(None, description="Unless `wait` is false.")
    errors: list[FailedPage] | None = None
    cut_short: dict[str, int] | None = Field(
        None, description="How many links each bound, such as `max_depth`, left unfetched."
    )


class Progress(Crawled):
    status: Literal["running", "completed", "interrupted", "failed", "cancelled"]
    pages: int
    failed: int
    refused: int
    waiting: int


class CrawlStatus(BaseModel):
    status: Literal["ok"]
    running: list[str] = Field(description="The id of each task.")
    backends: dict[str, Backend]


class Cookie(models.OthersRequest):
    name: str
    value: str
    domain: str | None = None
    path: str = "/"
    expires: float | None = Field(None, description="In seconds since 1970.")


class NewCookies(models.OthersRequest):
    cookies: list[Cookie]


class Cookies(NewCookies):
    domain: str


def crawl_routes(resources: Resources, tasks: CrawlTasks) -> APIRouter:
    router, database = APIRouter(prefix="/api/v1"), resources.database

    async def crawl(body: _CrawlRequest) -> Json:
        spec = await block(_checked, body.spec(), resources)
        name = await tasks.start(spec)
        if not body.wait:
            return Json({"task_id": name})
        await tasks.wait(name)
        reply = await tasks.progress(name, with_results=True)
        keys = ["task_id", "results", "errors", *(["cut_short"] if reply["cut_short"] else [])]
        return await compute(Json, {key: reply[key] for key in keys})

    @router.post("/media/process-web-scraping", response_model=Crawled)
    async def process_web_scraping(body: Scraping) -> Any:
        """Crawl, and by default store each page for `GET /documents`."""
        return await crawl(body)

    @router.post("/media/ingest-web-content", response_model=Crawled)
    async def ingest_web_content(body: Ingestion) -> Any:
        """Crawl, and store nothing."""
        return await crawl(body)

    @router.get("/web-scraping/status", response_model=CrawlStatus)
    async def crawl_status() -> Any:
        return {"status": "ok", "running": tasks.running, "backends": backends(resources)}

    @router.post("/web-scraping/service/initialize", response_model=CrawlStatus)
    async def initialize() -> Any:
        """Start the extraction processes, and a browser if crawls are to use one."""
        await warm(resources, browser=tasks.settings.backend == "playwright")
        return await crawl_status()

    @router.get("/web-scraping/progress/{task_id}", response_model=Progress)
    async def progress(task_id: str, results: bool = True) -> Any:
        """It has the results once the crawl has ended."""
        return await compute(Json, await tasks.progress(task_id, with_results=results))

    @router.delete("/web-scraping/progress/{task_id}", response_model=Progress)
    async def cancel(task_id: str) -> Any:
        """Stop a crawl for good. What it has stored stays."""
        await tasks.cancel(task_id)
        return await progress(task_id, results=False)

    @router.get("/web-scraping/cookies/{domain}", response_model=Cookies)
    async def get_cookies(domain: str) -> Any:
        """List a domain's stored cookies, with their values masked."""
        return {"domain": domain, "cookies": await database.run(cookies.listed, database, domain)}

    @router.post("/web-scraping/cookies/{domain}", response_model=Cookies)
    async def set_cookies(domain: str, given: Annotated[list[Cookie] | NewCookies, Body()]) -> Any:
        """Replace the cookies that crawls send to a domain and its subdomains."""
        new = [one.model_dump() for one in (given if isinstance(given, list) else given.cookies)]
        await database.run(cookies.replace, database, domain, new)
        return await get_cookies(domain)

    return router


def document_routes(resources: Resources) -> APIRouter:
    router, database = APIRouter(prefix="/documents"), resources.database
    documents = Documents(database, operator=False)

    @router.get("", response_model=list[Hit])
    async def search_documents(
        q: Annotated[str, Query(max_length=2000)] = "", limit: Limit = 50, offset: Offset = 0
    ) -> Any:
        """Stored pages by full-text rank; with no `q`, the newest."""
        return Json(await database.run(documents.search, q, limit, offset))

    @router.get("/{id}", response_model=DocumentInfo)
    async def get_document(id: int) -> Any:
        return Json(await database.run(documents.get, id))

    return router


def _checked(spec: dict[str, Any], resources: Resources) -> CrawlSpec:
    if not spec["urls"]:
        raise ConfigError("give at least one URL")
    # A long list is not looked up name by name. Each is checked again as it is connected to.
    rules = CallerRules(resources.options, None, look_up=len(spec["urls"]) == 1)
    try:
        rules.check_pages(len(spec["urls"]))
    except ValueError as error:
        raise ConfigError(str(error)) from None
    for url in spec["urls"]:
        if not url.strip().lower().startswith(("http://", "https://")):
            raise ConfigError(f"{url[:80]!r} should start with http:// or https://")
    return CrawlSpec.parse(spec, rules)
