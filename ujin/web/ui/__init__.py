"""The dashboard at /ui: pages rendered on the server, over the same jobs and store as the API."""

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import RedirectResponse

from ujin.engine.catalog import Catalog
from ujin.web.signin import DOORSTEPS
from ujin.web.ui import access, articles, job, overview, system, watch
from ujin.web.ui.pages import PageRoute


def add_dashboard(app: FastAPI, catalog: Catalog) -> None:
    app.state.has_dashboard, app.state.has_key = True, bool(catalog.resources.options.api_key)
    router = APIRouter(prefix="/ui", route_class=PageRoute)
    for part in (overview, watch, job, articles, system, access):
        part.add_routes(router, catalog)
    app.include_router(router, include_in_schema=False)

    async def lead_there(request: Request) -> Response:
        return RedirectResponse(DOORSTEPS[request.url.path])

    for path in DOORSTEPS:
        app.add_route(path, lead_there, include_in_schema=False)
