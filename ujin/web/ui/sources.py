"""The dashboard's list of followed sources, and the buttons that follow and fetch them."""

from collections.abc import Coroutine, Sequence
from typing import Any

from fastapi import APIRouter, Request, Response

from ujin.config.secrets import hide_in_urls, without_credentials
from ujin.diff.report import clip
from ujin.engine.catalog import Catalog
from ujin.errors import ConfigError
from ujin.store.items import Items
from ujin.store.sources import FollowedSource, Sources
from ujin.utils.threads import compute
from ujin.watchlists.fetching import SourceFetcher
from ujin.watchlists.following import RefreshResult
from ujin.web.ui.listings import if_quick, paged, pressed, slices_of
from ujin.web.ui.pages import Form, PageNumber, Search, counted, done, render


def add_routes(router: APIRouter, catalog: Catalog, fetcher: SourceFetcher) -> None:
    database = catalog.resources.database

    @router.get("/sources")
    async def listing(request: Request, q: Search = "", page: PageNumber = 1) -> Response:
        followed = await database.run(Sources(database).all)
        rows, pager = await paged(slices_of(await compute(_matching, followed, q)), page)
        counts = await database.run(Items(database).counts)
        values = pager | await state_of(fetcher, followed)
        return render(request, "sources", **values, rows=rows, counts=counts, q=q)

    @router.post("/sources")
    async def act_on_sources(request: Request, form: Form) -> Response:
        return await act(request, form, catalog, fetcher)


async def state_of(fetcher: SourceFetcher, sources: Sequence[FollowedSource]) -> dict[str, Any]:
    """Return what a page needs to say which sources are not being fetched, and why."""
    coverage = await fetcher.coverage()
    return {
        "sources": sources,
        "coverage": coverage,
        "unscheduled": await compute(coverage.unscheduled, sources),
        "unfetched": sum(source.active and source.checked_at is None for source in sources),
    }


async def act(
    request: Request, form: dict[str, str], catalog: Catalog, fetcher: SourceFetcher
) -> Response:
    """Carry out a button that the pages of articles and of sources share."""
    database = catalog.resources.database
    sources = Sources(database)
    match pressed(form):
        case "follow", _:
            (source, error, _), is_new = await fetcher.follow(form.get("url", "").strip())
            text = f"You {'now' if is_new else 'already'} follow “{clip(source.name)}”."
            return done(request, f"{text} Its fetch failed: {clip(error, 160)}" if error else text)
        case "unfollow", [number]:
            source = await database.run(sources.get, number)
            await database.run(sources.delete, source)
            return done(request, f"You no longer follow “{clip(source.name)}”.")
        case "enable", [number]:
            source = await database.run(sources.get, number)
            await database.run(sources.put, source._replace(active=True))
            await fetcher.keep_fetching()
            return done(request, f"“{clip(source.name)}” is enabled.")
        case "fetch", _:
            return done(request, await _report(fetcher.fetch_all()))
        case "fetch-new", _:
            return done(request, await _report(fetcher.fetch_new()))
        case "schedule", _:
            return done(request, await _report(fetcher.schedule()))
    raise ConfigError("there is no such action")


async def _report(fetching: Coroutine[Any, Any, list[RefreshResult]]) -> str:
    if (fetched := await if_quick(fetching)) is None:
        return "The sources are still being fetched. Look again in a moment."
    failed = sum(bool(result.error) for result in fetched)
    text = f"Fetched {counted(len(fetched) - failed, 'source')}."
    return f"{text} {failed:,} failed." if failed else text


def _matching(sources: Sequence[FollowedSource], search: str) -> list[FollowedSource]:
    """Return the sources that have each search word, failing ones first, with secrets masked."""
    words = search.casefold().split()
    shown = (one._replace(url=hide_in_urls(without_credentials(one.url))) for one in sources)
    found = (s for s in shown if all(word in f"{s.name} {s.url}".casefold() for word in words))
    return sorted(found, key=lambda one: (not one.error, one.name.casefold()))
