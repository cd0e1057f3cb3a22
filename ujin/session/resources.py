"""The state that lasts as long as an engine, and that its Scrapy components share."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self, TypeVar, cast

from scrapy.crawler import Crawler
from scrapy.exceptions import NotConfigured
from scrapy.settings import BaseSettings

from ujin.adapt.limiter import LearnedRateLimiter, RateLimiter
from ujin.addon import per_host_concurrency
from ujin.config.environment import Options
from ujin.handlers.guard import EgressGuard
from ujin.registry import BuildContext
from ujin.robots import RobotsCache
from ujin.session.rules import Rules
from ujin.store import Database, SiteStore

if TYPE_CHECKING:
    from ujin.session import Session

T = TypeVar("T")


@dataclass
class Resources:
    """The database, options, host pacing and rules of one engine.

    Middlewares, handlers and pipelines find it as their spider's `resources`.
    """

    options: Options
    database: Database
    sites: SiteStore
    limiter: RateLimiter
    robots: RobotsCache
    respect_robots: bool = False
    #: Downloads at once, over all hosts.
    concurrency: int = 8
    context: BuildContext = field(default_factory=BuildContext)
    #: Whether this process may be the one that drains the database's outbox.
    delivers: bool = True
    #: A Scrapy project's settings, which override the environment.
    settings: BaseSettings | None = None
    #: The crawler that is running, if one is.
    session: "Session | None" = None
    rules: Rules = field(init=False)
    _shared: dict[object, object] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.rules = Rules(self.options)
        # Check the host lists now. In the handler, a bad one would fail every download.
        EgressGuard(self.options)

    def shared(self, factory: Callable[["Resources"], T]) -> T:
        """Return this engine's one instance of a class, which is built on first use.

        It lets the layers above keep state here, such as the scrape cache.
        """
        if factory not in self._shared:
            self._shared[factory] = factory(self)
        return cast(T, self._shared[factory])

    def share(self, instance: object) -> None:
        """Have `shared` return `instance` for its class."""
        self._shared[type(instance)] = instance

    def running(self, *, operator: bool) -> "Session":
        """Return the crawler's session, for code that is only called while it runs."""
        assert self.session
        return self.session.at_level(operator=operator)

    @classmethod
    def learning(cls, db: str | os.PathLike[str], options: Options) -> Self:
        """Build resources that learn the pace of each host, and keep everything in `db`."""
        sites = SiteStore(db)
        limiter = LearnedRateLimiter(sites, max_concurrency=options.per_host_concurrency)
        return cls(options, sites.database, sites, limiter, RobotsCache(store=sites))

    @classmethod
    def of_project(
        cls, db: str | os.PathLike[str], options: Options, settings: BaseSettings
    ) -> Self:
        """Build learning resources that are as polite as a Scrapy project's settings ask."""
        resources = cls.learning(db, options)
        resources.settings = settings
        resources.respect_robots = settings.getbool("ROBOTSTXT_OBEY")
        resources.limiter.base_interval = settings.getfloat("DOWNLOAD_DELAY")
        resources.limiter.max_concurrency = per_host_concurrency(settings, options)
        return resources


def resources_of(crawler: Crawler) -> Resources:
    """Return the spider's resources, or disable the calling component if it is not ujin's."""
    resources = getattr(crawler.spider, "resources", None)
    if not isinstance(resources, Resources):
        raise NotConfigured
    return resources
