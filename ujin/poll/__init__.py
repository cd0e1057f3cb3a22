"""The source kinds: what each one fetches, and what counts as a change in it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ujin.poll.base import Pollable, PollResult, decide_changed, fingerprint

if TYPE_CHECKING:
    from ujin.poll.api import ApiPollable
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

__all__ = [
    "ApiPollable",
    "BrowserPollable",
    "CallablePollable",
    "CommandPollable",
    "GraphQLPollable",
    "HttpPollable",
    "ListPollable",
    "MarketplaceSearchPollable",
    "MultiPollable",
    "PollResult",
    "Pollable",
    "ProductPollable",
    "RssPollable",
    "SitePollable",
    "SitemapPollable",
    "SpiderPollable",
    "decide_changed",
    "fingerprint",
]


def __getattr__(name: str) -> Any:
    """Import a pollable on first use. `RssPollable` is in the module `rss`, and so on."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = name.removesuffix("Pollable").removesuffix("Search").lower()
    return getattr(import_module(f"{__name__}.{module}"), name)
