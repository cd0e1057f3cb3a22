"""ujin's spiders. Add "ujin.spiders" to SPIDER_MODULES to run them in your project."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .crawl import SiteCrawlSpider
    from .poll import PollSpider
    from .scrape import ScrapeSpider

__all__ = ["PollSpider", "ScrapeSpider", "SiteCrawlSpider"]

# Each is imported on first use, since a sweep from the command line needs none of them.
_MODULES = {"PollSpider": ".poll", "ScrapeSpider": ".scrape", "SiteCrawlSpider": ".crawl"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
