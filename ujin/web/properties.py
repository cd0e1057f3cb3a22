"""The routes that inspect a page, such as `/getj`. Their errors are `{success, error}`."""

from collections.abc import Callable, Coroutine
from email.utils import formatdate
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, Field

from ujin.config.secrets import secrets
from ujin.errors import UjinError
from ujin.scrape.properties.crawlers import BACKENDS, InspectionRequest, crawler_named, described
from ujin.scrape.properties.inspection import Inspection
from ujin.scrape.properties.service import PageService
from ujin.session.resources import Resources
from ujin.utils.threads import compute
from ujin.web import models, property_pages
from ujin.web.app import Json

_SANDBOXED = {"Content-Security-Policy": "sandbox", "X-Content-Type-Options": "nosniff"}


class Named(models.OthersRequest):
    url: str | None = None
    name: str | None = None
    crawler_name: str | None = Field(None, description="Another spelling of `name`.")
    crawler: str | None = None


class Lookup(Named):
    index: int | Literal[""] | None = Field(None, description="An id in the history.")


class FetchQuery(Named):
    handler_class: str | None = Field(None, description="HttpPageHandler turns platforms off.")
    force: bool = False
    timeout_s: float | Literal[""] | None = None
    delay_s: float | Literal[""] | None = None
    crawler_data: str | None = Field(None, description="JSON: {name, crawler, settings}.")

    def inspection_request(self) -> InspectionRequest:
        given = self.model_dump(exclude={"force", "crawler_name"})
        return InspectionRequest.of(**given | {"name": self.name or self.crawler_name})


class Section(BaseModel):
    name: str
    data: Any


class HistoryItem(BaseModel):
    id: int
    datetime: str
    url: str
    properties: list[Section]


class Crawler(BaseModel):
    name: str
    crawler: str
    enabled: bool
    settings: dict[str, float]


class SocialCounts(BaseModel):
    thumbs_up: float | None
    thumbs_down: float | None
    view_count: float | None
    rating: float | None
    upvote_ratio: float | None
    upvote_diff: float | None
    upvote_view_ratio: float | None
    stars: float | None
    followers_count: float | None


class Links(BaseModel):
    link: str
    link_request: str
    link_canonical: str


class Feeds(BaseModel):
    feeds: list[str]


class Refusal(BaseModel):
    success: bool = False
    error: str


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_errors(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                problem = error.errors()[0]
                text = f"{problem['loc'][1]}: {problem['msg']}"
            except UjinError as error:
                text = secrets.hide(str(error))
            return Json({"success": False, "error": text}, 400)

        return handle_errors


def property_routes(resources: Resources) -> APIRouter:
    router = APIRouter(
        route_class=_Route, responses={"default": {"model": Refusal, "description": "An error"}}
    )
    service = PageService(resources, operator=False)

    @router.get("/crawlj", response_model=list[Section], name="crawlj")
    @router.get("/getj", response_model=list[Section])
    async def getj(query: Annotated[FetchQuery, Query()]) -> Any:
        """Inspect a page. A failed fetch is still a 200, and reports a status of 600 or more."""
        inspection = await service.inspect(query.inspection_request(), force=query.force)
        return await compute(Json, inspection.sections)

    @router.get("/findj", response_model=list[Section])
    async def findj(query: Annotated[Lookup, Query()]) -> Any:
        """Find the newest matching inspection in the history, without fetching."""
        crawler = crawler_named(query.name, query.crawler_name, query.crawler)
        index = None if query.index == "" else query.index
        return await compute(Json, service.find(query.url, crawler, index).sections)

    @router.get("/historyj", response_model=list[HistoryItem])
    async def historyj() -> Any:
        rows = [
            {
                "id": e.id,
                "datetime": formatdate(e.at, usegmt=True),
                "url": secrets.hide(e.request.url),
                "properties": e.inspection.sections,
            }
            for e in service.history
        ]
        return await compute(Json, rows)

    def crawlers() -> list[dict[str, Any]]:
        return [described(InspectionRequest("", name), resources.options) for name in BACKENDS]

    @router.get("/infoj", response_model=list[Crawler])
    async def infoj() -> Any:
        return crawlers()

    @router.get("/socialj", response_model=SocialCounts)
    async def socialj(url: str | None = None) -> Any:
        """Get the counts (views, votes, stars) of a video, subreddit, post or repository."""
        return Json(await service.counts(url))

    @router.get("/linkj", response_model=Links)
    async def linkj(url: str | None = None) -> Any:
        return Json(await service.links(url))

    @router.get("/feedsj", response_model=Feeds)
    async def feedsj(url: str | None = None) -> Any:
        return Json({"feeds": await service.feeds(url)})

    @router.get("/proxy", response_class=Response, responses={200: {"content": {"*/*": {}}}})
    async def proxy(query: Annotated[FetchQuery, Query()]) -> Response:
        """Relay the site's own body, status and content type, or a 502 if it does not reply."""
        return _relayed_reply(await service.inspect(query.inspection_request(), force=query.force))

    property_pages.add_pages(router, service, crawlers)
    return router


def _relayed_reply(inspection: Inspection) -> Response:
    facts = inspection.section("Response")
    if (reply := inspection.response) is None:
        return Json({"success": False, "error": facts["errors"][0]}, 502)
    content_type = facts["Content-Type"] or "application/octet-stream"
    printable = "".join(c for c in content_type if " " <= c <= "~")
    status = reply.status if 200 <= reply.status < 600 else 502
    body = b"" if status in (204, 304) else reply.body
    return Response(body, status, _SANDBOXED | {"Content-Type": printable.strip()})
