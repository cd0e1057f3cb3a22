"""Plain HTML forms and tables for the routes in `properties.py`."""

from collections.abc import Callable, Iterable, Sequence
from email.utils import formatdate
from html import escape
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse

from ujin.config.secrets import secrets
from ujin.scrape.properties.crawlers import BACKENDS
from ujin.scrape.properties.service import HistoryEntry, PageService
from ujin.web.app import Json

_POLICY = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'"
}
_PAGES = {"/get": "Inspect a page", "/find": "Find", "/history": "History", "/queue": "Queue"}
_PAGES |= {"/info": "Crawlers", "/docs": "All routes"}
_STYLE = """\
:root { color-scheme: light dark }
body { font: 1rem/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
nav a, label { margin-right: 1rem }
td, th { text-align: left; padding: .2rem 1rem .2rem 0; overflow-wrap: anywhere }"""


class _Markup(str):
    """HTML that `_table` inserts as it is. It escapes every other cell."""


def add_pages(
    router: APIRouter, service: PageService, crawlers: Callable[[], list[dict[str, Any]]]
) -> None:
    @router.get("/", response_class=HTMLResponse)
    async def index() -> Response:
        return _page("ujin", "<p>The properties of any page or feed.</p>" + _form("/getj"))

    @router.get("/get", response_class=HTMLResponse)
    async def get_form() -> Response:
        return _page(_PAGES["/get"], _form("/getj"))

    @router.get("/find", response_class=HTMLResponse)
    async def find_form() -> Response:
        return _page("Find in the history", _form("/findj"))

    @router.get("/history", response_class=HTMLResponse)
    async def history() -> Response:
        def row(entry: HistoryEntry) -> list[object]:
            status = entry.inspection.section("Response")["status_code"]
            link = _Markup(f'<a href="/findj?index={entry.id}">{entry.id}</a>')
            return [link, *_cells(entry), status]

        heads = ["id", "time", "URL", "settings", "status"]
        return _page("History", _table(heads, map(row, service.history)))

    @router.get("/queue", response_class=HTMLResponse)
    async def queue() -> Response:
        rows = ([entry.id, *_cells(entry)] for entry in service.running.values())
        return _page("Running crawls", _table(["id", "time", "URL", "settings"], rows))

    @router.get(
        "/info", response_class=HTMLResponse, responses={200: {"content": {"application/json": {}}}}
    )
    async def info(request: Request, format: str = "") -> Response:
        """List the crawlers as `/infoj` does, or as HTML if the client asks for that."""
        if format != "html" and "text/html" not in request.headers.get("accept", ""):
            return Json(crawlers())
        rows = (
            [crawler["name"], BACKENDS[crawler["name"]], "yes" if crawler["enabled"] else "no"]
            for crawler in crawlers()
        )
        return _page("Crawlers", _table(["name", "fetches by", "enabled"], rows))


def _cells(entry: HistoryEntry) -> list[str]:
    request = entry.request
    settings = f"{request.crawler}, timeout {request.timeout_s:g} s, delay {request.delay_s:g} s"
    return [formatdate(entry.at, usegmt=True), secrets.hide(request.url), settings]


def _page(title: str, content: str) -> Response:
    nav = "".join(f'<a href="{path}">{name}</a> ' for path, name in _PAGES.items())
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    )
    return HTMLResponse(
        f'<!doctype html><html lang="en">{head}<title>{title}</title><style>{_STYLE}</style>'
        f"<nav>{nav}</nav><h1>{title}</h1>{content}</html>",
        headers=_POLICY,
    )


def _form(action: str) -> str:
    options = "".join(f"<option>{name}</option>" for name in ("", *list(BACKENDS)[1:]))
    return (
        f'<form action="{action}">'
        '<label>URL <input name="url" type="url" size="40" required></label>'
        f'<label>Crawler <select name="name">{options}</select></label><button>Go</button></form>'
    )


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (cell if isinstance(cell, _Markup) else escape(str(cell)) for cell in cells)
        return f"<tr>{''.join(f'<{tag}>{text}</{tag}>' for text in texts)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table>{line('th', heads)}{body}</table>" if body else "<p>There is none.</p>"
