"""What the followed sources have published, and briefings of it."""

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
from ujin.watchlists.following import each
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
_USUAL_JOB = NewWatchlistJob(name="Articles", schedule_expr="*/30 * * * *")


def add_routes(router: APIRouter, catalog: Catalog) -> None:
    database, following = catalog.resources.database, _Following(catalog)
    items, lists, options = Items(database), Watchlists(database), catalog.resources.options

    def listing(view: str, source: int | None, search: str, page: int) -> dict[str, Any]:
        matches = [Match(("title", "summary"), word) for word in search.split()]
        # Any job's copy of an entry may be queued. Elsewhere each entry is shown once.
        once = {"originals": view != "queue", "ingested": view in ("unread", "all")}
        equal = _VIEWS[view] | {"source_id": source}
        found = items.find(equal, matches, ROWS + 1, (page - 1) * ROWS, **once)
        return {
            "items": [item | {"at": _time_of(item)} for item in found[:ROWS]],
            "has_more": len(found) > ROWS,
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
        found = await database.run(listing, view, int(source) if source else None, q, page)
        return render(request, "articles", **found, view=view, source=source, q=q, page=page)

    @router.post("/articles")
    async def act(request: Request, form: Form) -> Response:
        """A button's value is its action, and then the ids of its items."""
        action, *words = form.get("do", "").split() or [""]
        ids = [int(word) for word in words if word.isdecimal() and len(word) < 19]
        if flag := _FLAGS.get(action.removeprefix("un")):
            await database.run(items.update, ids, {flag: not action.startswith("un")})
        elif action == "brief":
            format = "md" if form.get("format") == "md" else "html"
            title, most = form.get("title", "").strip(), options.max_briefing_bytes
            await database.run(brief_the_queue, database, format, title, most)
        elif action == "follow":
            await following.follow(form.get("url", "").strip())
        elif action == "unfollow" and ids:
            await following.unfollow(ids[0])
            return see(here(request, source=None))
        elif action == "fetch":
            await following.fetch()
        else:
            raise ConfigError("there is no such action")
        return see(here(request))

    @router.get("/briefings/{id}")
    async def briefing(id: int) -> Response:
        return download(await database.run(lists.briefing, id))


class _Following:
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
            most = resources.options.max_caller_sources
            await self._db.run(lambda: self._sources.put(source, most=most))
        await self.fetch()

    async def unfollow(self, source: int) -> None:
        await self._db.run(lambda: self._sources.delete(self._sources.get(source)))

    async def fetch(self) -> None:
        """Only a watchlist job polls a source, so there has to be one that takes them all."""
        jobs = await self._jobs.all()
        if all(job["scope"]["sources"] or job["scope"]["tags"] for job in jobs):
            jobs.append(await self._jobs.create(_USUAL_JOB.model_dump()))
        await each([job["id"] for job in jobs if job["active"]], self._jobs.run)


def _time_of(item: Item) -> float:
    """When it was published, if that can be true, and otherwise when it came."""
    with suppress(ValueError):
        published = datetime.fromisoformat(item["published"] or "")
        if (
            0
            < (at := published.replace(tzinfo=published.tzinfo or UTC).timestamp())
            < item["created_at"]
        ):
            return at
    return float(item["created_at"])
