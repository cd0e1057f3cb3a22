"""The dashboard's page of articles from the followed sources, and of briefings."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError
from ujin.fetch import UrlConfig
from ujin.handlers.callers import CallerRules
from ujin.store.items import Item, Items, Match
from ujin.store.sources import Sources
from ujin.store.watchlists import Watchlists
from ujin.utils.threads import block
from ujin.watchlists.following import map_concurrently
from ujin.watchlists.reader import LocalBackend, source_at
from ujin.watchlists.service import WatchlistJobs, brief_the_queue
from ujin.web.ui.pages import ROWS, Form, PageNumber, Search, here, render, see
from ujin.web.watchlists import NewWatchlistJob, download

_VIEWS: dict[str, dict[str, bool]] = {
    "unread": {"reviewed": False},
    "all": {},
    "bookmarks": {"bookmarked": True},
    "queue": {"queued_for_briefing": True},
}
_FLAGS = {"read": "reviewed", "bookmark": "bookmarked", "queue": "queued_for_briefing"}
_DEFAULT_JOB = NewWatchlistJob(name="Articles", schedule_expr="*/30 * * * *")


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    database, actions = catalog.resources.database, _SourceActions(catalog)
    items, lists, options = Items(database), Watchlists(database), catalog.resources.options

    def listing(view: str, source: int | None, search: str, page: int) -> dict[str, Any]:
        matches = [Match(("title", "summary"), word) for word in search.split()]
        # Any job's copy of an entry may be queued. Elsewhere each entry is shown once.
        once = {"originals": view != "queue", "ingested": view in ("unread", "all")}
        equal = _VIEWS[view] | {"source_id": source}
        rows = items.find(equal, matches, ROWS + 1, (page - 1) * ROWS, **once)
        return {
            "items": [item | {"at": _time_of(item)} for item in rows[:ROWS]],
            "has_more": len(rows) > ROWS,
            "sources": Sources(database).all(),
            "queued": items.count_queued(),
            "briefings": lists.briefings(10),
        }

    @router.get("/articles")
    async def articles(
        request: Request,
        view: Literal["unread", "all", "bookmarks", "queue"] = "unread",
        source: Annotated[str, Query(pattern=r"^[0-9]{0,18}$")] = "",
        q: Search = "",
        page: PageNumber = 1,
    ) -> Response:
        context = await database.run(listing, view, int(source) if source else None, q, page)
        return render(request, "articles", **context, view=view, source=source, q=q, page=page)

    @router.post("/articles")
    async def act(request: Request, form: Form) -> Response:
        """A button's value is its action, and then the ids of its items."""
        action, *words = form.get("do", "").split() or [""]
        ids = [int(word) for word in words if word.isdecimal() and len(word) < 19]
        if flag := _FLAGS.get(action.removeprefix("un")):
            await database.run(items.update, ids, {flag: not action.startswith("un")})
        elif action == "brief":
            format = "md" if form.get("format") == "md" else "html"
            title, max_bytes = form.get("title", "").strip(), options.max_briefing_bytes
            await database.run(brief_the_queue, database, format, title, max_bytes)
        elif action == "follow":
            await actions.follow(form.get("url", "").strip())
        elif action == "unfollow" and ids:
            await actions.unfollow(ids[0])
            return see(here(request, source=None))
        elif action == "fetch":
            await actions.fetch()
        else:
            raise ConfigError("there is no such action")
        return see(here(request))

    @router.get("/briefings/{id}")
    async def briefing(id: int) -> Response:
        return download(await database.run(lists.briefing, id))


class _SourceActions:
    """Carries out the page's buttons that follow, unfollow and fetch sources."""

    def __init__(self, catalog: Catalog) -> None:
        self._resources, self._jobs = catalog.resources, WatchlistJobs(catalog)
        self._db, self._sources = catalog.resources.database, Sources(catalog.resources.database)

    async def follow(self, url: str) -> None:
        resources, url = self._resources, url if "://" in url else f"https://{url}"
        await block(
            UrlConfig.parse, {"url": url}, CallerRules(resources.options, None, look_up=True)
        )
        backend = LocalBackend(resources.running(operator=False), 20)
        source = (await source_at(backend, url, as_site=False))._replace(operator=False)
        if source.url not in {known.url for known in await self._db.run(self._sources.all)}:
            limit = resources.options.max_caller_sources
            await self._db.run(lambda: self._sources.put(source, limit=limit))
        await self.fetch()

    async def unfollow(self, source: int) -> None:
        await self._db.run(lambda: self._sources.delete(self._sources.get(source)))

    async def fetch(self) -> None:
        """Run the active watchlists, first creating one for all sources if there is none."""
        jobs = await self._jobs.all()
        if all(job["scope"]["sources"] or job["scope"]["tags"] for job in jobs):
            jobs.append(await self._jobs.create(_DEFAULT_JOB.model_dump()))
        await map_concurrently([job["id"] for job in jobs if job["active"]], self._jobs.run)


def _time_of(item: Item) -> float:
    """Return when an item was published, if that is plausible, or else when it arrived."""
    with suppress(ValueError):
        published = datetime.fromisoformat(item["published"] or "")
        at = published.replace(tzinfo=published.tzinfo or UTC).timestamp()
        if 0 < at < item["created_at"]:
            return at
    return float(item["created_at"])
