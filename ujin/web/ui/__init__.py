"""The dashboard at /ui: pages rendered on the server, over the same jobs and store as the API."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from ujin.engine.catalog import Catalog
from ujin.store.sessions import SessionStore
from ujin.web.signin import UI_REDIRECTS
from ujin.web.ui import access, articles, destinations, job, overview, system, watch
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

    app.state.lifespans.append(ending_old_sessions)
    router = APIRouter(prefix="/ui", route_class=PageRoute)
    for part in (overview, watch, job, articles, destinations, system):
        part.add_routes(router, catalog)
    access.add_routes(router, key, sessions)
    app.include_router(router, include_in_schema=False)

    async def redirect(request: Request) -> Response:
        return RedirectResponse(UI_REDIRECTS[request.url.path])

    for path in UI_REDIRECTS:
        app.add_route(path, redirect, include_in_schema=False)
