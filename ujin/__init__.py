"""ujin gives Scrapy a memory and a clock."""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# In a checkout, ujin.spiders and its three siblings are folders beside this one.
_root = Path(__file__).resolve().parent.parent
if (_root / "scrapy.cfg").is_file() and (_root / "spiders").is_dir():
    __path__.append(str(_root))

if TYPE_CHECKING:
    from ujin.adapt import AdaptiveInterval
    from ujin.addon import Addon
    from ujin.engine import PollEngine
    from ujin.poll.api import ApiPollable
    from ujin.poll.base import Pollable, PollResult, fingerprint
    from ujin.poll.browser import BrowserPollable
    from ujin.poll.callable import CallablePollable
    from ujin.poll.command import CommandPollable
    from ujin.poll.graphql import GraphQLPollable
    from ujin.poll.http import HttpPollable
    from ujin.poll.list import ListPollable
    from ujin.poll.marketplace import MarketplaceSearchPollable
    from ujin.poll.multi import MultiPollable
    from ujin.poll.product import ProductPollable
    from ujin.poll.rss import RssPollable
    from ujin.poll.site import SitePollable
    from ujin.poll.sitemap import SitemapPollable
    from ujin.poll.spider import SpiderPollable
    from ujin.registry import register

# Imported on first use, so that `ujin --help` does not wait for Scrapy.
_HOMES = {
    "AdaptiveInterval": "adapt",
    "Addon": "addon",
    "ApiPollable": "poll.api",
    "BrowserPollable": "poll.browser",
    "CallablePollable": "poll.callable",
    "CommandPollable": "poll.command",
    "GraphQLPollable": "poll.graphql",
    "HttpPollable": "poll.http",
    "MarketplaceSearchPollable": "poll.marketplace",
    "MultiPollable": "poll.multi",
    "PollEngine": "engine",
    "PollResult": "poll.base",
    "Pollable": "poll.base",
    "RssPollable": "poll.rss",
    "SitePollable": "poll.site",
    "ListPollable": "poll.list",
    "ProductPollable": "poll.product",
    "SitemapPollable": "poll.sitemap",
    "SpiderPollable": "poll.spider",
    "fingerprint": "poll.base",
    "register": "registry",
}

__all__ = [
    "AdaptiveInterval",
    "Addon",
    "ApiPollable",
    "BrowserPollable",
    "CallablePollable",
    "CommandPollable",
    "GraphQLPollable",
    "HttpPollable",
    "ListPollable",
    "MarketplaceSearchPollable",
    "MultiPollable",
    "PollEngine",
    "PollResult",
    "Pollable",
    "ProductPollable",
    "RssPollable",
    "SitePollable",
    "SitemapPollable",
    "SpiderPollable",
    "__version__",
    "fingerprint",
    "register",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'ujin' has no attribute {name!r}")
    return getattr(import_module(f"ujin.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
