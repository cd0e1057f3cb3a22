"""The dashboard's routes for signing in and out, its static files and its 404 page."""

import hmac
import re
from functools import cache
from importlib.resources import files
from urllib.parse import unquote

from fastapi import APIRouter, Request, Response
from fastapi.routing import APIRoute

from ujin.errors import NotFound
from ujin.store.sessions import LASTS_SECS, SessionStore
from ujin.web.signin import SIGN_IN, UI, cookie_name, is_signed_in
from ujin.web.ui.pages import Form, render, see, set_cookie

_STATIC = {"ui.css": "text/css", "ui.js": "text/javascript", "icon.svg": "image/svg+xml"}
_STATIC |= {"watch.css": "text/css", "watch.js": "text/javascript"}
_OUR_PATH = re.compile(r"/ui(?:[/?][!-~]*)?")


@cache
def _static(name: str) -> bytes:
    return files("ujin.web.ui").joinpath("static", name).read_bytes()


def add_routes(router: APIRouter, key: str, sessions: SessionStore) -> None:
    async def end_session(request: Request) -> None:
        if token := request.cookies.get(cookie_name(request)):
            await sessions.database.run(sessions.end, token)

    def destination(wanted: str) -> str:
        """Return `wanted` if it is one of our pages, and not an address that only takes forms."""
        path = unquote(wanted.partition("?")[0])
        routes = (route for route in router.routes if isinstance(route, APIRoute))
        pages = (r for r in routes if "GET" in (r.methods or ()) and r.endpoint is not no_page)
        is_page = _OUR_PATH.fullmatch(wanted) and any(r.path_regex.match(path) for r in pages)
        return wanted if is_page else UI

    @router.get("/static/{name}")
    async def static(name: str) -> Response:
        if name not in _STATIC:
            raise NotFound("there is no such file")
        return Response(_static(name), 200, {"Cache-Control": "max-age=3600"}, _STATIC[name])

    @router.get("/sign-in")
    async def sign_in_form(request: Request, next: str = UI) -> Response:
        if not key or await is_signed_in(request, sessions):  # as in another tab
            return see(destination(next))
        return render(request, "sign-in", error=None)

    @router.post("/sign-in")
    async def sign_in(request: Request, form: Form, next: str = UI) -> Response:
        if not hmac.compare_digest(form.get("key", "").encode(), key.encode()):
            return render(request, "sign-in", 403, error="That is not this service's API key.")
        response = see(destination(next))
        if key:
            # Once its cookie is replaced, no sign-out could end the old session.
            await end_session(request)
            token = await sessions.database.run(sessions.begin)
            set_cookie(request, response, cookie_name(request), token, LASTS_SECS)
        return response

    @router.post("/sign-out")
    async def sign_out(request: Request) -> Response:
        await end_session(request)
        set_cookie(request, response := see(SIGN_IN), cookie_name(request), "", 0)
        return response

    @router.get("/{rest:path}")
    async def no_page(rest: str) -> Response:
        if rest not in ("", "jobs"):
            raise NotFound("there is no such page")
        return see(UI)
