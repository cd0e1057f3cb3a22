"""The routes of page properties. Their errors have a shape of their own."""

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


class Named(models.Request):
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

    def asked(self) -> InspectionRequest:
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

        async def refusing(request: Request) -> Response:
            try:
                return await handle(request)
            except RequestValidationError as error:
                fault = error.errors()[0]
                text = f"{fault['loc'][1]}: {fault['msg']}"
            except UjinError as error:
                text = secrets.hide(str(error))
            return Json({"success": False, "error": text}, 400)

        return refusing


def property_routes(resources: Resources) -> APIRouter:
    router = APIRouter(
        route_class=_Route, responses={"default": {"model": Refusal, "description": "An error"}}
    )
    service = PageService(resources, operator=False)

    @router.get("/crawlj", response_model=list[Section], name="crawlj")
    @router.get("/getj", response_model=list[Section])
    async def getj(query: Annotated[FetchQuery, Query()]) -> Any:
        """A page's sections. A fetch that fails is still a 200, with a status of 600 or more."""
        return await compute(
            Json, (await service.inspect(query.asked(), force=query.force)).sections
        )

    @router.get("/findj", response_model=list[Section])
    async def findj(query: Annotated[Lookup, Query()]) -> Any:
        """The newest sections in the history that match. It never fetches."""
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
            }
            | {"properties": e.inspection.sections}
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
        """The counts of a video, a subreddit, a post or a repository."""
        return Json(await service.counts(url))

    @router.get("/linkj", response_model=Links)
    async def linkj(url: str | None = None) -> Any:
        return Json(await service.links(url))

    @router.get("/feedsj", response_model=Feeds)
    async def feedsj(url: str | None = None) -> Any:
        return Json({"feeds": await service.feeds(url)})

    @router.get("/proxy", response_class=Response, responses={200: {"content": {"*/*": {}}}})
    async def proxy(query: Annotated[FetchQuery, Query()]) -> Response:
        """The site's own body, status and content type. With no reply from it, a 502."""
        return _unwrapped(await service.inspect(query.asked(), force=query.force))

    property_pages.add_pages(router, service, crawlers)
    return router


def _unwrapped(inspection: Inspection) -> Response:
    facts = inspection.section("Response")
    if (reply := inspection.response) is None:
        return Json({"success": False, "error": facts["errors"][0]}, 502)
    kind = "".join(
        c for c in facts["Content-Type"] or "application/octet-stream" if " " <= c <= "~"
    )
    status = reply.status if 200 <= reply.status < 600 else 502
    body = b"" if status in (204, 304) else reply.body
    return Response(body, status, _SANDBOXED | {"Content-Type": kind.strip()})
