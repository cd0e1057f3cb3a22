"""The MCP tools. Their docstrings and descriptions are what a model reads."""

from typing import Annotated, Any, Literal
from urllib.parse import quote

from mcp.server.mcpserver import Context
from pydantic import Field

from ujin.client import ServiceError
from ujin.errors import ConfigError
from ujin.jobs.parse import long_form
from ujin.mcp.client import Routes
from ujin.scrape.query import Mode, RenderChoice

Url = Annotated[str, Field(description="An absolute http(s) URL.")]
JobId = Annotated[str, Field(description="An id from list_jobs or create_job.")]
Limit = Annotated[int, Field(ge=1, le=1000, description="The most to return.")]
Viewport = Annotated[
    dict[str, int] | None, Field(description='Such as {"width": 1440, "height": 756}.')
]
Wait = Annotated[
    int | None, Field(description="The longest wait for the page to settle. Default: 2000.")
]

#: The tools whose results are always short, and so take no cursor.
UNPAGED = {"get_capabilities", "screenshot", "pool_scale"}
UNPAGED |= {"create_job", "get_job", "run_job", "pause_job", "resume_job"}
#: The tools that are not read-only.
CHANGING = ("create_job", "run_job", "pause_job", "resume_job", "pool_scale", "crawl_site")


class Tools:
    """Each public method is a tool. `admin_token` serves stdio; an HTTP caller brings its own."""

    def __init__(self, routes: Routes, admin_token: str | None) -> None:
        self._call, self._admin_token = routes.call, admin_token

    async def scrape_url(
        self,
        url: Url,
        mode: Mode = "links",
        render: RenderChoice = "auto",
        force_refresh: bool = False,
    ) -> Any:
        """Fetch one page and extract from it. To read a page, give the mode `markdown`.

        Modes: `markdown` (the content, to read), `article` (plain text with title, author and
        date), `links` (the default: only its headlines),
        `auto` (article or links), `tables`, `structured` (JSON-LD, as of products), `metadata`,
        `images`, `feeds`, `contacts`, `html`. The data is in the field of the mode's name.
        A browser is used by itself when the page needs one.
        """
        body = {"url": url, "mode": mode, "render": render, "force_refresh": force_refresh}
        return await self._call("POST", "/scrape", body)

    async def scrape_feed(self, url: Url) -> Any:
        """Read an RSS, Atom or JSON feed: {items: [{url, title, summary, published}]}."""
        return await self._call("POST", "/feed", {"url": url})

    async def discover_site(self, homepage: Url) -> Any:
        """Find a site's feeds and sitemaps, or the feed of a YouTube channel, a subreddit or a
        GitHub repository. To watch a feed is cheaper and surer than to watch a page."""
        return await self._call("POST", "/discover", {"homepage": homepage})

    async def page_properties(
        self,
        url: Url,
        name: Annotated[
            str | None, Field(description="A crawler, such as PlaywrightScript.")
        ] = None,
        force: bool = False,
    ) -> Any:
        """All about one URL, as sections: its Properties (title, thumbnail, canonical link, feeds),
        HTTP Response and Headers, a feed's Entries, and raw Contents. Use it to see why a page
        fails; a status_code of 600 or more means that there was no usable reply."""
        sections = await self._call(
            "GET", "/getj", query={"url": url, "name": name, "force": force}
        )
        return sorted(sections, key=lambda one: one["name"] == "Contents")  # the longest goes last

    async def get_capabilities(self) -> Any:
        """List the ways of fetching (plain HTTP, browsers), and which are available here."""
        return await self._call("GET", "/capabilities")

    async def get_metrics(self) -> Any:
        """Counts and latencies of the scrapes so far, by host."""
        return await self._call("GET", "/scrape/metrics")

    async def render_html(
        self,
        url: Url,
        viewport: Viewport = None,
        user_agent: str | None = None,
        wait_ms: Wait = None,
        timeout_ms: int | None = None,
    ) -> Any:
        """A page's HTML after its scripts have run in Chromium. It is long: use it to find the
        selectors for a job, and render_markdown to read."""
        return await self._call(
            "POST", "/html", _render_body(url, viewport, user_agent, wait_ms, timeout_ms)
        )

    async def render_markdown(
        self,
        url: Url,
        prime_lazy_content: Annotated[
            bool, Field(description="Scroll through the page first.")
        ] = False,
        viewport: Viewport = None,
        user_agent: str | None = None,
        wait_ms: Wait = None,
        timeout_ms: int | None = None,
    ) -> Any:
        """A page as Markdown, after its scripts have run in Chromium. It is slower than
        scrape_url, so use it when that lacks something which a browser shows."""
        body = _render_body(url, viewport, user_agent, wait_ms, timeout_ms)
        return await self._call(
            "POST", "/markdown", body | {"prime_lazy_content": prime_lazy_content}
        )

    async def screenshot(
        self,
        url: Url,
        format: Literal["jpeg", "png", "webp"] | None = None,
        quality: int | None = None,
        device_scale_factor: float | None = None,
        viewport: Viewport = None,
        user_agent: str | None = None,
        wait_ms: Wait = None,
        timeout_ms: int | None = None,
    ) -> Any:
        """See a page: returns an image of its viewport, and where the file is kept. Use it for
        layout, charts and pictures. For more of a long page, give a taller viewport."""
        body = _render_body(url, viewport, user_agent, wait_ms, timeout_ms)
        body |= {"format": format, "quality": quality, "device_scale_factor": device_scale_factor}
        return await self._call("POST", "/screenshot", body, {"inline": True})

    async def pool_stats(self, ctx: Context[Any, Any]) -> Any:
        """The state of the pool of warm browsers. Look here if renders are slow or fail."""
        return await self._call("GET", "/stats", admin_token=self._token(ctx))

    async def pool_scale(self, size: int, ctx: Context[Any, Any]) -> Any:
        """Set how many browsers are kept warm, before many renders. Returns the pool's state."""
        return await self._call("POST", "/pool/scale", {"size": size}, admin_token=self._token(ctx))

    async def crawl_site(
        self,
        url_input: Annotated[str, Field(description="The start URL; or several, one a line.")],
        scrape_method: str = "recursive_scraping",
        max_pages: Annotated[int | None, Field(description="Default: 100.")] = None,
        max_depth: Annotated[int | None, Field(description="Default: 3.")] = None,
        url_level: int | None = None,
        crawl_strategy: Literal["breadth_first", "best_first"] | None = None,
        keywords: Annotated[
            str | None,
            Field(description="Comma-separated. With best_first, links that have them come first."),
        ] = None,
        include_patterns: Annotated[
            list[str] | None, Field(description="Regexes; follow only the URLs that match one.")
        ] = None,
        include_external: bool | None = None,
        score_threshold: float | None = None,
        mode: Literal["persist", "ephemeral"] = "persist",
        summarize_checkbox: bool = False,
        wait: Annotated[bool, Field(description="If false, it crawls in the background.")] = True,
    ) -> Any:
        """Read many pages of a site, obeying robots.txt, and store them for search_documents.

        scrape_method: `recursive_scraping` (follow links), `sitemap`, `url_level` (paths up to
        that depth) or `individual`. The results are long, so for a large site set wait to false,
        and then search.
        """
        body = {name: value for name, value in dict(locals()).items() if name != "self"}
        return await self._call("POST", "/api/v1/media/process-web-scraping", body)

    async def search_documents(self, q: str, limit: Limit = 10) -> Any:
        """Search the pages that crawl_site has stored; it does not search the web. All words must
        occur. It knows "a phrase", prefix*, OR and -word. Each hit has a url and a snippet."""
        return await self._call("GET", "/documents", query={"q": q, "limit": limit})

    async def create_job(self, spec: dict[str, Any]) -> Any:
        """Watch something for changes. It starts at once, and learns how often to poll. Read what
        it finds later with get_changes. A job that has the same id is replaced.

        spec: {"id": "shop", "name": "Shop", "source": {"kind": "site", "config": {"url":
        "https://…", "selectors": [".price"]}}, "schedule": {"base": 600}}, in seconds, or
        {"cron": "0 9 * * *"}. Source kinds: `site` (url, and selectors if only a part
        counts), `rss` (url), `api` (url, json_path), `product` (url), `list` (url,
        item_selector, fields: {name: CSS}), `sitemap` (url), `crawl` (url, max_pages),
        `mastodon` (account).
        Optional: "transforms": [{"kind": "when", "config": {"field": "price", "dropped_by":
        "10%"}}] and "sinks": [{"kind": "webhook", "config": {"url": "https://…"}}].
        """
        if "source" not in spec:
            raise ConfigError("the spec needs a 'source': {kind, config}")
        body = {"name": spec.get("id") or "unnamed"} | spec | long_form(spec)
        created = await self._call("POST", "/jobs", body, {"id": spec.get("id")})
        job = await self._call("GET", _job_path(created["id"]))
        return {name: value for name, value in job.items() if name != "spec"}

    async def list_jobs(self, tag: str | None = None, failing: bool = False) -> Any:
        """Every job, or those with a tag, or those that are failing. Each has its state, its tags,
        its counts of polls and changes, and its last error."""
        return await self._call("GET", "/jobs", query={"tag": tag, "failing": failing})

    async def list_changes(
        self, since: str = "7d", tag: str | None = None, limit: Limit = 20
    ) -> Any:
        """What has changed across all jobs, or those with a tag, newest first. `since` is a
        duration, such as 24h. Use it to answer "what is new?"."""
        return await self._call(
            "GET", "/changes", query={"since": since, "tag": tag, "limit": limit}
        )

    async def get_job(self, job_id: JobId) -> Any:
        """One job's state, and its spec with the secrets masked."""
        return await self._call_job("GET", job_id)

    async def run_job(self, job_id: JobId) -> Any:
        """Poll a job now, even if it is paused, and wait: {ok, changed, fingerprint, error}. Use it
        to check a new job. A first poll always counts as changed."""
        return await self._call_job("POST", job_id, "/run")

    async def pause_job(self, job_id: JobId) -> Any:
        """Stop polling a job, and keep its history. `paused` is false if there is no such job."""
        return {"paused": "error" not in await self._call_job("POST", job_id, "/pause")}

    async def resume_job(self, job_id: JobId) -> Any:
        """Poll a paused job again. `resumed` is false if there is no such job."""
        return {"resumed": "error" not in await self._call_job("POST", job_id, "/resume")}

    async def get_changes(self, job_id: JobId, limit: Limit = 20) -> Any:
        """What a job has seen change, newest first. Each has a diff: {summary, added, removed,
        changed}. That of the first poll is null. Use it to answer "what has changed?"."""
        return await self._call_job("GET", job_id, "/changes", limit)

    async def get_job_results(self, job_id: JobId, limit: Limit = 20) -> Any:
        """A job's whole content at each change, newest first. A limit of 1 gives the latest."""
        reply = await self._call_job("GET", job_id, "/results", limit)
        return {"results": reply} if isinstance(reply, list) else reply

    async def _call_job(
        self, method: str, job_id: str, path: str = "", limit: int | None = None
    ) -> Any:
        try:
            return await self._call(method, _job_path(job_id) + path, query={"limit": limit})
        except ServiceError as error:
            if error.status != 404:
                raise
            return {"error": str(error)}

    def _token(self, ctx: Context[Any, Any]) -> str | None:
        request = ctx.request_context.request
        return self._admin_token if request is None else request.headers.get("x-admin-token")


def _job_path(job_id: str) -> str:
    if not job_id.strip("."):
        raise ServiceError(f"there is no job {job_id!r}", 404)
    return f"/jobs/{quote(job_id, safe='', errors='replace')}"


def _render_body(
    url: str, viewport: Any, user_agent: Any, wait_ms: Any, timeout_ms: Any
) -> dict[str, Any]:
    limits = {"wait_ms": wait_ms, "timeout_ms": timeout_ms}
    return {"url": url, "viewport": viewport, "user_agent": user_agent} | limits
