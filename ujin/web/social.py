"""The routes for social posts, trends, and searches of the web and of message boards."""

from collections.abc import Awaitable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter
from pydantic import BaseModel, Field

from ujin.config.secrets import secrets
from ujin.errors import ConfigError, PollError
from ujin.scrape import HostCooldown
from ujin.scrape.components import Components
from ujin.scrape.service import scrape_error
from ujin.session.resources import Resources
from ujin.sources.social import posts, trending
from ujin.sources.social.boards import Boards, Findings
from ujin.sources.social.search import search_web
from ujin.trends import BreakingScorer
from ujin.utils.threads import compute
from ujin.web import models
from ujin.web.app import Json

T = TypeVar("T")


class Searched(models.OthersRequest):
    username: str
    count: int = Field(10, ge=1, le=20)


class User(models.OthersRequest):
    username: str
    count: int = Field(20, ge=1, le=100)


class XUser(User):
    allow_brave: bool = True


class Account(models.OthersRequest):
    account: str = Field(description="user@host")
    count: int = Field(20, ge=1, le=40)


class Region(models.OthersRequest):
    region: str = "united-states"
    count: int = Field(20, ge=1, le=100)


class Post(BaseModel):
    url: str
    text: str


class Posts(BaseModel):
    posts: list[Post]


class XPosts(Posts):
    leg: Literal["nitter", "syndication", "brave", "empty"]
    error: str | None = Field(None, description="Only if no leg worked, and one failed.")


class Trend(BaseModel):
    rank: int
    tag: str
    url: str
    volume: int | None


class Trends(BaseModel):
    region: str
    source: Literal["trends24", "getdaytrends", "empty"]
    items: list[Trend]
    error: str | None = Field(None, description="Only if neither site worked.")


class Cluster(BaseModel):
    representative: str
    hosts: list[str]
    member_count: int
    first_seen_ts: float
    last_seen_ts: float
    velocity_per_min: float
    breaking_score_floor: float


class Clusters(BaseModel):
    window_secs: float
    clusters: list[Cluster]


class Search(models.OthersRequest):
    query: str = Field(max_length=400)
    engine: Literal["brave", "4chan"] = "brave"
    result_count: int = Field(10, ge=1, le=1000)
    boards: list[Annotated[str, Field(pattern=r"^/?[a-z0-9]{1,10}/?$")]] = Field(
        ["g", "tv", "pol"], min_length=1, max_length=20
    )
    max_threads_per_board: int = Field(250, ge=1, le=1000)
    include_archived: bool = False
    max_archived_threads_per_board: int | None = Field(None, ge=1, le=500)


class SearchHit(BaseModel):
    title: str
    url: str
    content: str
    board: str | None = None
    thread_no: int | None = None
    archived: bool | None = None


class _Diagnostics(BaseModel):
    warnings: list[str]
    error: str | None


class SearchResults(_Diagnostics):
    results: list[SearchHit]
    total_results_found: int


class SearchReply(_Diagnostics):
    web_search_results_dict: SearchResults


async def _upstream(work: Awaitable[T]) -> T:
    try:
        return await work
    except PollError as error:
        if error.retry_after:
            raise HostCooldown(secrets.hide(str(error)), error.retry_after) from None
        raise scrape_error(error) from None


def social_routes(resources: Resources) -> APIRouter:
    router, parts = APIRouter(), resources.shared(Components)
    session = partial(resources.running, operator=False)

    @router.post("/social/twitter", response_model=Posts)
    async def twitter(body: Searched) -> Any:
        """Get a user's posts on X from a web search."""
        fetching = posts.searched_posts(session(), posts.username(body.username), body.count)
        return Json({"posts": await _upstream(fetching)})

    @router.post("/social/x", response_model=XPosts)
    async def x(body: XUser) -> Any:
        """Get a user's posts on X from the first provider that works, which `leg` names."""
        user = posts.username(body.username)
        provider, items, error = await posts.x_posts(
            session(), user, body.count, allow_brave=body.allow_brave
        )
        return Json({"leg": provider, "posts": items} | ({"error": error} if error else {}))

    @router.post("/social/mastodon", response_model=Posts)
    async def mastodon(body: Account) -> Any:
        fetching = posts.mastodon_posts(session(), posts.account(body.account), body.count)
        return Json({"posts": await _upstream(fetching)})

    @router.post("/social/truth", response_model=Posts)
    async def truth(body: User) -> Any:
        fetching = posts.truth_posts(session(), posts.username(body.username), body.count)
        return Json({"posts": await _upstream(fetching)})

    @router.post("/trends/x", response_model=Trends)
    async def x_trends(body: Region) -> Any:
        region = trending.region_of(body.region)
        source, items, error = await trending.x_trends(session(), region, body.count)
        if items and isinstance(parts.scorer, BreakingScorer):
            parts.scorer.set_trends(item["tag"] for item in items)
        trends = {"region": region, "source": source, "items": items}
        return Json(trends | ({"error": error} if error else {}))

    @router.get("/trends/corroborated", response_model=Clusters)
    async def corroborated() -> Any:
        """List the stories that several scraped sites carry. This needs UJIN_BREAKING_SCORER."""
        scorer = parts.scorer
        clusters = await compute(scorer.clusters) if isinstance(scorer, BreakingScorer) else []
        return Json({"window_secs": parts.config.corroboration_window_secs, "clusters": clusters})

    return router


def search_route(resources: Resources) -> APIRouter:
    router, boards = APIRouter(), Boards()

    @router.post("/research/websearch", response_model=SearchReply)
    async def websearch(body: Search) -> Any:
        """Find URLs, on the web or on 4chan's boards. Nothing is stored."""
        session, max_threads = resources.running(operator=False), body.max_threads_per_board
        if not body.query.strip():
            raise ConfigError("the query is empty")
        if body.engine == "brave":
            findings = Findings(await _upstream(search_web(session, body.query, body.result_count)))
        else:
            max_archived = body.max_archived_threads_per_board or min(max_threads, 50)
            archived = max_archived if body.include_archived else 0
            names = [board.strip("/") for board in body.boards]
            findings = await boards.search(session, body.query, names, max_threads, archived)
        diagnostics = {"warnings": findings.warnings, "error": findings.error}
        hits = findings.hits
        results = {"results": hits[: body.result_count], "total_results_found": len(hits)}
        return Json({"web_search_results_dict": results | diagnostics} | diagnostics)

    return router
