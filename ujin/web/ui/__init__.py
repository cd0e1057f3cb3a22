"""The dashboard at /ui: pages rendered on the server, over the same jobs and store as the API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from ujin.engine.catalog import Catalog
from ujin.engine.job_index import JobIndex
from ujin.store.sessions import SessionStore
from ujin.watchlists.fetching import SourceFetcher
from ujin.web.signin import SIGN_IN, STATIC, UI_REDIRECTS
from ujin.web.ui import (
    access,
    articles,
    bulk,
    changes,
    destinations,
    exporting,
    importing,
    job,
    overview,
    sources,
    system,
    watch,
)
from ujin.web.ui.pages import PageRoute


def add_dashboard(app: FastAPI, catalog: Catalog) -> None:
    key, database = catalog.resources.options.api_key, catalog.resources.database
    app.state.has_key = bool(key)
    app.state.sessions = sessions = SessionStore(database, key)

    @asynccontextmanager
    async def ending_old_sessions() -> AsyncIterator[None]:
        if key and app.state.is_reachable:
            await database.run(sessions.end_those_of_other_keys)
        yield

    async def load_hosts(request: Request) -> None:
        """Learn of the holds that another process has met, which move a watch's next poll."""
        if not (catalog.polls_all or request.url.path.startswith((STATIC, SIGN_IN))):
            await database.run(catalog.resources.sites.refresh)

    app.state.lifespans.append(ending_old_sessions)
    router = APIRouter(prefix="/ui", route_class=PageRoute, dependencies=[Depends(load_hosts)])
    index, fetcher = JobIndex(catalog), SourceFetcher(catalog)
    overview.add_routes(router, catalog, index)
    changes.add_routes(router, catalog, index)
    articles.add_routes(router, catalog, fetcher)
    sources.add_routes(router, catalog, fetcher)
    importing.add_routes(router, catalog, fetcher)
    for part in (bulk, watch, job, destinations, exporting, system):
        part.add_routes(router, catalog)
    access.add_routes(router, key, sessions)
    app.include_router(router, include_in_schema=False)

    async def redirect(request: Request) -> Response:
        return RedirectResponse(UI_REDIRECTS[request.url.path])

    for path in UI_REDIRECTS:
        app.add_route(path, redirect, include_in_schema=False)
