"""What a crawl is asked to do, and the server's settings that fill in and bound that."""

import json
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from ujin.config import Config, Line, Text, Url
from ujin.config.environment import EnvSettings, Hosts
from ujin.errors import ConfigError
from ujin.extract.profile import Patterns
from ujin.fetch import FetchConfig
from ujin.scrape.query import RenderChoice
from ujin.session.cookies import parse_cookies


def _spelled(names: dict[str, str]) -> BeforeValidator:
    def usual(value: Any) -> Any:
        name = re.sub(r"[\s-]", "_", value.strip().lower()) if isinstance(value, str) else None
        return names.get(name, name) if name else value

    return BeforeValidator(usual)


def _split(value: Any) -> Any:
    words = value.split(",") if isinstance(value, str) else [value] if type(value) is int else value
    return (
        [w for word in words if (w := str(word).strip())]
        if isinstance(words, list | tuple)
        else words
    )


def _decoded(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _renderer(value: Any) -> Any:
    return ("browser" if value else "http") if isinstance(value, bool) else value


def _pages(count: int, info: ValidationInfo) -> int:
    if info.context:
        info.context.check_pages(count)
    return count


def _obedient(obeys: bool, info: ValidationInfo) -> bool:
    if info.context and not obeys:
        raise ValueError("callers cannot turn robots.txt off")
    return obeys


Method = Annotated[
    Literal["individual", "sitemap", "url_level", "recursive_scraping"],
    _spelled({"individual_urls": "individual", "recursive": "recursive_scraping"}),
]
Strategy = Annotated[
    Literal["breadth_first", "best_first"],
    _spelled(
        {"bestfirst": "best_first"}
        | dict.fromkeys(["default", "bfs", "breadthfirst"], "breadth_first")
    ),
]
Share = Annotated[float, Field(ge=0, le=1)]
Words = Annotated[tuple[str, ...], BeforeValidator(_split), Field(max_length=200)]
DomainMap = Annotated[dict[str, Share], BeforeValidator(_decoded)]
Temperature = Annotated[float, Field(ge=0, le=2)]


class CrawlOptions(EnvSettings):
    crawl_strategy: Strategy = Field("breadth_first", alias="WEB_CRAWL_STRATEGY")
    include_external: bool = Field(False, alias="WEB_CRAWL_INCLUDE_EXTERNAL")
    score_threshold: Share = Field(0.0, alias="WEB_CRAWL_SCORE_THRESHOLD")
    max_pages: PositiveInt = Field(100, alias="WEB_CRAWL_MAX_PAGES")
    respect_robots: bool = Field(True, alias="WEB_SCRAPER_RESPECT_ROBOTS")
    #: A crawl's own values are added to these four, and cannot loosen them.
    keywords: Words = Field((), alias="WEB_CRAWL_KEYWORDS")
    domain_map: DomainMap = Field({}, alias="WEB_CRAWL_DOMAIN_MAP")
    allowed_domains: Hosts = Field((), alias="WEB_CRAWL_ALLOWED_DOMAINS")
    blocked_domains: Hosts = Field((), alias="WEB_CRAWL_BLOCKED_DOMAINS")
    max_rps: PositiveFloat | None = Field(None, alias="WEB_CRAWL_MAX_RPS")
    max_rpm: PositiveInt | None = Field(None, alias="WEB_CRAWL_MAX_RPM")
    max_rph: PositiveInt | None = Field(None, alias="WEB_CRAWL_MAX_RPH")
    max_concurrent: PositiveInt = Field(16, alias="WEB_CRAWL_MAX_CONCURRENT")

    backend: Literal["auto", "curl", "httpx", "playwright"] = Field(
        "auto", alias="WEB_SCRAPER_DEFAULT_BACKEND"
    )
    ua_mode: Literal["fixed", "rotate"] = Field("fixed", alias="WEB_SCRAPER_UA_MODE")
    retry_count: NonNegativeInt = Field(2, alias="WEB_SCRAPER_RETRY_COUNT")
    stealth: bool = Field(False, alias="WEB_SCRAPER_STEALTH_PLAYWRIGHT")


class ScopeConfig(Config):
    """Which pages are fetched. A key that is None takes its value from `CrawlOptions`."""

    scrape_method: Method = "recursive_scraping"
    url_level: NonNegativeInt | None = None
    max_pages: Annotated[PositiveInt, AfterValidator(_pages)] | None = None
    max_depth: NonNegativeInt | None = None
    crawl_strategy: Strategy | None = None
    include_external: bool | None = None
    score_threshold: Share | None = None
    keywords: Words = ()
    domain_map: DomainMap | None = None
    allowed_domains: Hosts = ()
    blocked_domains: Hosts = ()
    include_patterns: Patterns = ()
    exclude_patterns: Patterns = ()
    respect_robots: Annotated[bool, AfterValidator(_obedient)] | None = None
    render: Annotated[RenderChoice, BeforeValidator(_renderer)] = "auto"

    @model_validator(mode="after")
    def _has_its_level(self) -> Self:
        if self.scrape_method == "url_level" and self.url_level is None:
            raise ValueError("the method url_level needs 'url_level' (--url-level), a path's depth")
        return self


class PolitenessConfig(FetchConfig):
    """How a crawl's pages are fetched."""

    user_agent: Line | None = None
    max_rps: PositiveFloat | None = None
    max_rpm: PositiveInt | None = None
    max_rph: PositiveInt | None = None
    max_concurrent: int = Field(4, ge=1, le=256)


class SummaryConfig(Config):
    """How a summary is asked for."""

    api_name: Text | None = None
    custom_prompt: Text | None = None
    system_prompt: Text | None = None
    temperature: Temperature | None = None


class CrawlSpec(ScopeConfig, PolitenessConfig, SummaryConfig):
    urls: Annotated[tuple[Url, ...], Field(min_length=1)]
    mode: Literal["persist", "ephemeral"] = "persist"
    #: The title and the author of each of `urls`, in order.
    titles: tuple[Text, ...] = ()
    authors: tuple[Text, ...] = ()
    summarize: bool = False
    #: The nodes that are given the same spec and the same Redis share one frontier.
    redis_url: Text | None = Field(None, repr=False)
    #: Tells this crawl apart from an earlier one with the same spec.
    crawl_id: Text | None = None

    def with_defaults(self, options: CrawlOptions) -> Self:
        """Return a copy with the defaults filled in. By default, all listed URLs are fetched."""
        names = (
            "crawl_strategy",
            "include_external",
            "score_threshold",
            "max_pages",
            "respect_robots",
        )
        usual = {name: getattr(options, name) for name in names}
        usual["max_depth"] = max(3, self.url_level or 0)
        if self.scrape_method == "individual":
            usual["max_pages"] = len(self.urls)
        return self.model_copy(update={k: v for k, v in usual.items() if getattr(self, k) is None})

    @property
    def follows_links(self) -> bool:
        return self.scrape_method in ("url_level", "recursive_scraping")


def cookie_map(given: Any) -> Any:
    """Read cookies from `[{name, value}]`, a map, the JSON of either, or a Cookie header."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        try:
            given = json.loads(given)
        except (ValueError, RecursionError):
            raise ConfigError("the cookies are not valid JSON") from None
    if isinstance(given, str):
        return parse_cookies(given)
    given = [given] if isinstance(given, Mapping) and given.keys() >= {"name", "value"} else given
    if isinstance(given, list):
        if not all(isinstance(one, Mapping) and one.keys() >= {"name", "value"} for one in given):
            raise ConfigError("each cookie should be {name, value}")
        return {str(one["name"]): one["value"] for one in given}
    return given
