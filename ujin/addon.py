"""The Scrapy add-on, and the settings and components that ujin's own spiders need."""

import logging
from typing import Any

from scrapy import Spider
from scrapy.crawler import Crawler
from scrapy.settings import SETTINGS_PRIORITIES, BaseSettings

from ujin.config.environment import Options

logger = logging.getLogger(__name__)

#: Only a `PollSpider` has these two settings: its project's DOWNLOAD_HANDLERS and RETRY_ENABLED.
PROJECT_HANDLERS, PROJECT_RETRIES = "UJIN_PROJECT_HANDLERS", "UJIN_PROJECT_RETRIES"
#: The `meta` key of a request that the project's download handler is to fetch.
USE_PROJECT_HANDLER = "ujin_use_project_handler"

_STOCK = "scrapy.downloadermiddlewares."
_HANDLER = "ujin.handlers.http.HttpDownloadHandler"

# Pacing comes after redirects and retries, so that it sees every request that goes out.
_PACING = {"ujin.middlewares.pacing.PacingMiddleware": 950}
# This one may download a request itself, so it comes after every other.
_PROJECT_HANDLER_MIDDLEWARE = {"ujin.middlewares.handlers.ProjectHandlerMiddleware": 10_000}

_INCREMENTAL: dict[str, dict[str, int]] = {
    "EXTENSIONS": {"ujin.incremental.extension.Incremental": 0},
    "DOWNLOADER_MIDDLEWARES": {
        # The first sees how a request ends, after all retries. The second sees the headers that
        # go out, and comes before DownloaderStats, which then counts what was really downloaded.
        "ujin.middlewares.incremental.OutcomeMiddleware": 10,
        "ujin.middlewares.incremental.ConditionalMiddleware": 840,
    },
    "SPIDER_MIDDLEWARES": {
        # The first sees items as the pipelines would. The second sees a callback's exception
        # before another middleware can handle it.
        "ujin.middlewares.incremental.ChangedItemsMiddleware": 10,
        "ujin.middlewares.incremental.CallbackErrorMiddleware": 10_000,
    },
}

_COMPONENTS: dict[str, dict[str, Any]] = {
    "DOWNLOAD_HANDLERS": {"http": _HANDLER, "https": _HANDLER}
    | dict.fromkeys(["file", "data", "s3", "ftp"]),
    "DOWNLOADER_MIDDLEWARES": {
        _STOCK + "robotstxt.RobotsTxtMiddleware": None,
        _STOCK + "downloadtimeout.DownloadTimeoutMiddleware": None,
        _STOCK + "redirect.RedirectMiddleware": None,
        _STOCK + "cookies.CookiesMiddleware": None,
        "ujin.middlewares.rules.RulesMiddleware": 390,
        "ujin.middlewares.completeness.CompletenessMiddleware": 595,
        "ujin.middlewares.redirect.RedirectMiddleware": 600,
        "ujin.middlewares.cookies.CookiesMiddleware": 700,
        "ujin.middlewares.moves.MovesMiddleware": 930,
        "ujin.middlewares.robots.RobotsMiddleware": 940,
        **_PACING,
    },
    "ITEM_PIPELINES": {
        # These are below any usual number, so that nothing can drop a change before it is stored.
        "ujin.pipelines.change.ChangePipeline": -2000,
        "ujin.pipelines.delivery.DeliveryPipeline": -1000,
    },
}

# These beat the project's settings, but not a spider's custom_settings.
_OVERRIDES = {
    "AUTOTHROTTLE_ENABLED": False,
    "CONCURRENT_ITEMS": 1,  # Scrapy starts this many tasks for every response
    "HTTPCACHE_ENABLED": False,  # it would hide every change
    "METAREFRESH_ENABLED": False,  # pages that reload themselves would be redirect loops
    "RETRY_ENABLED": False,  # a failed poll backs off, and `PollSpider` does its own retries
    "UJIN_PACING_ENABLED": True,
}

# These only replace Scrapy's defaults.
_DEFAULTS = {
    "DOWNLOAD_TIMEOUT": 20,
    "DOWNLOAD_VERIFY_CERTIFICATES": True,
    "REMOTE_CONTROL_ENABLED": False,
    "TELNETCONSOLE_ENABLED": False,
}


class Addon:
    """Sets a project's own spiders up for UJIN_INCREMENTAL and for UJIN_PACING_ENABLED."""

    def __init__(self, crawler: Crawler | None = None) -> None:
        self._crawler = crawler

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> "Addon":
        return cls(crawler)

    def update_settings(self, settings: BaseSettings) -> None:
        if (
            self._crawler is not None and self._crawler.spider is not None
        ):  # `scrapy shell` has none yet
            configure_incremental(settings, self._crawler.spidercls)
        ours = self._crawler is not None and hasattr(self._crawler.spider, "resources")
        if ours or not settings.getbool("UJIN_PACING_ENABLED"):
            return
        _add_components(settings, "DOWNLOADER_MIDDLEWARES", _PACING)
        _force(settings, "AUTOTHROTTLE_ENABLED", False)


def configure_incremental(settings: BaseSettings, spider: type[Spider]) -> None:
    """Add the components for UJIN_INCREMENTAL, if it is set and the spider is not one of ujin's."""
    is_off = str(settings.get("UJIN_INCREMENTAL") or False).lower() in ("false", "0")
    is_ours = any(base.__module__ == "ujin.spiders.base" for base in spider.__mro__)
    # `scrapy parse`, `check` and `fetch` try a spider on a few pages, which is no run of it.
    is_trial = getattr(spider.start, "__module__", "").startswith("scrapy.commands.")
    if is_off or is_ours or is_trial:
        return
    for name, components in _INCREMENTAL.items():
        _force(settings, name, components | settings.getdict(name))
    # Scrapy starts this many tasks for every response, and they all wait while its items are
    # looked up. At its default of 100, that costs more than the lookups themselves.
    settings.set("CONCURRENT_ITEMS", 8, "addon")
    if settings.getbool("HTTPCACHE_ENABLED"):
        logger.warning("UJIN_INCREMENTAL turns HTTPCACHE_ENABLED off, since it would hide changes")
        _force(settings, "HTTPCACHE_ENABLED", False)


def remember_project_settings(settings: BaseSettings) -> None:
    """Note the settings that a `PollSpider` honours, before `configure_polling` replaces them."""
    handlers = {scheme: h for scheme, h in settings.getdict("DOWNLOAD_HANDLERS").items() if h}
    settings.set(PROJECT_HANDLERS, handlers, "spider")
    settings.set(PROJECT_RETRIES, settings.getbool("RETRY_ENABLED"), "spider")


def configure_polling(settings: BaseSettings, custom: dict[str, Any], options: Options) -> None:
    """Set a crawler up for one of ujin's spiders, whose own settings are `custom`."""
    for name, value in _OVERRIDES.items():
        settings.set(name, custom.get(name, value), "spider")
    limits = {
        "DOWNLOAD_MAXSIZE": options.max_response_bytes,
        "REDIRECT_MAX_TIMES": options.max_redirects,
        "USER_AGENT": options.user_agent,
    }
    settings.setdict(_DEFAULTS | limits, "addon")
    for name, components in _COMPONENTS.items():
        chosen, stock = custom.get(name, {}), settings.getdict(f"{name}_BASE")
        # Scrapy imports a component even to turn it off.
        needed = {k: v for k, v in components.items() if v or k in stock or k in settings[name]}
        _add_components(settings, name, {k: v for k, v in needed.items() if k not in chosen})
    if PROJECT_RETRIES in settings:  # Scrapy's middleware would retry a 429 at once
        _add_components(
            settings, "DOWNLOADER_MIDDLEWARES", {_STOCK + "retry.RetryMiddleware": None}
        )
    if handlers := settings[PROJECT_HANDLERS]:
        _add_components(settings, "DOWNLOAD_HANDLERS", handlers)
        _add_components(settings, "DOWNLOADER_MIDDLEWARES", _PROJECT_HANDLER_MIDDLEWARE)


def per_host_concurrency(settings: BaseSettings, options: Options) -> int:
    """Return PER_HOST_CONCURRENCY or, if only that is set, CONCURRENT_REQUESTS_PER_DOMAIN."""
    name = "CONCURRENT_REQUESTS_PER_DOMAIN"
    if "per_host_concurrency" not in options.model_fields_set and settings.getpriority(name):
        return settings.getint(name)
    return options.per_host_concurrency


def _add_components(settings: BaseSettings, name: str, components: dict[str, Any]) -> None:
    _force(settings, name, settings.getdict(name) | components)


def _force(settings: BaseSettings, name: str, value: Any) -> None:
    # At add-on priority, a download handler silently loses to the built-in one.
    priority = max(settings.getpriority(name) or 0, SETTINGS_PRIORITIES["spider"])
    settings.set(name, value, priority)
