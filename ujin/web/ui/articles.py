"""The dashboard's pages of articles from the followed sources, and of briefings."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import partial
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from fastapi import APIRouter, Query, Request, Response

from ujin.engine.catalog import Catalog
from ujin.store.items import Item, Items, Match
from ujin.store.sources import Sources
from ujin.store.watchlists import Watchlists
from ujin.utils.urls import host_of
from ujin.watchlists.fetching import SourceFetcher
from ujin.watchlists.service import brief_the_queue
from ujin.web.ui import sources
from ujin.web.ui.listings import paged, pressed
from ujin.web.ui.pages import Form, PageNumber, Search, counted, done, here, render, see
from ujin.web.watchlists import download

_VIEWS: dict[str, dict[str, bool]] = {
    "unread": {"reviewed": False},
    "all": {},
    "bookmarks": {"bookmarked": True},
    "queue": {"queued_for_briefing": True},
}
_FLAGS = {"read": "reviewed", "bookmark": "bookmarked", "queue": "queued_for_briefing"}
_LATEST_BRIEFINGS = 5


def add_routes(router: APIRouter, catalog: Catalog, fetcher: SourceFetcher) -> None:
    database, options = catalog.resources.database, catalog.resources.options
    items, lists = Items(database), Watchlists(database)

    @router.get("/articles")
    async def articles(
        request: Request,
        view: Literal["unread", "all", "bookmarks", "queue"] = "unread",
        source: Annotated[str, Query(pattern=r"^[0-9]{0,18}$")] = "",
        q: Search = "",
        page: PageNumber = 1,
    ) -> Response:
        read = partial(_articles, items, view, int(source) if source else None, q)
        rows, pager = await paged(partial(database.run, read), page)
        followed = await database.run(Sources(database).all)
        values = pager | await sources.state_of(fetcher, followed)
        values["queued"] = await database.run(items.count_queued)
        values["briefings"] = await database.run(lists.briefings, _LATEST_BRIEFINGS)
        return render(request, "articles", **values, items=rows, view=view, source=source, q=q)

    @router.post("/articles")
    async def act(request: Request, form: Form) -> Response:
        """A button's value is its action, and then the ids of its items."""
        action, ids = pressed(form)
        if flag := _FLAGS.get(action.removeprefix("un")):
            await database.run(_set_flag, items, ids, flag, not action.startswith("un"))
            if action == "read":
                text = f"Marked {counted(len(ids), 'article')} as read."
                return done(request, text, undo=f"un{form['do']}")
        elif action == "brief":
            format = "md" if form.get("format") == "md" else "html"
            title, zone = form.get("title", "").strip(), _zone(form.get("timezone", ""))
            max_bytes = options.max_briefing_bytes
            await database.run(brief_the_queue, database, format, title, max_bytes, zone)
        else:
            return await sources.act(request, form, catalog, fetcher)
        return see(here(request))

    @router.get("/briefings")
    async def briefings(request: Request, page: PageNumber = 1) -> Response:
        rows, pager = await paged(lambda at, limit: database.run(lists.briefings, limit, at), page)
        return render(request, "briefings", **pager, briefings=rows)

    @router.get("/briefings/{id}")
    async def briefing(id: int) -> Response:
        return download(await database.run(lists.briefing, id))


def _articles(
    items: Items, view: str, source: int | None, search: str, offset: int, limit: int
) -> list[dict[str, Any]]:
    matches = [Match(("title", "summary"), word) for word in search.split()]
    # Any job's copy of an entry may be queued. Elsewhere each entry is shown once.
    once = dict.fromkeys(["originals", "distinct"], view != "queue")
    equal, ingested = _VIEWS[view] | {"source_id": source}, view in ("unread", "all")
    rows = items.find(equal, matches, limit, offset, **once, ingested=ingested)
    return [item | {"at": _time_of(item), "source": _source_of(item)} for item in rows]


def _set_flag(items: Items, ids: list[int], flag: str, value: bool) -> None:
    # An entry is shown once, however many sources carry it, but must be queued only once.
    items.update(ids if flag == "queued_for_briefing" else items.twins(ids), {flag: value})


def _zone(name: str) -> tzinfo:
    """Return the time zone that the reader's browser has named, or else UTC."""
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name[:100])
    return UTC


def _source_of(item: Item) -> str:
    """Name an item's source, or else its host, as for a page that was kept by itself."""
    with suppress(ValueError):
        return str(item["source"] or host_of(item["url"] or ""))
    return ""


def _time_of(item: Item) -> float:
    """Return when an item was published, if that is plausible, or else when it arrived."""
    with suppress(ValueError):
        published = datetime.fromisoformat(item["published"] or "")
        at = published.replace(tzinfo=published.tzinfo or UTC).timestamp()
        if 0 < at < item["created_at"]:
            return at
    return float(item["created_at"])
